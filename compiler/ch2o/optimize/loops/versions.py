"""Follows a loop variable forwards through a trip, into branches and inner loops.

for i in range(n):            `y` has five versions here: at the top of the trip, at the top of
    for j in range(m):        the inner loop, after the write, after the `if`, and after the
        if x[i, j]:           inner loop. A pass that keeps `y` in another form must know them
            y[i, j] = 1       all, and every node that reads one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias, TypeVar

from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import Graph, Node, Value

_Label = TypeVar("_Label")
# Is shown a node that reads a version, and labels its results that are versions. False gives up.
_Visit: TypeAlias = Callable[[Node, dict[Value, _Label]], bool]


def versions(
    loop: Loop, carried: Carried, label: _Label, visit: _Visit[_Label]
) -> dict[Value, _Label] | None:
    """Each version with its label, if the paths that meet agree on them. The top has `label`."""
    labels = {carried.top: label}
    return labels if _follow(loop.body, labels, visit) and _closes(loop, labels) else None


def _follow(graph: Graph, labels: dict[Value, _Label], visit: _Visit[_Label]) -> bool:
    for node in graph.nodes:
        if node.op == "If":
            if not all(_follow(branch, labels, visit) for branch in node.subgraphs):
                return False
            for result, a, b in zip(node.outputs, *(branch.outputs for branch in node.subgraphs)):
                if labels.get(a) != labels.get(b):
                    return False
                if a in labels:
                    labels[result] = labels[a]
        elif node.op == "Loop":
            inner = Loop(node)
            for each in inner.carried:
                if each.start in labels:
                    labels[each.top] = labels[each.final] = labels[each.start]
            if not _follow(inner.body, labels, visit) or not _closes(inner, labels):
                return False
        elif any(value in labels for value in node.reads()):
            if node.subgraphs or not visit(node, labels):
                return False
    return True


def _closes(loop: Loop, labels: dict[Value, _Label]) -> bool:
    """Whether versions leave the body only as the next trip's versions."""
    carried = all(labels.get(each.top) == labels.get(each.end) for each in loop.carried)
    return carried and not any(item in labels for item, _ in loop.scans)
