"""Normalisation within each example."""

from __future__ import annotations

from ch2o.errors import ShapeMismatch
from ch2o.graph.builder import current
from ch2o.graph.sizes import Dim
from ch2o.libraries.chainer.arguments import aligned, expect_rank
from ch2o.libraries.chainer.rules import rule
from ch2o.tensor import Axes, Int, Operand, Tensor, nn, ops, static
from ch2o.tensor.core import as_tensor
from ch2o.tensor.static import expect_size
from ch2o.tensor.windows import Window, unfold

import chainer.functions as F
import numpy as np


def widened(x: Tensor, *others: Tensor) -> Tensor:
    """`x` in the dtype for statistics: the widest of them, and never float16."""
    return ops.cast(x, np.result_type(np.float32, x.dtype, *(other.dtype for other in others)))


def centred(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor, Tensor]:
    """`x` less its mean, then the mean and the variance with their axes kept."""
    mean = ops.reduce("Mean", x, axes, keepdims=True)
    deviations = x - mean
    return deviations, mean, ops.reduce("Mean", deviations * deviations, axes, keepdims=True)


def deviation(variance: Tensor, eps: Operand) -> Tensor:
    return ops.unary("Sqrt", variance + as_tensor(eps, variance.dtype))


def _standardised(x: Tensor, eps: Operand) -> Tensor:
    deviations, _, variance = centred(x, -1)
    return deviations / deviation(variance, eps)


def expect_channels(x: Tensor, axis: int, size: Dim) -> None:
    if isinstance(size, int):
        expect_size(x, axis, size, "this normalisation")


@rule(F.layer_normalization)
def layer_normalization(x: Tensor, gamma: Tensor, beta: Tensor, eps: Operand = 1e-5) -> Tensor:
    expect_rank(x, 2)
    expect_channels(x, 1, gamma.dims[0])
    if isinstance(eps, Tensor):
        return ops.cast(_standardised(widened(x), eps) * gamma + beta, x.dtype)
    return nn.layer_norm(x, gamma, beta, float(eps))


@rule(F.group_normalization)
def group_normalization(
    x: Tensor, groups: Int, gamma: Tensor, beta: Tensor, eps: Operand = 1e-5
) -> Tensor:
    expect_channels(x, 1, gamma.dims[0])
    batch, channels, *space = x.shape
    uneven = ShapeMismatch("the channels do not divide into the groups")
    groups = ops.checked(groups, channels % groups == 0, uneven)
    grouped = ops.reshape(widened(x, gamma), (batch, groups, -1))
    if nn.may_fuse(grouped) and not isinstance(eps, Tensor):
        ones, zeros = (ops.full([groups], fill, grouped.dtype) for fill in (1, 0))
        y = nn.instance_norm(grouped, ones, zeros, float(eps))
    else:
        y = _standardised(grouped, eps)
    y = ops.reshape(y, (batch, channels, *space))
    return ops.cast(y * aligned(gamma, x) + aligned(beta, x), x.dtype)


@rule(F.normalize)
def normalize(x: Tensor, eps: Operand = 1e-5, axis: Axes = 1) -> Tensor:
    squares = ops.reduce("Sum", x * x, static(axis, "axis"), keepdims=True)
    if current().differentiable:  # the square root has no derivative at zero
        zero = squares == 0
        norm = ops.where(zero, 0, ops.unary("Sqrt", ops.where(zero, 1, squares)))
    else:
        norm = ops.unary("Sqrt", squares)
    return x / (norm + as_tensor(eps, x.dtype))


@rule(F.local_response_normalization)
def local_response_normalization(
    x: Tensor,
    n: Int = 5,
    k: float | Tensor = 2,
    alpha: float | Tensor = 1e-4,
    beta: float | Tensor = 0.75,
) -> Tensor:
    size = n // 2 * 2 + 1
    fixed = not any(isinstance(each, Tensor) for each in (n, k, alpha, beta))
    if fixed and nn.may_fuse(x) and x.ndim == 4 and alpha > 0 and beta > 0:
        # ONNX divides alpha by the size.
        attributes = {"alpha": float(alpha * size), "beta": float(beta), "bias": float(k)}
        return ops.unary("LRN", x, size=int(size), **attributes)
    sums = ops.reduce("Sum", unfold(x * x, 1, Window(size, 1, n // 2)), 1)
    k, alpha, beta = (as_tensor(each, x.dtype) for each in (k, alpha, beta))
    return x * (k + alpha * sums) ** -beta
