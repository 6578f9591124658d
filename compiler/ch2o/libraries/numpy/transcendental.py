"""The ufuncs that compute on floats."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction

from ch2o.graph.ir import BOOL
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.elementary import arctan2, exp, expm1, log, log1p, sqrt

import numpy as np

_LOG_2 = math.log(2)


def is_inf(x: Tensor) -> Tensor:
    return ops.unary("IsInf", x)


def is_finite(x: Tensor) -> Tensor:
    return abs(x) < math.inf if x.dtype.kind == "f" else ops.full_like(x, True, BOOL)


def sign_bit(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0) if x.dtype.kind == "f" else x < 0


def _copysign(x: Tensor, sign: Tensor) -> Tensor:
    return abs(x) * (1 - 2 * ops.cast(sign_bit(sign), x.dtype))


def _whole_power(base: int, exponents: Tensor, dtype: np.dtype) -> Tensor:
    """An array of them is looked up, since `Pow` takes three times as long as the logarithm."""
    limits = np.finfo(dtype)
    # A subnormal number has too few digits to be near a power of ten.
    smallest = limits.smallest_subnormal if base == 2 else limits.smallest_normal
    least, most = (int(math.log(n, base)) for n in (smallest, limits.max / 1.5))
    if not exponents.ndim:
        return ops.cast(base ** ops.maximum(exponents, least), dtype)
    table = as_tensor(np.array([float(Fraction(base) ** k) for k in range(least, most + 1)], dtype))
    return table[ops.clip(ops.cast(exponents, np.int64), least, most) - least]


def _logarithm(base: int) -> Callable[[Tensor], Tensor]:
    """Exact at powers of the base, as the result is often rounded down or up."""

    def logarithm(x: Tensor) -> Tensor:
        wide = ops.cast(x, np.float64)
        estimate = log(wide) / math.log(base)
        whole = ops.unary("Round", estimate)
        return ops.where(_whole_power(base, whole, x.dtype) == x, whole, estimate)

    return logarithm


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    return ops.where(a == b, a + _LOG_2, ops.maximum(a, b) + log1p(exp(-abs(a - b))))


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    large, small = ops.maximum(abs(a), abs(b)), ops.minimum(abs(a), abs(b))
    ratio = ops.where(large == 0, 0, small / large)
    return ops.where(is_inf(a) | is_inf(b), math.inf, large * sqrt(1 + ratio * ratio))


def _cbrt(x: Tensor) -> Tensor:
    root = _copysign(abs(x) ** (1 / 3), x)
    return ops.where(is_finite(x) & (x != 0), root - (root - x / (root * root)) / 3, root)


def _heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return ops.where(x == 0, at_zero, ops.where(is_nan(x), x, ops.cast(x > 0, x.dtype)))


_OPERATORS = {
    np.arccos: "Acos",
    np.arccosh: "Acosh",
    np.arcsin: "Asin",
    np.arcsinh: "Asinh",
    np.arctan: "Atan",
    np.arctanh: "Atanh",
    np.cos: "Cos",
    np.cosh: "Cosh",
    np.exp: "Exp",
    np.log: "Log",
    np.sin: "Sin",
    np.sinh: "Sinh",
    np.sqrt: "Sqrt",
    np.tan: "Tan",
    np.tanh: "Tanh",
}

# Each takes its operands in the dtype of its result, or in float32 for float16.
FUNCTIONS: dict[np.ufunc, Callable[..., Tensor]] = {
    **{ufunc: functools.partial(ops.unary, op) for ufunc, op in _OPERATORS.items()},
    np.arctan2: arctan2,
    np.cbrt: _cbrt,
    np.copysign: _copysign,
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.degrees: lambda x: x * (180 / math.pi),
    np.exp2: lambda x: 2**x,
    np.expm1: expm1,
    np.heaviside: _heaviside,
    np.hypot: _hypot,
    np.log10: _logarithm(10),
    np.log1p: log1p,
    np.log2: _logarithm(2),
    np.logaddexp: _logaddexp,
    np.logaddexp2: lambda a, b: _logaddexp(a * _LOG_2, b * _LOG_2) / _LOG_2,
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.radians: lambda x: x * (math.pi / 180),
}

# Each takes its operand as it is, and gives bools.
PREDICATES: dict[np.ufunc, Callable[[Tensor], Tensor]] = {
    np.isfinite: is_finite,
    np.isinf: is_inf,
    np.isnan: is_nan,
    np.signbit: sign_bit,
}
