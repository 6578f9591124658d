"""Losses of distances and covariances.

The losses that Chainer composes of its other functions are compiled from their source.
"""

from __future__ import annotations

from ch2o.graph.ir import FLOAT64
from ch2o.libraries.chainer.arguments import (
    expect_choice,
    expect_rank,
    float_rule,
    labels_for,
    like,
)
from ch2o.libraries.chainer.loss_labels import sum_divided
from ch2o.tensor import Operand, Tensor, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.derivatives import with_slope
from ch2o.tensor.elementary import sqrt

import chainer.functions as F


@float_rule(F.absolute_error, operands=2, one_shape=True)
def absolute_error(x0: Tensor, x1: Tensor) -> Tensor:
    return abs(x0 - x1)


@float_rule(F.squared_error, operands=2, one_shape=True)
def squared_error(x0: Tensor, x1: Tensor) -> Tensor:
    return (x0 - x1) ** 2


@float_rule(F.mean_absolute_error, operands=2, one_shape=True)
def mean_absolute_error(x0: Tensor, x1: Tensor) -> Tensor:
    return sum_divided(absolute_error(x0, x1), x0.size)


@float_rule(F.mean_squared_error, operands=2, one_shape=True)
def mean_squared_error(x0: Tensor, x1: Tensor) -> Tensor:
    return sum_divided(squared_error(x0, x1), x0.size)


@float_rule(F.huber_loss, operands=2, one_shape=True)
def huber_loss(
    x: Tensor, t: Tensor, delta: Operand, reduce: str = "sum_along_second_axis"
) -> Tensor:
    expect_choice("reduce", reduce, "sum_along_second_axis", "no")
    distance = abs(x - t)
    quadratic = ops.minimum(distance, like(x, delta))
    losses = quadratic * (distance - 0.5 * quadratic)
    return losses if reduce == "no" else ops.reduce("Sum", losses, 1)


def _margin(x: Tensor, margin: Operand) -> Tensor:
    positive = as_tensor(margin, FLOAT64) > 0
    return like(x, ops.checked(margin, positive, ValueError("the margin must be positive")))


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    return ops.reduce("Sum", (a - b) ** 2, 1)


@float_rule(F.contrastive, operands=2, one_shape=True)
def contrastive(
    x0: Tensor, x1: Tensor, y: Tensor, margin: Operand = 1, reduce: str = "mean"
) -> Tensor:
    expect_choice("reduce", reduce, "mean", "no")
    expect_rank(x0, 2)
    similar, squared = like(x0, labels_for(y, x0)), _squared_distances(x0, x1)
    least = 5e-3 if x0.dtype.itemsize == 2 else 1e-7  # keeps Chainer's gradient finite
    distance = with_slope(squared, sqrt(squared), lambda: 0.5 / ops.maximum(sqrt(squared), least))
    shortfall = ops.unary("Relu", _margin(x0, margin) - distance)
    losses = (similar * squared + (1 - similar) * shortfall**2) * 0.5
    return losses if reduce == "no" else sum_divided(losses, x0.shape[0])


@float_rule(F.triplet, operands=3, one_shape=True)
def triplet(
    anchor: Tensor, positive: Tensor, negative: Tensor, margin: Operand = 0.2, reduce: str = "mean"
) -> Tensor:
    expect_choice("reduce", reduce, "mean", "no")
    excess = _squared_distances(anchor, positive) - _squared_distances(anchor, negative)
    losses = ops.unary("Relu", excess + _margin(anchor, margin))
    return losses if reduce == "no" else sum_divided(losses, anchor.shape[0])


def _centred_products(y: Tensor, z: Tensor) -> Tensor:
    expect_rank(y, 2)
    expect_rank(z, 2)
    left, right = (x - ops.reduce("Mean", x, 0, keepdims=True) for x in (y, z))
    return ops.transpose(left) @ right


def _penalty(products: Tensor, count: Operand, reduce: str) -> Tensor:
    expect_choice("reduce", reduce, "half_squared_sum", "no")
    covariance = products / like(products, count)
    return covariance if reduce == "no" else sum_divided(covariance**2, 2)


@float_rule(F.cross_covariance, operands=2)
def cross_covariance(y: Tensor, z: Tensor, reduce: str = "half_squared_sum") -> Tensor:
    return _penalty(_centred_products(y, z), y.shape[0], reduce)


@float_rule(F.decov)
def decov(h: Tensor, reduce: str = "half_squared_sum") -> Tensor:
    products = _centred_products(h, h)
    units = ops.arange(0, h.shape[1])
    return _penalty(ops.where(ops.unsqueeze(units, 1) == units, 0, products), h.shape[0], reduce)
