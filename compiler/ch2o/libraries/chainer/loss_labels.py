"""Losses of scores against class labels."""

from __future__ import annotations

from collections.abc import Callable

from ch2o.graph.ir import INT64
from ch2o.interpreter.registry import replacement
from ch2o.libraries.chainer.activation import sigmoid
from ch2o.libraries.chainer.arguments import (
    aligned,
    expect_choice,
    expect_floats,
    expect_one_shape,
    expect_rank,
    float_rule,
    labels_for,
    like,
)
from ch2o.libraries.chainer.array_indexing import pick
from ch2o.libraries.chainer.rules import rule
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Operand, Tensor, ops
from ch2o.tensor.derivatives import coefficient, with_differential
from ch2o.tensor.elementary import exp, log, widened
from ch2o.tensor.statistics import accumulated, unless_empty

import chainer
import chainer.functions as F

IGNORED = -1  # the label that the functions without an `ignore_label` skip


def count(flags: Tensor) -> Tensor:
    return ops.reduce("Sum", ops.cast(flags, INT64))


def sum_divided(losses: Tensor, divisor: Operand) -> Tensor:
    total = accumulated("Sum", widened(losses))
    return ops.cast(total / like(total, divisor), losses.dtype)


def _mean_over(losses: Tensor, valid: Tensor, normalize: bool) -> Tensor:
    return sum_divided(losses, ops.maximum(count(valid) if normalize else losses.shape[0], 1))


@float_rule(F.softmax_cross_entropy)
def softmax_cross_entropy(
    x: Tensor,
    t: Tensor,
    normalize: bool = True,
    cache_score: bool = True,
    class_weight: Tensor | None = None,
    ignore_label: Int | None = -1,
    reduce: str = "mean",
    enable_double_backprop: bool = False,
    soft_target_loss: str = "cross-entropy",
) -> Tensor:
    expect_choice("reduce", reduce, "mean", "no")
    expect_choice("soft_target_loss", soft_target_loss, "cross-entropy", "kl-divergence")
    log_y = ops.unary("LogSoftmax", x, axis=ops.normalize_axis(1, x.ndim))
    t = unless_empty(t, x, 1, ValueError("there are no classes"))
    if t.dtype.kind == "f":
        return _soft_target_loss(x, ops.stop_gradient(t), log_y, reduce, soft_target_loss)
    t = labels_for(t, x)
    valid = ops.full_like(t, True, bool) if ignore_label is None else t != ignore_label
    if enable_double_backprop:
        classes = ops.clip(t, 0, like(t, x.shape[1] - 1))
    else:
        classes = ops.where(valid, t, 0)
    if class_weight is not None:
        expect_floats(class_weight)
        expect_rank(class_weight, 1)
        log_y *= aligned(like(x, class_weight), x)
    losses = -pick(log_y, classes) * like(x, valid)
    return losses if reduce == "no" else _mean_over(losses, valid, normalize)


def _soft_target_loss(x: Tensor, t: Tensor, log_y: Tensor, reduce: str, loss: str) -> Tensor:
    expect_one_shape(x, t)
    surprise = log(t + 1e-7) - log_y if loss == "kl-divergence" else -log_y
    # Chainer's gradient takes the targets to add up to 1.
    losses = with_differential(
        x,
        ops.reduce("Sum", t * surprise, 1),
        lambda dx: ops.reduce("Sum", dx * coefficient(like(x, exp(log_y) - t)), 1),
    )
    if reduce == "no":
        return losses
    error = ZeroDivisionError("the mean loss of an empty batch")
    return unless_empty(sum_divided(losses, losses.size), losses, None, error)


@float_rule(F.sigmoid_cross_entropy)
def sigmoid_cross_entropy(
    x: Tensor, t: Tensor, normalize: bool = True, reduce: str = "mean"
) -> Tensor:
    expect_choice("reduce", reduce, "mean", "no")
    t = labels_for(t, x, class_axis=None)
    valid, target = t != IGNORED, like(x, t)
    # This form does not cancel where a large score is right.
    losses = ops.unary("Softplus", -abs(x)) - x * (target - like(x, x >= 0))
    losses = with_differential(x, losses, lambda dx: dx * coefficient(sigmoid(x) - target))
    losses *= like(x, valid)
    return losses if reduce == "no" else _mean_over(losses, valid, normalize)


@float_rule(F.hinge)
def hinge(x: Tensor, t: Tensor, norm: str = "L1", reduce: str = "mean") -> Tensor:
    expect_choice("norm", norm, "L1", "L2")
    expect_choice("reduce", reduce, "mean", "no")
    expect_rank(x, 2)
    classes = ops.unsqueeze(labels_for(t, x), 1)
    signs = ops.scatter_elements(ops.full_like(x, 1), classes, ops.full_like(classes, -1), 1)
    margins = ops.unary("Relu", 1 + x * signs)
    losses = margins if norm == "L1" else margins * margins
    return losses if reduce == "no" else sum_divided(losses, x.shape[0])


@replacement(F.negative_sampling)
def negative_sampling(
    x: PyValue,
    t: PyValue,
    W: PyValue,
    sampler: Callable[..., PyValue],
    sample_size: int,
    reduce: str = "sum",
    *,
    return_samples: bool = False,
) -> PyValue:
    samples = sampler((len(t), sample_size + 1))
    samples[:, 0] = chainer.as_variable(t).array
    loss = _sampled_loss(x, W, samples, reduce)
    return (loss, samples) if return_samples else loss


def _sampled_loss(x: Tensor, W: Tensor, samples: Tensor, reduce: str) -> Tensor:
    """The first of each row of `samples` is the true class."""
    expect_choice("reduce", reduce, "sum", "no")
    expect_floats(x, W)
    scores = ops.squeeze(ops.take(W, samples, 0) @ ops.unsqueeze(x, 2), 2)
    scores = ops.where(ops.arange(0, scores.shape[1]) == 0, -scores, scores)
    losses = ops.reduce("Sum", ops.unary("Softplus", scores), 1)
    losses = ops.where(ops.take(samples, 0, 1) == IGNORED, 0, losses)
    return losses if reduce == "no" else ops.reduce("Sum", losses)


rule(_sampled_loss)(_sampled_loss)
