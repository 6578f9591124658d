"""Joining arrays, splitting them, and adding or removing their rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, INT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.numpy.arguments import (
    Casting,
    along,
    array,
    converted,
    dtype_of,
    ensure,
    expect_option,
    integer,
    is_foreign,
    resized,
    to_rank,
)
from ch2o.libraries.numpy.promotion import NativeFunction, common
from ch2o.libraries.numpy.rules import Target, array_rule, available, rule
from ch2o.libraries.numpy.shapes import view_memory
from ch2o.libraries.numpy.sorting import stable_order
from ch2o.tensor import ArrayLike, Axis, DType, Tensor, TensorList, arrangement, ops, static
from ch2o.tensor.aliases import IndexPart
from ch2o.tensor.arrangement import Parts, at_least, flatten
from ch2o.tensor.assembly import alike, broadcast_exactly, leaves
from ch2o.tensor.core import as_tensor, is_sequence, listed
from ch2o.tensor.indexing import get_item, set_item

import numpy as np


def _parts(arrays: ArrayLike) -> Parts:
    """A sequence of arrays. One whose length varies stays so."""
    arrays = converted(arrays)
    if isinstance(arrays, Tensor):
        return arrangement.unstack(array(arrays), 0)
    if isinstance(arrays, TensorList) and not is_foreign(arrays):
        return dataclasses.replace(arrays, kind=np.ndarray)
    if not isinstance(arrays, list | tuple | range | TensorList):
        raise TypeError("the arrays to join must be a sequence, such as a list or a tuple")
    if isinstance(arrays, TensorList):
        array(arrays)  # refuses it
    return [array(each) for each in arrays]


def _each(parts: Parts, function: Callable[[Tensor], Tensor]) -> Parts:
    return parts.map(function) if isinstance(parts, TensorList) else list(map(function, parts))


def _rank(parts: Parts) -> int:
    if isinstance(parts, TensorList):
        return len(parts.element.shape)
    if not parts:
        raise ValueError("need at least one array to concatenate")
    return parts[0].ndim


def _join(parts: Parts, axis: Axis) -> Tensor:
    if not _rank(parts):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = ops.normalize_axis(static(axis, "an axis"), _rank(parts))
    if isinstance(parts, TensorList):
        return parts.concat(axis)
    return ops.concat(alike(parts, except_axis=axis), axis)


def _converted(x: Tensor, dtype: DType | None, casting: Casting) -> Tensor:
    if not np.can_cast(x.dtype, dtype_of(dtype, x.dtype), casting):
        raise TypeError(f"Cannot cast {x.dtype} to {dtype} according to the rule {casting!r}")
    return array(x, dtype)


@rule(np.concatenate)
def concatenate(
    arrays: ArrayLike,
    /,
    axis: Axis | None = 0,
    *,
    dtype: DType | None = None,
    casting: Casting = "same_kind",
) -> Tensor:
    if axis is None and isinstance(arrays, list | tuple):
        arrays = common(*map(converted, arrays))
    parts = _parts(arrays)
    joined = _join(_each(parts, flatten), 0) if axis is None else _join(parts, axis)
    return _converted(joined, dtype, casting)


@rule(np.stack)
def stack(
    arrays: ArrayLike, axis: Axis = 0, *, dtype: DType | None = None, casting: Casting = "same_kind"
) -> Tensor:
    parts = _parts(arrays)
    axis = ops.normalize_axis(static(axis, "an axis"), _rank(parts) + 1)
    joined = parts.stack(axis) if isinstance(parts, TensorList) else ops.stack(alike(parts), axis)
    return _converted(joined, dtype, casting)


def _define_stacker(function: Target, rank: int, axis_for: Callable[[int], int]) -> None:
    @rule(function)
    def stacker(
        tup: ArrayLike, *, dtype: DType | None = None, casting: Casting = "same_kind"
    ) -> Tensor:
        parts = _parts(tup)
        axis = axis_for(max(_rank(parts), rank))
        if isinstance(parts, TensorList):
            return _converted(arrangement.join_at_rank(parts, rank, axis), dtype, casting)
        return _converted(_join([at_least(x, rank) for x in parts], axis), dtype, casting)


_define_stacker(np.hstack, 1, lambda ndim: min(ndim - 1, 1))
_define_stacker(np.dstack, 3, lambda ndim: 2)
for _function in available("vstack", "row_stack"):
    _define_stacker(_function, 2, lambda ndim: 0)


@rule(np.column_stack)
def column_stack(tup: ArrayLike) -> Tensor:
    return _join(_each(_parts(tup), lambda x: x if x.ndim > 1 else ops.reshape(x, [x.size, 1])), 1)


@rule(np.append)
def append(arr: ArrayLike, values: ArrayLike, axis: Axis | None = None) -> Tensor:
    return concatenate([array(arr), array(values)], axis)


@array_rule(np.block)
def block(arrays: ArrayLike) -> Tensor:
    def depth(nested: ArrayLike) -> int:
        if isinstance(nested, tuple) or isinstance(nested, list) and not nested:
            raise TypeError("blocks must be arranged in lists that are not empty")
        if not isinstance(nested, list):
            return 0
        (inner,) = set(map(depth, nested))
        return inner + 1

    def joined(nested: ArrayLike, levels: int) -> Tensor:
        if not levels:
            return to_rank(array(nested), ndim)
        return _join([joined(each, levels - 1) for each in listed(nested)], -levels)

    if any(isinstance(leaf, TensorList) for leaf in leaves(arrays)):
        return block(
            [list(each) if isinstance(each, TensorList) else each for each in listed(arrays)]
        )
    ndim = max(depth(arrays), *(array(leaf).ndim for leaf in leaves(arrays)))
    return joined(arrays, depth(arrays))


@rule(np.split, memory=view_memory)
def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: Axis = 0) -> Parts:
    return arrangement.split(array(ary), indices_or_sections, axis)


@rule(np.array_split, memory=view_memory)
def array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: Axis = 0) -> Parts:
    if is_sequence(indices_or_sections):
        return split(ary, indices_or_sections, axis)
    x, sections = array(ary), array(indices_or_sections, INT64)
    count = integer(ensure(sections, sections > 0, ValueError("number sections must be > 0")))
    size = ops.length(x, axis)
    if isinstance(count, int) and count <= arrangement.MOST_STATIC_PARTS:
        return ops.split(x, [(size + (count - 1 - i)) // count for i in range(count)], axis)
    return TensorList.split(x, (size + count - 1 - ops.arange(0, count)) // count, axis)


def _define_splitter(function: NativeFunction, rank: int, axis: int) -> None:
    @rule(function, memory=view_memory)
    def splitter(ary: ArrayLike, indices_or_sections: ArrayLike) -> Parts:
        ndim = array(ary).ndim
        if ndim < rank:
            raise ValueError(f"{function.__name__} only works on arrays of {rank} or more axes")
        return split(ary, indices_or_sections, min(axis, ndim - 1))


_define_splitter(np.hsplit, 1, 1)
_define_splitter(np.vsplit, 2, 0)
_define_splitter(np.dsplit, 3, 2)


@rule(*available("unstack"), memory=view_memory)
def unstack(x: ArrayLike, /, *, axis: int = 0) -> Parts:
    parts = arrangement.unstack(array(x), axis)
    return (
        dataclasses.replace(parts, container=tuple) if isinstance(parts, TensorList) else (*parts,)
    )


@rule(np.delete)
def delete(arr: ArrayLike, obj: IndexPart, axis: Axis | None = None) -> Tensor:
    x, axis = along(arr, axis)
    kept = set_item(ops.full([ops.length(x, axis)], True, BOOL), (obj,), False)
    return ops.take(x, ops.nonzero(kept)[0], axis)


@rule(np.insert)
def insert(
    arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: Axis | None = None
) -> Tensor:
    x, axis = along(arr, axis)
    size = ops.length(x, axis)
    places = get_item(ops.arange(0, size), obj) if isinstance(obj, slice) else array(obj)
    if places.dtype.kind not in "iu" or places.ndim > 1:
        raise Unsupported("these places to insert at", "Give an integer or a vector of them.")
    places = ops.cast(places, INT64)
    error = IndexError("the place to insert at is out of bounds")
    places = ensure(places, (places >= -size) & (places <= size), error)
    places = ops.where(places < 0, places + size, places)
    added = to_rank(array(values, x.dtype), x.ndim)
    if not places.ndim:
        added = arrangement.move_axis(added, 0, axis)
    # All of the values go to a single place.
    count = ops.where(as_tensor(places.size) == 1, ops.length(added, axis), places.size)
    added = broadcast_exactly(added, resized(x, axis, count))
    keys = ops.concat([ops.broadcast_to(places, [count]), ops.arange(0, size)], 0)
    return ops.take(ops.concat([added, x], axis), stable_order(keys, 0), axis)


@rule(np.trim_zeros, memory=Memory.MAYBE_SHARED)
def trim_zeros(filt: Tensor, trim: str = "fb") -> Tensor:
    expect_option("trim", trim.lower(), "f", "b", "fb", "bf")
    if not isinstance(filt, Tensor) or filt.ndim != 1:
        raise Unsupported("`trim_zeros` of anything but a vector", "Pass a 1-D array.")
    places, filled = ops.arange(0, filt.size), ops.cast(array(filt), BOOL)
    first = ops.reduce("Min", ops.where(filled, places, filt.size))
    last = ops.reduce("Max", ops.where(filled, places + 1, 0))
    return ops.slice_axis(
        filt, 0, first if "f" in trim.lower() else None, last if "b" in trim.lower() else None
    )
