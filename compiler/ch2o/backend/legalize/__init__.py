"""Rewrites the nodes that ONNX or onnxruntime's CPU provider lacks, or would compute wrongly."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.backend.legalize import float64, integers, widening
from ch2o.backend.legalize.draws import separate_draws
from ch2o.backend.legalize.terms import Term
from ch2o.graph.builder import current
from ch2o.graph.ir import BOOL, Graph, Node, Value
from ch2o.graph.rewriting import rewrite

import numpy as np

OPSETS = range(18, 29)


def legalize(graph: Graph, opset: int = 18) -> None:
    """Rewrite in place, for one of `OPSETS`."""
    if opset not in OPSETS:
        raise ValueError(f"opset must be from {OPSETS[0]} to {OPSETS[-1]}, not {opset}")
    separate_draws(graph)
    # Each step may emit nodes that only a later one makes legal.
    steps = _compose, _all_by_any, widening.widen, integers.make_exact
    for step in (*steps, _hide_reciprocal, _hide_range):
        rewrite(graph, step)
    if opset >= 20:
        for node in graph.walk():
            _lift_to_20(node)


def _compose(node: Node) -> Sequence[Value] | None:
    formula = float64.FORMULAS.get(node.op) or integers.FORMULAS.get(node.op)
    if formula is None:
        return None
    dtype = node.inputs[0].dtype
    if not (dtype == np.float64 if node.op in float64.FORMULAS else dtype.kind != "f"):
        return None
    operands = [None if value is None else Term(value) for value in node.inputs]
    attributes = {name: value for name, value in node.attributes.items() if value is not None}
    return [formula(*operands, **attributes).value]


def _all_by_any(node: Node) -> Sequence[Value] | None:
    """Older onnxruntimes give false as the least of no truths."""
    if node.op != "ReduceMin" or node.inputs[0].dtype != BOOL:
        return None
    operands = [Term(node.inputs[0]).apply("Not").value, *node.inputs[1:]]
    (any_false,) = current().emit("ReduceMax", operands, [node.outputs[0].type], **node.attributes)
    return [Term(any_false).apply("Not").value]


def _hide_reciprocal(node: Node) -> Sequence[Value] | None:
    """onnxruntime fuses `1 / b * c`, and then fails to load the graph if it also simplifies `c`."""
    one = node.inputs[0].const if node.op == "Div" else None
    if one is None or one.dtype.kind != "f" or one.size != 1 or one.item() != 1:
        return None
    builder, divisor = current(), node.inputs[1]
    (negated,) = builder.emit("Neg", [divisor], [divisor.type])
    return builder.emit("Div", [builder.constant(-one), negated], [node.outputs[0].type])


def _hide_range(node: Node) -> None:
    """onnxruntime turns a `Gather` by a `Range` into a `Slice`, which neither wraps nor fails."""
    if node.op == "Gather" and len(node.inputs[1].shape) == 1 and _may_be_range(node.inputs[1]):
        builder, index = current(), node.inputs[1]
        flat = builder.constant(np.array([-1], np.int64))
        (node.inputs[1],) = builder.emit("Reshape", [index, flat], [index.type])


def _may_be_range(value: Value, depth: int = 4) -> bool:
    """Whether it is one, once onnxruntime has dropped the nodes that change nothing."""
    node = value.node
    if node is None or node.op not in ("Add", "Cast", "Div", "Expand", "Identity", "Mul", "Sub"):
        return node is not None and node.op == "Range"
    return not depth or any(_may_be_range(operand, depth - 1) for operand in node.inputs)


def _lift_to_20(node: Node) -> None:
    if node.op == "GridSample" and node.attributes.get("mode"):
        node.attributes["mode"] = node.attributes["mode"].removeprefix("bi")
    elif node.op == "DFT":
        axis = current().constant(np.int64(node.attributes.pop("axis", 1)))
        node.inputs = [*node.inputs, None][:2] + [axis]
