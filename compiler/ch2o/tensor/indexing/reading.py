"""`x[index]`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ch2o.graph import sizes
from ch2o.graph.ir import BOOL, INT64, Type
from ch2o.graph.sizes import Dim
from ch2o.tensor import ops
from ch2o.tensor.aliases import Index
from ch2o.tensor.core import Operand, Tensor, as_tensor, node
from ch2o.tensor.indexing.parsing import SliceBounds, Steps, parse


def get_item(x: Tensor, index: Index) -> Tensor:
    plan = parse(index, x.ndim)
    y = cut(take_scalars(ops.unsqueeze(x, plan.flag_axes), plan.scalars), plan.slices)
    if plan.arrays:
        axes, rank = plan.array_axes, plan.array_rank
        if plan.lone_mask is not None:
            y, first = ops.take(*along_mask(y, axes[0], plan.lone_mask), axes[0]), axes[0]
        elif len(axes) == 1:
            y, first = ops.take(y, _coordinates(y, plan)[0], axes[0]), axes[0]
        else:
            y, first = ops.gather_nd(move_axes(y, axes, 0), points(y, plan)), 0
        y = move_axes(y, range(first, first + rank), plan.place)
    return ops.unsqueeze(y, plan.new_axes)


def move_axes(x: Tensor, axes: Sequence[int], place: int) -> Tensor:
    """With `axes` side by side from `place` on."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    return ops.transpose(x, [*others[:place], *axes, *others[place:]])


def take_scalars(x: Tensor, scalars: dict[int, Tensor]) -> Tensor:
    for taken, (axis, index) in enumerate(scalars.items()):
        x = ops.take(x, index, axis - taken)
    return x


def cut(x: Tensor, slices: dict[int, SliceBounds]) -> Tensor:
    """All the slices as one node."""
    cuts = {axis: ops.slice_axis(x, axis, *bounds) for axis, bounds in slices.items()}
    cuts = {axis: each for axis, each in cuts.items() if each.value is not x.value}
    if len(cuts) < 2:
        return next(iter(cuts.values()), x)
    dims: list[Dim | None] = list(x.dims)
    rows = []
    for axis, each in cuts.items():
        single = each.value.made_by("Slice")
        if single is None or single.inputs[0] is not x.value:  # it was folded
            return cut(each, {other: slices[other] for other in cuts if other != axis})
        operands = [Tensor(value) for value in single.inputs[1:]]
        rows.append([*operands, ops.int_vector([1])][:4])
        unknown = any(symbol.source is each.value for symbol in sizes.symbols(each.dims[axis]))
        dims[axis] = None if unknown else each.dims[axis]
    columns = [ops.concat(column, 0) for column in zip(*rows, strict=True)]
    return node("Slice", [x, *columns], Type(x.dtype, tuple(dims)))


def mask_fits(x: Tensor, axis: int, mask: Tensor, or_empty: bool) -> Operand:
    """Whether a mask has the sizes of `x` from `axis` on. NumPy also lets an axis be empty."""
    fits = as_tensor(True)
    for i, dim in enumerate(mask.dims):
        if dim != x.dims[axis + i]:
            size = as_tensor(ops.length(mask, i))
            fits &= (size == ops.length(x, axis + i)) | (size == 0 if or_empty else False)
    return fits


def mask_error() -> IndexError:
    return IndexError("boolean index did not match indexed array")


def _places(x: Tensor, axis: int, mask: Tensor) -> Tensor:
    return ops.checked(ops.nonzero(mask), mask_fits(x, axis, mask, or_empty=True), mask_error())


def along_mask(x: Tensor, axis: int, mask: Tensor) -> tuple[Tensor, Tensor]:
    """`x` with the axes of a mask made one, and the true places on it, which are faster to find."""
    shape, end = x.shape, axis + mask.ndim
    places = ops.take(ops.nonzero(ops.reshape(mask, [mask.size])), 0, 0)
    places = ops.checked(places, mask_fits(x, axis, mask, or_empty=True), mask_error())
    return ops.reshape(x, [*shape[:axis], math.prod(shape[axis:end]), *shape[end:]]), places


def _coordinates(x: Tensor, plan: Steps) -> list[Tensor]:
    """An integer array for each of the arrays' axes."""
    result: list[Tensor] = []
    for axis, part in plan.arrays.items():
        result += list(_places(x, axis, part)) if part.dtype == BOOL else [part]
    return result


def points(x: Tensor, plan: Steps) -> Tensor:
    """The arrays broadcast together and stacked on a last axis, as `GatherND` takes them."""
    coordinates = [as_tensor(each, INT64) for each in _coordinates(x, plan)]
    if any(each.dims != coordinates[0].dims for each in coordinates):
        zeros = sum(coordinates[1:], coordinates[0]) * 0
        coordinates = [each if each.dims == zeros.dims else each + zeros for each in coordinates]
    return ops.stack(coordinates, -1)
