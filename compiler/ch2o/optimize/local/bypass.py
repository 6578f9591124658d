"""Removes what no result and no check needs, and what control flow only passes along."""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.rewriting import remove_dead, substitute
from ch2o.optimize.rules import keep, transform


def prune(graph: Graph) -> None:
    """Drop dead nodes and outputs, unchanged loop variables, and branches that are never taken."""
    remove_dead(graph)
    while transform(graph, bypass):
        remove_dead(graph)


def bypass(node: Node) -> list[Value] | None:
    """Replace the results of an `If` or a `Loop` that are values from outside it."""
    if node.op == "If":
        return _bypass_if(node)
    return _bypass_loop(Loop(node)) if node.op == "Loop" else None


def _bypass_if(node: Node) -> list[Value] | None:
    first: dict[tuple[Value, Value], Value] = {}
    pairs = zip(*(branch.outputs for branch in node.subgraphs), node.outputs, strict=True)
    results = [a if a is b else first.setdefault((a, b), output) for a, b, output in pairs]
    if results == node.outputs:
        return None
    keep(node)
    return results


def _bypass_loop(loop: Loop) -> list[Value] | None:
    limits = [each.const for each in (loop.trips, loop.enter) if each is not None]
    if not loop.scans and any(limit is not None and limit <= 0 for limit in limits):
        return [each.start for each in loop.carried]

    tops: dict[Value, Value] = {}
    finals: dict[Value, Value] = {}
    first: dict[tuple[Value, Value], Carried] = {}
    # The body's checks may have moved to the loop's start, and its results must wait for them.
    is_checked = any(x is not None and x.made_by("Checked") for x in (loop.trips, loop.enter))
    for each in loop.carried:
        if (each.end is each.top or each.end is each.start) and not is_checked:
            tops[each.top] = finals[each.final] = each.start
        elif (twin := first.setdefault((each.start, each.end), each)) is not each:
            tops[each.top], finals[each.final] = twin.top, twin.final
            current().unset.discard(twin.top)  # it now stands for one whose start may be read
    if not tops:
        return None
    substitute(loop.body, tops)
    keep(loop.node)
    return [finals.get(value, value) for value in loop.node.outputs]
