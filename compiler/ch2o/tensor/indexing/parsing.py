"""Sorts the parts of an index by the axes that they apply to."""

from __future__ import annotations

import dataclasses
import operator
from types import EllipsisType
from typing import SupportsIndex

from ch2o.graph.ir import BOOL, INT64
from ch2o.tensor import ops
from ch2o.tensor.aliases import Index, IndexPart
from ch2o.tensor.assembly import assemble, leaves
from ch2o.tensor.core import PYTHON, SCALAR, Int, Tensor, as_tensor
from ch2o.tensor.sequences import TensorList

import numpy as np

SliceBounds = tuple[Int | None, Int | None, Int]
_FARTHEST = 2**62  # no axis is longer, and sums of bounds stay in int64
_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean "
    "arrays are valid indices"
)


@dataclasses.dataclass
class Steps:
    """An index as steps: add the `flag_axes`, take `scalars`, cut `slices`, gather by `arrays`.

    The axes of `slices` and `arrays` are counted after the scalars have taken theirs away.
    """

    flag_axes: list[int] = dataclasses.field(default_factory=list)  # a bool scalar masks a new axis
    scalars: dict[int, Tensor] = dataclasses.field(default_factory=dict)
    slices: dict[int, SliceBounds] = dataclasses.field(default_factory=dict)
    arrays: dict[int, Tensor] = dataclasses.field(default_factory=dict)  # a mask at its first axis
    place: int = 0  # where the arrays' axes go, in the result without its new axes
    new_axes: list[int] = dataclasses.field(default_factory=list)  # of the result

    @property
    def array_axes(self) -> list[int]:
        return [axis + i for axis, part in self.arrays.items() for i in range(_width(part))]

    @property
    def array_rank(self) -> int:
        """The rank of the arrays, broadcast together."""
        return max((1 if x.dtype == BOOL else x.ndim for x in self.arrays.values()), default=0)

    @property
    def lone_mask(self) -> Tensor | None:
        first, *others = self.arrays.values()
        return first if first.dtype == BOOL and not others else None


def parts_of(index: Index) -> tuple[IndexPart, ...]:
    if isinstance(index, TensorList) and index.container is tuple:
        return tuple(index)
    return index if isinstance(index, tuple) else (index,)


def is_basic(index: Index) -> bool:
    """Whether NumPy answers this index without a copy."""

    def basic(part: IndexPart) -> bool:
        if isinstance(part, Tensor):
            return part.kind in (PYTHON, SCALAR) and part.dtype != BOOL
        return not isinstance(
            part, list | tuple | range | TensorList | np.ndarray | bool | np.bool_
        )

    return all(map(basic, parts_of(index)))


def _as_part(part: IndexPart) -> Tensor | slice | EllipsisType | None:
    if part is None or part is Ellipsis or isinstance(part, slice):
        return part
    if isinstance(part, list | tuple | range | TensorList):
        items = list(leaves(part))
        if any(item is None or item is Ellipsis or isinstance(item, slice | str) for item in items):
            raise IndexError(_INVALID)
        part = assemble(part, None if items and part != range(0) else INT64)
    elif not isinstance(part, Tensor | np.ndarray | np.generic | bool):
        if not isinstance(part, SupportsIndex):
            raise IndexError(_INVALID)
        part = operator.index(part)
    tensor = as_tensor(part)
    if tensor.dtype.kind == "f":
        raise IndexError(_INVALID)
    return tensor


def _width(part: Tensor | slice | EllipsisType | None) -> int:
    """How many axes a part applies to."""
    if isinstance(part, Tensor):
        return part.ndim if part.dtype == BOOL else 1
    return int(isinstance(part, slice))


def _bound(bound: SupportsIndex | None) -> Int | None:
    if bound is None:
        return None
    if isinstance(bound, Tensor) and bound.const is None:
        if bound.ndim or bound.dtype.kind == "f":
            raise TypeError("slice indices must be integers or None or have an __index__ method")
        return as_tensor(bound, INT64)
    return max(-_FARTHEST, min(operator.index(bound), _FARTHEST))


def parse(index: Index, ndim: int) -> Steps:
    parts = [_as_part(part) for part in parts_of(index)]
    if sum(part is Ellipsis for part in parts) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    spare = ndim - sum(map(_width, parts))
    if spare < 0:
        raise IndexError(
            f"too many indices for array: array is {ndim}-dimensional, "
            f"but {ndim - spare} were indexed"
        )
    result = Steps()
    axis = 0
    kept: list[bool] = []  # for each axis of the result but the arrays': whether it is new
    advanced: dict[int, int] = {}  # for each advanced part, how many of those come before it
    for position, part in enumerate(parts):
        remaining = axis - len(result.scalars)
        if part is None:
            kept.append(True)
        elif part is Ellipsis:
            kept += [False] * spare
            axis += spare
        elif isinstance(part, slice):
            start, stop, step = map(_bound, (part.start, part.stop, part.step))
            if not (start is None and stop is None and step is None):
                result.slices[remaining] = start, stop, 1 if step is None else step
            kept.append(False)
        else:
            advanced[position] = len(kept)
            if part.dtype == BOOL and not part.ndim:
                result.flag_axes.append(axis)
                part = ops.unsqueeze(part, 0)
            if part.ndim:
                result.arrays[remaining] = part
            else:
                result.scalars[axis] = part
        axis += _width(part)

    # The arrays' axes stay in place if the advanced parts are adjacent, and otherwise lead.
    if result.arrays and max(advanced) - min(advanced) + 1 == len(advanced):
        before = advanced[min(advanced)]
    else:
        before = 0
    result.place = kept[:before].count(False)
    kept[before:before] = [False] * result.array_rank
    result.new_axes = [axis for axis, new in enumerate(kept) if new]
    return result
