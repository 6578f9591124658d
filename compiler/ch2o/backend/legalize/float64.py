"""Operators that have no sound float64 kernel, from those that have one, at full precision."""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.graph.ir import FLOAT32, FLOAT64
from ch2o.tensor import Operand, Tensor, ops
from ch2o.tensor.elementary import exp, expm1, log, log1p, sqrt

_HUGE = 1e150  # its square is finite


def _atan(x: Tensor) -> Tensor:
    # One step of Newton's method triples the digits of the float32 answer.
    x = ops.clip(x, -_HUGE, _HUGE)
    guess = ops.cast(ops.unary("Atan", ops.cast(x, FLOAT32)), FLOAT64)
    sin, cos = ops.unary("Sin", guess), ops.unary("Cos", guess)
    return guess - (sin - x * cos) / (cos + x * sin)


def _cosh(x: Tensor) -> Tensor:
    root = exp(abs(x) * 0.5)  # `exp(x)` itself overflows before the result does
    return root * 0.5 * root + 0.5 / (root * root)


def _asinh(x: Tensor) -> Tensor:
    size = abs(x)
    near = log1p(size + x * x / (sqrt(x * x + 1) + 1))
    return ops.where(size > _HUGE, log(size) + math.log(2), near) * ops.unary("Sign", x)


def _acosh(x: Tensor) -> Tensor:
    return ops.where(x > _HUGE, log(x) + math.log(2), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


def _elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return ops.where(x > 0, x, expm1(x) * alpha)


def _selu(
    x: Tensor, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Tensor:
    return _elu(x, alpha) * gamma


def _leaky_relu(x: Tensor, alpha: Operand = 0.01) -> Tensor:
    return ops.where(x < 0, x * alpha, x)


def _hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return ops.clip(x * alpha + beta, 0, 1)


def _log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    """The kernel gives finite numbers for a row that holds NaN."""
    shifted = x - ops.reduce("Max", x, axis, keepdims=True)
    return shifted - log(ops.reduce("Sum", exp(shifted), axis, keepdims=True))


FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Acos": lambda x: _atan(sqrt((1 - x) / (x + 1))) * 2,
    "Acosh": _acosh,
    "Asin": lambda x: _atan(x / sqrt((1 - x) * (x + 1))),
    "Asinh": _asinh,
    "Atan": _atan,
    "Atanh": lambda x: (log1p(x) - log1p(-x)) * 0.5,
    "Cosh": _cosh,
    "Elu": _elu,
    "GlobalAveragePool": lambda x: ops.reduce("Mean", x, range(2, x.ndim), keepdims=True),
    "GlobalMaxPool": lambda x: ops.reduce("Max", x, range(2, x.ndim), keepdims=True),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "LeakyRelu": _leaky_relu,
    "LogSoftmax": _log_softmax,
    "PRelu": _leaky_relu,
    "Selu": _selu,
    "Sinh": lambda x: ops.unary("Tanh", x) * _cosh(x),
    "Softplus": lambda x: ops.maximum(x, 0) + log1p(exp(-abs(x))),
    "Softsign": lambda x: x / (abs(x) + 1),
    "Tan": lambda x: ops.unary("Sin", x) / ops.unary("Cos", x),
}
