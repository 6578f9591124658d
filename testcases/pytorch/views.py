"""In-place operations, views and dtypes."""

import numpy as np
import torch
from torch_cases import floats, generate, longs, shapes


def writes_through_views(x):
    y = x.clone()
    row, flat, turned = y[0], y.view(-1), y.t()
    row += 1
    flat[::3] = 0
    turned[-1].mul_(2)
    y.diagonal().fill_(5)
    return y, row, flat.sum()


def reshape_copies_only_when_it_must(x):
    y = x * 2
    alias = y.reshape(-1)
    maybe_copy = y.t().contiguous()
    alias[0] = 100
    maybe_copy[-1] = -1
    return y, maybe_copy


def type_promotion(counts, pixels, x):
    return (
        counts / 2,
        counts * 0.5,
        counts + x,
        x * torch.tensor(2.0, dtype=torch.float64),
        pixels + 200,
        pixels.sum(),
        (x > 0) + (counts > 0),
        counts.int() * torch.tensor(3),
        torch.sqrt(pixels),
    )


def integer_division_and_rounding(a, b):
    truncated = torch.div(a, b, rounding_mode="trunc")
    return a // b, truncated, a % b, torch.fmod(a, b), (a / b).round(), (a / b).long(), (a / 2) % b


if __name__ == "__main__":
    generate(writes_through_views, shapes((4, 4), (3, 6), (7, 2)))
    generate(reshape_copies_only_when_it_must, shapes((3, 4), (2, 6), (1, 5), (4, 1)))
    generate(
        type_promotion,
        lambda r: [
            (r.integers(-9, 9, n), r.integers(0, 256, n).astype(np.uint8), floats(r, n))
            for n in (5, 9, 1)
        ],
    )
    generate(
        integer_division_and_rounding,
        lambda r: [
            (longs(7, -7, 8, -1, 0), longs(2, 2, -3, 5, -4)),
            (longs(-9, 5, -5), longs(-2, -2, 2)),
        ],
    )
