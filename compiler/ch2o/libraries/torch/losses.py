"""Loss functions, which models return beside their predictions."""

from __future__ import annotations

import math

from ch2o.graph.ir import INT64
from ch2o.libraries.numpy.arguments import on_axis
from ch2o.libraries.torch.activations import log_sigmoid, log_softmax
from ch2o.libraries.torch.elementwise import xlogy
from ch2o.libraries.torch.gathering import gather, places
from ch2o.libraries.torch.products import pairwise_distance
from ch2o.libraries.torch.reductions import mean
from ch2o.libraries.torch.rules import operator, sampled
from ch2o.libraries.torch.values import (
    Number,
    expect,
    expect_floats,
    expect_shape,
    is_known,
    promoted,
)
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.elementary import exp, log, log1p, sqrt

import numpy as np

_NONE, _MEAN = 0, 1


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    if reduction == _NONE:
        return losses
    total = mean(losses, losses.dtype) if reduction == _MEAN else ops.reduce("Sum", losses)
    return ops.cast(total, losses.dtype)


def _error(x: Tensor, target: Tensor) -> Tensor:
    return abs(ops.subtract(*promoted(x, target)))


@sampled("mse_loss")
def mse_loss(x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _reduced(_error(x, target) ** 2, reduction)


@sampled("l1_loss")
def l1_loss(x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _reduced(_error(x, target), reduction)


@sampled("smooth_l1_loss")
def smooth_l1_loss(x: Tensor, target: Tensor, reduction: int, beta: Number) -> Tensor:
    d = _error(x, target)
    return _reduced(ops.where(d < beta, 0.5 * d * d / beta, d - 0.5 * beta), reduction)


@sampled("huber_loss")
def huber_loss(x: Tensor, target: Tensor, reduction: int, delta: Number) -> Tensor:
    d = _error(x, target)
    return _reduced(ops.where(d < delta, 0.5 * d * d, delta * (d - 0.5 * delta)), reduction)


@sampled("binary_cross_entropy")
def binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    inside = (x >= 0) & (x <= 1) & (target >= 0) & (target <= 1)
    expect(ops.reduce("Min", inside), "all elements should be between 0 and 1")
    losses = (target - 1) * ops.maximum(log1p(-x), -100) - target * ops.maximum(log(x), -100)
    return _reduced(losses if weight is None else losses * weight, reduction)


@sampled("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: int
) -> Tensor:
    positive = (
        log_sigmoid(x) if pos_weight is None else log_sigmoid(x) * ((pos_weight - 1) * target + 1)
    )
    losses = (1 - target) * x - positive
    return _reduced(losses if weight is None else losses * weight, reduction)


@sampled("kl_div")
def kl_div(x: Tensor, target: Tensor, reduction: int, log_target: bool) -> Tensor:
    losses = exp(target) * (target - x) if log_target else xlogy(target, target) - target * x
    return _reduced(losses, reduction)


@sampled("poisson_nll_loss")
def poisson_nll_loss(
    x: Tensor,
    result: np.dtype,
    target: Tensor,
    log_input: bool,
    full: bool,
    eps: Number,
    reduction: int,
) -> Tensor:
    x, target = ops.cast(x, result), ops.cast(target, result)
    losses = exp(x) - target * x if log_input else x - target * log(x + eps)
    if full:
        stirling = target * log(target) - target + 0.5 * log(2 * math.pi * target)
        losses = losses + ops.where(target > 1, stirling, 0)
    return _reduced(losses, reduction)


@sampled("soft_margin_loss")
def soft_margin_loss(x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _reduced(log1p(exp(-x * target)), reduction)


@sampled("margin_ranking_loss")
def margin_ranking_loss(
    input1: Tensor, result: np.dtype, input2: Tensor, target: Tensor, margin: Number, reduction: int
) -> Tensor:
    gap = ops.multiply(*promoted(target, ops.subtract(*promoted(input2, input1))))
    return _reduced(ops.maximum(ops.cast(gap, result) + margin, 0), reduction)


@sampled("hinge_embedding_loss")
def hinge_embedding_loss(x: Tensor, target: Tensor, margin: Number, reduction: int) -> Tensor:
    apart = ops.where(target != 1, ops.maximum(margin - x, 0), 0)
    return _reduced(apart + ops.where(target != -1, x, 0), reduction)


@sampled("cosine_embedding_loss")
def cosine_embedding_loss(
    input1: Tensor, result: np.dtype, input2: Tensor, target: Tensor, margin: Number, reduction: int
) -> Tensor:
    a, b = ops.cast(input1, result), ops.cast(input2, result)
    ab, aa, bb = (ops.reduce("Sum", each, -1) for each in (a * b, a * a, b * b))
    cosine = ab / sqrt((aa + 1e-12) * (bb + 1e-12))
    apart = ops.where(target == -1, ops.maximum(cosine - margin, 0), 0)
    return _reduced(apart + ops.where(target == 1, 1 - cosine, 0), reduction)


@sampled("triplet_margin_loss")
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: Number,
    p: Number,
    eps: Number,
    swap: bool,
    reduction: int,
) -> Tensor:
    near, far = (pairwise_distance(anchor, each, p, eps, False) for each in (positive, negative))
    if swap:
        far = ops.minimum(far, pairwise_distance(positive, negative, p, eps, False))
    return _reduced(ops.maximum(margin + near - far, 0), reduction)


def _class_axis(x: Tensor) -> int:
    expect_floats(x)
    return min(1, x.ndim - 1)


def _weighted(x: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return x
    expect_floats(x, weight)
    expect_shape(weight, [ops.length(x, _class_axis(x))])
    return x * on_axis(weight, _class_axis(x), x.ndim)


@operator("nll_loss_nd", "nll_loss")
def nll_loss(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: Int,
    label_smoothing: Number = 0.0,
) -> Tensor:
    axis = _class_axis(x)
    expect(target.dtype in (INT64, np.uint8), "expected a target of type Long")
    labels = ops.cast(ops.reshape(target, []) if x.ndim == 1 else target, INT64)
    expect_shape(labels, [size for i, size in enumerate(x.shape) if i != axis])
    counted = labels != ignore_index
    labels, scores = ops.where(counted, labels, 0), _weighted(x, weight)
    losses = -ops.squeeze(gather(scores, axis, ops.unsqueeze(labels, axis)), axis)
    if not is_known(label_smoothing, 0):
        losses = (
            losses * (1 - label_smoothing)
            - ops.cast(mean(scores, x.dtype, axis), x.dtype) * label_smoothing
        )
    losses = ops.where(counted, losses, 0)
    if reduction != _MEAN:
        return _reduced(losses, reduction)
    shares = as_tensor(1, x.dtype) if weight is None else ops.take(weight, places(labels), 0)
    return ops.reduce("Sum", losses) / ops.reduce("Sum", ops.where(counted, shares, 0))


@operator("cross_entropy_loss")
def cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: Int,
    label_smoothing: Number,
) -> Tensor:
    axis = _class_axis(x)
    scores = log_softmax(x, axis, x.dtype)
    if target.dtype.kind != "f":
        return nll_loss(scores, target, weight, reduction, ignore_index, label_smoothing)
    expect_shape(target, x.shape)
    even = as_tensor(label_smoothing, x.dtype) / as_tensor(ops.length(x, axis), x.dtype)
    chances = target * (1 - label_smoothing) + even
    return _reduced(-ops.reduce("Sum", _weighted(scores * chances, weight), axis), reduction)
