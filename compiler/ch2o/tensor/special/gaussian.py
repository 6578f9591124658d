"""The error function and its relatives. All rest on one fit of the scaled complement."""

from __future__ import annotations

import functools
import math

from ch2o.graph.ir import FLOAT64
from ch2o.tensor import ops
from ch2o.tensor.core import Tensor
from ch2o.tensor.elementary import exp, log, log1p, sqrt
from ch2o.tensor.special.series import evaluated, polynomial

import numpy as np
from numpy.polynomial import chebyshev

_ROOT_2 = math.sqrt(2)
_SLOPE_AT_0 = 2 / math.sqrt(math.pi)  # of erf
_CENTRE = 4.0  # the argument that the fit's variable maps to 0
_ERF_SERIES = [_SLOPE_AT_0 * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(8)]


def _reference_erfcx(x: float) -> float:
    if x < 2:
        return math.exp(x * x) * math.erfc(x)
    fraction = x
    for k in range(200, 0, -1):
        fraction = x + k / 2 / fraction
    return _SLOPE_AT_0 / 2 / fraction


@functools.cache
def _fit() -> list[float]:
    """`(x + c) * erfcx(x)` as a polynomial of `(x - c) / (x + c)`, in which it is smooth."""

    def target(point: float) -> float:
        x = _CENTRE * (1 + point) / (1 - point)
        return (x + _CENTRE) * _reference_erfcx(x)

    return list(
        map(float, chebyshev.cheb2poly(chebyshev.chebinterpolate(np.vectorize(target), 20)))
    )


def _scaled_tail(x: Tensor) -> Tensor:
    """erfcx of `abs(x)`."""
    reciprocal = 1 / (abs(x) + _CENTRE)
    return polynomial(1 - 2 * _CENTRE * reciprocal, _fit()) * reciprocal


def _bell(x: Tensor) -> Tensor:
    return exp(-(x * x))


def _erfc(x: Tensor) -> Tensor:
    tail = _bell(x) * _scaled_tail(x)
    return ops.where(x < 0, 2 - tail, tail)


def _erf(x: Tensor) -> Tensor:
    return ops.where(abs(x) < 0.2, x * polynomial(x * x, _ERF_SERIES), 1 - _erfc(x))


def _erfcx(x: Tensor) -> Tensor:
    return ops.where(x < 0, 2 * exp(x * x) - _scaled_tail(x), _scaled_tail(x))


def _log_ndtr(x: Tensor) -> Tensor:
    z = x / _ROOT_2
    half = _scaled_tail(z) / 2
    return ops.where(x < 0, log(half) - z * z, log1p(-half * _bell(z)))


def _inverse(y: Tensor, tail: Tensor) -> Tensor:
    """erfinv of `y`, given also `1 - abs(y)`, which has the digits that matter far from 0."""
    # Winitzki's estimate has two digits, and Newton's method on log(erfc) doubles them each step.
    squeezed = log(tail * (2 - tail))
    shift = 2 / (math.pi * 0.147) + squeezed / 2
    x = sqrt(sqrt(shift * shift - squeezed / 0.147) - shift)
    for _ in range(3):
        scaled = _scaled_tail(x)
        x += (log(scaled) - x * x - log(tail)) * scaled / _SLOPE_AT_0
    x = ops.where(tail == 0, math.inf, x)
    z = y / _SLOPE_AT_0
    series = z * polynomial(z * z, [1, 1 / 3, 7 / 30, 127 / 630, 4369 / 22680])
    return ops.where(abs(y) < 0.03, series, ops.where(y < 0, -x, x))


def _erfcinv(q: Tensor) -> Tensor:
    return _inverse(1 - q, ops.minimum(q, 2 - q))


def erf(x: Tensor) -> Tensor:
    if x.dtype != FLOAT64:
        return ops.unary("Erf", x)
    return evaluated(x, _erf, lambda x, y: _SLOPE_AT_0 * _bell(x))


def erfc(x: Tensor) -> Tensor:
    return evaluated(x, _erfc, lambda x, y: -_SLOPE_AT_0 * _bell(x))


def erfcx(x: Tensor) -> Tensor:
    return evaluated(x, _erfcx, lambda x, y: 2 * x * y - _SLOPE_AT_0)


def ndtr(x: Tensor) -> Tensor:
    return evaluated(
        x,
        lambda x: _erfc(x / -_ROOT_2) / 2,
        lambda x, y: _bell(x / _ROOT_2) / math.sqrt(2 * math.pi),
    )


def log_ndtr(x: Tensor) -> Tensor:
    return evaluated(x, _log_ndtr, lambda x, y: _SLOPE_AT_0 / _ROOT_2 / _erfcx(x / -_ROOT_2))


def erfinv(x: Tensor) -> Tensor:
    return evaluated(x, lambda x: _inverse(x, 1 - abs(x)), lambda x, y: exp(y * y) / _SLOPE_AT_0)


def erfcinv(x: Tensor) -> Tensor:
    return evaluated(x, _erfcinv, lambda x, y: exp(y * y) / -_SLOPE_AT_0)


def ndtri(x: Tensor) -> Tensor:
    return evaluated(
        x,
        lambda x: _erfcinv(2 * x) * -_ROOT_2,
        lambda x, y: exp(y * y / 2) * math.sqrt(2 * math.pi),
    )
