"""One step of the LSTM family."""

from __future__ import annotations

from ch2o.graph import sizes
from ch2o.libraries.chainer.rules import rule
from ch2o.tensor import Int, Tensor, ops

import chainer.functions as F


def _sigmoid(x: Tensor) -> Tensor:
    return ops.unary("Sigmoid", x)


def _tanh(x: Tensor) -> Tensor:
    return ops.unary("Tanh", x)


def _interleaved_gates(x: Tensor) -> list[Tensor]:
    """The candidate, and the input, forget and output gates, which alternate along axis 1."""
    batch, width, *rest = x.shape
    grouped = ops.reshape(x, (batch, width // 4, 4, *rest))
    return [ops.take(grouped, gate, 2) for gate in range(4)]


def split_active(state: Tensor, batch: Int, axis: int) -> tuple[Tensor, list[Tensor]]:
    """The first `batch` rows of a state, and the rest if it may have more."""
    if sizes.at_most(state.dims[axis], ops.dim_of(batch)):
        return state, []
    active, *resting = ops.split(state, [batch, ops.length(state, axis) - batch], axis)
    return active, resting


@rule(F.lstm)
def lstm(c_prev: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    a, i, f, o = _interleaved_gates(x)
    active, resting = split_active(c_prev, ops.length(x, 0), 0)
    c = _tanh(a) * _sigmoid(i) + _sigmoid(f) * active
    return ops.concat([c, *resting], 0), _sigmoid(o) * _tanh(c)


@rule(F.slstm)
def slstm(c_prev1: Tensor, c_prev2: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    (a1, i1, f1, o1), (a2, i2, f2, o2) = _interleaved_gates(x1), _interleaved_gates(x2)
    c = _tanh(a1) * _sigmoid(i1) + _tanh(a2) * _sigmoid(i2)
    c = c + _sigmoid(f1) * c_prev1 + _sigmoid(f2) * c_prev2
    return c, _sigmoid(o1 + o2) * _tanh(c)


@rule(F.tree_lstm)
def tree_lstm(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    *children, x = inputs
    gates = len(children) + 3
    a, i, o, *forgets = ops.split(x, [ops.length(x, 1) // gates] * gates, 1)
    c = _tanh(a) * _sigmoid(i)
    for forget, child in zip(forgets, children, strict=True):
        c = c + _sigmoid(forget) * child
    return c, _sigmoid(o) * _tanh(c)
