"""Derivatives of the operators that work element by element."""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.autodiff.rules.broadcasting import summed_to
from ch2o.autodiff.sweep import derivative
from ch2o.tensor import Tensor, ops


def _root(x: Tensor) -> Tensor:
    return ops.unary("Sqrt", x)


def _only(mask: Tensor, g: Tensor) -> Tensor:
    return g * ops.cast(mask, g.dtype)  # several times as fast as Where


def _unless_zero(g: Tensor, term: Tensor) -> Tensor:
    """A path that was not taken gives zeros, which an infinite slope must not turn into NaN."""
    return ops.where(g == 0, 0, term)


def _each(y: Tensor, *pairs: tuple[Tensor, Tensor]) -> tuple[Tensor, ...]:
    return tuple(summed_to(g, x, y.dims) for x, g in pairs)


_Slope = Callable[[Tensor, Tensor], Tensor]  # of the operand and the result

_BOUNDED_SLOPES: dict[str, _Slope] = {
    "Abs": lambda x, y: ops.unary("Sign", x),
    "Asinh": lambda x, y: 1 / _root(x * x + 1),
    "Atan": lambda x, y: 1 / (x * x + 1),
    "Cos": lambda x, y: -ops.unary("Sin", x),
    "Erf": lambda x, y: ops.unary("Exp", -(x * x)) * (2 / math.sqrt(math.pi)),
    "Relu": lambda x, y: ops.cast(y > 0, y.dtype),
    "Sigmoid": lambda x, y: y * (1 - y),
    "Sin": lambda x, y: ops.unary("Cos", x),
    "Softplus": lambda x, y: ops.unary("Sigmoid", x),
    "Tanh": lambda x, y: 1 - y * y,
}
_UNBOUNDED_SLOPES: dict[str, _Slope] = {
    "Acos": lambda x, y: -1 / _root(1 - x * x),
    "Acosh": lambda x, y: 1 / _root(x * x - 1),
    "Asin": lambda x, y: 1 / _root(1 - x * x),
    "Atanh": lambda x, y: 1 / (1 - x * x),
    "Cosh": lambda x, y: ops.unary("Sinh", x),
    "Exp": lambda x, y: y,
    "Log": lambda x, y: 1 / x,
    "Reciprocal": lambda x, y: -(y * y),
    "Sinh": lambda x, y: ops.unary("Cosh", x),
    "Sqrt": lambda x, y: 0.5 / y,
    "Tan": lambda x, y: y * y + 1,
}


def _by_slope(slope: _Slope, bounded: bool) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    def rule(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return g * slope(x, y) if bounded else _unless_zero(g, g * slope(x, y))

    return rule


for _op, _slope in (_BOUNDED_SLOPES | _UNBOUNDED_SLOPES).items():
    derivative(_op)(_by_slope(_slope, _op in _BOUNDED_SLOPES))


@derivative("Identity", "Checked")
def identity(g: Tensor, y: Tensor, *operands: Tensor, **attributes: object) -> Tensor:
    return g


@derivative("Cast")
def cast(g: Tensor, y: Tensor, x: Tensor, to: object) -> Tensor:
    return ops.cast(g, x.dtype)


@derivative("Neg")
def negative(g: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return -g


@derivative("Add", "Sum")
def add(g: Tensor, y: Tensor, *xs: Tensor) -> tuple[Tensor, ...]:
    return _each(y, *((x, g) for x in xs))


@derivative("Sub")
def subtract(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    return summed_to(g, a, y.dims), -summed_to(g, b, y.dims)


@derivative("Mul")
def multiply(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    return _each(y, (a, g * b), (b, g * a))


@derivative("Div")
def divide(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    ratio = g / b
    ga = ratio if b.const is not None else _unless_zero(g, ratio)
    ga, gb = _each(y, (a, ga), (b, _unless_zero(g, ratio * y)))
    return ga, -gb


@derivative("Pow")
def power(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    exponent = ops.cast(b, a.dtype)
    ga, gb = g * exponent * a ** (exponent - 1), g * y * ops.unary("Log", a)
    return _each(y, (a, _unless_zero(g, ga)), (b, ops.cast(_unless_zero(g, gb), b.dtype)))


@derivative("Mod")
def fmod(g: Tensor, y: Tensor, a: Tensor, b: Tensor, fmod: int) -> tuple[Tensor, ...]:
    return _each(y, (a, g), (b, g * ops.unary("Round", (y - a) / b)))


@derivative("Where")
def where(g: Tensor, y: Tensor, mask: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor | None, ...]:
    return None, *_each(y, (a, ops.where(mask, g, 0)), (b, ops.where(mask, 0, g)))


@derivative("Max")
def maximum(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    return _each(y, (a, ops.where(a >= b, g, 0)), (b, ops.where(a >= b, 0, g)))


@derivative("Min")
def minimum(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    return _each(y, (a, ops.where(a <= b, g, 0)), (b, ops.where(a > b, g, 0)))


@derivative("Clip")
def clip(
    g: Tensor, y: Tensor, x: Tensor, low: Tensor | None = None, high: Tensor | None = None
) -> tuple[Tensor | None, ...]:
    return (
        _only(x == y, g),
        None if low is None else ops.reduce("Sum", _only(x < y, g)),
        None if high is None else ops.reduce("Sum", _only(x > y, g)),
    )


@derivative("LeakyRelu")
def leaky_relu(g: Tensor, y: Tensor, x: Tensor, alpha: float = 0.01) -> Tensor:
    positive = x > 0
    return g * (ops.cast(positive, g.dtype) + ops.cast(~positive, g.dtype) * alpha)


@derivative("PRelu")
def prelu(g: Tensor, y: Tensor, x: Tensor, slope: Tensor) -> tuple[Tensor, ...]:
    below = _only(x < 0, g)
    return g - below + below * slope, summed_to(below * x, slope, y.dims)


@derivative("Elu")
def elu(g: Tensor, y: Tensor, x: Tensor, alpha: float = 1.0) -> Tensor:
    return selu(g, y, x, alpha, 1.0)


@derivative("Selu")
def selu(
    g: Tensor, y: Tensor, x: Tensor, alpha: float = 1.6732632, gamma: float = 1.050701
) -> Tensor:
    return g * ops.where(x > 0, gamma, y + alpha * gamma)


@derivative("HardSigmoid")
def hard_sigmoid(g: Tensor, y: Tensor, x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return _only((y > 0) & (y < 1), g) * alpha
