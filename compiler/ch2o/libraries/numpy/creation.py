"""New arrays: filled, counted and triangular ones."""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.graph.ir import BOOL, FLOAT64, INT64, Type
from ch2o.interpreter.registry import Memory, replacement
from ch2o.libraries.numpy.arguments import (
    array,
    cast_unsafely,
    dtype_of,
    ensure,
    expect_option,
    integer,
    natural,
    on_axis,
    shape_of,
)
from ch2o.libraries.numpy.promotion import NativeFunction, native, native_dtype, operand, sample
from ch2o.libraries.numpy.rules import Target, array_rule, available, both, rule
from ch2o.libraries.numpy.transcendental import is_finite
from ch2o.libraries.numpy.ufuncs import apply
from ch2o.pyvalue import PyValue
from ch2o.tensor import ArrayLike, DType, Flag, Int, Shape, Tensor, arrangement, ops
from ch2o.tensor.assembly import broadcast_exactly
from ch2o.tensor.core import as_tensor, node

import numpy as np


def _filled_memory(*args: object, **options: object) -> Memory:
    in_columns = any(isinstance(x, str) and x in ("F", "f") for x in (*args, *options.values()))
    return Memory.FRESH_ANY_LAYOUT if in_columns else Memory.FRESH


@array_rule(np.full, memory=_filled_memory)
def full(
    shape: Shape, fill_value: ArrayLike, dtype: DType | None = None, order: str = "C"
) -> Tensor:
    expect_option("order", order, *"CFcf")
    value = cast_unsafely(fill_value, dtype)
    if value.ndim:
        return broadcast_exactly(value, shape_of(shape))
    return ops.full(shape_of(shape), value, value.dtype)


@array_rule(np.full_like, memory=_filled_memory)
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DType | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
) -> Tensor:
    expect_option("order", order, *"CFKcfk")
    x = array(a)
    return full(x.shape if shape is None else shape, fill_value, dtype_of(dtype, x.dtype))


def _define_filled(new: Target, new_like: Target, value: int) -> None:
    @array_rule(new, memory=_filled_memory)
    def filled(shape: Shape, dtype: DType | None = None, order: str = "C") -> Tensor:
        return full(shape, value, dtype_of(dtype), order)

    @array_rule(new_like, memory=_filled_memory)
    def filled_like(
        a: ArrayLike, dtype: DType | None = None, order: str = "K", *, shape: Shape | None = None
    ) -> Tensor:
        return full_like(a, value, dtype, order, shape=shape)


_define_filled(np.zeros, np.zeros_like, 0)
_define_filled(np.empty, np.empty_like, 0)
_define_filled(np.ones, np.ones_like, 1)


@replacement(np.ndarray)
def ndarray(shape: PyValue, dtype: DType = float) -> PyValue:
    return np.empty(shape, dtype)


@rule(np.arange)
def arange(
    start: ArrayLike | None = None,
    stop: ArrayLike | None = None,
    step: ArrayLike | None = None,
    dtype: DType | None = None,
) -> Tensor:
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange() requires stop to be specified.")
    bounds = [0 if start is None else start, stop, 1 if step is None else step]
    first, last, stride = (ops.reshape(array(bound), []) for bound in bounds)
    counts = all(x.dtype.kind != "f" for x in (first, last, stride))
    dtype = dtype_of(dtype, np.result_type(INT64, first.dtype, last.dtype, stride.dtype))
    if counts:
        return _counted(ops.arange(*map(integer, (first, last, stride))), dtype)

    start, stop, step = bounds
    steps = array(apply(np.divide, apply(np.subtract, stop, start), step), FLOAT64)
    steps = ensure(steps, is_finite(steps), ValueError("arange cannot compute its length"))
    places = _counted(ops.arange(0, ops.cast(ops.unary("Ceil", steps), INT64)), dtype)
    first, second = ops.cast(first, dtype), ops.cast(apply(np.add, start, step), dtype)
    return first + places * (second - first)


def _counted(numbers: Tensor, dtype: np.dtype) -> Tensor:
    if dtype == BOOL:
        ops.require(numbers.size <= 2, TypeError("a range of bools has at most 2 elements"))
    return ops.cast(numbers, dtype)


@rule(np.linspace)
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Int = 50,
    endpoint: Flag = True,
    retstep: Flag = False,
    dtype: DType | None = None,
    axis: int = 0,
) -> Tensor | tuple[Tensor, Tensor]:
    points, step = spaced(start, stop, num, endpoint, dtype)
    points = arrangement.move_axis(points, 0, axis)
    return (points, step) if retstep else points


def spaced(
    start: ArrayLike, stop: ArrayLike, num: Int, endpoint: Flag = True, dtype: DType | None = None
) -> tuple[Tensor, Tensor]:
    """The points of `linspace`, along a new first axis, and the step between them."""
    count = natural(num, "the number of samples")
    working = native_dtype(np.linspace, operand(start), operand(stop))
    first, last = array(start, working), array(stop, working)
    span = last - first
    intervals = as_tensor(count - 1 if endpoint else count)
    places = on_axis(ops.arange(0, count), 0, span.ndim + 1)
    step = span / ops.cast(ops.maximum(intervals, 1), working)
    points = ops.cast(places, working) * step + first
    if endpoint:
        points = ops.where((places == intervals) & (intervals > 0), last, points)
    if dtype_of(dtype).kind in "iu":
        points = ops.unary("Floor", points)
    return ops.cast(points, dtype_of(dtype, working)), ops.where(intervals > 0, step, math.nan)


@rule(np.logspace)
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Int = 50,
    endpoint: Flag = True,
    base: ArrayLike = 10.0,
    dtype: DType | None = None,
) -> Tensor:
    expect_option("the rank of base", array(base).ndim, 0)
    wanted = native_dtype(np.logspace, operand(start), operand(stop), base=sample(operand(base)))
    powers = apply(np.power, base, spaced(start, stop, num, endpoint)[0])
    return ops.cast(powers, dtype_of(dtype, wanted))


@rule(np.geomspace)
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Int = 50,
    endpoint: Flag = True,
    dtype: DType | None = None,
) -> Tensor:
    wanted = native_dtype(np.geomspace, operand(start), operand(stop))
    first, last = array(start, FLOAT64), array(stop, FLOAT64)
    error = ValueError("Geometric sequence cannot include zero")
    sign = ensure(ops.unary("Sign", first), (first != 0) & (last != 0), error)
    powers = logspace(apply(np.log10, first * sign), apply(np.log10, last * sign), num, endpoint)
    places = on_axis(ops.arange(0, integer(num)), 0, powers.ndim)
    points = ops.where((places == integer(num) - 1) & bool(endpoint), last, powers * sign)
    return ops.cast(ops.where(places == 0, first, points), dtype_of(dtype, wanted))


def _offsets(rows: Int, columns: Int) -> Tensor:
    """For each element of a matrix, which diagonal it is on."""
    return ops.arange(0, columns) - ops.unsqueeze(ops.arange(0, rows), 1)


@rule(np.eye)
def eye(N: Int, M: Int | None = None, k: Int = 0, dtype: DType | None = None) -> Tensor:
    rows, columns = shape_of([N, N if M is None else M])
    return ops.cast(_offsets(rows, columns) == integer(k), dtype_of(dtype))


@rule(np.identity)
def identity(n: Int, dtype: DType | None = None) -> Tensor:
    return eye(n, dtype=dtype)


@rule(np.tri)
def tri(N: Int, M: Int | None = None, k: Int = 0, dtype: DType | None = None) -> Tensor:
    offsets = _offsets(integer(N), integer(N if M is None else M))
    return ops.cast(offsets <= integer(k), dtype_of(dtype))


def _define_triangle(
    keep: NativeFunction, indices: Target, indices_from: Target, upper: int
) -> None:
    @rule(keep)
    def triangle(m: ArrayLike, k: Int = 0) -> Tensor:
        x = array(m)
        native(keep, x)
        x = ops.broadcast_to(x, x.shape * 2) if x.ndim == 1 else x
        return node("Trilu", [x, integer(k)], Type(x.dtype, x.dims), upper=upper)

    @rule(indices)
    def places(n: Int, k: Int = 0, m: Int | None = None) -> tuple[Tensor, ...]:
        everywhere = full([ops.maximum(size, 0) for size in (n, n if m is None else m)], True, BOOL)
        return tuple(ops.nonzero(triangle(everywhere, k)))

    @rule(indices_from)
    def places_in(arr: Tensor, k: Int = 0) -> tuple[Tensor, ...]:
        rows, columns = arr.shape
        return places(rows, k, columns)


_define_triangle(np.tril, np.tril_indices, np.tril_indices_from, upper=0)
_define_triangle(np.triu, np.triu_indices, np.triu_indices_from, upper=1)


@rule(*both("diagonal"), memory=Memory.READ_ONLY_VIEW)
def diagonal(a: ArrayLike, offset: Int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return arrangement.diagonal(array(a), integer(offset), axis1, axis2)


def _diag_memory(v: ArrayLike, k: Int = 0) -> Memory:
    return Memory.READ_ONLY_VIEW if getattr(v, "ndim", 1) == 2 else Memory.FRESH


@rule(np.diag, memory=_diag_memory)
def diag(v: ArrayLike, k: Int = 0) -> Tensor:
    x = array(v)
    native(np.diag, x)
    return diagonal(x, k) if x.ndim == 2 else diagflat(x, k)


@rule(np.diagflat)
def diagflat(v: ArrayLike, k: Int = 0) -> Tensor:
    x, offset = arrangement.flatten(array(v)), integer(k)
    above, below = ops.maximum(offset, 0), ops.maximum(-offset, 0)
    square = ops.where(eye(x.size, dtype=BOOL), x, as_tensor(0, x.dtype))
    return ops.pad(square, [(below, above), (above, below)])


@rule(np.diag_indices)
def diag_indices(n: Int, ndim: int = 2) -> tuple[Tensor, ...]:
    return (arange(n),) * int(ndim)


@rule(np.diag_indices_from)
def diag_indices_from(arr: Tensor) -> tuple[Tensor, ...]:
    native(np.diag_indices_from, arr)
    shape = ops.int_vector(arr.shape)
    error = ValueError("All dimensions of input must be of equal length")
    return diag_indices(ensure(arr.shape[0], shape == arr.shape[0], error), arr.ndim)


@rule(np.vander)
def vander(x: ArrayLike, N: Int | None = None, increasing: Flag = False) -> Tensor:
    column = array(x, native_dtype(np.vander, array(x)))
    powers = ops.cast(ops.arange(0, natural(column.size if N is None else N, "N")), column.dtype)
    return ops.unsqueeze(column, 1) ** (powers if increasing else arrangement.flip(powers))


def _cosines(*weights: float) -> Callable[[Tensor], Tensor]:
    return lambda t: as_tensor(
        sum(w * ops.unary("Cos", t * (i * math.pi)) for i, w in enumerate(weights))
    )


# Each is a function on [-1, 1].
_WINDOWS: dict[str, Callable[[Tensor], Tensor]] = {
    "bartlett": lambda t: 1 - abs(t),
    "blackman": _cosines(0.42, 0.5, 0.08),
    "hamming": _cosines(0.54, 0.46),
    "hanning": _cosines(0.5, 0.5),
}


def _define_window(name: str) -> None:
    @rule(*available(name))
    def window(M: Int) -> Tensor:
        count = integer(M)
        return _WINDOWS[name](ops.arange(1 - count, count, 2) / ops.maximum(count - 1, 1))


for _name in _WINDOWS:
    _define_window(_name)
