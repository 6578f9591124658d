"""Leaves only the forms of `LSTM`, `GRU` and `RNN` that all runtimes read alike.

Several runtimes ignore `sequence_lens`. Going forwards, the padding comes last and changes nothing
before it, so each direction becomes a forward layer over all the steps:

    forwards     y = RNN(x)                       last = y[length - 1]
    backwards    y = RNN(ReverseSequence(x))      last = y[length - 1], and y is reversed again

An `LSTM` whose last cell state is read has no such form, as it gives that only for the last step.
It becomes a `Loop`, as does an `RNN` with `Relu`, whose work-around for onnxruntime others reject.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ch2o.autodiff.recurrent import expand_recurrent
from ch2o.backend.legalize.editing import operand, operands, values
from ch2o.errors import Unsupported
from ch2o.graph.ir import INT64, Graph, Node, Type, Value
from ch2o.graph.operators import RECURRENT
from ch2o.graph.rewriting import needed, rewrite
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import node as emit
from ch2o.tensor.core import nodes

_LENGTHS = 4  # the place of that operand
_UNKNOWN = "activation_alpha", "activation_beta", "layout"


def simplify_recurrent(graph: Graph) -> None:
    live = needed(graph.nodes, graph.outputs)
    rewrite(graph, lambda node: _without_lengths(node, live))
    looped = {
        node.outputs[0]
        for node in graph.walk()
        if node.op in RECURRENT
        and (operand(node, _LENGTHS) is not None or "Relu" in _activations(node))
    }
    expand_recurrent(looped).run(graph)
    for node in graph.walk():
        if node.op in RECURRENT:
            # OpenVINO garbles results that pass through the `If` of legalize's test for NaN.
            node.attributes["always_marks"] = True


def _activations(node: Node) -> list[str]:
    return list(node.attributes.get("activations") or [])


def _without_lengths(node: Node, live: Collection[Value | Node]) -> Sequence[Value] | None:
    lengths = operand(node, _LENGTHS) if node.op in RECURRENT else None
    if lengths is None:
        return None
    if unknown := [name for name in _UNKNOWN if node.attributes.get(name)]:
        raise Unsupported(
            f"`{node.op}` with lengths and `{unknown[0]}` has no portable form",
            "Compile for the default target.",
            node.location,
        )
    x, lengths = Tensor(node.inputs[0]), ops.cast(lengths, INT64)
    present = ops.unsqueeze(ops.unsqueeze(ops.arange(0, x.shape[0]), 1) < lengths, 2)
    if any(cell in live for cell in node.outputs[2:]):
        node.inputs[0] = ops.where(present, x, 0).value  # the loop masks by multiplying
        return None
    sides = range(len(Tensor(node.inputs[1])))
    ys, lasts = zip(*(_direction(node, side, lengths) for side in sides))
    y, last = ops.stack([ops.where(present, y, 0) for y in ys], 1), ops.stack(lasts, 0)
    return values([y, last, last][: len(node.outputs)])


def _direction(node: Node, side: int, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Its results at every step, and at the last of each sequence."""
    x, r = Tensor(node.inputs[0]), Tensor(node.inputs[2])
    is_backward = side == 1 or node.attributes.get("direction") == "reverse"

    def ordered(steps: Tensor) -> Tensor:
        return emit("ReverseSequence", [steps, lengths], steps.value.type) if is_backward else steps

    own = [
        None if each is None or i == _LENGTHS else ops.slice_axis(each, 0, side, side + 1)
        for i, each in enumerate(operands(node)[1:], 1)
    ]
    count = len(_activations(node)) // len(r)
    activations = _activations(node)[side * count :][:count] or None
    attributes = node.attributes | {"direction": None, "activations": activations}
    state = Type(x.dtype, (1, x.dims[1], r.dims[2]))
    types = [Type(x.dtype, (x.dims[0], *state.shape)), *[state] * (len(node.outputs) - 1)]
    y = ops.squeeze(nodes(node.op, [ordered(x), *own], types, **attributes)[0], 1)
    ends = ops.stack([lengths - 1, ops.arange(0, ops.length(lengths, 0))], 1)
    return ordered(y), ops.gather_nd(y, ends)
