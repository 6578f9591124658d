"""NumPy's ways of reordering, repeating, joining and splitting arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TypeAlias

from ch2o.errors import ShapeMismatch, Unsupported
from ch2o.graph import sizes
from ch2o.graph.ir import INT64, Type
from ch2o.tensor import ops
from ch2o.tensor.aliases import ArrayLike, Axes, Axis
from ch2o.tensor.assembly import assemble, broadcast_exactly
from ch2o.tensor.core import Int, Tensor, as_tensor, node
from ch2o.tensor.sequences import TensorList
from ch2o.tensor.static import example_size, static

import numpy as np

Parts: TypeAlias = Sequence[Tensor] | TensorList

MOST_STATIC_PARTS = 64  # more of them are given as a TensorList


def flatten(x: Tensor) -> Tensor:
    return ops.reshape(x, [-1])


def flip(x: Tensor, axis: Axes = None) -> Tensor:
    for each in ops.normalize_axes(axis, x.ndim):
        x = ops.slice_axis(x, each, None, None, -1)
    return x


def move_axis(x: Tensor, source: Axes, destination: Axes) -> Tensor:
    sources, places = (ops.normalize_axes(axes, x.ndim) for axes in (source, destination))
    if len(sources) != len(places):
        raise ValueError("`source` and `destination` must have the same number of axes")
    moved = dict(zip(places, sources))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return ops.transpose(x, [moved[i] if i in moved else next(others) for i in range(x.ndim)])


def roll(x: Tensor, shift: Int, axis: Axis) -> Tensor:
    cut = -shift % ops.maximum(ops.length(x, axis), 1)
    parts = ops.slice_axis(x, axis, cut, None), ops.slice_axis(x, axis, None, cut)
    return node("Concat", parts, x.value.type, axis=ops.normalize_axis(axis, x.ndim))


def roll_axis(x: Tensor, axis: int, start: int = 0) -> Tensor:
    axis, start = ops.normalize_axis(axis, x.ndim), operator.index(start)
    before = start if start == x.ndim else ops.normalize_axis(start, x.ndim)
    return move_axis(x, axis, before - (axis < before))


def swap_axes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    a, b = (ops.normalize_axis(axis, x.ndim) for axis in (axis1, axis2))
    return ops.transpose(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


def squeeze_ones(x: Tensor) -> Tensor:
    """Drop every axis of size 1. A graph has one rank, so the example decides which those are."""
    dropped, kept = [], as_tensor(True)
    for axis, dim in enumerate(x.dims):
        if example_size(dim) == 1:
            static(ops.length(x, axis), "whether `squeeze` drops this axis")
            dropped.append(axis)
        else:
            kept &= as_tensor(ops.length(x, axis)) != 1
    error = ValueError("`squeeze` would drop an axis that it kept in the example: name the axes")
    return ops.checked(ops.squeeze(x, dropped), kept, error)


def diagonal(x: Tensor, offset: Int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    matrices = move_axis(x, (axis1, axis2), (-2, -1))
    *batch, rows, columns = matrices.shape
    top, left = ops.maximum(-offset, 0), ops.maximum(offset, 0)
    steps = ops.arange(0, ops.minimum(rows - top, columns - left))
    flat = ops.reshape(matrices, [*batch, rows * columns])
    return ops.take(flat, steps * (columns + 1) + (top * columns + left), -1)


def at_least(x: Tensor, rank: int) -> Tensor:
    """`np.atleast_1d`, `atleast_2d` or `atleast_3d`."""
    if rank == 3 and x.ndim in (1, 2):
        return ops.unsqueeze(at_least(x, 2), 2)
    return ops.unsqueeze(x, range(rank - x.ndim))


def _count(count: Int) -> Tensor:
    error = ValueError("the number of repetitions cannot be negative")
    return ops.checked(as_tensor(count, INT64), as_tensor(count) >= 0, error)


def tile(x: Tensor, repetitions: Sequence[Int]) -> Tensor:
    x = ops.unsqueeze(x, range(len(repetitions) - x.ndim))
    if any(isinstance(count, int) and count < 0 for count in repetitions):
        raise Unsupported("the number of repetitions is negative", "Use 0 or more.")
    counts = [1] * (x.ndim - len(repetitions)) + [_count(count) for count in repetitions]
    dims = tuple(dim * ops.dim_of(count) for dim, count in zip(x.dims, counts))
    if dims == x.dims:
        return x
    return node("Tile", [x, ops.int_vector(counts)], Type(x.dtype, dims))


def owners(lengths: Tensor, total: Int) -> Tensor:
    """For each of `total` places, which of the runs with these lengths it is in."""
    ends = ops.cumsum(lengths, 0)
    marks = ops.scatter_elements(
        ops.full([total + 1], 0, INT64), ends, ops.full_like(ends, 1), 0, "add"
    )
    return ops.slice_axis(ops.cumsum(marks, 0), 0, None, -1)


def repeat(x: Tensor, repeats: ArrayLike, axis: int | None = None) -> Tensor:
    if axis is None:
        x, axis = flatten(x), 0
    axis = ops.normalize_axis(axis, x.ndim)
    counts = assemble(repeats, INT64)
    if counts.dims in ((), (1,)):
        count = _count(ops.squeeze(counts, range(counts.ndim)))
        copies = ops.broadcast_to(ops.unsqueeze(x, axis + 1), [count, *[1] * (x.ndim - axis - 1)])
        return ops.reshape(copies, [n * count if i == axis else n for i, n in enumerate(x.shape)])
    counts = broadcast_exactly(counts, [ops.length(x, axis)])
    if counts.const is not None:
        return ops.take(x, np.repeat(np.arange(counts.const.size), counts.const), axis)
    total = ops.reduce("Sum", counts)
    total = _count(ops.where(total == ops.reduce("Sum", abs(counts)), total, -1))
    return ops.take(x, owners(counts, total), axis)


def join(parts: Parts, axis: int) -> Tensor:
    return parts.concat(axis) if isinstance(parts, TensorList) else ops.concat(list(parts), axis)


def stack(parts: Parts, axis: int) -> Tensor:
    return parts.stack(axis) if isinstance(parts, TensorList) else ops.stack(list(parts), axis)


def join_at_rank(parts: Parts, rank: int, axis: int) -> Tensor:
    """Join after `at_least`, as `np.hstack`, `vstack` and `dstack` do."""
    if not isinstance(parts, TensorList):
        return join([at_least(part, rank) for part in parts], axis)
    ndim = len(parts.element.shape)
    if ndim >= rank:
        return parts.concat(axis)
    stacked = parts.stack(ndim if axis else 0)
    return ops.unsqueeze(stacked, range(stacked.ndim, rank) if not axis else range(rank - ndim - 1))


def unstack(x: Tensor, axis: int) -> Parts:
    count = x.dims[axis := ops.normalize_axis(axis, x.ndim)]
    if not isinstance(count, int) or count > MOST_STATIC_PARTS:
        return TensorList.unstack(x, axis)
    return [ops.squeeze(part, axis) for part in ops.split(x, [1] * count, axis)] if count else []


def split(x: Tensor, indices_or_sections: ArrayLike, axis: Axis) -> Parts:
    """`np.split`: into equal sections, or before each index."""
    axis = ops.normalize_axis(axis, x.ndim)
    if isinstance(indices_or_sections, list | tuple | range):
        return _split_before(x, list(indices_or_sections), axis)
    cuts = assemble(indices_or_sections, INT64)
    if not cuts.ndim:
        return _split_equally(x, cuts, axis)
    if cuts.ndim > 1:
        raise TypeError("the indices to split at must be a vector")
    if isinstance(count := cuts.dims[0], int) and count < MOST_STATIC_PARTS:
        return _split_before(x, list(cuts), axis)
    size = ops.length(x, axis)
    places = ops.clip(ops.where(cuts < 0, cuts + size, cuts), 0, size)
    starts = ops.concat([ops.int_vector([0]), places], 0)
    lengths = ops.concat([places, ops.int_vector([size])], 0) - starts
    error = ValueError("indices to split at whose number varies must be sorted")
    return TensorList.split(x, ops.checked(lengths, ops.reduce("Min", lengths) >= 0, error), axis)


def _split_equally(x: Tensor, sections: Tensor, axis: int) -> Parts:
    count = ops.checked(sections, sections > 0, ValueError("the number of sections must be > 0"))
    dim, number = x.dims[axis], ops.dim_of(count)
    if isinstance(dim, int) and isinstance(number, int) and dim % number:
        raise ShapeMismatch(f"cannot split axis {axis} of {x.value.type} into {number} equal parts")
    length = ops.length(x, axis) // count  # the operators fail unless the lengths add up
    if isinstance(number, int) and number <= MOST_STATIC_PARTS:
        return ops.split(x, [length] * number, axis)
    return TensorList.split(x, ops.full([count], length, INT64), axis)


def _split_before(x: Tensor, indices: list[Int], axis: int) -> list[Tensor]:
    bounds = [0, *map(ops.dim_of, indices), x.dims[axis]]
    if all(sizes.at_most(a, b) for a, b in itertools.pairwise(bounds)):
        places = [0, *indices, ops.length(x, axis)]
        return ops.split(x, [b - a for a, b in itertools.pairwise(places)], axis)
    return [ops.slice_axis(x, axis, a, b) for a, b in itertools.pairwise([None, *indices, None])]
