"""A walk for rules that absorb a node into the only one that reads its result."""

from __future__ import annotations

import collections
from collections.abc import Callable

from ch2o.graph.builder import current
from ch2o.graph.ir import Graph, Node, Value
from ch2o.optimize.rules import transform
from ch2o.tensor import Tensor


class Readers:
    def __init__(self, graph: Graph) -> None:
        self.of: dict[Value, list[Node | None]] = collections.defaultdict(list)  # None: an output
        for each in [graph, *(inner for node in graph.walk() for inner in node.subgraphs)]:
            for node in each.nodes:
                for value in node.inputs:
                    self.of[value].append(node)
            for value in each.outputs:
                self.of[value].append(None)

    def private(self, value: Value, *ops: str) -> Node | None:
        """The node that makes a value, if it is in the current graph and has one reader."""
        node = value.node
        if node is None or node.op not in ops or len(self.of[value]) != 1:
            return None
        return node if node in reversed(current().scope.graph.nodes) else None


def absorb(graph: Graph, rule: Callable[[Node, Readers], Tensor | None]) -> bool:
    readers = Readers(graph)

    def apply(node: Node) -> Tensor | None:
        result = rule(node, readers)
        if result is not None:
            readers.of[result.value] += readers.of[node.outputs[0]]
        return result

    return transform(graph, apply)
