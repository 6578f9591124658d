"""Picking elements, by condition or by index, and finding where they are."""

from __future__ import annotations

from collections.abc import Iterable

from ch2o.graph.ir import BOOL, INT64
from ch2o.libraries.numpy.arguments import along, array, ensure, on_axis, to_rank
from ch2o.libraries.numpy.promotion import native, resolve
from ch2o.libraries.numpy.rules import array_rule, both, method, rule
from ch2o.libraries.numpy.shapes import broadcast_together
from ch2o.tensor import ArrayLike, Axis, Int, Tensor, control, ops
from ch2o.tensor.arrangement import flatten
from ch2o.tensor.core import as_tensor
from ch2o.tensor.indexing import get_item

import numpy as np


def index_in_mode(index: Tensor, size: Int, mode: str, from_end: bool = True) -> Tensor:
    """Indices that wrap, clip or fail outside an axis. `from_end` leaves that to the gather."""
    if mode == "wrap":
        return index % ops.maximum(size, 1)
    if mode == "clip":
        return ops.clip(index, 0, size - 1)
    if mode != "raise":
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    if from_end:
        return index
    return ensure(index, (index >= 0) & (index < size), ValueError("an index is out of bounds"))


def indices_of(value: ArrayLike) -> Tensor:
    """An argument that NumPy converts to indices, which an array of floats cannot be."""
    if isinstance(value, Tensor) and value.ndim and value.dtype.kind == "f":
        raise TypeError(f"Cannot cast array data from {value.dtype} to int64")
    return array(value, INT64)


@rule(*both("nonzero"))
def nonzero(a: ArrayLike) -> tuple[Tensor, ...]:
    mask = array(a, BOOL)
    native(np.nonzero, mask)
    return tuple(ops.nonzero(to_rank(mask, 1)))


@rule(np.flatnonzero)
def flatnonzero(a: ArrayLike) -> Tensor:
    return nonzero(flatten(array(a)))[0]


@rule(np.argwhere)
def argwhere(a: ArrayLike) -> Tensor:
    mask = array(a, BOOL)
    return ops.slice_axis(ops.transpose(ops.nonzero(to_rank(mask, 1))), 1, None, mask.ndim)


@array_rule(np.where)
def where(condition: ArrayLike, /, *choices: ArrayLike) -> Tensor | tuple[Tensor, ...]:
    if not choices:
        return nonzero(condition)
    dtype, (x, y) = resolve(lambda *samples: np.where([True], *samples), choices)
    return ops.where(array(condition, BOOL), ops.cast(array(x), dtype), ops.cast(array(y), dtype))


@array_rule(np.select)
def select(
    condlist: Iterable[ArrayLike], choicelist: Iterable[ArrayLike], default: ArrayLike = 0
) -> Tensor:
    conditions = [array(each) for each in condlist]

    def typed_as(fallback: np.ndarray, *choices: np.ndarray) -> np.ndarray:
        return np.select([np.ones(1, each.dtype) for each in conditions], choices, fallback)

    dtype, (fallback, *choices) = resolve(typed_as, [default, *choicelist])
    result = ops.cast(array(fallback), dtype)
    for condition, choice in reversed(list(zip(conditions, choices))):
        result = ops.where(condition, ops.cast(array(choice), dtype), result)
    return result


@rule(*both("choose"))
def choose(a: ArrayLike, choices: ArrayLike, *, mode: str = "raise") -> Tensor:
    index = indices_of(a)
    if isinstance(choices, list | tuple):
        dtype, operands = resolve(np.result_type, choices)
        table = ops.stack(broadcast_together(*(ops.cast(array(x), dtype) for x in operands)), 0)
    else:
        table = array(choices)
    index = index_in_mode(index, ops.length(table, 0), mode, from_end=False)
    ndim = max(index.ndim + 1, table.ndim)
    table = ops.unsqueeze(table, range(1, 1 + ndim - table.ndim))
    return take_along_axis(table, to_rank(index, ndim), 0)[0]


@rule(*both("take"))
def take(
    a: ArrayLike, indices: ArrayLike, axis: Axis | None = None, *, mode: str = "raise"
) -> Tensor:
    x, axis = along(a, axis)
    return ops.take(x, index_in_mode(indices_of(indices), ops.length(x, axis), mode), axis)


def index_along(x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    """The advanced index with `indices` on one axis, and every place on the others."""
    if indices.ndim != x.ndim or indices.dtype.kind not in "iu":
        raise ValueError("`indices` must be integers with as many axes as the array")
    return tuple(
        indices if each == axis else on_axis(ops.arange(0, size), each, x.ndim)
        for each, size in enumerate(x.shape)
    )


@rule(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: Axis = -1) -> Tensor:
    (x, axis), index = along(arr, axis), array(indices)
    index_along(x, index, axis)  # for its errors
    stretches = as_tensor(False)
    for each in sorted(set(range(x.ndim)) - {axis}):
        stretches |= as_tensor(ops.length(x, each)) != ops.length(index, each)
    return control.cond(
        stretches,
        lambda: [get_item(x, index_along(x, index, axis))],
        lambda: [ops.gather_elements(x, index, axis)],
    )[0]


@rule(np.compress)
def compress(condition: ArrayLike, a: ArrayLike, axis: Axis | None = None) -> Tensor:
    if array(condition).ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, flatnonzero(condition), axis)


@rule(method("compress"))
def compress_method(self: Tensor, condition: ArrayLike, axis: Axis | None = None) -> Tensor:
    return compress(condition, self, axis)


@rule(np.extract)
def extract(condition: ArrayLike, arr: ArrayLike) -> Tensor:
    return take(arr, flatnonzero(condition))
