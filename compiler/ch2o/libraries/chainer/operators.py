"""The operators of Variable. The other operand takes the Variable's dtype."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NoReturn

from ch2o.interpreter import registry
from ch2o.interpreter.registry import Memory, member
from ch2o.libraries.chainer.arguments import (
    divisor,
    expect_arrays,
    expect_floats,
    float_rule,
    is_scalar,
    like,
)
from ch2o.libraries.chainer.history import nothing
from ch2o.libraries.chainer.rules import is_variable, rule
from ch2o.tensor import PYTHON, Tensor, ops
from ch2o.tensor.core import as_tensor

import chainer.functions as F
import numpy as np
from chainer import Variable

_CHECKS_OVERFLOW = np.lib.NumpyVersion(np.__version__) >= "2.0.0"
Other = Tensor | float | np.number  # the operand beside a Variable


def _members(*names: str) -> list[registry.Member]:
    return [member(Variable, f"__{name}__") for name in names]


def _converted(x: Tensor, other: Other) -> Tensor:
    if not isinstance(other, Tensor):
        if not np.isscalar(other):
            raise TypeError(
                f"a Variable's operand must be a scalar or an array, not {type(other).__name__}"
            )
        return as_tensor(x.dtype.type(other))
    if issubclass(other.kind, Variable):
        expect_arrays(x, other)
    elif other.kind is PYTHON and x.dtype.kind in "iu" and _CHECKS_OVERFLOW:
        limits = np.iinfo(x.dtype)
        fits = (other >= limits.min) & (other <= min(limits.max, np.iinfo(np.int64).max))
        other = ops.checked(other, fits, OverflowError(f"a number is out of bounds for {x.dtype}"))
    return like(x, other)


def _unconverted(x: Tensor, other: object) -> list[Tensor]:
    """The operands that Chainer keeps as they are. It copies one of another dtype."""
    return [each for each in (x, other) if isinstance(each, Tensor) and each.dtype == x.dtype]


def _float_operand(x: Tensor, other: Other) -> Tensor:
    expect_floats(x)
    return _converted(x, other)


@rule(F.add, *_members("add", "radd"), keeps=nothing)
def add(*xs: Tensor) -> Tensor:
    if len(xs) == 2:
        expect_arrays(xs[0])
        return xs[0] + _converted(*xs)
    expect_arrays(*xs)
    return functools.reduce(ops.add, xs)


@rule(*_members("sub"), keeps=nothing)
def subtract(self: Tensor, rhs: Other) -> Tensor:
    if is_scalar(rhs) and (self.dtype.kind != "f" or as_tensor(rhs).dtype.kind == "u"):
        return self + _converted(self, -rhs)  # Chainer negates first, which may wrap or overflow
    return self - _converted(self, rhs)


@rule(*_members("rsub"), keeps=nothing)
def subtract_from(self: Tensor, rhs: Other) -> Tensor:
    return _converted(self, rhs) - self


@rule(*_members("mul", "rmul"), keeps=_unconverted)
def multiply(self: Tensor, rhs: Other) -> Tensor:
    return self * (_converted(self, rhs) if is_scalar(rhs) else _float_operand(self, rhs))


@rule(*_members("truediv", "div"), keeps=_unconverted)
def divide(self: Tensor, rhs: Other) -> Tensor:
    if not is_scalar(rhs):
        return self / _float_operand(self, rhs)
    return multiply(self, 1.0 / (divisor(rhs) if isinstance(rhs, Tensor) else rhs))


@rule(*_members("rtruediv", "rdiv"))
def divide_into(self: Tensor, rhs: Other) -> Tensor:
    return _float_operand(self, rhs) / self


@rule(F.floor)
def floor(x: Tensor) -> Tensor:
    return ops.unary("Floor", ops.stop_gradient(x)) if x.dtype.kind == "f" else x


@rule(*_members("floordiv"))
def floor_divide(self: Tensor, rhs: Other) -> Tensor:
    return floor(divide(self, rhs))


@rule(*_members("rfloordiv"))
def floor_divide_into(self: Tensor, rhs: Other) -> Tensor:
    return floor(divide_into(self, rhs))


@rule(*_members("pow"))
def power(self: Tensor, rhs: Other) -> Tensor:
    return self ** _float_operand(self, rhs)


@rule(*_members("rpow"))
def power_of(self: Tensor, rhs: Other) -> Tensor:
    return _float_operand(self, rhs) ** self


@rule(*_members("matmul"))
def matmul(self: Tensor, rhs: Tensor) -> Tensor:
    expect_floats(self)
    return self @ (rhs if is_variable(rhs) else _converted(self, rhs))


@rule(*_members("rmatmul"))
def matmul_by(self: Tensor, rhs: Tensor) -> Tensor:
    return _float_operand(self, rhs) @ self


@rule(*_members("neg"))
def negative(self: Tensor) -> Tensor:
    if self.dtype.kind == "b":
        raise TypeError("a Variable of bools cannot be negated")
    return -self


@registry.rule(*_members("pos"), memory=Memory.VIEW)
def positive(self: Tensor) -> Tensor:
    return self


@float_rule(F.absolute, *_members("abs"))
def absolute(self: Tensor) -> Tensor:
    return abs(self)


def _unsupported_by_chainer(what: str) -> Callable[..., NoReturn]:
    def fail(self: Tensor, other: Other | None = None) -> NoReturn:
        raise TypeError(f"Variables do not support {what}: use the `array` attribute")

    return fail


registry.rule(*_members("lt", "le", "eq", "ne", "gt", "ge"))(_unsupported_by_chainer("comparison"))
registry.rule(*_members("bool", "nonzero"))(_unsupported_by_chainer("truth testing"))
