"""Moves what is the same on every trip out of a loop."""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.operators import is_fixed, is_repeatable, is_total
from ch2o.optimize.rules import keep


def hoist_total(node: Node) -> list[Value] | None:
    if node.op != "Loop" or not hoist_safe(Loop(node)):
        return None
    keep(node)
    return node.outputs


def hoist_safe(loop: Loop) -> bool:
    """Emit before a loop those that cannot fail, and so need no trip. Tells whether any moved."""
    before = len(current().scope.graph.nodes)
    _hoist(loop.body, set(loop.body.inputs), reached=False)
    return len(current().scope.graph.nodes) > before


def hoist_all(loop: Loop) -> None:
    """Emit them before a loop that is entered."""
    _hoist(loop.body, set(loop.body.inputs), reached=True)


def _hoist(graph: Graph, varying: set[Value], reached: bool, in_branch: bool = False) -> None:
    staying, after_check = [], False
    for node in graph.nodes:
        varies = not varying.isdisjoint(node.reads())
        if node.op == "If" and varies:
            for branch in node.subgraphs:
                _hoist(branch, varying, reached=False, in_branch=True)
        movable = not varies and is_repeatable(node)
        if not reached:
            cheap = all(len(value.shape) < 2 or is_fixed(value) for value in node.outputs)
            movable = movable and is_total(node) and (cheap or not in_branch)
        elif after_check and node.contains("Loop", "Check"):
            movable = False  # it might not end, or report another error, where that check fails
        if movable:
            keep(node)
        else:
            staying.append(node)
            varying.update(node.outputs)
            after_check = after_check or node.contains("Check")
    graph.nodes = staying
