"""Sums, means, extremes and their running forms."""

from __future__ import annotations

import math

from ch2o.errors import ShapeMismatch
from ch2o.interpreter.registry import Memory, member
from ch2o.libraries.chainer.arguments import Sizes, expect_floats, float_rule
from ch2o.libraries.chainer.array_shapes import unless_it_has_that_shape
from ch2o.tensor import (
    Axes,
    Int,
    Tensor,
    arrangement,
    ops,
    scans,
    statistics,
)
from ch2o.tensor.statistics import accumulated, unless_empty

import chainer.functions as F
import numpy as np
from chainer import Variable


@float_rule(F.sum)
def total(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return accumulated("Sum", x, axis, keepdims)


@float_rule(F.prod)
def prod(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return ops.reduce("Prod", x, axis, keepdims)


@float_rule(F.average)
def average(
    x: Tensor, axis: Axes = None, weights: Tensor | None = None, keepdims: bool = False
) -> Tensor:
    if weights is None:
        error = ZeroDivisionError("F.mean cannot take an empty axis")
        return unless_empty(accumulated("Mean", x, axis, keepdims), x, axis, error)
    expect_floats(x, weights)
    if axis is not None:
        axes = ops.normalize_axes(axis, x.ndim)
        if len(axes) > 1:
            raise ValueError("F.average takes only one axis with weights")
        weights = ops.reshape(weights, [n if i in axes else 1 for i, n in enumerate(x.shape)])
    return total(x * weights, axis, keepdims) / total(weights)


@float_rule(member(Variable, "mean"))
def mean_method(
    self: Tensor, axis: Axes = None, *, weights: Tensor | None = None, keepdims: bool = False
) -> Tensor:
    return average(self, axis, weights, keepdims)


@float_rule(F.max)
def greatest(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return statistics.extreme("Max", x, axis, keepdims)


@float_rule(F.min)
def least(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return statistics.extreme("Min", x, axis, keepdims)


@float_rule(F.argmax)
def argmax(x: Tensor, axis: int | None = None) -> Tensor:
    return ops.cast(statistics.arg_extreme("Max", x, axis), np.int32)


@float_rule(F.argmin)
def argmin(x: Tensor, axis: int | None = None) -> Tensor:
    return ops.cast(statistics.arg_extreme("Min", x, axis), np.int32)


@float_rule(F.logsumexp)
def logsumexp(x: Tensor, axis: Axes = None) -> Tensor:
    y = ops.reduce("LogSumExp", x, axis)
    y = ops.where(abs(y) < math.inf, y, math.nan)  # Chainer subtracts even an infinite maximum
    return unless_empty(y, x, axis, ValueError("F.logsumexp cannot take an empty axis"))


@float_rule(F.batch_l2_norm_squared)
def batch_l2_norm_squared(x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise ShapeMismatch(f"expected a batch of vectors or arrays, but got {x.value.type}")
    error = ValueError("F.batch_l2_norm_squared cannot take an empty batch")
    return unless_empty(total(x * x, range(1, x.ndim)), x, 0, error)


@unless_it_has_that_shape(F.sum_to, Memory.MAYBE_SHARED)
def sum_to(x: Tensor, shape: Sizes) -> Tensor:
    sizes: list[Int] = list(shape)
    if len(sizes) > x.ndim:
        raise ShapeMismatch(f"cannot sum {x.value.type} to {len(sizes)} axes")
    x = total(x, range(x.ndim - len(sizes)))
    x = total(x, [axis for axis, size in enumerate(sizes) if ops.dim_of(size) == 1], keepdims=True)
    for axis, size in enumerate(sizes):
        if isinstance(size, Tensor) and ops.dim_of(size) != x.dims[axis]:
            both = ops.concat([total(x, axis, keepdims=True), x], axis)
            start = ops.cast(size != 1, size.dtype)
            x = ops.slice_axis(both, axis, start, 1 + start * ops.length(x, axis))
    return x


@float_rule(F.cumsum)
def cumsum(x: Tensor, axis: int | None = None) -> Tensor:
    return ops.cumsum(arrangement.flatten(x), 0) if axis is None else ops.cumsum(x, axis)


@float_rule(F.cumprod)
def cumprod(x: Tensor, axis: int | None = None) -> Tensor:
    if axis is None:
        x, axis = arrangement.flatten(x), 0
    return scans.cumprod(x, axis)
