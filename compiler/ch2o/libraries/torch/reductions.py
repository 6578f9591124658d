"""Operators that combine the elements along some axes, or accumulate them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ch2o.graph.ir import BOOL, FLOAT64, INT64
from ch2o.interpreter.registry import Memory
from ch2o.interpreter.state.signals import holds
from ch2o.libraries.numpy import transcendental
from ch2o.libraries.numpy.arguments import on_axis
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.torch.decompositions import matrices
from ch2o.libraries.torch.rules import operator, sampled
from ch2o.libraries.torch.values import (
    Dims,
    Number,
    along,
    as_ranked,
    axes_of,
    expect,
    expect_floats,
    expect_rank,
    is_known,
    promoted,
)
from ch2o.tensor import Int, Tensor, ops, scans, static, statistics
from ch2o.tensor.arrangement import at_least, diagonal, move_axis
from ch2o.tensor.core import as_tensor
from ch2o.tensor.decompositions import spectral_norm
from ch2o.tensor.elementary import exp, log, sqrt, widened
from ch2o.tensor.windows import pad_axis

import numpy as np


def _count(x: Tensor, axes: list[int]) -> Int:
    return math.prod(ops.length(x, axis) for axis in axes)


def _accumulator(x: Tensor, result: np.dtype) -> Tensor:
    x = ops.cast(x, result)
    return widened(x) if result.kind in "fc" else ops.cast(x, INT64)


@sampled("sum")
def total(
    x: Tensor, result: np.dtype, dim: Dims = None, keepdim: bool = False, dtype: object = None
) -> Tensor:
    return statistics.accumulated("Sum", _accumulator(x, result), axes_of(x, dim), keepdim)


@sampled("nansum")
def nansum(x: Tensor, result: np.dtype, dim: Dims, keepdim: bool, dtype: object = None) -> Tensor:
    return total(ops.where(is_nan(x), as_tensor(0, x.dtype), x), result, dim, keepdim)


@sampled("prod")
def product(
    x: Tensor, result: np.dtype, dim: Dims = None, keepdim: bool = False, dtype: object = None
) -> Tensor:
    return ops.reduce("Prod", _accumulator(x, result), axes_of(x, dim), keepdim)


@sampled("mean")
def mean(
    x: Tensor, result: np.dtype, dim: Dims = None, keepdim: bool = False, dtype: object = None
) -> Tensor:
    x, axes = _accumulator(x, result), axes_of(x, dim)
    count = _count(x, axes)
    if isinstance(count, int) and count:
        return statistics.accumulated("Mean", x, axes, keepdim)
    # The mean of nothing is NaN, where onnxruntime's is 0.
    return statistics.accumulated("Sum", x, axes, keepdim) / as_tensor(count, x.dtype)


@sampled("nanmean")
def nanmean(x: Tensor, result: np.dtype, dim: Dims, keepdim: bool, dtype: object = None) -> Tensor:
    return nansum(x, result, dim, keepdim) / total(~is_nan(x), result, dim, keepdim)


def moments(
    x: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    correction: Number | None = None,
    keepdim: bool = False,
) -> tuple[Tensor, Tensor]:
    """The variance and the mean."""
    x, axes = widened(x), axes_of(x, dim)
    centre = mean(x, x.dtype, axes, True)
    deviations = x - centre
    lost = as_tensor(int(unbiased) if correction is None else correction, x.dtype)
    freedom = ops.maximum(as_tensor(_count(x, axes), x.dtype) - lost, 0)
    variance = total(deviations * deviations, x.dtype, axes, keepdim) / freedom
    return variance, centre if keepdim else ops.squeeze(centre, axes)


def _define_spread(name: str, finish: Callable[[Tensor], Tensor]) -> None:
    @functools.wraps(moments)
    def with_mean(x: Tensor, **options: bool) -> tuple[Tensor, Tensor]:
        variance, centre = moments(x, **options)
        return finish(variance), centre

    sampled(f"{name}_mean")(with_mean)
    sampled(name)(functools.wraps(moments)(lambda x, **options: with_mean(x, **options)[0]))


_define_spread("var", lambda variance: variance)
_define_spread("std", sqrt)


@operator("cov", memory=Memory.FRESH_ANY_LAYOUT)
def covariance(x: Tensor, correction: Int = 1) -> Tensor:
    expect(x.ndim < 3 and x.dtype != BOOL, "expected a matrix or a vector of numbers")
    rows = at_least(promoted(x, 0.5)[0], 2)
    rows = rows - ops.cast(mean(rows, rows.dtype, 1, True), rows.dtype)
    freedom = as_tensor(ops.maximum(ops.length(rows, 1) - correction, 0), rows.dtype)
    y = rows @ ops.transpose(rows) / freedom
    is_matrix = holds(ops.length(rows, 0) != 1, RuntimeError("there is only one variable"))
    return y if is_matrix else ops.reshape(y, [])


@operator("corrcoef", memory=Memory.FRESH_ANY_LAYOUT)
def correlation(x: Tensor) -> Tensor:
    if not (c := covariance(x)).ndim:
        return c / c
    spread = sqrt(diagonal(c))
    return ops.clip(c / spread / ops.unsqueeze(spread, 1), -1, 1)


def _define_extreme(op: str, pick: Callable[[Tensor, Tensor], Tensor]) -> None:
    name = op.lower()

    @operator(f"a{name}")
    def value(x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
        return statistics.extreme(op, x, axes_of(x, dim), keepdim)

    @sampled(f"arg{name}")
    def place(x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
        axes = axes_of(x, dim)
        return statistics.arg_extreme(op, x, axes[0] if axes and dim is not None else None, keepdim)

    @operator(name)
    def either(
        x: Tensor, other: Tensor | None = None, dim: int | None = None, keepdim: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        if other is not None:
            return pick(*promoted(x, other))
        best = value(x, dim, keepdim)
        return best if dim is None else (best, place(x, dim, keepdim))

    @operator(f"cum{name}")
    def running(x: Tensor, dim: int) -> list[Tensor]:
        """Of equal elements, and of NaNs, the later one counts."""
        rows, axis = along(x, dim)
        values = scans.running_extreme(op, rows, axis)
        places = on_axis(ops.arange(0, ops.length(rows, axis)), axis, rows.ndim)
        leads = ops.cast((rows == values) | is_nan(rows), INT64)
        found = values, scans.running_extreme("Max", leads * places, axis)
        return [as_ranked(each, x) for each in found]


_define_extreme("Max", ops.maximum)
_define_extreme("Min", ops.minimum)


@operator("aminmax")
def aminmax(x: Tensor, dim: int | None, keepdim: bool) -> list[Tensor]:
    return [statistics.extreme(op, x, axes_of(x, dim), keepdim) for op in ("Min", "Max")]


def _truths(op: str, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Unlike other reductions, these reduce nothing for an empty list of axes."""
    return ops.reduce(op, ops.cast(x, BOOL), [] if dim == [] else axes_of(x, dim), keepdim)


sampled("any", "_is_any_true")(functools.partial(_truths, "Max"))
sampled("all", "_is_all_true")(functools.partial(_truths, "Min"))


@operator("count_nonzero")
def count_nonzero(x: Tensor, dim: Dims) -> Tensor:
    return total(ops.cast(x, BOOL), INT64, dim)


@sampled("logsumexp", "special_logsumexp")
def logsumexp(x: Tensor, result: np.dtype, dim: Dims, keepdim: bool) -> Tensor:
    x, axes = _accumulator(x, result), axes_of(x, dim)
    peak = ops.reduce("Max", x, axes, keepdims=True)
    peak = ops.where(transcendental.is_finite(peak), peak, 0)
    y = log(ops.reduce("Sum", exp(x - peak), axes, keepdims=True)) + peak
    return y if keepdim else ops.squeeze(y, axes)


def _in_float64(x: Tensor, dim: int) -> tuple[Tensor, int]:
    """PyTorch accumulates floats in it."""
    return along(ops.cast(x, FLOAT64) if x.dtype.kind == "f" else x, dim)


@sampled("cumsum")
def cumsum(x: Tensor, result: np.dtype, dim: int, dtype: object = None) -> Tensor:
    return as_ranked(ops.cumsum(*_in_float64(_accumulator(x, result), dim)), x)


@sampled("cumprod")
def cumprod(x: Tensor, result: np.dtype, dim: int, dtype: object = None) -> Tensor:
    return as_ranked(scans.cumprod(*_in_float64(_accumulator(x, result), dim)), x)


@sampled("logcumsumexp")
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    add = transcendental.FUNCTIONS[np.logaddexp]
    return as_ranked(scans.in_blocks(add, -math.inf, *_in_float64(x, dim)), x)


def p_norm(x: Tensor, p: Number, dim: Dims = None, keepdim: bool = False) -> Tensor:
    dtype, size, axes = x.dtype, abs(widened(x)), axes_of(x, dim)
    order = as_tensor(p, size.dtype)
    if holds(abs(order) == math.inf):
        y = statistics.extreme("Max" if holds(order > 0) else "Min", size, axes, keepdim)
    elif holds(order == 0):
        y = total(size != 0, size.dtype, axes, keepdim)
    elif is_known(order, 2):
        y = sqrt(total(widened(x) * widened(x), size.dtype, axes, keepdim))
    elif is_known(order, 1):
        y = total(size, size.dtype, axes, keepdim)
    else:
        y = total(size**order, size.dtype, axes, keepdim) ** (1 / order)
    return ops.cast(y, dtype)


@sampled("norm", "frobenius_norm")
def norm(
    x: Tensor,
    result: np.dtype,
    p: Number | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: object = None,
) -> Tensor:
    return p_norm(ops.cast(x, result), 2 if p is None else p, dim, keepdim)


@sampled("linalg_vector_norm")
def vector_norm(
    x: Tensor, result: np.dtype, ord: Number, dim: Dims, keepdim: bool, dtype: object = None
) -> Tensor:
    return p_norm(ops.cast(x, result), ord, dim, keepdim)


@operator("linalg_matrix_norm")
def matrix_norm(
    x: Tensor, ord: Number | str, dim: list[int], keepdim: bool, dtype: np.dtype | None
) -> Tensor:
    expect_floats(x)
    expect(len(dim) == 2, "dim must be a 2-tuple")
    x, order, axes = as_tensor(x, dtype), static(ord), ops.normalize_axes(dim, x.ndim)
    if order == "fro":
        return p_norm(x, 2, axes, keepdim)
    if order in (2, -2, "nuc"):
        y = spectral_norm(move_axis(matrices(x), axes, (-2, -1)), order)
        return ops.unsqueeze(y, axes) if keepdim else y
    expect(order in (1, -1, math.inf, -math.inf), f"there is no matrix norm of order {order!r}")
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    sums = p_norm(x, 1, summed, True)
    if order > 0:  # the largest of no sums is 0
        sums = pad_axis(sums, compared, (0, 1))
    y = p_norm(sums, math.copysign(math.inf, order), compared, True)
    return y if keepdim else ops.squeeze(y, axes)


@operator("linalg_norm")
def linalg_norm(
    x: Tensor,
    ord: Number | str | None,
    dim: list[int] | None,
    keepdim: bool,
    dtype: np.dtype | None,
) -> Tensor:
    expect_floats(x)
    if ord is not None and dim is None:
        expect_rank(x, 1, 2)
    if isinstance(ord, str) or (ord is not None and len(axes_of(x, dim)) == 2):
        return matrix_norm(x, ord, dim or [0, 1], keepdim, dtype)
    return p_norm(as_tensor(x, dtype), 2 if ord is None else ord, dim, keepdim)
