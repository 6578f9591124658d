"""Activation functions, as the operators that runtimes fuse with their neighbours."""

from __future__ import annotations

import math

from ch2o.errors import Unsupported
from ch2o.libraries.torch.elementwise import clamp, elementwise, scaled
from ch2o.libraries.torch.rules import operator, sampled
from ch2o.libraries.torch.values import along, as_ranked, expect, expect_floats
from ch2o.tensor import Tensor, ops, special
from ch2o.tensor.core import as_tensor
from ch2o.tensor.elementary import exp, expm1, log1p

import numpy as np

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def sigmoid(x: Tensor) -> Tensor:
    return ops.unary("Sigmoid", x)


def tanh(x: Tensor) -> Tensor:
    return ops.unary("Tanh", x)


@elementwise("relu")
def relu(x: Tensor) -> Tensor:
    return ops.unary("Relu", x) if x.dtype.kind == "f" else ops.maximum(x, 0)


@elementwise("hardtanh")
def hardtanh(x: Tensor, min_val: Tensor, max_val: Tensor) -> Tensor:
    return clamp(x, min_val, max_val)


@elementwise("relu6")
def relu6(x: Tensor) -> Tensor:
    return ops.clip(x, 0, 6)


@elementwise("leaky_relu")
def leaky_relu(x: Tensor, negative_slope: Tensor) -> Tensor:
    if negative_slope.const is not None and x.dtype == np.float32:
        return ops.unary("LeakyRelu", x, alpha=float(negative_slope.const))
    return ops.where(x > 0, x, x * negative_slope)


@operator("prelu")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    expect_floats(x, weight)
    expect(weight.ndim < 2, "expected `weight` to be a scalar or a 1D tensor")
    channels = ops.length(x, 1) if x.ndim > 1 else 1
    expect((weight.size == 1) | (weight.size == channels), "`weight` does not match the channels")
    slopes = ops.reshape(weight, [weight.size, *[1] * (x.ndim - 2)] if x.ndim > 1 else [])
    return ops.where(x > 0, x, x * slopes)


@elementwise("elu")
def elu(x: Tensor, alpha: Tensor, scale: Tensor, input_scale: Tensor) -> Tensor:
    return scaled(ops.where(x > 0, x, scaled(expm1(scaled(x, input_scale)), alpha)), scale)


@elementwise("celu")
def celu(x: Tensor, alpha: Tensor) -> Tensor:
    expect(alpha != 0, "alpha cannot be 0 for CELU")
    return elu(x, alpha, as_tensor(1), 1 / alpha)


@elementwise("selu")
def selu(x: Tensor) -> Tensor:
    return elu(x, as_tensor(_SELU_ALPHA), as_tensor(_SELU_SCALE), as_tensor(1))


@elementwise("gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x * (special.erf(x / math.sqrt(2)) + 1) * 0.5


@elementwise("silu")
def silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


@elementwise("softplus")
def softplus(x: Tensor, beta: Tensor, threshold: Tensor) -> Tensor:
    z = scaled(x, beta)
    return ops.where(z > threshold, x, scaled(log1p(exp(z)), 1 / beta))


@elementwise("mish")
def mish(x: Tensor) -> Tensor:
    return x * tanh(log1p(exp(x)))


@elementwise("log_sigmoid")
def log_sigmoid(x: Tensor) -> Tensor:
    return ops.minimum(x, 0) - log1p(exp(-abs(x)))


@elementwise("hardsigmoid")
def hardsigmoid(x: Tensor) -> Tensor:
    if x.dtype == np.float32:
        return ops.unary("HardSigmoid", x, alpha=1 / 6, beta=0.5)
    return ops.clip(x + 3, 0, 6) / 6


@elementwise("hardswish")
def hardswish(x: Tensor) -> Tensor:
    return x * hardsigmoid(x)


@elementwise("threshold")
def threshold(x: Tensor, threshold: Tensor, value: Tensor) -> Tensor:
    return ops.where(x <= threshold, value, x)


@elementwise("hardshrink")
def hardshrink(x: Tensor, lambd: Tensor) -> Tensor:
    return ops.where(abs(x) <= lambd, 0, x)


@elementwise("softshrink")
def softshrink(x: Tensor, lambd: Tensor) -> Tensor:
    return ops.where(abs(x) <= lambd, 0, ops.where(x > 0, x - lambd, x + lambd))


@operator("glu")
def glu(x: Tensor, dim: int) -> Tensor:
    expect_floats(x)
    expect(ops.length(x, dim) % 2 == 0, "halving dimension must be even")
    value, gate = ops.split(x, [ops.length(x, dim) // 2] * 2, dim)
    return value * sigmoid(gate)


def _normalised(op: str, x: Tensor, dim: int, dtype: np.dtype) -> Tensor:
    if dtype.kind != "f":
        raise Unsupported("the softmax of integers", "Convert them to floats.")
    rows, axis = along(ops.cast(x, dtype), dim)
    return as_ranked(ops.unary(op, rows, axis=axis), x)


@sampled("softmax", "special_softmax")
def softmax(x: Tensor, dim: int, result: np.dtype, dtype: np.dtype | None = None) -> Tensor:
    return _normalised("Softmax", x, dim, result)


@sampled("log_softmax", "special_log_softmax")
def log_softmax(x: Tensor, dim: int, result: np.dtype, dtype: np.dtype | None = None) -> Tensor:
    return _normalised("LogSoftmax", x, dim, result)
