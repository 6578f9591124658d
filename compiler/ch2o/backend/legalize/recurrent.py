"""Makes `LSTM`, `GRU` and `RNN` pass NaN on, and take an input without rows or steps.

The `LSTM` and `GRU` kernels lose NaN where they add a bias and clamp the sum. So if an operand is
not finite, a plain `RNN` of one unit runs over the same steps. That does pass NaN, follows the
lengths and the directions as the layer does, and marks the results that must be NaN:

    x      1    NaN  1
    LSTM   0.3  0.7  0.4
    RNN    0.2  NaN  NaN      so the layer gives 0.3, NaN, NaN
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from ch2o.backend.legalize.editing import operand, values
from ch2o.backend.legalize.nans import marks
from ch2o.graph.ir import Node, Type, Value
from ch2o.graph.operators import RECURRENT
from ch2o.tensor import Tensor, control, ops
from ch2o.tensor.core import as_tensor, nodes

_BIAS, _LENGTHS, _HIDDEN = 3, 4, 5  # the places of operands; the other states follow the hidden one


def mend_recurrent(node: Node) -> Sequence[Value] | None:
    if node.op not in RECURRENT:
        return None
    x = Tensor(node.inputs[0])
    # The kernels abort the process on an empty input. Lengths are given only for sequences that
    # exist, and are at least 1.
    is_checked = node.attributes.pop("never_empty", False) or operand(node, _LENGTHS) is not None
    is_filled = is_checked or as_tensor(x.shape[0] * x.shape[1]) > 0
    return values(control.cond(is_filled, lambda: _filled(node), lambda: _empty(node)))


def _run(node: Node, **changed: object) -> list[Tensor]:
    own = [[None if y.own_symbol(dim) else dim for dim in y.shape] for y in node.outputs]
    types = [Type(y.dtype, tuple(shape)) for y, shape in zip(node.outputs, own, strict=True)]
    return nodes(node.op, node.inputs, types, **node.attributes | changed)


def _empty(node: Node) -> list[Tensor]:
    x, w, r = map(Tensor, node.inputs[:3])
    zero = ops.reduce("Sum", x @ ops.full([w.shape[2]], 0, x.dtype))  # fails on a wrong width
    shape = r.shape[0], x.shape[1], r.shape[2]
    states = [operand(node, _HIDDEN + i) for i in range(len(node.outputs) - 1)]
    lasts = [ops.broadcast_to(zero if state is None else state + zero, shape) for state in states]
    return [ops.broadcast_to(zero, [x.shape[0], *shape]), *lasts]


def _filled(node: Node) -> list[Tensor]:
    names = node.attributes.get("activations") or []
    always_marks = node.attributes.pop("always_marks", False)
    if node.op == "RNN" and set(names) in ({"Relu"}, {b"Relu"}):
        # Its `Relu` loses NaN too. `Elu` with an alpha of 0 does not, but gives -0.0 for 0.0.
        elu = {"activations": ["Elu"] * len(names), "activation_alpha": [0.0] * len(names)}
        return [abs(y) for y in _run(node, **elu)]
    results = _run(node)
    if node.op == "RNN" or operand(node, _BIAS) is None:
        return results

    weights = _magnitude([Tensor(each) for each in node.inputs[1:_LENGTHS]], 1)
    states = [Tensor(each) for each in node.inputs[_HIDDEN : _HIDDEN + 2] if each is not None]

    def marked() -> list[Tensor]:
        steps, last = _one_unit(node, weights, states)
        return [y - flag * 0 for y, flag in zip(results, [steps, last, last])]

    if always_marks:
        return marked()
    total = _magnitude([weights, Tensor(node.inputs[0]), *states], 0)
    return control.cond(total < math.inf, lambda: results, marked)


def _magnitude(parts: Sequence[Tensor], axis: int) -> Tensor:
    """The sum of their magnitudes, over `axis` and the axes after it."""
    sums = [ops.reduce("L1", part, range(axis, part.ndim)) for part in parts]
    return functools.reduce(ops.add, sums)


def _one_unit(node: Node, weights: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
    x, w = map(Tensor, node.inputs[:2])
    operands = [
        x,
        ops.slice_axis(w, 1, 0, 1),  # true weights, so that infinities cancel as they do there
        ops.full([w.shape[0], 1, 1], 0, x.dtype),
        ops.stack([marks(weights)] * 2, 1),
        operand(node, _LENGTHS),
        ops.unsqueeze(marks(_magnitude(states, 2)), 2) if states else None,
    ]
    state = Type(x.dtype, (w.dims[0], x.dims[1], 1))
    types = [Type(x.dtype, (x.dims[0], *state.shape)), state]
    return nodes("RNN", operands, types, hidden_size=1, direction=node.attributes.get("direction"))
