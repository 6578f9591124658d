"""`x[index]`, and assignment to it.

Unlike NumPy, PyTorch applies the ints of an index before its tensors. So an index that has both is
two steps: `x[0, :, [0, 1]]` is `x[0][:, [0, 1]]`.
"""

from __future__ import annotations

from ch2o.graph.ir import BOOL, INT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.torch.binding import number
from ch2o.libraries.torch.rules import methods, operator, rule
from ch2o.libraries.torch.values import (
    Number,
    cast,
    expect,
    expect_same_dtype,
    filling,
    is_number,
    is_tensor,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, TensorList, ops
from ch2o.tensor.assembly import assemble, leaves
from ch2o.tensor.core import as_tensor
from ch2o.tensor.indexing import get_item, set_item

import numpy as np

_ALL = slice(None)
_LONGEST_TUPLE = 32  # a shorter list of other than numbers is read as a tuple


def _is_spelt_as_list(index: PyValue) -> bool:
    if not isinstance(index, list) or len(index) >= _LONGEST_TUPLE:
        return False
    return not all(map(is_number, index))


def _part(part: PyValue) -> PyValue:
    if part is None or part is Ellipsis:
        return part
    if isinstance(part, slice):
        start, stop, step = (
            number(each) if isinstance(each, Tensor) else each
            for each in (part.start, part.stop, part.step)
        )
        if step is not None:
            ops.require(step > 0, ValueError("step must be greater than zero"))
        return slice(start, stop, step)
    if isinstance(part, list | tuple | range | TensorList):
        items = [number(each) if is_tensor(each) else each for each in leaves(part)]
        part = assemble(items if any(map(is_tensor, leaves(part))) else part)
        return ops.cast(part, INT64) if part.dtype.kind == "f" else part
    if not isinstance(part, Tensor | bool | np.generic):
        return as_tensor(part.__index__())
    x = as_tensor(part)
    if x.dtype == np.uint8 and not is_number(part):
        return ops.cast(x, BOOL)
    if x.dtype.kind == "f" or (is_tensor(x) and x.ndim and x.dtype not in (BOOL, INT64, np.int32)):
        raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    return x


def _is_int(part: PyValue) -> bool:
    return isinstance(part, Tensor) and not part.ndim and part.dtype != BOOL


def _is_array(part: PyValue) -> bool:
    return isinstance(part, Tensor) and not _is_int(part)


def _parts(index: PyValue) -> tuple[PyValue, ...]:
    is_tuple = isinstance(index, TensorList) and index.container is tuple
    several = is_tuple or isinstance(index, tuple) or _is_spelt_as_list(index)
    return tuple(map(_part, index if several else [index]))


def _steps(parts: tuple[PyValue, ...]) -> tuple[tuple[PyValue, ...], tuple[PyValue, ...]]:
    """An index of the ints alone, and one of the rest. The first is empty if one step will do."""
    if not (any(map(_is_int, parts)) and any(map(_is_array, parts))):
        return (), parts
    ints: list[PyValue] = []
    for part in parts:
        if _is_int(part) or part is Ellipsis:
            ints.append(part)
        elif part is not None:
            ints += [_ALL] * (part.ndim if _is_array(part) and part.dtype == BOOL else 1)
    return tuple(ints), tuple(part for part in parts if not _is_int(part))


def _item_memory(x: Tensor, index: PyValue) -> Memory:
    parts = _parts(index)
    if any(map(_is_array, parts)):
        return Memory.FRESH if len(parts) == 1 else Memory.FRESH_ANY_LAYOUT
    return Memory.MAYBE_SHARED_ANY_LAYOUT if _is_spelt_as_list(index) else Memory.SURE_VIEW


@rule(*methods("__getitem__"), memory=_item_memory)
def item(x: Tensor, index: PyValue) -> Tensor:
    ints, rest = _steps(_parts(index))
    return get_item(get_item(x, ints), rest)


def _with_parts(x: Tensor, parts: tuple[PyValue, ...], value: Tensor, how: str | None) -> Tensor:
    ints, rest = _steps(parts)
    changed = set_item(get_item(x, ints), rest, value, how)
    return set_item(x, ints, changed) if ints else changed


@rule(*methods("__setitem__"), memory=Memory.UPDATES)
def with_item(x: Tensor, index: PyValue, value: Number) -> Tensor:
    parts = _parts(index)
    if is_number(value):
        return _with_parts(x, parts, filling(value, x.dtype), None)
    if not is_tensor(value):
        raise TypeError("only a tensor or a number can be assigned to a tensor")
    arrays = [part for part in parts if _is_array(part)]
    fills_mask = len(arrays) == 1 and arrays[0].dtype == BOOL and set(value.dims) <= {1}
    if arrays and not fills_mask:
        expect_same_dtype(x, value)
    return _with_parts(x, parts, cast(value, x.dtype), None)


@operator("index_put")
def index_put(x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool) -> Tensor:
    expect_same_dtype(x, values)
    expect(len(indices) > 0, "at least one index must be provided")
    parts = tuple(_ALL if each is None else _part(each) for each in indices)
    return _with_parts(x, parts, values, "add" if accumulate else None)
