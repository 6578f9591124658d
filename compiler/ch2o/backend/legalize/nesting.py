"""Gives a deeply nested layer a copy of its weights in its own graph.

onnxruntime lays weights out for its kernels beforehand only if they are at most one graph up, and
otherwise does so for every product. It folds this copy on loading, so the file does not grow:

    If { Loop { Gemm(x, W) } }      becomes      If { Loop { Gemm(x, Concat(W)) } }

The copy takes memory, so only a layer that reads its weights many times in a call gets one.
"""

from __future__ import annotations

import math

from ch2o.graph.ir import FLOAT32, Graph, Node, Value
from ch2o.graph.operators import RECURRENT, is_fixed, is_static

_LAID_OUT = {"Gemm": [1], "MatMul": [1], "GRU": [1, 2], "LSTM": [1, 2]}  # the places of operands
_LEAST_WEIGHTS, _LEAST_RECURRENT = 2**16, 2**12  # a recurrent layer gains at every step


def bring_weights_near(graph: Graph) -> None:
    _visit(graph, 0, False, {})


def _visit(graph: Graph, depth: int, repeats: bool, depths: dict[Value, int]) -> None:
    nodes, graph.nodes = graph.nodes, []
    copies: dict[Value, Value] = {}
    for node in nodes:
        least = _LEAST_RECURRENT if node.op in RECURRENT else _LEAST_WEIGHTS
        for position in _LAID_OUT.get(node.op, []) if repeats or node.op in RECURRENT else []:
            weights = node.inputs[position]
            if depth - depths.get(weights, 0) > 1 and _is_weight(weights, least):
                if weights not in copies:
                    graph.nodes.append(
                        copy := Node("Concat", [weights], {"axis": 0}, node.location)
                    )
                    copy.outputs = [copies.setdefault(weights, Value(weights.type, copy))]
                node.inputs[position] = copies[weights]
        for inner in node.subgraphs:
            _visit(inner, depth + 1, repeats or node.op == "Loop", depths)
        graph.nodes.append(node)
        depths.update(dict.fromkeys(node.outputs, depth))


def _is_weight(value: Value, least: int) -> bool:
    if value.dtype != FLOAT32 or not is_static(value):
        return False
    return math.prod(value.shape) >= least and is_fixed(value)
