"""Spells out LSTM, GRU and RNN nodes as loops, since their derivatives need every step's gates."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from ch2o.autodiff.sweep import no_derivative
from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import INT64, Node, Type, Value
from ch2o.graph.passes import Pass
from ch2o.graph.rewriting import rewrite
from ch2o.tensor import Tensor, control, nn, ops
from ch2o.tensor.core import node as emit

_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
_ATTRIBUTES = {"activations", "direction", "hidden_size", "linear_before_reset", "never_empty"}


def expand_recurrent(active: set[Value]) -> Pass:
    """The pass that replaces those with a result among `active`."""

    def expand(node: Node) -> list[Value] | None:
        if node.op not in _ACTIVATIONS or active.isdisjoint(node.outputs):
            return None
        with current().inside(Scope(current().scope.graph)):  # only the outermost scope pins inputs
            return [result.value for result in _expanded(node)][: len(node.outputs)]

    return Pass("expand_recurrent", lambda graph: rewrite(graph, expand))


def can_expand(node: Node) -> bool:
    """A user's rule may ask for peepholes, clipping and the like, which no library's does."""
    attributes = {name: value for name, value in node.attributes.items() if value is not None}
    return not (
        attributes.keys() - _ATTRIBUTES
        or any(node.inputs[7:])
        or set(attributes.get("activations", ())) - {"Sigmoid", "Tanh", "Relu"}
        or (node.op == "GRU" and not attributes.get("linear_before_reset"))
    )


@dataclasses.dataclass(frozen=True)
class _Direction:
    """One direction of a layer. A step takes the product of its input, and then the states."""

    r: Tensor
    bias: Tensor | None  # of the product of the state
    activations: list[str]

    def gates(self, x: Tensor, count: int) -> list[Tensor]:
        return ops.split(x, [ops.length(x, 1) // count] * count, 1)

    def rnn(self, x: Tensor, h: Tensor) -> list[Tensor]:
        return [ops.unary(self.activations[0], nn.gemm(h, self.r, x, trans_b=True))]

    def gru(self, x: Tensor, h: Tensor) -> list[Tensor]:
        gate, squash = self.activations
        size = ops.length(h, 1)
        both, candidate = ops.split(x, [2 * size, size], 1)
        lateral = ops.split(nn.gemm(h, self.r, self.bias, trans_b=True), [2 * size, size], 1)
        keep, reset = self.gates(ops.unary(gate, both + lateral[0]), 2)
        new = ops.unary(squash, candidate + reset * lateral[1])
        return [new + keep * (h - new)]

    def lstm(self, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        gate, squash, show = self.activations
        size = ops.length(h, 1)
        gated, candidate = ops.split(nn.gemm(h, self.r, x, trans_b=True), [3 * size, size], 1)
        i, o, f = self.gates(ops.unary(gate, gated), 3)
        c = f * c + i * ops.unary(squash, candidate)
        return [o * ops.unary(show, c), c]


def _expanded(node: Node) -> list[Tensor]:
    attributes = {name: value for name, value in node.attributes.items() if value is not None}
    operands = [None if value is None else Tensor(value) for value in node.inputs]
    x, w, r, b, lengths, *states = operands + [None] * (8 - len(operands))
    assert x is not None and w is not None and r is not None
    usual = _ACTIVATIONS[node.op]
    activations = attributes.get("activations", usual * len(w))
    if not can_expand(node):
        raise no_derivative(node, " with these attributes")

    steps, batch, _ = x.shape
    zeros = ops.full((batch, ops.length(r, 2)), 0, x.dtype)
    live = None
    if lengths is not None:
        live = ops.unsqueeze(ops.unsqueeze(ops.arange(0, steps), 1) < ops.cast(lengths, INT64), 2)
    directions = []
    for side in range(len(w)):
        bias, lateral_bias = None, None
        if b is not None:
            bias, lateral_bias = ops.split(ops.take(b, side, 0), [ops.length(w, 1)] * 2, 0)
            bias = bias if node.op == "GRU" else bias + lateral_bias
        products = nn.gemm(nn.flatten(x, 2), ops.take(w, side, 0), bias, trans_b=True)
        cell = _Direction(
            ops.take(r, side, 0), lateral_bias, activations[side * len(usual) :][: len(usual)]
        )
        given = states[: 2 if node.op == "LSTM" else 1]
        directions.append(
            _run(
                getattr(cell, node.op.lower()),
                ops.reshape(products, (steps, batch, ops.length(w, 1))),
                [
                    zeros if state is None else _typed(ops.take(state, side, 0), zeros)
                    for state in given
                ],
                live,
                backwards=side == 1 or attributes.get("direction") == "reverse",
            )
        )
    ys, *finals = zip(*directions, strict=True)
    return [ops.stack(ys, 1), *(ops.stack(each, 0) for each in finals)]


def _typed(x: Tensor, like: Tensor) -> Tensor:
    """With the sizes that the operator demands of it."""
    if x.dims == like.dims:
        return x
    return emit("Reshape", [x, ops.int_vector(like.shape)], like.value.type, allowzero=1)


def _run(
    cell: Callable[..., list[Tensor]],
    inputs: Tensor,
    states: list[Tensor],
    live: Tensor | None,
    backwards: bool,
) -> list[Tensor]:
    """All the outputs, and then the last states. A sequence rests while it is not `live`."""
    steps = ops.length(inputs, 0)
    mask = None if live is None else ops.cast(live, inputs.dtype)

    def step(i: Tensor, *before: Tensor) -> list[Tensor]:
        time = steps - 1 - i if backwards else i
        after = cell(ops.take(inputs, time, 0), *before)
        if mask is None:
            return [*after, after[0]]
        moving = ops.take(mask, time, 0)
        moved = [new * moving for new in after]
        return [
            *(new + old * (1 - moving) for new, old in zip(moved, before, strict=True)),
            moved[0],
        ]

    *finals, ys = control.loop(steps, states, step)
    shape = ops.int_vector([steps, *states[0].shape])
    ys = emit(
        "Reshape", [ys, shape], Type(ys.dtype, (inputs.dims[0], *states[0].dims)), allowzero=1
    )
    return [ops.slice_axis(ys, 0, None, None, -1) if backwards else ys, *finals]
