"""Keeps a large constant of one value, such as `np.ones((1000, 1000))`, out of the file.

A `ConstantOfShape` makes it instead, which a runtime folds when it loads the graph. Parameters,
buffers and packed weights have names, by which tools look them up, so they stay as they are.
"""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.rewriting import substitute

import numpy as np

_LARGE = 1024  # elements


def compute_fills(graph: Graph) -> None:
    made: dict[Value, Value] = {}
    nodes = []
    for value in graph.captures():
        array = value.const
        if array is not None and value.name is None and array.size >= _LARGE and _is_fill(array):
            shape = current().constant(np.array(array.shape, np.int64))
            node = Node("ConstantOfShape", [shape], {"value": array.flat[:1]}, None)
            made[value] = Value(value.type, node)
            node.outputs.append(made[value])
            nodes.append(node)
    substitute(graph, made)
    graph.nodes[:0] = nodes


def _is_fill(array: np.ndarray) -> bool:
    bits = array.view(f"u{array.itemsize}")  # so that -0.0 is not 0.0, and NaN is itself
    return bool(bits.flat[0] == bits.flat[-1] and bits.min() == bits.max())
