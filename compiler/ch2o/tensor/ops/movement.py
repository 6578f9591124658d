"""Joining, cutting, gathering and scattering."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.graph.ir import INT64, Type
from ch2o.graph.sizes import Dim
from ch2o.tensor.aliases import Axis
from ch2o.tensor.core import Int, Operand, Tensor, as_tensor, node, nodes
from ch2o.tensor.ops.elementwise import promote, where
from ch2o.tensor.ops.shapes import (
    arange,
    broadcast_to,
    dim_of,
    int_vector,
    is_size,
    length,
    nonzero_step,
    normalize_axis,
    reshape,
    unsqueeze,
)

import numpy as np

_LAST = np.iinfo(np.int64).max


def _resized(x: Tensor, axis: int, *dims: Dim | None) -> Type:
    return Type(x.dtype, (*x.dims[:axis], *dims, *x.dims[axis + 1 :]))


def concat(parts: Sequence[Operand], axis: int) -> Tensor:
    if not parts:
        raise ValueError("need at least one array to concatenate")
    xs = promote(*parts)
    axis = normalize_axis(axis, xs[0].ndim)
    mismatch = f"cannot join {', '.join(str(x.value.type) for x in xs[:8])} along axis {axis}"
    if any(x.ndim != xs[0].ndim for x in xs):
        raise ShapeMismatch(mismatch)
    dims: list[Dim] = []
    for position, column in enumerate(zip(*(x.dims for x in xs), strict=True)):
        fixed = {dim for dim in column if isinstance(dim, int)}
        if position != axis and len(fixed) > 1:
            raise ShapeMismatch(mismatch)
        dims.append(sum(column) if position == axis else next(iter(fixed), column[0]))
    if len(xs) == 1:
        return xs[0]
    return node("Concat", list(xs), Type(xs[0].dtype, tuple(dims)), axis=axis)


def stack(parts: Sequence[Operand], axis: int) -> Tensor:
    return concat([unsqueeze(as_tensor(part), axis) for part in parts], axis)


def split(x: Tensor, lengths: Sequence[Int], axis: Axis) -> list[Tensor]:
    """Cut into parts whose lengths add up to the axis."""
    axis = normalize_axis(axis, x.ndim)
    if len(lengths) == 1 and dim_of(lengths[0]) == x.dims[axis]:
        return [x]
    results = [_resized(x, axis, dim_of(each)) for each in lengths]
    return nodes("Split", [x, int_vector(lengths)], results, axis=axis)


def _clamped(bound: Dim, size: Dim, low: int) -> Dim | None:
    """Where Python puts a slice's bound, between `low` and `size + low`."""
    if is_size(bound):
        return bound if is_size(size + low - bound) else sizes.minimum(bound, size + low)
    if sizes.at_most(bound, -1):
        return size + bound if is_size(size + bound - low) else sizes.maximum(size + bound, low)
    return None


def _slice_length(size: Dim, start: Int | None, stop: Int | None, step: int) -> Dim | None:
    low = 0 if step > 0 else -1
    ends: tuple[Dim, Dim] = (0, size) if step > 0 else (size - 1, -1)
    first = ends[0] if start is None else _clamped(dim_of(start), size, low)
    last = ends[1] if stop is None else _clamped(dim_of(stop), size, low)
    if first is None or last is None:
        return None
    span = last - first if step > 0 else first - last
    ordered = start is None or stop is None or is_size(span)
    count = ((span if ordered else sizes.maximum(span, 0)) + abs(step) - 1) // abs(step)
    return count if count == size or sizes.is_tractable(count) else None


def slice_axis(x: Tensor, axis: Axis, start: Int | None, stop: Int | None, step: Int = 1) -> Tensor:
    """Python's `start:stop:step` on one axis."""
    axis = normalize_axis(axis, x.ndim)
    size, stride = x.dims[axis], dim_of(step)
    step = nonzero_step(step, ValueError("slice step cannot be zero"))
    count = _slice_length(size, start, stop, stride) if isinstance(stride, int) else None
    if stride == 1 and count == size:
        return x
    forward = as_tensor(sizes.at_most(1, stride)) | (step > 0)
    first = where(forward, 0, -1) if start is None else start
    # onnxruntime reads the largest int as "to the end" in either direction.
    last = where(forward, _LAST, -_LAST) if stop is None else stop
    if start is not None and not is_size(dim_of(start)) and not sizes.at_most(1, stride):
        # Going backwards from before the first element gives nothing; ONNX would start at it.
        last = where(~forward & (as_tensor(start, INT64) < -length(x, axis)), 0, last)
    bounds = [int_vector([each]) for each in (first, last, axis, step)]
    return node("Slice", [x, *bounds[: 3 if stride == 1 else 4]], _resized(x, axis, count))


def _as_indices(indices: Operand) -> Tensor:
    index = as_tensor(indices)
    if index.dtype.kind not in "iu":
        raise IndexError("arrays used as indices must be of integer type")
    return index if index.dtype == np.int32 else as_tensor(index, INT64)


def take(x: Tensor, indices: Operand, axis: Axis) -> Tensor:
    """Gather along one axis. Negative indices count from the end; others out of range fail."""
    axis, index = normalize_axis(axis, x.ndim), _as_indices(indices)
    size = x.dims[axis]
    if index.const is not None and isinstance(size, int):
        outside = index.const[(index.const < -size) | (index.const >= size)]
        if outside.size:
            raise IndexError(
                f"index {outside[0]} is out of bounds for axis {axis} with size {size}"
            )
    return node("Gather", [x, index], _resized(x, axis, *index.dims), axis=axis)


def gather_elements(x: Tensor, indices: Tensor, axis: Axis) -> Tensor:
    result = Type(x.dtype, indices.dims)
    return node(
        "GatherElements", [x, _as_indices(indices)], result, axis=normalize_axis(axis, x.ndim)
    )


def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    """Index the leading axes of `x` by the last axis of `indices`, whose size is static."""
    depth = indices.dims[-1]
    assert isinstance(depth, int)
    result = Type(x.dtype, indices.dims[:-1] + x.dims[depth:])
    return node("GatherND", [x, as_tensor(indices, INT64)], result)


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduction: str | None = None) -> Tensor:
    """The inverse of `gather_nd`. `reduction` is "add", "mul", "max" or "min"."""
    indices, updates = as_tensor(indices, INT64), as_tensor(updates, x.dtype)
    if reduction is None or all(dim == 1 for dim in indices.dims[:-1]):
        return node("ScatterND", [x, indices, updates], x.value.type, reduction=reduction)

    # On several threads, onnxruntime's ScatterND loses updates that meet in one place.
    depth = indices.dims[-1]
    assert isinstance(depth, int)
    table, rest = x.shape[:depth], x.shape[depth:]
    count, size = math.prod(indices.shape[:-1]), math.prod(table)
    if depth > 1 or not sizes.at_most(1, sizes.product(x.dims[depth:])):  # this checks them too
        indices = gather_nd(reshape(arange(0, size), table), indices)
    rows = reshape(updates, [count, *rest])
    places = broadcast_to(reshape(indices, [count, *[1] * len(rest)]), rows.shape)
    flat = reshape(x, [size, *rest])
    return reshape(scatter_elements(flat, places, rows, 0, reduction), x.shape)


def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str | None = None
) -> Tensor:
    operands = [x, _as_indices(indices), as_tensor(updates, x.dtype)]
    axis = normalize_axis(axis, x.ndim)
    return node("ScatterElements", operands, x.value.type, axis=axis, reduction=reduction)


def nonzero(x: Tensor) -> Tensor:
    """The indices of the true elements, as int64[ndim, count]."""
    return node("NonZero", [x], Type(INT64, (x.ndim, None)))


def pad(
    x: Tensor, widths: Sequence[tuple[Int, Int]], fill: Operand = 0, mode: str = "constant"
) -> Tensor:
    """ONNX's Pad, with a (before, after) pair for each axis. A negative width crops."""
    pairs = zip(x.dims, widths, strict=True)
    dims = tuple(dim + dim_of(before) + dim_of(after) for dim, (before, after) in pairs)
    if all(dim_of(width) == 0 for pair in widths for width in pair):
        return x
    pads = int_vector([pair[side] for side in (0, 1) for pair in widths])
    value = as_tensor(fill, x.dtype) if mode == "constant" else None
    return node("Pad", [x, pads, value], Type(x.dtype, dims), mode=mode)
