"""Mathematical functions of each element."""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.errors import ShapeMismatch
from ch2o.libraries.chainer.arguments import (
    aligned,
    expect_arrays,
    expect_floats,
    expect_integers,
    float_rule,
    like,
)
from ch2o.libraries.chainer.history import nothing
from ch2o.libraries.chainer.rules import rule
from ch2o.tensor import Operand, Tensor, elementary, ops, special
from ch2o.tensor.core import as_tensor

import chainer.functions as F


def _operator(op: str) -> Callable[[Tensor], Tensor]:
    return lambda x: ops.unary(op, x)


for _target, _function in {
    F.exp: elementary.exp,
    F.expm1: elementary.expm1,
    F.log: elementary.log,
    F.log1p: elementary.log1p,
    F.log2: elementary.log2,
    F.log10: elementary.log10,
    F.sqrt: elementary.sqrt,
    F.rsqrt: lambda x: 1 / elementary.sqrt(x),
    F.square: lambda x: x * x,
    F.sin: _operator("Sin"),
    F.cos: _operator("Cos"),
    F.tan: _operator("Tan"),
    F.arcsin: _operator("Asin"),
    F.arccos: _operator("Acos"),
    F.arctan: _operator("Atan"),
    F.sinh: _operator("Sinh"),
    F.cosh: _operator("Cosh"),
    F.arctanh: _operator("Atanh"),
    F.erf: special.erf,
    F.erfc: special.erfc,
    F.erfcx: special.erfcx,
    F.erfinv: special.erfinv,
    F.erfcinv: special.erfcinv,
    F.ndtr: special.ndtr,
    F.ndtri: special.ndtri,
    F.log_ndtr: special.log_ndtr,
    F.lgamma: special.lgamma,
    F.digamma: special.digamma,
}.items():
    float_rule(_target)(_function)


@rule(F.polygamma)
def polygamma(n: Tensor, x: Tensor) -> Tensor:
    expect_integers(n)
    expect_floats(x)
    return special.polygamma(n, x)


@rule(F.zeta)
def zeta(x: Operand, q: Tensor) -> Tensor:
    expect_floats(q)
    return special.zeta(x, q)


@float_rule(F.arctan2, operands=2)
def arctan2(x1: Tensor, x2: Tensor) -> Tensor:
    return elementary.arctan2(x1, x2)


@rule(F.ceil)
def ceil(x: Tensor) -> Tensor:
    return ops.unary("Ceil", ops.stop_gradient(x)) if x.dtype.kind == "f" else x


@rule(F.fix)
def fix(x: Tensor) -> Tensor:
    return elementary.trunc(ops.stop_gradient(x)) if x.dtype.kind == "f" else x


@rule(F.sign)
def sign(x: Operand) -> Tensor:
    return ops.unary("Sign", ops.stop_gradient(as_tensor(x)))


@float_rule(F.fmod, operands=2)
def fmod(x: Tensor, divisor: Tensor) -> Tensor:
    return ops.fmod(x, divisor)


@float_rule(F.maximum, operands=2)
def maximum(x1: Tensor, x2: Tensor) -> Tensor:
    return ops.maximum(x1, x2)


@float_rule(F.minimum, operands=2)
def minimum(x1: Tensor, x2: Tensor) -> Tensor:
    return ops.minimum(x1, x2)


@float_rule(F.clip)
def clip(x: Tensor, x_min: Operand | None, x_max: Operand | None) -> Tensor:
    if x_min is None and x_max is None:
        raise ValueError("F.clip needs a lower or an upper bound")
    if x_min is not None and x_max is not None:
        crossed = ops.reshape(as_tensor(x_min) >= x_max, ())
        x_min = ops.checked(x_min, ~crossed, ValueError("x_min must be less than x_max"))
    low, high = -math.inf if x_min is None else x_min, math.inf if x_max is None else x_max
    return ops.clip(x, like(x, low), like(x, high))


@float_rule(F.linear_interpolate, operands=3, one_shape=True)
def linear_interpolate(p: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return p * x + (1 - p) * y


def _along(x: Tensor, y: Tensor, axis: int) -> Tensor:
    expect_arrays(x, y)
    axis = int(axis)
    if axis < 0:
        raise ShapeMismatch("the axis at which the operands start to match cannot be negative")
    operand = aligned(y, x, axis)
    for own, size in zip(x.dims[axis:], y.dims):
        if own == 1 and isinstance(size, int) and size != 1:
            raise ShapeMismatch(f"{y.value.type} does not fit {x.value.type} from axis {axis}")
    return operand


@rule(F.bias, keeps=nothing)
def bias(x: Tensor, y: Tensor, axis: int = 1) -> Tensor:
    return x + _along(x, y, axis)


@float_rule(F.scale, operands=2)
def scale(x: Tensor, y: Tensor, axis: int = 1) -> Tensor:
    return x * _along(x, y, axis)
