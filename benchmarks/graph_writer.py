"""Writes ONNX graphs by hand, a node a call."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import chainer.links as L
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT32, INT64 = TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64
BOOL = TensorProto.BOOL


def typed(name: str, dtype: int, *shape: int | str, sequence: bool = False) -> onnx.ValueInfoProto:
    make = helper.make_tensor_sequence_value_info if sequence else helper.make_tensor_value_info
    return make(name, dtype, shape)


class Graph:
    """`g.Add(a, b)` appends a node. An operand that is not a value's name is a constant."""

    numbers = itertools.count()

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __getattr__(self, op: str) -> Callable[..., Any]:
        return functools.partial(self.node, op)

    def fresh_name(self) -> str:
        return f"v{next(self.numbers)}"

    def input(self, dtype: int, *shape: int | str, sequence: bool = False) -> str:
        self.inputs.append(typed(self.fresh_name(), dtype, *shape, sequence=sequence))
        return self.inputs[-1].name

    def operand(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(getattr(value, "array", value))
        self.constants.append(numpy_helper.from_array(array, self.fresh_name()))
        return self.constants[-1].name

    def node(self, op: str, *operands: Any, results: int = 1, **attributes: Any) -> Any:
        names = [self.fresh_name() for _ in range(results)]
        self.nodes.append(helper.make_node(op, map(self.operand, operands), names, **attributes))
        return names if results > 1 else names[0]

    def graph(self, *outputs: str | onnx.ValueInfoProto) -> onnx.GraphProto:
        infos = [onnx.ValueInfoProto(name=x) if isinstance(x, str) else x for x in outputs]
        return helper.make_graph(self.nodes, self.fresh_name(), self.inputs, infos, self.constants)

    def model(self, *outputs: onnx.ValueInfoProto) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", 21)]
        return helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=10)


def linear(g: Graph, link: L.Linear, x: str) -> str:
    return g.Gemm(x, link.W, "" if link.b is None else link.b, transB=1)


def gate_blocks(weights: np.ndarray) -> np.ndarray:
    """Reorder the interleaved a, i, f, o rows of F.lstm into ONNX's blocks i, o, f, a."""
    return np.concatenate([weights[gate::4] for gate in (1, 3, 2, 0)])


def lstm_cell(g: Graph, c: str, gates: str, size: int) -> tuple[str, str]:
    iof, a = g.Split(gates, [3 * size, size], axis=1, results=2)
    i, o, f = g.Split(g.Sigmoid(iof), axis=1, num_outputs=3, results=3)
    c = g.Add(g.Mul(g.Tanh(a), i), g.Mul(f, c))
    return c, g.Mul(o, g.Tanh(c))
