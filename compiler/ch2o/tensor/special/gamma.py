"""The gamma function's family.

Each shifts its argument up by a recurrence, to where an asymptotic series converges well enough.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.graph.ir import FLOAT64
from ch2o.tensor import ops
from ch2o.tensor.core import Operand, Tensor, as_tensor
from ch2o.tensor.elementary import exp, log
from ch2o.tensor.special.series import evaluated, polynomial

import numpy as np

_SHIFT = 10
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}


def _skipped(x: Tensor, term: Callable[[Tensor], Tensor]) -> Tensor:
    """The sum of `term` over the arguments that the shift passes, which are on a last axis."""
    return ops.reduce("Sum", term(ops.unsqueeze(x, -1) + np.arange(_SHIFT, dtype=FLOAT64)), -1)


def _angle(x: Tensor) -> Tensor:
    """`πx` without its whole half-turns, which is exactly 0 at the poles."""
    return (x - ops.unary("Round", x)) * math.pi


def _is_pole(x: Tensor) -> Tensor:
    return (x <= 0) & (x == ops.unary("Floor", x))


def _lgamma(x: Tensor) -> Tensor:
    positive = ops.where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    series = polynomial(1 / (z * z), [b / (k * (k - 1)) for k, b in _BERNOULLI.items()]) / z
    y = (z - 0.5) * log(z) - z + math.log(2 * math.pi) / 2 + series - _skipped(positive, log)
    y = ops.where(x < 0, math.log(math.pi) - log(abs(ops.unary("Sin", _angle(x)))) - y, y)
    return ops.where(abs(x) == math.inf, x, ops.where((x == 1) | (x == 2), 0, y))


def _digamma(x: Tensor) -> Tensor:
    positive = ops.where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    series = polynomial(1 / (z * z), [0, *(b / k for k, b in _BERNOULLI.items())])
    y = log(z) - 0.5 / z - series - _skipped(positive, lambda each: 1 / each)
    cotangent = ops.unary("Cos", _angle(x)) / ops.unary("Sin", _angle(x))
    reflected = ops.where(_is_pole(x), math.nan, y - math.pi * cotangent)
    return ops.where(x < 0, reflected, ops.where(x == 0, -1 / x, y))


def _positive_zeta(s: Tensor, q: Tensor) -> Tensor:
    """By the Euler-Maclaurin formula."""
    z = q + _SHIFT
    tail, factor = as_tensor(0.5), s / z
    for k, bernoulli in _BERNOULLI.items():
        tail += factor * (bernoulli / math.factorial(k))
        factor *= (s + (k - 1)) * (s + k) / (z * z)
    head = _skipped(q, lambda each: each ** -ops.unsqueeze(s, -1))
    return head + tail * z**-s + z ** (1 - s) / (s - 1)


def _zeta(s: Tensor, q: Tensor) -> Tensor:
    # The terms left of zero, mirrored, are the difference of two more series.
    fraction = q - ops.unary("Floor", q)
    starts = ops.stack([ops.where(q < 0, fraction, q), ops.unary("Ceil", q) - q, 1 + abs(q)], -1)
    sums = _positive_zeta(ops.unsqueeze(s, -1), starts)
    right, mirrored, beyond = (ops.take(sums, i, -1) for i in range(3))
    y = ops.where(q < 0, right + (-1.0) ** s * (mirrored - beyond), right)
    return ops.where(s < 1, math.nan, ops.where((s == 1) | _is_pole(q), math.inf, y))


def _polygamma(n: Tensor, x: Tensor) -> Tensor:
    factorial = ops.unary("Round", exp(_lgamma(n + 1)))
    return ops.where(n == 0, _digamma(x), (-1.0) ** (n + 1) * factorial * _zeta(n + 1, x))


def lgamma(x: Tensor) -> Tensor:
    return evaluated(x, _lgamma, lambda x, y: _digamma(x))


def digamma(x: Tensor) -> Tensor:
    return evaluated(x, _digamma, lambda x, y: _zeta(as_tensor(2.0), x))


def polygamma(n: Tensor, x: Tensor) -> Tensor:
    order = ops.cast(n, FLOAT64)
    return evaluated(x, lambda x: _polygamma(order, x), lambda x, y: _polygamma(order + 1, x))


def zeta(s: Operand, q: Tensor) -> Tensor:
    """Hurwitz's. It has a derivative only with respect to `q`."""
    power = ops.stop_gradient(as_tensor(s, FLOAT64))
    return evaluated(q, lambda q: _zeta(power, q), lambda q, y: -power * _zeta(power + 1, q))
