"""Sums, products and extremes, whole and running, and the methods of ufuncs that give them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypedDict, Unpack

from ch2o.graph import sizes
from ch2o.graph.ir import BOOL, FLOAT64, INT64, Type
from ch2o.interpreter.registry import Memory, member
from ch2o.libraries.numpy.arguments import (
    Casting,
    along,
    array,
    axes_of,
    dtype_of,
    ensure,
    typed_by_items,
)
from ch2o.libraries.numpy.promotion import native, native_dtype
from ch2o.libraries.numpy.rules import array_rule, both, plain_rule, rule, with_kinds
from ch2o.libraries.numpy.selection import indices_of
from ch2o.libraries.numpy.ufuncs import apply
from ch2o.tensor import (
    PYTHON,
    ArrayLike,
    Axes,
    Axis,
    DType,
    Flag,
    Int,
    Tensor,
    control,
    ops,
    scans,
    static,
    statistics,
)
from ch2o.tensor.arrangement import move_axis
from ch2o.tensor.assembly import broadcast_exactly
from ch2o.tensor.indexing import get_item, set_item

import numpy as np

_LONGEST_NARROW_SUM = 1024
_SIZE = Type(INT64, ())
_EXTREMES = {np.maximum: "Max", np.minimum: "Min"}
_ON_BOOLS = {
    np.logical_or: "Max",
    np.logical_and: "Min",
    np.bitwise_or: "Max",
    np.bitwise_and: "Min",
}
_ASSOCIATIVE = {*_ON_BOOLS, np.logical_xor, np.bitwise_xor, np.logaddexp, np.logaddexp2}
_SCATTERS = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}


class ReductionOptions(TypedDict, total=False):
    keepdims: Flag
    initial: ArrayLike | None
    where: ArrayLike


def count_of(x: Tensor, axes: list[int]) -> Int:
    return math.prod(ops.length(x, axis) for axis in axes)


def total(x: Tensor, axes: list[int], keepdims: Flag = False) -> Tensor:
    """The sum. NumPy adds pairwise along the last axis, which only more digits can match."""
    is_short = sizes.at_most(sizes.product(x.dims[axis] for axis in axes), _LONGEST_NARROW_SUM)
    wide = x.dtype.kind == "f" and x.ndim - 1 in axes and not is_short
    return ops.cast(ops.reduce("Sum", ops.cast(x, FLOAT64) if wide else x, axes, keepdims), x.dtype)


def _folded(ufunc: np.ufunc, x: Tensor, axes: list[int], start: Tensor | None) -> Tensor:
    """A reduction that ONNX has no exact operator for, one element after another."""
    rest = [size for axis, size in enumerate(x.shape) if axis not in axes]
    rows = ops.reshape(move_axis(x, axes, range(len(axes))), [count_of(x, axes), *rest])
    first, rows = (rows[0], rows[1:]) if start is None else (ops.full(rest, start, x.dtype), rows)
    return control.loop(rows.shape[0], [first], lambda i, y: [apply(ufunc, y, rows[i])])[0]


@rule(member(np.ufunc, "reduce"))
def reduce(
    ufunc: np.ufunc,
    array_: ArrayLike,
    /,
    axis: Axes = 0,
    dtype: DType | None = None,
    *,
    keepdims: Flag = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    x, keepdims = array(array_), bool(keepdims)
    axes = sorted(axes_of(axis, x.ndim))
    x = ops.cast(x, native_dtype(ufunc.reduce, x, axis=tuple(axes), dtype=dtype))
    start = None if initial is None else array(initial, x.dtype)
    identity = None if ufunc.identity is None else ops.cast(array(ufunc.identity), x.dtype)
    if where is not True:
        if (neutral := start if identity is None else identity) is None:
            raise ValueError(f"{ufunc.__name__} has no identity, so `where` needs `initial`")
        x = ops.where(broadcast_exactly(array(where, BOOL), x.shape), x, neutral)

    if ufunc is np.add:
        result = total(x, axes, keepdims)
    elif ufunc is np.multiply and x.dtype.kind in "fb":
        result = ops.reduce("Prod", x, axes, keepdims)
    elif ufunc in _ON_BOOLS and x.dtype == BOOL:
        result = ops.reduce(_ON_BOOLS[ufunc], x, axes, keepdims)
    elif ufunc in _EXTREMES:
        if start is not None:  # so that no axis is empty
            x = ops.pad(x, [(0, int(each in axes)) for each in range(x.ndim)], start)
        result = statistics.extreme(_EXTREMES[ufunc], x, axes, keepdims)
    else:
        result = _folded(ufunc, x, axes, identity if start is None else start)
        return ops.unsqueeze(result, axes) if keepdims else result
    return result if start is None else apply(ufunc, result, start)


@rule(member(np.ufunc, "accumulate"))
def accumulate(
    ufunc: np.ufunc, array_: ArrayLike, /, axis: Axis = 0, dtype: DType | None = None
) -> Tensor:
    x = array(array_)
    axis = ops.normalize_axis(axis, x.ndim)
    x = ops.cast(x, native_dtype(ufunc.accumulate, x, dtype=dtype))
    if ufunc is np.add:
        return ops.cumsum(x, axis)
    if ufunc in _EXTREMES and x.dtype.kind != "c":
        return scans.running_extreme(_EXTREMES[ufunc], x, axis)
    if ufunc is np.multiply and x.dtype != BOOL:
        return scans.cumprod(x, axis)
    combine = functools.partial(apply, ufunc)
    if ufunc in (np.fmax, np.fmin):
        if x.dtype.kind == "f":
            return scans.in_blocks(combine, math.nan, x, axis)
        return accumulate(np.maximum if ufunc is np.fmax else np.minimum, x, axis)
    if ufunc in _ASSOCIATIVE and x.dtype != np.float16:  # whose rounding on each step shows
        return scans.in_blocks(combine, ops.cast(array(ufunc.identity), x.dtype), x, axis)
    return scans.in_order(combine, x, axis)


@rule(member(np.ufunc, "reduceat"))
def reduceat(
    ufunc: np.ufunc,
    array_: ArrayLike,
    /,
    indices: ArrayLike,
    axis: Axis = 0,
    dtype: DType | None = None,
) -> Tensor:
    rows, starts = move_axis(array(array_), axis, 0), indices_of(indices)
    size, *rest = rows.shape
    starts = ensure(starts, (starts >= 0) & (starts < size), IndexError("index out of bounds"))
    stops = ops.maximum(ops.pad(starts, [(0, 1)], size)[1:], starts + 1)
    results = control.scan(
        starts.size, lambda i: reduce(ufunc, rows[starts[i] : stops[i]], 0, dtype)
    )
    return move_axis(ops.reshape(results, [starts.size, *rest]), 0, axis)


@rule(member(np.ufunc, "outer"))
def outer(ufunc: np.ufunc, A: ArrayLike, B: ArrayLike, /) -> Tensor:
    a, b = array(A), array(B)
    return apply(ufunc, ops.unsqueeze(a, range(a.ndim, a.ndim + b.ndim)), b)


@array_rule(member(np.ufunc, "at"), memory=Memory.UPDATES)
def at(ufunc: np.ufunc, a: Tensor, indices: ArrayLike, /, *operands: ArrayLike) -> Tensor:
    x, values = array(a), [array(each) for each in operands]
    native(ufunc, x, *values)
    if ufunc is np.subtract:
        ufunc, values = np.add, [-ops.cast(values[0], np.result_type(x.dtype, values[0].dtype))]
    # Wrapping an operand first does not change a sum or a product, but it changes an extreme.
    casting: Casting = "safe" if ufunc in _EXTREMES and x.dtype.kind != "f" else "same_kind"
    if ufunc in _SCATTERS and np.can_cast(values[0].dtype, x.dtype, casting):
        return set_item(x, indices, values[0], _SCATTERS[ufunc])

    places = get_item(ops.reshape(ops.arange(0, x.size), x.shape), indices)
    values = [ops.reshape(broadcast_exactly(each, places.shape), [-1]) for each in values]
    places = ops.reshape(places, [-1])

    def step(i: Tensor, y: Tensor) -> list[Tensor]:
        result = apply(ufunc, y[places[i]], *(each[i] for each in values))
        return [set_item(y, places[i], result)]

    return ops.reshape(control.loop(places.size, [ops.reshape(x, [-1])], step)[0], x.shape)


def _arithmetic(ufunc: np.ufunc) -> Callable[..., Tensor]:
    def reduction(
        a: ArrayLike,
        axis: Axes = None,
        dtype: DType | None = None,
        **options: Unpack[ReductionOptions],
    ) -> Tensor:
        return reduce(ufunc, typed_by_items(a), axis, dtype, **options)

    return reduction


def _of_one_dtype(ufunc: np.ufunc, dtype: DType | None = None) -> Callable[..., Tensor]:
    def reduction(a: ArrayLike, axis: Axes = None, **options: Unpack[ReductionOptions]) -> Tensor:
        return reduce(ufunc, array(a, dtype), axis, **options)

    return reduction


def _running(ufunc: np.ufunc) -> Callable[..., Tensor]:
    def running(a: ArrayLike, axis: Axis | None = None, dtype: DType | None = None) -> Tensor:
        return accumulate(ufunc, *along(a, axis), dtype)

    return running


def _place_of(op: str) -> Callable[..., Tensor]:
    def place(a: ArrayLike, axis: Axis | None = None, *, keepdims: Flag = False) -> Tensor:
        x = array(a)
        native(np.argmax, x, axis=static(axis, "an axis"))
        return statistics.arg_extreme(op, x, axis, bool(keepdims))

    return place


sum_ = rule(*both("sum"))(_arithmetic(np.add))
amax = rule(*both("max", "amax"))(_of_one_dtype(np.maximum))
amin = rule(*both("min", "amin"))(_of_one_dtype(np.minimum))
any_ = rule(*both("any", "sometrue"))(_of_one_dtype(np.logical_or, BOOL))
all_ = rule(*both("all", "alltrue"))(_of_one_dtype(np.logical_and, BOOL))
cumsum = rule(*both("cumsum"))(_running(np.add))
cumprod = rule(*both("cumprod", "cumproduct"))(_running(np.multiply))
argmax = rule(*both("argmax"))(_place_of("Max"))
argmin = rule(*both("argmin"))(_place_of("Min"))


@rule(*both("prod", "product"))
def prod(
    a: ArrayLike, axis: Axes = None, dtype: DType | None = None, **options: Unpack[ReductionOptions]
) -> Tensor:
    factors = [array(each) for each in a] if isinstance(a, tuple | list) else []
    is_shape = factors and all(each.value.type == _SIZE for each in factors)
    if is_shape and axis is None and not options and dtype_of(dtype, INT64).kind == "i":
        return array(math.prod(factors), dtype)  # what is proven about the sizes stays so
    return reduce(np.multiply, typed_by_items(a), axis, dtype, **options)


@rule(*both("ptp"))
def ptp(a: ArrayLike, axis: Axes = None, *, keepdims: Flag = False) -> Tensor:
    return apply(np.subtract, amax(a, axis, keepdims=keepdims), amin(a, axis, keepdims=keepdims))


@plain_rule(np.count_nonzero)
def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: Flag = False) -> Tensor:
    count = sum_(array(a, BOOL), axis, keepdims=keepdims)
    is_int = type(native(np.count_nonzero, array(a), axis=axis, keepdims=bool(keepdims))) is int
    return count.of_kind(PYTHON) if is_int else with_kinds(count)
