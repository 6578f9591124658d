"""Coordinates: grids, and conversions between flat and multiple indices."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, INT64
from ch2o.interpreter.registry import Memory, member, replacement
from ch2o.libraries.numpy.arguments import (
    array,
    dtype_of,
    ensure,
    expect_option,
    integers,
    on_axis,
    shape_of,
    to_rank,
)
from ch2o.libraries.numpy.creation import arange, spaced
from ch2o.libraries.numpy.joining import concatenate
from ch2o.libraries.numpy.promotion import native, native_dtype, operand, sample
from ch2o.libraries.numpy.rules import rule
from ch2o.libraries.numpy.selection import index_in_mode
from ch2o.pyvalue import PyValue
from ch2o.tensor import ArrayLike, DType, Flag, Shape, Tensor, ops
from ch2o.tensor.arrangement import flatten
from ch2o.tensor.core import as_tensor

import numpy as np


def _open_grid(vectors: Sequence[Tensor]) -> list[Tensor]:
    return [on_axis(vector, axis, len(vectors)) for axis, vector in enumerate(vectors)]


def _dense_grid(vectors: Sequence[Tensor]) -> list[Tensor]:
    shape = [vector.size for vector in vectors]
    return [ops.broadcast_to(each, shape) for each in _open_grid(vectors)]


def _meshgrid_memory(*_: object, copy: Flag = True, **options: object) -> Memory:
    return Memory.FRESH if copy else Memory.MAYBE_SHARED


@rule(np.meshgrid, memory=_meshgrid_memory)
def meshgrid(
    *xi: ArrayLike, copy: Flag = True, sparse: Flag = False, indexing: str = "xy"
) -> Sequence[Tensor]:
    options = {"copy": bool(copy), "sparse": bool(sparse), "indexing": indexing}
    several: type[list[Tensor] | tuple[Tensor, ...]] = type(native(np.meshgrid, 0, 0, **options))
    vectors = [flatten(array(x)) for x in xi]
    order = list(range(len(xi)))
    if indexing == "xy":
        order[:2] = order[1::-1]
    grids = (_open_grid if sparse else _dense_grid)([vectors[i] for i in order])
    return several(grids[i] for i in order)


@rule(np.indices)
def indices(
    dimensions: Shape, dtype: DType = int, sparse: Flag = False
) -> Tensor | tuple[Tensor, ...]:
    sizes = integers(dimensions) if sparse else shape_of(dimensions)
    vectors = [arange(size, dtype=dtype) for size in sizes]
    return tuple(_open_grid(vectors)) if sparse else ops.stack(_dense_grid(vectors), 0)


@rule(np.ix_, memory=Memory.MAYBE_SHARED)
def ix(*args: ArrayLike) -> tuple[Tensor, ...]:
    vectors = [array(each, INT64 if isinstance(each, list) and not each else None) for each in args]
    if any(vector.ndim != 1 for vector in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(_open_grid([ops.nonzero(v)[0] if v.dtype == BOOL else v for v in vectors]))


def _points(part: slice) -> Tensor:
    """A slice as a range, or as so many points if its step is imaginary."""
    start = 0 if part.start is None else part.start
    if isinstance(part.step, complex):
        return spaced(start, part.stop, int(abs(part.step)))[0]
    return arange(start, part.stop, part.step)


def _sampled(part: slice | str | ArrayLike) -> object:
    if not isinstance(part, slice):
        return part if isinstance(part, str) else sample(operand(part))
    bounds = [sample(bound) for bound in (part.start, part.stop, part.step)]
    start, stop = (None if b is None else type(b)(value) for value, b in enumerate(bounds[:2]))
    return slice(start, stop, bounds[2])


@rule(member(type(np.mgrid), "__getitem__"), member(type(np.ogrid), "__getitem__"))
def grid(self: PyValue, key: slice | Sequence[slice]) -> Tensor | Sequence[Tensor]:
    if isinstance(key, slice):
        return ops.cast(_points(key), self[_sampled(key)].dtype)
    like = self[tuple(map(_sampled, key))]
    for part in () if self.sparse else key:
        if not isinstance(part.step, complex):
            span = array(part.stop) - array(0 if part.start is None else part.start)
            steps = span / array(1 if part.step is None else part.step)
            ops.require(steps > -1, ValueError("negative dimensions are not allowed"))
    vectors = [ops.cast(_points(part), dtype_of(like[0].dtype)) for part in key]
    several: type[list[Tensor] | tuple[Tensor, ...]] = type(like)
    return several(_open_grid(vectors)) if self.sparse else ops.stack(_dense_grid(vectors), 0)


@rule(member(type(np.r_), "__getitem__"), member(type(np.c_), "__getitem__"))
def joined(self: PyValue, key: slice | ArrayLike | tuple[slice | ArrayLike, ...]) -> Tensor:
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, str) for part in parts):
        raise Unsupported("a string directive in `r_` or `c_`", "Use `np.concatenate`.")
    as_columns = self.ndmin == 2
    arrays = [to_rank(_points(p) if isinstance(p, slice) else array(p), 1) for p in parts]
    if as_columns:
        arrays = [ops.unsqueeze(x, 1) if x.ndim == 1 else x for x in arrays]
    dtype = native_dtype(self.__getitem__, tuple(map(_sampled, parts)))
    return concatenate([ops.cast(x, dtype) for x in arrays], self.axis)


@replacement(member(type(np.s_), "__getitem__"))
def index_expression(self: PyValue, item: PyValue) -> PyValue:
    return (item,) if self.maketuple and not isinstance(item, tuple) else item


def _index_array(value: ArrayLike) -> Tensor:
    x = array(value)
    if x.dtype.kind == "f":
        raise TypeError("only int indices permitted")
    return ops.cast(x, INT64)


@rule(np.unravel_index, memory=Memory.FRESH_ANY_LAYOUT)
def unravel_index(indices: ArrayLike, shape: Shape, order: str = "C") -> tuple[Tensor, ...]:
    expect_option("order", order, "C", "F")
    direction = -1 if order == "C" else 1
    sizes = shape_of(shape)
    rest = index_in_mode(_index_array(indices), math.prod(sizes), "raise", from_end=False)
    coordinates = []
    for size in sizes[::direction]:
        divisor = ops.maximum(size, 1)
        coordinates.append(rest % divisor)
        rest = rest // divisor
    return tuple(coordinates[::direction])


@rule(np.ravel_multi_index)
def ravel_multi_index(
    multi_index: Iterable[ArrayLike],
    dims: Shape,
    mode: str | Sequence[str] = "raise",
    order: str = "C",
) -> Tensor:
    expect_option("order", order, "C", "F")
    sizes = shape_of(dims)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    axes = list(zip(multi_index, sizes, modes, strict=True))
    place = as_tensor(0)
    for coordinate, size, each in axes if order == "C" else axes[::-1]:
        place = place * size + index_in_mode(_index_array(coordinate), size, each, from_end=False)
    error = ValueError("an index cannot be raveled into a shape with no elements")
    return ensure(place, (as_tensor(math.prod(sizes)) > 0) | (place.size == 0), error)
