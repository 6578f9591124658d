"""Spells the layers of a transformer so that onnxruntime picks its fastest kernels for them.

`Gelu` dates from opset 20 and `RMSNormalization` from 23. For an older opset each becomes exactly
the formula that onnxruntime fuses again when it loads the graph, so the order of the nodes matters.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.graph.rewriting import rewrite
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.core import node as emit

_SINCE = {"Gelu": 20, "RMSNormalization": 23}


def spell_layers(graph: Graph, opset: int) -> None:
    def spell(node: Node) -> Sequence[Value] | None:
        if opset >= _SINCE.get(node.op, 0):
            return None
        formula = _gelu if node.op == "Gelu" else _rms_normalization
        return [formula(node, *filter(None, node.inputs)).value]

    if any(opset < _SINCE.get(node.op, 0) for node in graph.walk()):
        rewrite(graph, spell)


def _step(op: str, x: Tensor, *others: Tensor | float) -> Tensor:
    """One node, as it is given: `ops` may choose another."""
    return emit(op, [x, *(as_tensor(each, x.dtype) for each in others)], x.value.type)


def _gelu(node: Node, operand: Value) -> Tensor:
    x = Tensor(operand)
    if node.attributes.get("approximate") != "tanh":
        gate = _step("Add", _step("Erf", _step("Div", x, math.sqrt(2))), 1)
        return _step("Mul", _step("Mul", x, gate), 0.5)
    cubic = _step("Add", x, _step("Mul", _step("Pow", x, 3), 0.044715))
    gate = _step("Add", _step("Tanh", _step("Mul", cubic, math.sqrt(2 / math.pi))), 1)
    return _step("Mul", _step("Mul", x, 0.5), gate)


def _rms_normalization(node: Node, operand: Value, scale: Value) -> Tensor:
    x = Tensor(operand)
    column = Type(x.dtype, (*x.dims[:-1], 1))
    mean = emit("ReduceMean", [_step("Pow", x, 2), ops.int_vector([-1])], column, keepdims=1)
    root = _step("Sqrt", _step("Add", mean, node.attributes["epsilon"]))
    return _step("Mul", _step("Div", x, root), Tensor(scale))
