"""Conditional computation."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch_cases import floats, generate, shapes


class MixtureOfExperts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(8, 4, bias=False)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(8, 12), nn.SiLU(), nn.Linear(12, 8)) for _ in range(4)
        )

    def forward(self, x):
        flat = x.reshape(-1, x.size(-1))
        weights, chosen = self.gate(flat).softmax(-1).topk(2, dim=-1)
        weights /= weights.sum(-1, keepdim=True)
        out = torch.zeros_like(flat)
        for number, expert in enumerate(self.experts):
            rows, slot = torch.where(chosen == number)
            if rows.numel() == 0:
                continue
            out.index_add_(0, rows, expert(flat[rows]) * weights[rows, slot, None])
        return out.view_as(x)


class EarlyExit(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(8, 8) for _ in range(4))
        self.heads = nn.ModuleList(nn.Linear(8, 4) for _ in range(4))

    def forward(self, x, threshold: float):
        for depth, (block, head) in enumerate(zip(self.blocks, self.heads)):
            x = x + F.gelu(block(x))
            p = head(x).softmax(-1)
            if -(p * p.log()).sum(-1).mean() < threshold:
                return p, depth
        return p, len(self.blocks)


def clip_by_norm(x):
    if not torch.isfinite(x).all():
        return torch.zeros_like(x)
    norm = x.norm()
    if norm > 1:
        x = x / norm
    return x


if __name__ == "__main__":
    generate(MixtureOfExperts, shapes((2, 5, 8), (1, 1, 8), (3, 7, 8), (1, 2, 8)))
    generate(
        EarlyExit,
        lambda r: [
            (floats(r, n, 8), t) for n, t in [(2, 0.9), (2, 5.0), (5, 0.01), (1, 0.7), (3, 1.0)]
        ],
    )
    generate(
        clip_by_norm,
        lambda r: [
            (floats(r, 3, 4),),
            (floats(r, 5, 2) / 50,),
            (np.full((2, 3), np.inf, np.float32),),
        ],
    )
