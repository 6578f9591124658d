"""`scipy.special`."""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.graph.ir import FLOAT64
from ch2o.libraries.numpy.arguments import array, axes_of, to_rank
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.numpy.promotion import inexact, native_dtype, resolve
from ch2o.libraries.numpy.reductions import amax, sum_
from ch2o.libraries.numpy.rules import rule
from ch2o.libraries.numpy.transcendental import is_finite
from ch2o.tensor import ArrayLike, Axes, Flag, Tensor, ops, special
from ch2o.tensor.elementary import exp, expm1, log, log1p

import numpy as np
import scipy.special


def _times(x: Tensor, y: Tensor, logarithm: Callable[[Tensor], Tensor]) -> Tensor:
    return ops.where((x == 0) & ~is_nan(y), 0, x * logarithm(y))


def _logit(x: Tensor) -> Tensor:
    return ops.where(abs(x - 0.5) < 0.2, log1p(2 * x - 1) - log1p(1 - 2 * x), log(x / (1 - x)))


def _relative_entropy(x: Tensor, y: Tensor) -> Tensor:
    logarithm = ops.where(abs(x - y) < y * 0.5, log1p((x - y) / y), log(x) - log(y))
    edge = ops.where((x == 0) & (y >= 0), 0, ops.where(is_nan(x) | is_nan(y), math.nan, math.inf))
    return ops.where((x > 0) & (y > 0), x * logarithm, edge)


# Each takes its operands in float64.
UFUNCS: dict[str, Callable[..., Tensor]] = {
    **{name: vars(special)[name] for name in "erf erfc erfcx erfinv erfcinv ndtr ndtri".split()},
    "digamma": special.digamma,
    "entr": lambda x: ops.where(x < 0, -math.inf, -_times(x, x, log)),
    "expit": lambda x: 1 / (1 + exp(-x)),
    "expm1": expm1,
    "gammaln": lambda x: ops.where(is_finite(x), special.lgamma(x), x),
    "log1p": log1p,
    "log_expit": lambda x: ops.where(x < 0, x, 0) - log1p(exp(-abs(x))),
    "log_ndtr": special.log_ndtr,
    "logit": _logit,
    "rel_entr": _relative_entropy,
    "xlog1py": lambda x, y: _times(x, y, log1p),
    "xlogy": lambda x, y: _times(x, y, log),
}


def _define(ufunc: np.ufunc, function: Callable[..., Tensor]) -> None:
    @rule(ufunc)
    def call(*values: ArrayLike) -> Tensor:
        dtype, operands = resolve(ufunc, values)
        return ops.cast(function(*(array(array(x, dtype), FLOAT64) for x in operands)), dtype)


for _name, _function in UFUNCS.items():
    _define(vars(scipy.special)[_name], _function)


def _shifted(x: ArrayLike, axis: Axes, by_any: bool) -> Tensor:
    """Less its maximum. Integers are converted only then, as in SciPy."""
    y = array(x)
    most = amax(y, axis, keepdims=True)
    shift = most if by_any else ops.where(is_finite(most), most, 0)
    return ops.cast(y - shift, native_dtype(np.exp, y))


@rule(scipy.special.softmax)
def softmax(x: ArrayLike, axis: Axes = None) -> Tensor:
    powers = exp(_shifted(x, axis, by_any=True))
    return powers / sum_(powers, axis, keepdims=True)


@rule(scipy.special.log_softmax)
def log_softmax(x: ArrayLike, axis: Axes = None) -> Tensor:
    y = _shifted(x, axis, by_any=False)
    return y - log(sum_(exp(y), axis, keepdims=True))


@rule(scipy.special.logsumexp)
def logsumexp(a: ArrayLike, axis: Axes = None, *, keepdims: Flag = False) -> Tensor:
    """The largest terms are kept out of the sum, so that the others are not rounded away."""
    x = to_rank(inexact(array(a)), 1)
    most = amax(x, axis, keepdims=True, initial=-math.inf)
    count = sum_(x == most, axis, x.dtype, keepdims=True)
    rest = sum_(ops.where(x == most, 0, exp(x - most)), axis, keepdims=True)
    y = ops.where(is_finite(most), log1p(rest / count) + log(count) + most, most)
    return y if keepdims else ops.squeeze(y, axes_of(axis, x.ndim))
