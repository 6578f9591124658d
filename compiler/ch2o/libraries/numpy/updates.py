"""Functions that write to their first argument. Each rule gives the new contents."""

from __future__ import annotations

from collections.abc import Callable

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL
from ch2o.interpreter.registry import Function, Memory
from ch2o.libraries.numpy.arguments import (
    along,
    array,
    cast_unsafely,
    element,
    ensure,
    expect_option,
)
from ch2o.libraries.numpy.creation import diag_indices_from
from ch2o.libraries.numpy.promotion import native, operand
from ch2o.libraries.numpy.rules import Target, array_rule, both, method
from ch2o.libraries.numpy.selection import flatnonzero, index_along, index_in_mode, indices_of
from ch2o.libraries.numpy.shapes import resize
from ch2o.libraries.numpy.sorting import partition, sort
from ch2o.tensor import ArrayLike, Axis, Flag, Tensor, ops
from ch2o.tensor.arrangement import flatten
from ch2o.tensor.assembly import broadcast_exactly
from ch2o.tensor.core import as_tensor
from ch2o.tensor.indexing import set_item

import numpy as np


def _update(*targets: Target) -> Callable[[Function], Function]:
    return array_rule(*targets, memory=Memory.UPDATES)


@_update(method("fill"))
def fill(self: Tensor, value: ArrayLike) -> Tensor:
    return ops.full_like(self, ops.reshape(element(value, self.dtype), []))


@_update(np.copyto)
def copyto(
    dst: Tensor, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True
) -> Tensor:
    native(np.copyto, array(dst), operand(src), casting=casting)
    copied = set_item(dst, ..., cast_unsafely(src, dst.dtype))
    return ops.where(broadcast_exactly(array(where, BOOL), dst.shape), copied, dst)


def _put_cyclically(x: Tensor, places: Tensor, values: ArrayLike) -> Tensor:
    """Write to flat places, repeating the values. Without any values, nothing is written."""
    items = flatten(array(values, x.dtype))
    places = ops.slice_axis(places, 0, None, ops.minimum(items.size, 1) * places.size)
    return ops.reshape(set_item(flatten(x), places, resize(items, places.size)), x.shape)


@_update(*both("put"))
def put(a: Tensor, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> Tensor:
    places = flatten(indices_of(ind))
    error = IndexError("cannot replace elements of an empty array")
    x = ensure(array(a), (as_tensor(a.size) > 0) | (places.size == 0), error)
    return _put_cyclically(x, index_in_mode(places, a.size, mode), v)


def _flat_mask(x: Tensor, mask: ArrayLike) -> Tensor:
    return ops.reshape(array(mask, BOOL), [x.size])


@_update(np.place)
def place(arr: Tensor, mask: ArrayLike, vals: ArrayLike) -> Tensor:
    places = flatnonzero(_flat_mask(arr, mask))
    enough = (as_tensor(array(vals).size) > 0) | (places.size == 0)
    places = ensure(places, enough, ValueError("Cannot insert from an empty array!"))
    return _put_cyclically(array(arr), places, vals)


@_update(np.putmask)
def putmask(a: Tensor, /, mask: ArrayLike, values: ArrayLike) -> Tensor:
    if isinstance(values, Tensor):
        native(np.putmask, array(a), array(a), values)
    items = array(values, a.dtype)
    chosen = ops.reshape(_flat_mask(a, mask), a.shape) & (items.size > 0)
    return ops.where(chosen, resize(items, a.shape) if items.ndim else items, a)


@_update(np.put_along_axis)
def put_along_axis(arr: Tensor, indices: ArrayLike, values: ArrayLike, axis: Axis | None) -> Tensor:
    if axis is None:
        raise Unsupported("`put_along_axis` without an axis", "Use `np.put`.")
    x, axis = along(arr, axis)
    return set_item(x, index_along(x, array(indices), axis), array(values, x.dtype))


@_update(np.fill_diagonal)
def fill_diagonal(a: Tensor, val: ArrayLike, wrap: Flag = False) -> Tensor:
    expect_option("wrap", wrap, False)
    steps = ops.arange(0, ops.minimum(*a.shape)) if a.ndim == 2 else diag_indices_from(a)[0]
    places = steps
    for size in a.shape[1:]:
        places = places * size + steps
    return _put_cyclically(array(a), places, val)


_update(method("sort"))(sort)
_update(method("partition"))(partition)
