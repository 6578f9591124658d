"""Finds the values that a gradient flows through."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping

from ch2o.graph.control import Loop
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.operators import RANDOM

_STEPS = {"Floor", "Ceil", "Round", "Sign"}
_CONSTANT_OPS = (RANDOM - {"Dropout"}) | _STEPS | {"StopGradient", "EyeLike"}


def active_values(graph: Graph, results: Iterable[Value], variables: Iterable[Value]) -> set[Value]:
    """Those on a differentiable path from a variable to a result."""
    causes, effects = collections.defaultdict(list), collections.defaultdict(list)
    for node in graph.walk():
        for cause, effect in _edges(node):
            if cause.dtype.kind == effect.dtype.kind == "f":
                causes[effect].append(cause)
                effects[cause].append(effect)
    return _reachable(results, causes) & _reachable(variables, effects)


def _edges(node: Node) -> Iterator[tuple[Value, Value]]:
    if node.op == "If":
        for branch in node.subgraphs:
            yield from zip(branch.outputs, node.outputs, strict=True)
    elif node.op == "Loop":
        loop = Loop(node)
        for each in loop.carried:
            yield from itertools.product((each.start, each.end), (each.top, each.final))
        yield from loop.scans
    elif node.op not in _CONSTANT_OPS:
        operands = node.inputs[len(node.outputs) :] if node.op == "WithBackward" else node.inputs
        yield from ((x, y) for x in operands if x is not None for y in node.outputs)


def _reachable(starts: Iterable[Value], edges: Mapping[Value, list[Value]]) -> set[Value]:
    found = {value for value in starts if value.dtype.kind == "f"}
    pending = list(found)
    while pending:
        for value in edges.get(pending.pop(), ()):
            if value not in found:
                found.add(value)
                pending.append(value)
    return found
