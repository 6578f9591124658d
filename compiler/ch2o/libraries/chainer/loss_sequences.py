"""Linear-chain CRFs and CTC: dynamic programmes over time, each one `Loop` over a padded batch."""

from __future__ import annotations

import dataclasses

from ch2o.graph.ir import INT64
from ch2o.libraries.chainer.arguments import (
    expect_choice,
    expect_floats,
    expect_integers,
    expect_rank,
    labels_for,
    like,
)
from ch2o.libraries.chainer.array_indexing import pick
from ch2o.libraries.chainer.array_lists import as_parts, cut, pad_sequence, sorted_lengths, stack
from ch2o.libraries.chainer.history import nothing
from ch2o.libraries.chainer.loss_labels import sum_divided
from ch2o.libraries.chainer.rules import as_variable, rule
from ch2o.tensor import (
    Int,
    Tensor,
    arrangement,
    control,
    ops,
)
from ch2o.tensor.arrangement import Parts
from ch2o.tensor.core import as_tensor
from ch2o.tensor.elementary import exp, widened

import chainer.functions as F
import numpy as np


def _padded_steps(xs: Parts | Tensor) -> tuple[Tensor, Tensor]:
    """One array of [time, batch, ...], and the batch of each step."""
    if isinstance(xs, Tensor):
        return xs, ops.full(xs.shape[:1], xs.shape[1], INT64)
    return pad_sequence(xs), sorted_lengths(as_parts(xs))


@dataclasses.dataclass(frozen=True, eq=False)
class _Lattice:
    cost: Tensor  # [label, next label]
    scores: Tensor  # [time, batch, label]
    batches: Tensor  # [time]: how many sequences reach each step
    present: Tensor  # [time, batch]

    @staticmethod
    def of(cost: Tensor, xs: Parts | Tensor) -> _Lattice:
        scores, batches = _padded_steps(xs)
        expect_floats(cost, scores)
        expect_rank(cost, 2)
        expect_rank(scores, 3)
        error = AssertionError("the scores and the costs differ in their number of labels")
        batches = ops.checked(batches, as_tensor(scores.shape[2]) == cost.shape[0], error)
        present = ops.arange(0, scores.shape[1]) < ops.unsqueeze(batches, 1)
        return _Lattice(cost, scores, batches, present)

    def forward(self, reduction: str) -> list[Tensor]:
        """Each sequence's last [batch, label] scores and, for Max, each step's best predecessors.

        A sequence that has ended keeps its scores, and each label is its own predecessor.
        """
        labels = ops.arange(0, self.scores.shape[2])

        def step(i: Tensor, alpha: Tensor) -> list[Tensor]:
            paths = ops.unsqueeze(alpha, 2) + self.cost
            active = ops.unsqueeze(ops.take(self.present, i + 1, 0), 1)
            advanced = ops.reduce(reduction, paths, 1) + ops.take(self.scores, i + 1, 0)
            results = [ops.reshape(ops.where(active, advanced, alpha), alpha.shape)]
            if reduction == "Max":
                results.append(ops.where(active, ops.arg_extreme("Max", paths, 1), labels))
            return results

        return control.loop(self.scores.shape[0] - 1, [ops.take(self.scores, 0, 0)], step)


@rule(F.crf1d)
def crf1d(cost: Tensor, xs: Parts | Tensor, ys: Parts | Tensor, reduce: str = "mean") -> Tensor:
    expect_choice("reduce", reduce, "mean", "no")
    lattice = _Lattice.of(cost, xs)
    labels, batches = _padded_steps(ys)
    labels = labels_for(labels, lattice.scores, class_axis=2)
    mismatch = ops.reduce("Sum", abs(batches - lattice.batches))
    labels = ops.checked(labels, mismatch == 0, ValueError("the labels do not fit the scores"))

    emitted = ops.gather_elements(lattice.scores, ops.unsqueeze(labels, 2), 2)
    moves = ops.take(arrangement.flatten(cost), labels[:-1] * cost.shape[0] + labels[1:], 0)
    gold = ops.reduce("Sum", emitted, (0, 2))  # the padding adds zeros
    gold += ops.reduce("Sum", ops.where(lattice.present[1:], moves, 0), 0)
    losses = ops.reduce("LogSumExp", lattice.forward("LogSumExp")[0], 1) - gold
    return losses if reduce == "no" else sum_divided(losses, losses.shape[0])


@rule(F.argmax_crf1d, keeps=nothing, sets_kinds=True)
def argmax_crf1d(cost: Tensor, xs: Parts | Tensor) -> tuple[Tensor, Parts]:
    lattice = _Lattice.of(cost, xs)
    alpha, predecessors = lattice.forward("Max")
    steps, batch, _ = lattice.scores.shape

    def step_back(i: Tensor, labels: Tensor) -> list[Tensor]:
        return [pick(ops.take(predecessors, -1 - i, 0), labels)] * 2

    last = ops.arg_extreme("Max", alpha, 1)
    earlier = ops.reshape(control.loop(steps - 1, [last], step_back)[1], (steps - 1, batch))
    path = ops.concat([arrangement.flip(earlier, 0), ops.unsqueeze(last, 0)], 0)
    labels = cut(ops.cast(path[lattice.present], np.int32), lattice.batches)
    return as_variable(ops.reduce("Max", alpha, 1)), labels


def _lengths(given: Tensor | None, full: Int) -> Tensor:
    """As a column, or as a scalar if all are full."""
    if given is None:
        return as_tensor(full, INT64)
    expect_integers(given)
    return ops.unsqueeze(ops.cast(given, INT64), 1)


@rule(F.connectionist_temporal_classification)
def connectionist_temporal_classification(
    x: Parts,
    t: Tensor,
    blank_symbol: Int,
    input_length: Tensor | None = None,
    label_length: Tensor | None = None,
    reduce: str = "mean",
) -> Tensor:
    expect_choice("reduce", reduce, "mean", "no")
    logits = stack(x)
    expect_floats(logits)
    expect_rank(logits, 3)
    expect_integers(t)
    expect_rank(t, 2)
    steps, batch, classes = logits.shape
    blank = as_tensor(blank_symbol)
    error = AssertionError("the blank symbol must be one of the classes")
    blank = ops.checked(blank, (blank >= 0) & (blank < classes), error)

    # Chainer's logarithm of zero, which is about the loss of labels that cannot be aligned.
    impossible = -1e4 if logits.dtype.itemsize == 2 else -1e10
    log_y = ops.unary("LogSoftmax", widened(logits), axis=2)
    log_y = ops.where(like(logits, exp(log_y)) > 0, log_y, impossible)

    # The states are the labels, with a blank around each.
    width = 2 * t.shape[1] + 1
    spaced = ops.reshape(ops.stack([ops.full_like(t, blank), t], 2), (batch, width - 1))
    states = ops.pad(spaced, [(0, 0), (0, 1)], blank)
    emissions = ops.gather_elements(log_y, ops.broadcast_to(states, (steps, batch, width)), 2)
    may_skip = states != ops.pad(states, [(0, 0), (2, 0)])[:, :-2]
    frames = _lengths(input_length, steps)

    def step(i: Tensor, alpha: Tensor) -> list[Tensor]:
        shifted = ops.pad(alpha, [(0, 0), (2, 0)], impossible)
        sources = [alpha, shifted[:, 1:-1], ops.where(may_skip, shifted[:, :-2], impossible)]
        advanced = ops.reduce("LogSumExp", ops.stack(sources, 0), 0) + ops.take(emissions, i, 0)
        return [ops.reshape(ops.where(i < frames, advanced, alpha), (batch, width))]

    places = ops.arange(0, width)
    start = ops.where(places == 0, 0, ops.full((batch, width), impossible, log_y.dtype))
    (alpha,) = control.loop(steps, [start], step)
    past_end = places - 2 * _lengths(label_length, t.shape[1])
    ends = ops.where((past_end == 0) | (past_end == -1), alpha, impossible)
    losses = like(logits, -ops.reduce("LogSumExp", ends, 1))
    return losses if reduce == "no" else sum_divided(losses, batch)
