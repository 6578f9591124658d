"""The module system and NumPy."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch_cases import floats, generate, shapes, tokens


class FeaturesFromHooks(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True), nn.Conv2d(4, 2, 3, 2)
        )
        self.features = []
        self.body.register_forward_pre_hook(self.centre)
        self.body[1].register_forward_hook(
            self.record
        )  # the ReLU then overwrites what was recorded

    def centre(self, module, args):
        return (args[0] - args[0].mean(),)

    def record(self, module, args, output):
        self.features.append(output)

    def forward(self, x):
        self.features.clear()
        return self.body(x), self.features[0].mean(dim=(2, 3))


class RoundThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x)
        return torch.clamp(torch.round(x / scale), -8, 7) * scale

    @staticmethod
    def backward(ctx, grad):
        return grad, None


class QuantisedByAutogradFunction(nn.Linear):
    def __init__(self):
        super().__init__(6, 4)

    def forward(self, x):
        weight = RoundThrough.apply(self.weight, self.weight.abs().max() / 7)
        return F.linear(RoundThrough.apply(x, 0.25), weight, self.bias)


class NumPyInTheMiddle(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 1)

    def forward(self, x):
        scores = self.score(x).squeeze(1).detach().cpu().numpy()
        chosen = np.flatnonzero(scores >= np.median(scores))
        taper = np.linspace(1, 0.5, len(chosen))
        return x[torch.from_numpy(chosen)] * torch.as_tensor(taper, dtype=x.dtype)[:, None]


class Summary(NamedTuple):
    mean: torch.Tensor
    longest: int


def batch_from_a_list(items: list[torch.Tensor]):
    batch = nn.utils.rnn.pad_sequence(items, batch_first=True)
    lengths = torch.tensor([len(item) for item in items])
    return Summary(batch.sum(1) / lengths[:, None], batch.size(1))


class RaisesOnBadInput(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(16, 4)
        self.position = nn.Parameter(torch.zeros(8, 4))

    def forward(self, ids):
        assert ids.size(1) <= 8, "too long"
        return self.embed(ids) + self.position[: ids.size(1)]


if __name__ == "__main__":
    generate(FeaturesFromHooks, shapes((2, 3, 8, 8), (1, 3, 5, 11), (3, 3, 6, 4)))
    generate(QuantisedByAutogradFunction, shapes((2, 6), (5, 6), (1, 6)))
    generate(NumPyInTheMiddle, shapes((6, 4), (11, 4), (3, 4)))
    generate(
        batch_from_a_list,
        lambda r: [([floats(r, n, 3) for n in each],) for each in [(2, 5, 3), (4,), (1, 2, 6, 2)]],
    )
    generate(
        RaisesOnBadInput,
        lambda r: [(tokens(r, 2, 4),), (tokens(r, 1, 8),), (tokens(r, 1, 9),), (-tokens(r, 2, 3),)],
    )
