"""Stores the weights of each `LSTM`, `GRU` and `RNN` in the form that the operator reads.

A rule joins a layer's parameters with `Concat` and the like, and tools such as quantisers skip a
weight that is computed. So it is computed here, once, and named by its layer and its role:

    LSTM(x, Concat(/rnn/0/w0, /rnn/0/w3, ...), ...)      becomes      LSTM(x, /rnn/0/W, ...)
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Hashable, Iterator

from ch2o.graph.builder import current
from ch2o.graph.folding import fold
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.operators import RECURRENT

import numpy as np

_ROLES = "WRB"  # of the operands after the first
_MOST_STEPS = 32  # from a parameter to an operand


def pack_weights(graph: Graph) -> None:
    packed: dict[Hashable, Value] = {}  # a layer may be called in several branches
    for node in graph.walk():
        if node.op not in RECURRENT:
            continue
        contents, name = Contents(), _name_pattern(node)
        for position, (role, value) in enumerate(zip(_ROLES, node.inputs[1:]), 1):
            if value is not None and value.node and (array := contents[value]) is not None:
                array = np.ascontiguousarray(array)
                key = name, role, array.shape, hashlib.sha256(array.data).digest()
                if key not in packed:
                    packed[key] = current().constant(array, role.join(name))
                node.inputs[position] = packed[key]


class Contents(dict[Value, np.ndarray | None]):
    """What each value holds, or None if that takes more than weights and constants."""

    depth = 0

    def __missing__(self, value: Value) -> np.ndarray | None:
        self.depth += 1
        self[value] = array = value.stored if value.node is None else self._of(value, value.node)
        self.depth -= 1
        return array

    def _of(self, value: Value, node: Node) -> np.ndarray | None:
        if self.depth > _MOST_STEPS or node.subgraphs or None in node.inputs:
            return None
        arrays = []
        for operand in node.operands:
            if (array := self[operand]) is None:
                return None
            arrays.append(array)
        if node.op == "Split" and len(arrays) == 2:
            parts = np.split(arrays[0], np.cumsum(arrays[1]), node.attributes.get("axis", 0))
            return parts[node.outputs.index(value)]
        if node.op == "ConstantOfShape":
            return np.full(arrays[0], node.attributes["value"])
        return fold(node.op, list(map(current().constant, arrays)), value.type, node.attributes)


def sources(value: Value) -> Iterator[Value]:
    """The parameters and constants that it is computed from, in the order of the operands."""
    pending, seen = [value], set()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if value.node is not None:
                pending += reversed(value.node.operands)
            elif value.stored is not None:
                yield value


def _name_pattern(node: Node) -> tuple[str, str]:
    """What stands before and after the role: `/rnn/0/` and nothing, or `rnn.` and `_l0`."""
    firsts = [next((x.name for x in sources(value) if x.name), "") for value in node.inputs[1:3]]
    layer = re.search(r"_l\d+$", firsts[0])
    return re.sub(r"[^/.]*$", "", os.path.commonprefix(firsts)), layer[0] if layer else ""
