"""The n-step functions and links, on ONNX's LSTM, GRU and RNN operators.

The links take a list of sequences and the functions a list of steps. Both are laid out as one
padded batch of [time, batch, features], and nothing is sorted.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ch2o.interpreter.registry import member, replacement
from ch2o.libraries.chainer.arguments import expect_choice, expect_floats
from ch2o.libraries.chainer.cells import split_active
from ch2o.libraries.chainer.noise import dropped
from ch2o.libraries.chainer.rules import rule
from ch2o.pyvalue import PyValue
from ch2o.tensor import (
    Int,
    Operand,
    Tensor,
    TensorList,
    nn,
    ops,
    static,
)
from ch2o.tensor.ragged import Batch, Ragged, of_sequences, of_steps
from ch2o.tensor.windows import pad_axis

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer.links.rnn.n_step_rnn import NStepRNNBase, permutate_list

Weights = Sequence[Sequence[Tensor]]  # for each layer and direction


class _Layer(NamedTuple):
    op: str
    gates: tuple[int, ...]  # Chainer's number of each gate, in ONNX's order
    activation: str | None = None


_CELLS = {
    "lstm": _Layer("LSTM", (0, 3, 1, 2)),
    "gru": _Layer("GRU", (1, 0, 2)),
    "tanh": _Layer("RNN", (0,), "Tanh"),
    "relu": _Layer("RNN", (0,), "Relu"),
}


def _packed(parameters: Weights, numbers: Sequence[int]) -> Tensor:
    return ops.stack([ops.concat([each[i] for i in numbers], 0) for each in parameters], 0)


def _dropped(x: Tensor, w: Tensor, ratio: Operand) -> tuple[Tensor, Tensor]:
    """A layer's input after dropout, and the weights for it."""
    if not chainer.config.train or (not isinstance(ratio, Tensor) and ratio == 0):
        return x, w
    if w.dims[0] == 1:
        return dropped(x, ratio)[0], w
    # Each direction has a mask of its own, so each reads one half of a doubled input.
    width = ops.length(w, 2)
    forward, backward = ops.split(w, [1, 1], 0)
    halves = [pad_axis(forward, 2, (0, width)), pad_axis(backward, 2, (width, 0))]
    return ops.concat([dropped(x, ratio)[0], dropped(x, ratio)[0]], 2), ops.concat(halves, 0)


def _layers(
    cell: _Layer,
    directions: int,
    n_layers: Int,
    ratio: Operand,
    states: Sequence[Tensor | None],
    ws: Weights,
    bs: Weights,
    batch: Batch,
) -> tuple[list[Tensor], Ragged]:
    """The last states, and the top layer's output in the form that the input had."""
    inward, lateral = cell.gates, tuple(gate + len(cell.gates) for gate in cell.gates)
    attributes: dict[str, int | list[str]] = {"linear_before_reset": 1} if cell.op == "GRU" else {}
    if cell.activation:
        attributes["activations"] = [cell.activation] * directions
    x, lasts = batch.padded, []
    expect_floats(x)
    for layer in range(static(n_layers, "n_layers")):
        own = range(layer * directions, (layer + 1) * directions)
        weights, biases = [ws[i] for i in own], [bs[i] for i in own]
        packed = _packed(weights, inward), _packed(weights, lateral)
        w, r, b = (ops.cast(p, x.dtype) for p in (*packed, _packed(biases, inward + lateral)))
        if layer:
            x, w = _dropped(x, w, ratio)
        firsts = [s if s is None else ops.slice_axis(s, 0, own.start, own.stop) for s in states]
        y, *last = nn.recurrent(
            cell.op, x, w, r, b, batch.lengths, firsts, never_empty=True, **attributes
        )
        lasts.append(last)
        if directions == 1:
            x = ops.squeeze(y, 1)
        else:
            steps, _, size, hidden = y.shape
            x = ops.reshape(ops.transpose(y, (0, 2, 1, 3)), (steps, size, 2 * hidden))
    return [ops.concat(each, 0) for each in zip(*lasts, strict=True)], batch.restore(x)


def _n_step(
    cell: str,
    directions: int,
    n_layers: Int,
    ratio: Operand,
    states: Sequence[Tensor],
    ws: Weights,
    bs: Weights,
    xs: Ragged,
) -> tuple[Tensor | Ragged, ...]:
    batch = of_steps(xs)
    used = [ops.slice_axis(state, 0, None, n_layers * directions) for state in states]
    actives, rests = zip(*(split_active(s, ops.length(batch.padded, 1), 1) for s in used))
    lasts, ys = _layers(_CELLS[cell], directions, n_layers, ratio, actives, ws, bs, batch)
    ys = dataclasses.replace(ys, container=tuple) if isinstance(ys, TensorList) else tuple(ys)
    return *(ops.concat([last, *rest], 1) for last, rest in zip(lasts, rests, strict=True)), ys


def _define_functions(directions: int, lstm: Hashable, gru: Hashable, rnn: Hashable) -> None:
    @rule(lstm)
    def n_step_lstm(
        n_layers: Int,
        dropout_ratio: Operand,
        hx: Tensor,
        cx: Tensor,
        ws: Weights,
        bs: Weights,
        xs: Ragged,
    ) -> tuple[Tensor | Ragged, ...]:
        return _n_step("lstm", directions, n_layers, dropout_ratio, [hx, cx], ws, bs, xs)

    @rule(gru)
    def n_step_gru(
        n_layers: Int, dropout_ratio: Operand, hx: Tensor, ws: Weights, bs: Weights, xs: Ragged
    ) -> tuple[Tensor | Ragged, ...]:
        return _n_step("gru", directions, n_layers, dropout_ratio, [hx], ws, bs, xs)

    @rule(rnn)
    def n_step_rnn(
        n_layers: Int,
        dropout_ratio: Operand,
        hx: Tensor,
        ws: Weights,
        bs: Weights,
        xs: Ragged,
        activation: str = "tanh",
    ) -> tuple[Tensor | Ragged, ...]:
        expect_choice("activation", activation, "tanh", "relu")
        return _n_step(activation, directions, n_layers, dropout_ratio, [hx], ws, bs, xs)


_define_functions(1, F.n_step_lstm, F.n_step_gru, F.n_step_rnn)
_define_functions(2, F.n_step_bilstm, F.n_step_bigru, F.n_step_birnn)


def _on_sequences(
    cell: str,
    directions: int,
    n_layers: Int,
    ratio: Operand,
    states: Sequence[Tensor | None],
    ws: Weights,
    bs: Weights,
    xs: Ragged,
) -> tuple[list[Tensor], Ragged]:
    if isinstance(xs, Tensor):
        raise TypeError("an n-step link takes a list of sequences, not one array")
    batch = of_sequences(xs)
    size = ops.length(batch.padded, 1)
    states = [s if s is None else ops.slice_axis(s, 1, None, size) for s in states]
    return _layers(_CELLS[cell], directions, n_layers, ratio, states, ws, bs, batch)


rule(_on_sequences)(_on_sequences)

_LINKS = {
    L.NStepLSTM: ("lstm", 1),
    L.NStepBiLSTM: ("lstm", 2),
    L.NStepGRU: ("gru", 1),
    L.NStepBiGRU: ("gru", 2),
    L.NStepRNNTanh: ("tanh", 1),
    L.NStepBiRNNTanh: ("tanh", 2),
    L.NStepRNNReLU: ("relu", 1),
    L.NStepBiRNNReLU: ("relu", 2),
}
_BY_METHOD = {link.rnn: kind for link, kind in _LINKS.items()}


@replacement(*(member(link, "_call") for link in _LINKS))
def call_link(self: PyValue, hs: PyValue, xs: PyValue) -> PyValue:
    cls = type(self)
    if cls.rnn not in _BY_METHOD or cls.init_hx is not NStepRNNBase.init_hx:
        return NStepRNNBase._call(self, hs, xs)  # a subclass's own methods expect a sorted batch
    cell, directions = _BY_METHOD[cls.rnn]
    return _on_sequences(cell, directions, self.n_layers, self.dropout, hs, self.ws, self.bs, xs)


@replacement(permutate_list)
def permuted(lst: PyValue, indices: PyValue, inv: bool) -> PyValue:
    """By reads alone, which suit a list of any length."""
    return [lst[i] for i in (np.argsort(indices) if inv else indices)]
