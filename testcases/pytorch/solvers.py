"""Samplers and solvers."""

import math

import torch
from torch import nn
from torch_cases import floats, generate


class DiffusionSampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.time = nn.Linear(8, 8)
        self.down = nn.Conv1d(2, 8, 3, padding=1)
        self.up = nn.Sequential(nn.GroupNorm(2, 8), nn.SiLU(), nn.Conv1d(8, 2, 3, padding=1))
        self.register_buffer("alpha", torch.cumprod(1 - torch.linspace(1e-4, 0.04, 100), dim=0))

    def noise(self, x, t):
        angles = t * torch.exp(-math.log(1000) * torch.arange(4) / 4)
        return self.up(self.down(x) + self.time(torch.cat([angles.sin(), angles.cos()]))[:, None])

    def forward(self, x, steps: int):
        stride = len(self.alpha) // steps
        for t in range(len(self.alpha) - 1, stride - 2, -stride):
            now = self.alpha[t]
            before = self.alpha[t - stride] if t >= stride else torch.tensor(1.0)
            eps = self.noise(x, torch.tensor(t))
            clean = ((x - (1 - now).sqrt() * eps) / now.sqrt()).clamp(-1, 1)
            x = before.sqrt() * clean + (1 - before).sqrt() * eps
        return x


class AdaptiveStepODE(nn.Module):
    def __init__(self):
        super().__init__()
        self.field = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 3))

    def forward(self, y, end: float):
        t, dt, rejected = 0.0, 0.5, 0
        while t < end - 1e-6:
            dt = min(dt, end - t)
            k1 = self.field(y)
            k2 = self.field(y + dt * k1)
            error = float((dt / 2 * (k2 - k1)).abs().max()) / 1e-2
            if error <= 1:
                y, t = y + dt / 2 * (k1 + k2), t + dt
            else:
                rejected += 1
            dt *= min(2.0, max(0.2, 0.8 / math.sqrt(error + 1e-9)))
        return y, rejected


def k_means(points, k: int):
    centres = points[:k].clone()
    labels = torch.full((len(points),), -1, dtype=torch.long)
    while True:
        nearest = torch.cdist(points, centres).argmin(dim=1)
        if torch.equal(nearest, labels):
            break
        labels = nearest
        for j in range(k):
            centres[j] = points[labels == j].mean(dim=0)
    return centres, labels


if __name__ == "__main__":
    generate(
        DiffusionSampler,
        lambda r: [
            (floats(r, *s), n) for s, n in [((2, 2, 6), 4), ((1, 2, 9), 10), ((3, 2, 4), 1)]
        ],
        tolerance=0.001,
    )
    generate(
        AdaptiveStepODE,
        lambda r: [(floats(r, n, 3), end) for n, end in [(2, 1.0), (4, 3.0), (1, 0.05), (2, 2.0)]],
        tolerance=0.001,
    )
    generate(
        k_means, lambda r: [(floats(r, 12, 2), 3), (floats(r, 40, 3), 4), (floats(r, 5, 2), 1)]
    )
