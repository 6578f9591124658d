"""Rounds an array of weights to 8 bits, without any data to calibrate on.

Each row gets the scale that makes its largest element 127:

    [0.5, -1.0, 0.2]      becomes      [64, -127, 25] * (1 / 127)

A factor of an integer product needs more, as the other factor is rounded too, and a few of its
columns may be hundreds of times as large as the rest. Two changes of basis, which the other factor
undoes at run time, keep those columns from taking all the precision:

- Where the rows have much in common, their mean is taken out, and each column is divided by its
  spread. A column that hardly varies is a bias in disguise, and meets the largest inputs.
- The columns are rotated in blocks, which shares a large one out among its neighbours.

    weights = (integers * scale) @ rotation.T * spread + mean
"""

from __future__ import annotations

import dataclasses
import functools
import math

import numpy as np

LARGEST = 127
_WIDEST_BLOCK = 32  # columns; a rotation costs as much as so many rows of float weights
_OFF_CENTRE = 2  # spreads: how far some column's mean must be from 0 to be worth taking out
_LONG_ROW = 64  # elements, beside which a scale takes little room
_CHUNK = 2**17  # elements that are in float64 at a time, which keeps machines from rounding apart


@dataclasses.dataclass(frozen=True)
class Rounded:
    integers: np.ndarray
    scale: np.ndarray  # it broadcasts to `integers`
    rotation: np.ndarray | None = None
    spread: np.ndarray | None = None
    mean: np.ndarray | None = None


def round_rows(weights: np.ndarray) -> Rounded:
    """A row is as few of the last axes as make it long, and never takes in the first."""
    starts = range(1, weights.ndim)
    start = max((i for i in starts if math.prod(weights.shape[i:]) >= _LONG_ROW), default=1)
    wide = np.asarray(weights, np.promote_types(weights.dtype, np.float32))
    peaks = np.abs(wide).max(tuple(range(start, wide.ndim)), keepdims=True)
    return Rounded(*_scaled(wide, peaks))


def round_factor(weights: np.ndarray) -> Rounded:
    """For the product `x @ weights.T`."""
    chunks = np.array_split(weights, min(weights.size // _CHUNK + 1, len(weights)))
    mean = sum(chunk.sum(0, np.float64) for chunk in chunks) / len(weights)
    spread = np.sqrt(sum(np.square(chunk - mean).sum(0) for chunk in chunks) / len(weights))
    is_off_centre = np.any(np.abs(mean) > _OFF_CENTRE * spread)
    block = max(n for n in range(1, _WIDEST_BLOCK + 1) if weights.shape[1] % n == 0)

    def rounded(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if is_off_centre:
            rows = (rows - mean) / np.where(spread > 0, spread, 1)
        rows = (rows.reshape(-1, block) @ _rotation(block)).reshape(rows.shape)
        # Without VNNI, x86 adds two neighbouring products of bytes in 16 bits, and saturates.
        pairs = rows[:, :-1:2] + rows[:, 1::2]
        peaks = [np.abs(each).max(1, keepdims=True) for each in (rows, pairs)]
        return _scaled(rows, np.maximum(*peaks))

    integers, scale = map(np.concatenate, zip(*map(rounded, chunks)))
    floats = [scale, _rotation(block), *[spread, mean] * bool(is_off_centre)]
    return Rounded(integers, *(np.asarray(each, np.float32) for each in floats))


def _scaled(rows: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    integers = np.rint(rows / np.where(peaks > 0, peaks, 1) * LARGEST)
    return integers.astype(np.int8), peaks / LARGEST


@functools.cache
def _rotation(size: int) -> np.ndarray:
    """An orthogonal matrix without large elements: for a power of 2, one of Hadamard's.

    Its rows have mixed signs, or it would gather the positive results of a ReLU in one column.
    """
    matrix = np.ones((1, 1))
    while (rest := size // len(matrix)) > 1:
        prime = next(n for n in range(2, rest + 1) if rest % n == 0)
        angles = 2 * np.pi / prime * np.outer(range(prime), range(prime))
        matrix = np.kron(matrix, (np.cos(angles) + np.sin(angles)) / np.sqrt(prime))
    signs = [(-1) ** (i & (i >> 1)).bit_count() for i in range(size)]
    return np.asarray(matrix * np.array(signs)[:, None])
