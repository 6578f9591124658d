"""Finds the arguments that must stay lists, or stay tuples, when the graph is called.

The runtime takes either for the other, but `x[[0, 1]]` is not `x[(0, 1)]`. So where the interpreter
has seen a use that might tell them apart, the model is evaluated again with the other one. If that
gives another graph, or none, the argument is marked `strict`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

from ch2o.graph.ir import Graph, Node, Value

import numpy as np

_MOST_TRIALS = 4  # beyond these, containers share a trial and its verdict


def strict_ones(
    suspects: Sequence[int], is_same: Callable[[Collection[int]], bool]
) -> Iterator[int]:
    """`is_same` tells whether the model is the same with some containers swapped."""
    for first in range(min(len(suspects), _MOST_TRIALS)):
        if not is_same(swapped := suspects[first::_MOST_TRIALS]):
            yield from swapped


class GraphMatch:
    """Compares two graphs node by node, pairing their values as it goes."""

    def __init__(self) -> None:
        self._twins: dict[Value, Value] = {}

    def graphs(self, a: Graph, b: Graph) -> bool:
        return (
            self._define(a.inputs, b.inputs)
            and len(a.nodes) == len(b.nodes)
            and all(map(self._nodes, a.nodes, b.nodes))
            and self.values(a.outputs, b.outputs)
        )

    def values(self, a: Sequence[Value | None], b: Sequence[Value | None]) -> bool:
        return len(a) == len(b) and all(map(self._value, a, b))

    def _value(self, a: Value | None, b: Value | None) -> bool:
        if a is None or b is None:
            return a is b
        return self._twins.get(a) is b if a.stored is None else self._attribute(a.stored, b.stored)

    def _define(self, a: list[Value], b: list[Value]) -> bool:
        self._twins.update(zip(a, b))
        return len(a) == len(b)

    def _nodes(self, a: Node, b: Node) -> bool:
        return (
            (a.op, a.attributes.keys()) == (b.op, b.attributes.keys())
            and self.values(a.inputs, b.inputs)
            and all(self._attribute(held, b.attributes[key]) for key, held in a.attributes.items())
            and self._define(a.outputs, b.outputs)
        )

    def _attribute(self, a: object, b: object) -> bool:
        if isinstance(a, Graph) and isinstance(b, Graph):
            return self.graphs(a, b)
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            is_one = a.__array_interface__ == b.__array_interface__  # as a model's weights are
            return is_one or (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
        if isinstance(a, list | tuple) and isinstance(b, list | tuple):
            return list(a) == list(b)
        return type(a) is type(b) and a == b
