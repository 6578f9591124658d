"""Operators whose ONNX namesakes differ."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_cases import floats, generate, shapes


def pooling_with_ceil_mode(x):
    return (
        F.max_pool2d(x, 3, stride=2, ceil_mode=True),
        F.max_pool2d(x, 2, stride=2, padding=1, ceil_mode=True),
        F.avg_pool2d(x, 3, stride=2, padding=1, ceil_mode=True),
        F.avg_pool2d(x, 3, stride=2, padding=1, ceil_mode=True, count_include_pad=False),
    )


def interpolation_modes(x, skip):
    return (
        F.interpolate(x, size=skip.shape[-2:], mode="nearest") + skip,
        F.interpolate(x, size=skip.shape[-2:], mode="bilinear", align_corners=True),
        F.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=False),
        F.interpolate(x, scale_factor=2.0, mode="bicubic", align_corners=False),
    )


class SpatialPyramidPooling(nn.Module):
    def __init__(self):
        super().__init__()
        self.pools = nn.ModuleList(nn.AdaptiveAvgPool2d(size) for size in (1, 2, 3))
        self.head = nn.Linear(3 * 14, 4)

    def forward(self, x):
        return self.head(torch.cat([pool(x).flatten(1) for pool in self.pools], dim=1))


def statistics_with_torch_conventions(x):
    middle, where = x.median(dim=1)
    return middle, where, x.std(dim=0), x.var(), x.cummax(1).values, x.logcumsumexp(1)


def squeeze_and_chunk_follow_the_size(x):
    first = x.chunk(3, dim=-1)[0]
    return first, x.mean(-1).squeeze()


if __name__ == "__main__":
    generate(
        pooling_with_ceil_mode, shapes((2, 2, 8, 8), (1, 3, 7, 10), (1, 1, 5, 3), (1, 2, 4, 9))
    )
    generate(
        interpolation_modes,
        lambda r: [
            (floats(r, 2, 2, *a), floats(r, 2, 2, *b))
            for a, b in [((4, 6), (8, 12)), ((5, 7), (9, 4)), ((3, 3), (7, 10))]
        ],
    )
    generate(SpatialPyramidPooling, shapes((2, 3, 12, 12), (1, 3, 7, 10), (2, 3, 2, 5)))
    generate(statistics_with_torch_conventions, shapes((3, 6), (2, 9), (5, 4)))
    generate(squeeze_and_chunk_follow_the_size, shapes((2, 3, 6), (1, 3, 7), (2, 1, 5)))
