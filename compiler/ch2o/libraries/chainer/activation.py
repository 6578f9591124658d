"""Activation functions."""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.ir import FLOAT64
from ch2o.libraries.chainer.arguments import (
    aligned,
    divisor,
    expect_floats,
    fits_attribute,
    float_rule,
    like,
)
from ch2o.libraries.chainer.rules import as_variable, rule
from ch2o.tensor import Operand, Tensor, ops
from ch2o.tensor.core import as_tensor, node
from ch2o.tensor.derivatives import with_slope

import chainer
import chainer.functions as F
import numpy as np


@float_rule(F.relu)
def relu(x: Tensor) -> Tensor:
    return ops.unary("Relu", x)


@float_rule(F.clipped_relu)
def clipped_relu(x: Tensor, z: Operand = 20.0) -> Tensor:
    cap = like(x, ops.checked(z, as_tensor(z) > 0, AssertionError("z must be positive")))
    y = ops.clip(x, 0, cap)
    if not current().differentiable:
        return y
    return ops.where((x > 0) & (x < cap), x, ops.stop_gradient(y))  # none at the bounds


@float_rule(F.relu6)
def relu6(x: Tensor) -> Tensor:
    return clipped_relu(x, 6.0)


@float_rule(F.crelu)
def crelu(x: Tensor, axis: int = 1) -> Tensor:
    return relu(ops.concat([x, -x], axis))


@float_rule(F.leaky_relu)
def leaky_relu(x: Tensor, slope: float | Tensor = 0.2) -> Tensor:
    if fits_attribute(x, slope):
        return ops.unary("LeakyRelu", x, alpha=float(slope))
    return ops.where(x > 0, x, x * like(x, slope))


@float_rule(F.prelu, operands=2)
def prelu(x: Tensor, W: Tensor) -> Tensor:
    return node("PRelu", [x, aligned(W, x)], x.value.type)


@float_rule(F.elu)
def elu(x: Tensor, alpha: float | Tensor = 1.0) -> Tensor:
    if fits_attribute(x, alpha):
        return ops.unary("Elu", x, alpha=float(alpha))
    return ops.where(x > 0, x, like(x, alpha) * ops.unary("Elu", x, alpha=1.0))


@float_rule(F.selu)
def selu(
    x: Tensor,
    alpha: float | Tensor = 1.6732632423543772,
    scale: float | Tensor = 1.0507009873554805,
) -> Tensor:
    if fits_attribute(x, alpha, scale):
        return ops.unary("Selu", x, alpha=float(alpha), gamma=float(scale))
    return like(x, scale) * elu(x, alpha)


@float_rule(F.sigmoid)
def sigmoid(x: Tensor) -> Tensor:
    return ops.unary("Sigmoid", x)


@float_rule(F.hard_sigmoid)
def hard_sigmoid(x: Tensor) -> Tensor:
    if fits_attribute(x, 0.2):
        y = ops.unary("HardSigmoid", x, alpha=0.2, beta=0.5)
    else:
        y = ops.clip(x * 0.2 + 0.5, 0, 1)
    return with_slope(x, y, lambda: like(x, abs(x) < 2.5) * 0.2)


@float_rule(F.tanh)
def tanh(x: Tensor) -> Tensor:
    return ops.unary("Tanh", x)


@float_rule(F.swish, operands=2)
def swish(x: Tensor, beta: Tensor) -> Tensor:
    return x * sigmoid(aligned(beta, x) * x)


@float_rule(F.softplus)
def softplus(x: Tensor, beta: float | Tensor = 1.0) -> Tensor:
    if not isinstance(beta, Tensor) and beta == 1:
        return ops.unary("Softplus", x)
    return ops.unary("Softplus", x * like(x, beta)) * like(x, 1.0 / divisor(beta))


@float_rule(F.softmax)
def softmax(x: Tensor, axis: int = 1) -> Tensor:
    return ops.unary("Softmax", x, axis=ops.normalize_axis(axis, x.ndim))


@float_rule(F.log_softmax)
def log_softmax(x: Tensor, axis: int = 1) -> Tensor:
    return ops.unary("LogSoftmax", x, axis=ops.normalize_axis(axis, x.ndim))


@rule(F.rrelu, sets_kinds=True)
def rrelu(
    x: Tensor,
    l: Operand = 1 / 8,
    u: Operand = 1 / 3,
    *,
    r: Tensor | None = None,
    return_r: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    expect_floats(x)
    low, high = as_tensor(l, FLOAT64), as_tensor(u, FLOAT64)
    ordered = (low >= 0) & (low < high) & (high < 1)
    low = ops.checked(low, ordered, ValueError("the slopes need 0 <= l < u < 1"))
    if chainer.config.train:
        if r is None:
            r = ops.random("RandomUniform", x.shape, x.dtype) * like(x, high - low) + like(x, low)
        y = ops.where(x >= 0, x, x * r)
    else:
        slope = like(x, (low + high) / 2)
        y = leaky_relu(x, slope if slope.const is None else float(slope))
        r = ops.full_like(x, slope)
    y = with_slope(x, y, lambda: ops.where(y >= 0, 1, r))
    return (as_variable(y), r.of_kind(np.ndarray)) if return_r else as_variable(y)
