"""`x[index] = value`, as a function from old contents to new."""

from __future__ import annotations

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.graph.ir import INT64
from ch2o.tensor import ops
from ch2o.tensor.aliases import ArrayLike, Index
from ch2o.tensor.assembly import assemble, broadcast_exactly
from ch2o.tensor.core import Int, Tensor, node
from ch2o.tensor.indexing.parsing import SliceBounds, Steps, parse
from ch2o.tensor.indexing.reading import (
    along_mask,
    cut,
    mask_error,
    mask_fits,
    move_axes,
    points,
    take_scalars,
)

import numpy as np

_COMBINE = {"add": ops.add, "mul": ops.multiply, "max": ops.maximum, "min": ops.minimum}


def set_item(x: Tensor, index: Index, value: ArrayLike, reduction: str | None = None) -> Tensor:
    """The last write to a place wins, unless `reduction` is "add", "mul", "max" or "min"."""
    plan = parse(index, x.ndim)
    whole = ops.unsqueeze(x, plan.flag_axes)
    shape = [size for axis, size in enumerate(whole.shape) if axis not in plan.scalars]
    row = take_scalars(whole, plan.scalars)
    part = cut(row, plan.slices)
    update = assemble(value, x.dtype)

    if plan.arrays:
        update = _scatter(part, plan, update, reduction)
    else:
        update = _without_new_axes(update, plan, part.ndim)
        if plan.scalars and not plan.slices and reduction is None:
            update = _for_scatter(update, shape)
        else:
            update = broadcast_exactly(update, part.shape)
        if reduction is not None:
            update = _COMBINE[reduction](part, update)
    update = _paste(row, list(plan.slices.items()), update)
    if plan.scalars:
        for axis, each in plan.scalars.items():
            ops.take(whole, each, axis)  # reports an index that is known to be out of range
        place = ops.int_vector(plan.scalars.values())
        update = _scatter_axes(whole, list(plan.scalars), place, update)
    return ops.squeeze(update, plan.flag_axes).of_kind(x.kind)


def _without_new_axes(value: Tensor, plan: Steps, ndim: int) -> Tensor:
    """Drop the value's axes that meet `None` or nothing. They must have size 1."""
    offset = ndim + len(plan.new_axes) - value.ndim
    extra = [i for i in range(value.ndim) if i + offset < 0 or i + offset in plan.new_axes]
    return ops.squeeze(value, extra)


def _for_scatter(value: Tensor, shape: list[Int]) -> Tensor:
    """Broadcast for `ScatterND`, which itself fails on a value that is too large."""
    for have, want in zip(value.dims[::-1], map(ops.dim_of, shape[::-1]), strict=False):
        if isinstance(have, int) and isinstance(want, int) and have not in (1, want):
            raise ShapeMismatch(f"cannot write {value.value.type} to an axis of size {want}")
    return ops.broadcast_to(value, shape)


def _scatter_axes(
    x: Tensor, axes: list[int], places: Tensor, updates: Tensor, reduction: str | None = None
) -> Tensor:
    order = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    result = ops.scatter_nd(ops.transpose(x, order), places, updates, reduction)
    return ops.transpose(result, [order.index(axis) for axis in range(x.ndim)])


def _paste(x: Tensor, slices: list[tuple[int, SliceBounds]], update: Tensor) -> Tensor:
    """Put back a block that was cut by `slices`."""
    if not slices:
        return update
    (axis, (start, stop, step)), *others = slices
    band = ops.slice_axis(x, axis, start, stop, step)
    update = _paste(band, others, update)
    if band.value is x.value and (x.const is None or ops.dim_of(step) == 1):  # zeros[::-1] is zeros
        return update
    if ops.dim_of(step) != 1:
        places = ops.slice_axis(ops.arange(0, ops.length(x, axis)), 0, start, stop, step)
        return _scatter_axes(x, [axis], ops.unsqueeze(places, 1), move_axes(update, [axis], 0))
    parts = [update]
    if start is not None and ops.dim_of(start) != 0:
        parts.insert(0, ops.slice_axis(x, axis, None, start))
    if stop is not None:
        if start is not None and len(parts) > 1 and not _in_order(start, stop):
            stop = ops.length(parts[0], axis) + ops.length(band, axis)
        parts.append(ops.slice_axis(x, axis, stop, None))
    return node("Concat", parts, x.value.type, axis=axis)


def _in_order(start: Int, stop: Int) -> bool:
    first, last = ops.dim_of(start), ops.dim_of(stop)
    return sizes.at_most(first, last) and (ops.is_size(first) or sizes.at_most(last, -1))


def _scatter(x: Tensor, plan: Steps, value: Tensor, reduction: str | None) -> Tensor:
    axes, rank, mask = plan.array_axes, plan.array_rank, plan.lone_mask
    ndim = x.ndim - len(axes) + rank
    value = _without_new_axes(value, plan, ndim)
    if mask is not None and reduction is None and all(dim == 1 for dim in value.dims):
        mask = ops.checked(mask, mask_fits(x, axes[0], mask, or_empty=False), mask_error())
        mask = ops.unsqueeze(mask, range(mask.ndim, x.ndim - axes[0]))
        return node("Where", [mask, ops.reshape(value, []), x], x.value.type)

    shape = x.shape
    if mask is None:
        places = points(x, plan)
    else:
        x, places = along_mask(x, axes[0], mask)
        axes, places = axes[:1], ops.unsqueeze(places, 1)
    rest = [ops.length(x, axis) for axis in range(x.ndim) if axis not in axes]
    value = ops.unsqueeze(value, range(ndim - value.ndim))
    value = move_axes(value, range(plan.place, plan.place + rank), 0)
    varies = any(dim != 1 for dim in value.dims[:rank])
    value = _for_scatter(value, [*places.shape[:-1], *rest])
    if reduction is None and varies and not _are_distinct(plan, places):
        value = broadcast_exactly(value, [*places.shape[:-1], *rest])
        value = _last_writes([ops.length(x, axis) for axis in axes], places, value)
    return ops.reshape(_scatter_axes(x, axes, places, value, reduction), shape)


def _are_distinct(plan: Steps, places: Tensor) -> bool:
    if plan.lone_mask is not None:
        return True
    for part in plan.arrays.values():
        if part.dims != places.dims[:-1] or part.dtype.kind == "b":
            continue
        if part.const is not None:
            if (part.const >= 0).all() and np.unique(part.const).size == part.const.size:
                return True
        elif counting := part.value.made_by("Range"):
            start, _, step = (ops.dim_of(Tensor(value)) for value in counting.inputs)
            if ops.is_size(start) and ops.is_size(step):
                return True
    return False


def _last_writes(shape: list[Int], places: Tensor, value: Tensor) -> Tensor:
    """Give all writes to one place the last one's value, as ONNX leaves their order open."""
    rank = places.ndim - 1
    count = ops.take(places, 0, -1).size
    order = ops.reshape(ops.arange(0, count), places.shape[:-1])
    last = ops.scatter_nd(ops.full(shape, 0, INT64), places, order, "max")
    rows = ops.reshape(value, [count, *value.shape[rank:]])
    return ops.take(rows, ops.gather_nd(last, places), 0)
