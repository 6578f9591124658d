"""Makes `LSTM`, `GRU` and `RNN` pass NaN on, and take an input without rows or steps.

The kernels lose NaN where they add a bias and clamp the sum, and in `Relu`.

- An `LSTM` needs no bias if its input gains a column of ones, and its weights one of the biases.
- A `GRU` does, as one of its biases is inside the reset gate. So a plain `RNN` of one unit, which
  does pass NaN, runs beside it over the same steps, and marks the results that must be NaN.
- `Elu` with an alpha of 0 is `Relu`, but for NaN.
"""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.backend.legalize.editing import operand, values
from ch2o.backend.legalize.nans import marks
from ch2o.graph.ir import Node, Type, Value
from ch2o.tensor import Tensor, control, ops
from ch2o.tensor.core import as_tensor, nodes

_BIAS, _LENGTHS, _HIDDEN = 3, 4, 5  # the places of operands; the other states follow the hidden one


def mend_recurrent(node: Node) -> Sequence[Value] | None:
    if node.op not in ("GRU", "LSTM", "RNN"):
        return None
    x = Tensor(node.inputs[0])
    # The kernels abort the process on an empty input. Lengths are given only for sequences that
    # exist, and are at least 1.
    is_filled = operand(node, _LENGTHS) is not None or as_tensor(x.shape[0] * x.shape[1]) > 0
    return values(control.cond(is_filled, lambda: _filled(node), lambda: _empty(node)))


def _run(node: Node, operands: Sequence[Tensor | Value | None], **changed: object) -> list[Tensor]:
    own = [[None if y.own_symbol(dim) else dim for dim in y.shape] for y in node.outputs]
    types = [Type(y.dtype, tuple(shape)) for y, shape in zip(node.outputs, own, strict=True)]
    return nodes(node.op, list(operands), types, **node.attributes | changed)


def _empty(node: Node) -> list[Tensor]:
    x, w, r = map(Tensor, node.inputs[:3])
    zero = ops.reduce("Sum", x @ ops.full([w.shape[2]], 0, x.dtype))  # fails on a wrong width
    shape = r.shape[0], x.shape[1], r.shape[2]
    states = [operand(node, _HIDDEN + i) for i in range(len(node.outputs) - 1)]
    lasts = [ops.broadcast_to(zero if state is None else state + zero, shape) for state in states]
    return [ops.broadcast_to(zero, [x.shape[0], *shape]), *lasts]


def _filled(node: Node) -> list[Tensor]:
    x, w, r = map(Tensor, node.inputs[:3])
    bias = operand(node, _BIAS)
    if node.op == "LSTM" and bias is not None:
        inward, lateral = ops.split(bias, [w.shape[1]] * 2, 1)
        x = ops.pad(x, [(0, 0), (0, 0), (0, 1)], 1)
        w = ops.concat([w, ops.unsqueeze(inward + lateral, 2)], 2)
        return _run(node, [x, w, r, None, *node.inputs[_LENGTHS:]])
    if node.op == "GRU" and bias is not None:
        return [y + flag * 0 for y, flag in zip(_run(node, node.inputs), _one_unit(node))]
    names = node.attributes.get("activations") or []
    if node.op == "RNN" and set(names) in ({"Relu"}, {b"Relu"}):
        elu = {"activations": ["Elu"] * len(names), "activation_alpha": [0.0] * len(names)}
        return [abs(y) for y in _run(node, node.inputs, **elu)]  # it gives -0.0 for Relu's 0.0
    return _run(node, node.inputs)


def _one_unit(node: Node) -> list[Tensor]:
    """The results of a layer of one unit, which is NaN from the first step at which `node` is."""
    x, w, r = map(Tensor, node.inputs[:3])
    directions, start = w.shape[0], operand(node, _HIDDEN)
    weights = [each for each in (w, r, operand(node, _BIAS)) if each is not None]
    total = sum(ops.reduce("L1", each, range(1, each.ndim)) for each in weights)
    operands = [
        x,
        ops.slice_axis(w, 1, 0, 1),
        ops.full([directions, 1, 1], 0, x.dtype),
        ops.stack([marks(as_tensor(total))] * 2, 1),
        operand(node, _LENGTHS),
        None if start is None else marks(ops.reduce("L1", start, 2, keepdims=True)),
    ]
    state = Type(x.dtype, (w.dims[0], x.dims[1], 1))
    types = [Type(x.dtype, (x.dims[0], *state.shape)), state]
    return nodes("RNN", operands, types, hidden_size=1, direction=node.attributes.get("direction"))
