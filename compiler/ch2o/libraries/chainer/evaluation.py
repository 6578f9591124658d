"""Metrics. Chainer gives none of them a gradient."""

from __future__ import annotations

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.libraries.chainer.arguments import (
    expect_choice,
    expect_floats,
    expect_one_shape,
    float_rule,
    labels_for,
    like,
)
from ch2o.libraries.chainer.history import nothing
from ch2o.libraries.chainer.loss_labels import IGNORED, count, sum_divided
from ch2o.tensor import Int, Operand, Tensor, arrangement, ops, statistics
from ch2o.tensor.core import as_tensor

import chainer.functions as F

Scores = tuple[Tensor, ...]


def _predicted(y: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """The predicted and the true classes, in one shape."""
    y = ops.squeeze(y, range(t.ndim + 1, y.ndim))
    return statistics.arg_extreme("Max", y, 1), ops.cast(labels_for(t, y), INT64)


@float_rule(F.accuracy, keeps=nothing)
def accuracy(y: Tensor, t: Tensor, ignore_label: Int | None = None) -> Tensor:
    predicted, true = _predicted(y, t)
    if ignore_label is None:
        return ops.cast(count(predicted == true) / t.size, y.dtype)
    valid = true != ignore_label
    return ops.cast(count((predicted == true) & valid) / ops.maximum(count(valid), 1), y.dtype)


@float_rule(F.binary_accuracy, keeps=nothing)
def binary_accuracy(y: Tensor, t: Tensor) -> Tensor:
    t = labels_for(t, y, class_axis=None)
    hits = count(ops.cast(y >= 0, t.dtype) == t)
    return ops.cast(hits / ops.maximum(count(t != IGNORED), 1), y.dtype)


@float_rule(F.classification_summary, keeps=nothing)
def classification_summary(
    y: Tensor,
    t: Tensor,
    label_num: Int | None = None,
    beta: Operand = 1.0,
    ignore_label: Int | None = -1,
) -> Scores:
    predicted, true = map(arrangement.flatten, _predicted(y, t))
    size = statistics.extreme("Max", true) + 1 if label_num is None else label_num
    valid = as_tensor(True) if ignore_label is None else true != ignore_label
    error = ValueError("a label that is not ignored cannot be negative")
    true = ops.checked(true, count(valid & (true < 0)) == 0, error)

    def histogram(classes: Tensor, counted: Tensor) -> Tensor:
        bins = ops.where(counted, ops.minimum(classes, size), size)
        totals = ops.full([size + 1], 0, INT64)
        return ops.scatter_elements(totals, bins, ops.full_like(bins, 1), 0, "add")[:-1]

    support, hits = histogram(true, valid), histogram(true, valid & (predicted == true))
    precision, recall = hits / histogram(predicted, valid), hits / support
    weight = as_tensor(beta, FLOAT64) ** 2
    score = (1 + weight) * precision * recall / (weight * precision + recall)
    return precision, recall, score, support


@float_rule(F.precision, keeps=nothing)
def precision(
    y: Tensor, t: Tensor, label_num: Int | None = None, ignore_label: Int | None = -1
) -> Scores:
    return classification_summary(y, t, label_num, 1.0, ignore_label)[0::3]


@float_rule(F.recall, keeps=nothing)
def recall(
    y: Tensor, t: Tensor, label_num: Int | None = None, ignore_label: Int | None = -1
) -> Scores:
    return classification_summary(y, t, label_num, 1.0, ignore_label)[1::2]


@float_rule(F.f1_score, keeps=nothing)
def f1_score(
    y: Tensor, t: Tensor, label_num: Int | None = None, ignore_label: Int | None = -1
) -> Scores:
    return classification_summary(y, t, label_num, 1.0, ignore_label)[2:]


@float_rule(F.r2_score, keeps=nothing)
def r2_score(
    pred: Tensor, true: Tensor, sample_weight: None = None, multioutput: str = "uniform_average"
) -> Tensor:
    if sample_weight is not None:
        raise NotImplementedError("Chainer's r2_score does not take a sample_weight")
    expect_choice("multioutput", multioutput, "uniform_average", "raw_values")
    expect_floats(true)
    expect_one_shape(pred, true)
    residual = ops.reduce("Sum", (pred - true) ** 2, 0)
    spread = ops.reduce("Sum", (true - ops.reduce("Mean", true, 0, keepdims=True)) ** 2, 0)
    scores = ops.stop_gradient(like(pred, ops.where(spread == 0, 0, 1 - residual / spread)))
    return scores if multioutput == "raw_values" else sum_divided(scores, scores.size)
