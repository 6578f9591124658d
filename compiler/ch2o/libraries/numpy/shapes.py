"""Functions that move an array's elements and leave them as they are."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence

from ch2o.interpreter.registry import Function, Memory, attribute, replacement
from ch2o.libraries.numpy import arguments
from ch2o.libraries.numpy.arguments import (
    along,
    array,
    axes_of,
    ensure,
    ensure_size,
    expect_option,
    integer,
    integers,
    several,
    shape_of,
)
from ch2o.libraries.numpy.rules import (
    Target,
    array_rule,
    both,
    method,
    plain_rule,
    preserving_rule,
    rule,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import (
    ArrayLike,
    Axes,
    Axis,
    Flag,
    Int,
    Shape,
    Tensor,
    arrangement,
    ops,
    padding,
    static,
)
from ch2o.tensor.arrangement import flatten
from ch2o.tensor.assembly import broadcast_exactly, reshape_exactly

import numpy as np


def view_memory(a: ArrayLike | None = None, *_: object, **options: object) -> Memory:
    is_array = isinstance(a, Tensor) and a.kind is np.ndarray
    return Memory.VIEW if is_array or a is None else Memory.FRESH


def _view(*targets: Target) -> Callable[[Function], Function]:
    return preserving_rule(*targets, memory=view_memory)


def _reshape_memory(a: ArrayLike, *args: object, **options: object) -> Memory:
    if options.get("copy") or view_memory(a) is Memory.FRESH:
        return Memory.FRESH
    in_columns = any(isinstance(each, str) and each == "F" for each in (*args, *options.values()))
    return Memory.MAYBE_SHARED if in_columns else Memory.VIEW


def _ravel_memory(a: ArrayLike, *args: object, **options: object) -> Memory:
    """Unlike `reshape`, it copies whatever is not contiguous."""
    memory = _reshape_memory(a, *args, **options)
    return Memory.VIEW_IF_CONTIGUOUS if memory is Memory.VIEW else memory


@preserving_rule(np.reshape, memory=_reshape_memory)
def reshape(
    a: ArrayLike,
    shape: Shape | None = None,
    order: str = "C",
    *,
    newshape: Shape | None = None,
    copy: Flag | None = None,
) -> Tensor:
    expect_option("order", order, "C", "F")
    x, shape = array(a), newshape if shape is None else shape
    counts = x.shape if shape is None else integers(shape)
    if order == "F":
        return ops.transpose(reshape(ops.transpose(x), counts[::-1]))
    return reshape_exactly(x, counts)


@preserving_rule(method("reshape"), memory=_reshape_memory)
def reshape_method(self: Tensor, *shape: Int, order: str = "C", copy: Flag | None = None) -> Tensor:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    return reshape(self, shape[0] if len(shape) == 1 else shape, order)


@rule(*both("ravel"), memory=_ravel_memory)
def ravel(a: ArrayLike, order: str = "C") -> Tensor:
    return reshape(a, -1, order)


rule(method("flatten"))(ravel)


@_view(np.transpose, attribute(np.ndarray, "T"))
def transpose(a: ArrayLike, axes: Axes = None) -> Tensor:
    return ops.transpose(array(a), static(axes, "the order of the axes"))


@_view(method("transpose"))
def transpose_method(self: Tensor, *axes: Axis) -> Tensor:
    return transpose(self, axes[0] if len(axes) == 1 else axes or None)


@_view(*both("swapaxes"))
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Tensor:
    return arrangement.swap_axes(array(a), axis1, axis2)


def matrix_transpose(x: ArrayLike) -> Tensor:
    return swapaxes(x, -1, -2)


if hasattr(np.ndarray, "mT"):
    _view(np.matrix_transpose, attribute(np.ndarray, "mT"))(matrix_transpose)


@_view(np.moveaxis)
def moveaxis(a: ArrayLike, source: Axes, destination: Axes) -> Tensor:
    return arrangement.move_axis(array(a), source, destination)


@_view(np.rollaxis)
def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Tensor:
    return arrangement.roll_axis(array(a), axis, start)


@_view(*both("squeeze"))
def squeeze(a: ArrayLike, axis: Axes = None) -> Tensor:
    x = array(a)
    return arrangement.squeeze_ones(x) if axis is None else ops.squeeze(x, axes_of(axis, x.ndim))


@_view(np.expand_dims)
def expand_dims(a: ArrayLike, axis: Axes) -> Tensor:
    if axis is None:
        raise TypeError("'NoneType' object is not iterable")
    return ops.unsqueeze(array(a), static(axis, "an axis"))


def _define_at_least(function: Target, rank: int) -> None:
    def memory(*arys: ArrayLike) -> Memory:
        return view_memory(*arys) if len(arys) == 1 else Memory.MAYBE_SHARED

    @rule(function, memory=memory)
    def at_least(*arys: ArrayLike) -> Tensor | Sequence[Tensor]:
        results = [arrangement.at_least(array(each), rank) for each in arys]
        return results[0] if len(results) == 1 else several(results)


for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    _define_at_least(_function, _rank)


@rule(np.flip, memory=view_memory)
def flip(m: ArrayLike, axis: Axes = None) -> Tensor:
    return arrangement.flip(array(m), axis)


_view(np.flipud)(lambda m: flip(m, 0))
_view(np.fliplr)(lambda m: flip(m, 1))


@_view(np.rot90)
def rot90(m: ArrayLike, k: Int = 1, axes: Axes = (0, 1)) -> Tensor:
    x = array(m)
    first, second = ops.normalize_axes(axes, x.ndim)
    turns = static(k, "the number of turns") % 4
    x = flip(x, [[], [second], [first, second], [first]][turns])
    return swapaxes(x, first, second) if turns % 2 else x


@array_rule(np.broadcast_to, memory=Memory.READ_ONLY_VIEW)
def broadcast_to(array: ArrayLike, shape: Shape) -> Tensor:
    return broadcast_exactly(arguments.array(array), shape_of(shape))


def broadcast_together(*arrays: Tensor) -> list[Tensor]:
    if all(x.dims == arrays[0].dims for x in arrays):
        return list(arrays)
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return [broadcast_exactly(x, shape) for x in arrays]


def _stretched(x: ArrayLike, shape: Shape) -> Tensor:
    """One result of `broadcast_arrays`. Unlike that of `broadcast_to`, it is not read-only."""
    return broadcast_to(x, shape)


array_rule(_stretched, memory=Memory.REPEATING_VIEW)(_stretched)


@replacement(np.broadcast_arrays)
def broadcast_arrays(*args: PyValue, subok: bool = False) -> PyValue:
    arrays = [np.asarray(each) for each in args]
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return several([_stretched(x, shape) for x in arrays])


@plain_rule(np.broadcast_shapes)
def broadcast_shapes(*args: Shape) -> tuple[Int, ...]:
    shapes = map(shape_of, args)
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(functools.reduce(_broadcast_size, column) for column in columns)[::-1]


def _broadcast_size(a: Int, b: Int) -> Int:
    if ops.dim_of(b) in (1, ops.dim_of(a)):
        return a
    if ops.dim_of(a) == 1:
        return b
    fits = (a == 1) | (b == 1) | (a == b)
    return integer(ensure(ops.where(a == 1, b, a), fits, ValueError("shapes do not broadcast")))


def _windows_memory(*args: object, writeable: Flag = False, **options: object) -> Memory:
    return Memory.REPEATING_VIEW if static(writeable) else Memory.READ_ONLY_VIEW


@array_rule(np.lib.stride_tricks.sliding_window_view, memory=_windows_memory)
def sliding_window_view(
    x: ArrayLike, window_shape: Shape, axis: Axes = None, *, writeable: Flag = False
) -> Tensor:
    y = array(x)
    axes = range(y.ndim) if axis is None else integers(axis)
    windows = shape_of(window_shape)
    for each, size in zip([ops.normalize_axis(a, y.ndim) for a in axes], windows, strict=True):
        spare = ops.length(y, each) - size
        count = ensure_size(spare + 1, spare >= 0, ValueError("the window exceeds the array"))
        places = ops.unsqueeze(ops.arange(0, count), 1) + ops.arange(0, size)
        y = arrangement.move_axis(ops.take(y, places, each), each + 1, -1)
    return y


@array_rule(np.roll)
def roll(a: ArrayLike, shift: Shape, axis: Axes = None) -> Tensor:
    x = array(a)
    if axis is None:
        return ops.reshape(roll(flatten(x), shift, 0), x.shape)
    shifts, axes = integers(shift), integers(axis)
    for i, j in np.broadcast(range(len(shifts)), range(len(axes))):
        x = arrangement.roll(x, shifts[i], axes[j])
    return x


@array_rule(np.tile)
def tile(A: ArrayLike, reps: Shape) -> Tensor:
    return arrangement.tile(array(A), integers(reps))


@rule(*both("repeat"))
def repeat(a: ArrayLike, repeats: ArrayLike, axis: Axis | None = None) -> Tensor:
    x, axis = along(a, axis)
    counts = array(repeats)
    if isinstance(repeats, Tensor) and counts.ndim and counts.dtype.kind == "f":
        raise TypeError("the repetitions must be integers")
    return arrangement.repeat(x, counts, axis)


@array_rule(np.resize)
def resize(a: ArrayLike, new_shape: Shape) -> Tensor:
    x, shape = flatten(array(a)), shape_of(new_shape)
    places = ops.arange(0, math.prod(shape)) % ops.maximum(x.size, 1)
    return ops.reshape(ops.take(ops.pad(x, [(0, 1)]), places, 0), shape)


@array_rule(np.pad)
def pad(
    array: ArrayLike, pad_width: ArrayLike, mode: str = "constant", **kwargs: ArrayLike
) -> Tensor:
    x = arguments.array(array)
    if x.dtype.kind == "i" and "constant_values" in kwargs:  # they must be in range
        kwargs["constant_values"] = arguments.element(kwargs["constant_values"], x.dtype)
    return padding.pad(x, pad_width, mode, **kwargs)


def _define_shift(function: Target, sign: int) -> None:
    @rule(function)
    def shifted(x: ArrayLike, axes: Axes = None) -> Tensor:
        y = array(x)
        listed = ops.normalize_axes(axes, y.ndim)
        return roll(y, [sign * (ops.length(y, axis) // 2) for axis in listed], listed)


_define_shift(np.fft.fftshift, 1)
_define_shift(np.fft.ifftshift, -1)
