"""Operators that have no float64 kernel, from those that have one, at full precision."""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.backend.legalize.terms import Term, constant, emit, where
from ch2o.graph.ir import FLOAT32, FLOAT64, Type

_HUGE = 1e150  # its square is finite


def _log1p(x: Term) -> Term:
    """For finite `x`. The quotient makes up for the rounding of the sum."""
    total = x + 1
    return where(total.apply("Equal", 1), x, total.apply("Log") * (x / (total - 1)))


def _atan(x: Term) -> Term:
    # One step of Newton's method triples the digits of the float32 answer.
    x = x.apply("Min", _HUGE).apply("Max", -_HUGE)
    guess = x.cast(FLOAT32).apply("Atan").cast(FLOAT64)
    sin, cos = guess.apply("Sin"), guess.apply("Cos")
    return guess - (sin - x * cos) / (cos + x * sin)


def _cosh(x: Term) -> Term:
    root = (abs(x) * 0.5).apply("Exp")
    return root * 0.5 * root + (root * 2 * root).apply("Reciprocal")


def _asinh(x: Term) -> Term:
    size = abs(x)
    near = _log1p(size + x * x / ((x * x + 1).apply("Sqrt") + 1))
    return where(size > _HUGE, size.apply("Log") + math.log(2), near) * x.apply("Sign")


def _acosh(x: Term) -> Term:
    near = _log1p(x - 1 + (x - 1).apply("Sqrt") * (x + 1).apply("Sqrt"))
    return where(x > _HUGE, x.apply("Log") + math.log(2), near)


def _atanh(x: Term) -> Term:
    return (_log1p(x) - _log1p(x.apply("Neg"))) * 0.5


def _elu(x: Term, alpha: float = 1.0) -> Term:
    return where(x > 0, x, (x.apply("Exp") - 1) * alpha)


def _selu(x: Term, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Term:
    return _elu(x, alpha) * gamma


def _leaky_relu(x: Term, alpha: Term | float = 0.01) -> Term:
    return where(x < 0, x * alpha, x)


def _hard_sigmoid(x: Term, alpha: float = 0.2, beta: float = 0.5) -> Term:
    return (x * alpha + beta).apply("Max", 0).apply("Min", 1)


def _log_softmax(x: Term, axis: int = -1) -> Term:
    """The kernel gives finite numbers for a row that holds NaN."""
    axis %= len(x.shape)
    row = Type(x.dtype, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    shifted = x - emit("ReduceMax", [x, constant([axis])], row, keepdims=1)
    total = emit("ReduceSum", [shifted.apply("Exp"), constant([axis])], row, keepdims=1)
    return shifted - total.apply("Log")


def _global_pool(reduction: str) -> Callable[[Term], Term]:
    def pool(x: Term) -> Term:
        axes = range(2, len(x.shape))
        result = Type(x.dtype, (*x.shape[:2], *(1 for _ in axes)))
        return emit(reduction, [x, constant(axes)], result, keepdims=1)

    return pool


FORMULAS: dict[str, Callable[..., Term]] = {
    "Acos": lambda x: _atan(((1 - x) / (x + 1)).apply("Sqrt")) * 2,
    "Acosh": _acosh,
    "Asin": lambda x: _atan(x / ((1 - x) * (x + 1)).apply("Sqrt")),
    "Asinh": _asinh,
    "Atan": _atan,
    "Atanh": _atanh,
    "Cosh": _cosh,
    "Elu": _elu,
    "GlobalAveragePool": _global_pool("ReduceMean"),
    "GlobalMaxPool": _global_pool("ReduceMax"),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "LeakyRelu": _leaky_relu,
    "LogSoftmax": _log_softmax,
    "PRelu": _leaky_relu,
    "Selu": _selu,
    "Sinh": lambda x: x.apply("Tanh") * _cosh(x),
    "Softplus": lambda x: x.apply("Max", 0) + _log1p(abs(x).apply("Neg").apply("Exp")),
    "Softsign": lambda x: x / (abs(x) + 1),
    "Tan": lambda x: x.apply("Sin") / x.apply("Cos"),
}
