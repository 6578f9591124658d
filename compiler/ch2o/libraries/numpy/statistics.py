"""Means, spreads and quantiles, and the reductions that skip NaN."""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, FLOAT64
from ch2o.interpreter.registry import Memory
from ch2o.interpreter.state.signals import holds
from ch2o.libraries.numpy import reductions
from ch2o.libraries.numpy.arguments import (
    array,
    axes_of,
    dtype_of,
    ensure,
    ensure_size,
    expect_option,
    integer,
    to_rank,
    typed_by_items,
)
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.numpy.promotion import NativeFunction, inexact, native_dtype, operand
from ch2o.libraries.numpy.reductions import all_, any_, count_of, sum_, total
from ch2o.libraries.numpy.rules import Target, array_rule, both, rule
from ch2o.pyvalue import PyValue
from ch2o.tensor import ArrayLike, Axes, Axis, DType, Flag, Tensor, ops, statistics
from ch2o.tensor.arrangement import diagonal, move_axis, squeeze_ones
from ch2o.tensor.assembly import alike, broadcast_exactly
from ch2o.tensor.core import as_tensor
from ch2o.tensor.elementary import sqrt, widened

import numpy as np

_COV_KEEPS_ONE_ROW = np.lib.NumpyVersion(np.__version__) < "2.2.0"  # even without `rowvar`


def _average(
    x: Tensor, axes: list[int], keepdims: Flag, where: ArrayLike, ddof: ArrayLike = 0
) -> Tensor:
    if where is True:
        count = as_tensor(count_of(x, axes))
    else:
        mask = broadcast_exactly(array(where, BOOL), x.shape)
        x, count = ops.where(mask, x, 0), sum_(mask, axes, keepdims=keepdims)
    if not isinstance(ddof, int) or ddof:
        count = ops.maximum(count - array(ddof), 0)
    return total(x, axes, bool(keepdims)) / ops.cast(count, x.dtype)


def _working(x: Tensor, dtype: DType | None) -> Tensor:
    x = inexact(array(x, dtype))
    return widened(x)


@rule(*both("mean"))
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType | None = None,
    *,
    keepdims: Flag = False,
    where: ArrayLike = True,
) -> Tensor:
    x = array(typed_by_items(a))
    result = _average(_working(x, dtype), axes_of(axis, x.ndim), keepdims, where)
    return ops.cast(result, native_dtype(np.mean, x, dtype=dtype))


@rule(*both("var"))
def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType | None = None,
    *,
    ddof: ArrayLike = 0,
    keepdims: Flag = False,
    where: ArrayLike = True,
) -> Tensor:
    x = array(a)
    if dtype_of(dtype).kind != "f":
        raise Unsupported(
            "a variance in an integer dtype", "Leave `dtype` out, and cast the result."
        )
    axes, values = axes_of(axis, x.ndim), _working(x, dtype)
    deviations = values - _average(values, axes, True, where)
    result = _average(deviations * deviations, axes, keepdims, where, ddof)
    return ops.cast(result, native_dtype(np.var, x, dtype=dtype))


@rule(*both("std"))
def std(a: ArrayLike, axis: Axes = None, dtype: DType | None = None, **options: PyValue) -> Tensor:
    return sqrt(var(a, axis, dtype, **options))


@rule(np.average)
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: Flag = False,
    *,
    keepdims: Flag = False,
) -> Tensor | tuple[Tensor, Tensor]:
    x = array(a)
    axes = axes_of(axis, x.ndim)
    if weights is None:
        result, scale = mean(x, axis, keepdims=keepdims), as_tensor(count_of(x, axes))
        result = ensure(result, result.size > 0, ZeroDivisionError("an average with no elements"))
    else:
        w = array(weights)
        dtype = np.result_type(x.dtype, w.dtype, *[FLOAT64] * (x.dtype.kind != "f"))
        if w.ndim == x.ndim:
            w, _ = alike([w, x])
        elif axis is None or (w.ndim, len(axes)) != (1, 1):
            raise TypeError("weights must have the array's shape, or be a vector along the axis")
        else:
            w = ops.reshape(w, [size if i in axes else 1 for i, size in enumerate(x.shape)])
        x, w = ops.cast(x, dtype), ops.cast(w, dtype)
        scale = total(w, axes, bool(keepdims))
        scale = ensure(scale, scale != 0, ZeroDivisionError("Weights sum to zero"))
        result = total(x * w, axes, bool(keepdims)) / scale
    return (result, ops.full_like(result, scale)) if returned else result


def _between(low: Tensor, high: Tensor, weight: Tensor) -> Tensor:
    span = ops.cast(high - low, FLOAT64)  # NumPy lets the difference of integers wrap
    low, high = ops.cast(low, FLOAT64), ops.cast(high, FLOAT64)
    return ops.where(weight >= 0.5, high - span * (1 - weight), low + span * weight)


# For each method, the place in the sorted values, from the place that interpolates linearly.
_METHODS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda place: place,
    "lower": lambda place: ops.unary("Floor", place),
    "higher": lambda place: ops.unary("Ceil", place),
    "nearest": lambda place: ops.unary("Round", place),
    "midpoint": lambda place: (ops.unary("Floor", place) + ops.unary("Ceil", place)) / 2,
}


def _order_statistic(
    x: Tensor,
    fractions: Tensor,
    axis: Axes,
    keepdims: Flag,
    skips_nan: bool,
    value_at: Callable[[Tensor, Callable[[Tensor], Tensor]], Tensor],
) -> Tensor:
    """`value_at(place, element)` for each fraction of the way through the sorted values."""
    axes = sorted(axes_of(axis, x.ndim))
    rest = [size for i, size in enumerate(x.shape) if i not in axes]
    size = count_of(x, axes)
    if len(axes) != 1 and not skips_nan:  # NumPy joins these axes by a reshape with a -1
        size = ensure_size(size, math.prod(rest) > 0, ValueError("the other axes are empty"))
    rows = ops.reshape(move_axis(x, axes, range(len(axes))), [size, *rest])
    count = sum_(~is_nan(rows), 0, keepdims=True)
    last = ops.cast(ops.maximum(count - 1, 0), FLOAT64)
    places = ops.reshape(fractions, [fractions.size, *[1] * len(rest)]) * last
    value_of = statistics.values_near(rows, places, 0)
    result = value_at(places, lambda place: value_of(ops.minimum(place, last)))
    if result.dtype.kind == "f":
        undefined = (count == 0) if skips_nan else (count == 0) | (count < size)
        result = ops.where(undefined, math.nan, result)
    result = ops.reshape(result, [*fractions.shape, *rest])
    return ops.unsqueeze(result, [fractions.ndim + i for i in axes]) if keepdims else result


def _define_median(function: Target, skips_nan: bool) -> None:
    @rule(function)
    def median(a: ArrayLike, axis: Axes = None, *, keepdims: Flag = False) -> Tensor:
        def middle(place: Tensor, element: Callable[[Tensor], Tensor]) -> Tensor:
            low, high = (element(ops.unary(op, place)) for op in ("Floor", "Ceil"))
            return ops.where(low == high, low, (low + high) / 2)

        x = inexact(array(a))
        result = _order_statistic(widened(x), as_tensor(0.5), axis, keepdims, skips_nan, middle)
        return ops.cast(result, x.dtype)


def _define_quantile(function: NativeFunction, whole: int, skips_nan: bool) -> None:
    @rule(function, memory=Memory.FRESH_ANY_LAYOUT)
    def quantile(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axes = None,
        *,
        method: str = "linear",
        keepdims: Flag = False,
    ) -> Tensor:
        expect_option("method", method, *_METHODS)
        x = array(a)
        dtype = native_dtype(function, x, operand(q), axis=axis, method=method)
        fractions = array(q, FLOAT64) / whole
        error = ValueError(f"q must be in the range [0, {whole}]")
        fractions = ensure(fractions, (fractions >= 0) & (fractions <= 1), error)
        if not skips_nan:
            filled = count_of(x, axes_of(axis, x.ndim)) > 0
            fractions = ensure(fractions, filled, IndexError("a quantile of no values"))

        def value_at(linear: Tensor, element: Callable[[Tensor], Tensor]) -> Tensor:
            place = _METHODS[method](linear)
            is_exact = method == "linear" and whole == 1 and array(q).dtype.kind != "f"
            if is_exact or method not in ("linear", "midpoint"):
                return element(place)
            below = ops.unary("Floor", place)
            return _between(element(below), element(below + 1), place - below)

        return ops.cast(_order_statistic(x, fractions, axis, keepdims, skips_nan, value_at), dtype)


_define_median(np.median, skips_nan=False)
_define_median(np.nanmedian, skips_nan=True)
_define_quantile(np.quantile, 1, skips_nan=False)
_define_quantile(np.nanquantile, 1, skips_nan=True)
_define_quantile(np.percentile, 100, skips_nan=False)
_define_quantile(np.nanpercentile, 100, skips_nan=True)


def _without_nan(x: Tensor, neutral: float) -> Tensor:
    return ops.where(is_nan(x), neutral, x) if x.dtype.kind == "f" else x


def _define_replacing(function: Target, plain: Callable[..., Tensor], neutral: int) -> None:
    @rule(function)
    def replacing(
        a: ArrayLike, axis: Axes = None, dtype: DType | None = None, **options: PyValue
    ) -> Tensor:
        return plain(_without_nan(array(a), neutral), axis, dtype, **options)


def _define_masking(function: Target, plain: Callable[..., Tensor]) -> None:
    @rule(function)
    def masking(
        a: ArrayLike, axis: Axes = None, dtype: DType | None = None, **options: PyValue
    ) -> Tensor:
        x = array(a)
        mask = ~is_nan(x) & array(options.pop("where", True), BOOL)
        result = plain(x, axis, dtype, where=mask, **options)
        if x.dtype.kind != "f" or "ddof" not in options:
            return result
        count = sum_(mask, axis, keepdims=options.get("keepdims", False))
        return ops.where(count > array(options["ddof"]), result, math.nan)


def _define_extreme(value: Target, place: Target, op: str, neutral: float) -> None:
    @rule(value)
    def extreme(a: ArrayLike, axis: Axes = None, *, keepdims: Flag = False) -> Tensor:
        x = array(a)
        axes = axes_of(axis, x.ndim)
        result = statistics.extreme(op, _without_nan(x, neutral), axes, bool(keepdims))
        if x.dtype.kind != "f":
            return result
        return ops.where(all_(is_nan(x), axis, keepdims=keepdims), math.nan, result)

    @rule(place)
    def arg_extreme(a: ArrayLike, axis: Axis | None = None, *, keepdims: Flag = False) -> Tensor:
        x = array(a)
        result = statistics.arg_extreme(op, _without_nan(x, neutral), axis, bool(keepdims))
        return ensure(result, any_(~is_nan(x), axis), ValueError("All-NaN slice encountered"))


_define_replacing(np.nansum, sum_, 0)
_define_replacing(np.nanprod, reductions.prod, 1)
_define_replacing(np.nancumsum, reductions.cumsum, 0)
_define_replacing(np.nancumprod, reductions.cumprod, 1)
_define_masking(np.nanmean, mean)
_define_masking(np.nanvar, var)
_define_masking(np.nanstd, std)
_define_extreme(np.nanmax, np.nanargmax, "Max", -math.inf)
_define_extreme(np.nanmin, np.nanargmin, "Min", math.inf)


@array_rule(np.cov)
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: Flag = True,
    bias: Flag = False,
    ddof: ArrayLike | None = None,
) -> Tensor:
    def variables(values: ArrayLike, keeps_one_row: bool) -> Tensor:
        x = array(values, FLOAT64)
        if x.ndim > 2:
            raise ValueError("the data has more than 2 dimensions")
        if rowvar or x.ndim < 2:
            return to_rank(x, 2)
        if keeps_one_row and not holds(x.shape[0] != 1, ValueError("there is one observation")):
            return x
        return ops.transpose(x)

    sides = [variables(m, _COV_KEEPS_ONE_ROW), *([] if y is None else [variables(y, True)])]
    x = ops.concat(alike(sides, 0), 0)
    deviations = x - mean(x, 1, keepdims=True)
    freedom = x.shape[1] - integer(int(not bias) if ddof is None else ddof)
    # onnxruntime would fuse a scalar divisor into the product, and reject a zero.
    divisor = to_rank(ops.maximum(freedom, 0), 2)
    return squeeze_ones(deviations @ ops.transpose(deviations) / divisor)


@rule(np.corrcoef)
def corrcoef(x: ArrayLike, y: ArrayLike | None = None, rowvar: Flag = True) -> Tensor:
    covariance = cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    spread = sqrt(diagonal(covariance))
    return ops.clip(covariance / ops.unsqueeze(spread, 1) / spread, -1, 1)
