"""Removes what no result and no check needs, and what control flow only passes along."""

from __future__ import annotations

from collections.abc import Iterable

from ch2o.graph.ir import Graph, Node, Value
from ch2o.optimize.loops.editing import Carried, Loop
from ch2o.optimize.rules import keep, substitute, transform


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
    for each in loop.carried:
        if each.end is each.top or each.end is each.start:
            tops[each.top] = finals[each.final] = each.start
        elif (twin := first.setdefault((each.start, each.end), each)) is not each:
            tops[each.top], finals[each.final] = twin.top, twin.final
    if not tops:
        return None
    substitute(loop.body, tops)
    keep(loop.node)
    return [finals.get(value, value) for value in loop.node.outputs]


def remove_dead(graph: Graph) -> None:
    _sweep(graph, _Liveness(graph).live)


def needed(loop: Loop, roots: Iterable[Value]) -> set[Value | Node]:
    """What a loop must compute for its checks and for `roots`, which are in it or are results."""
    return _Liveness(Graph(nodes=[loop.node], outputs=list(roots))).live


class _Liveness:
    """Marks the values and nodes that are needed, following each output of a subgraph apart."""

    def __init__(self, graph: Graph) -> None:
        self.live: set[Value | Node] = set()
        self.needs: dict[Value | Node, list] = {}
        pending: list = [*graph.outputs, *self.record(graph)]
        while pending:
            item = pending.pop()
            if item not in self.live:
                self.live.add(item)
                pending += self.needs.get(item, ())

    def record(self, graph: Graph) -> list[Node]:
        """Note what each value needs, and give the nodes that are or hold a `Check`."""
        checks: list[Node] = []
        for node in graph.nodes:
            inner = [check for subgraph in node.subgraphs for check in self.record(subgraph)]
            if inner or node.op == "Check":
                checks += [node, *inner]
            self.needs[node] = node.inputs
            for position, value in enumerate(node.outputs):
                self.needs[value] = [node]
                if node.op == "If":
                    self.needs[value] += [branch.outputs[position] for branch in node.subgraphs]
            if node.op == "Loop":
                self.record_loop(Loop(node))
            elif node.op != "If":
                self.needs[node] = node.inputs + [v for g in node.subgraphs for v in g.outputs]
        return checks

    def record_loop(self, loop: Loop) -> None:
        self.needs[loop.node] = [loop.trips, loop.enter, loop.body.outputs[0]]
        for each in loop.carried:
            self.needs[each.top] = [each.start, each.end]
            self.needs[each.final].append(each.top)
        for item, stack in loop.scans:
            self.needs[stack].append(item)


def _sweep(graph: Graph, live: set[Value | Node]) -> None:
    graph.nodes = [node for node in graph.nodes if node in live]
    for node in graph.nodes:
        if node.op == "If":
            places = [i for i, value in enumerate(node.outputs) if value in live]
            node.outputs = [node.outputs[i] for i in places]
            for branch in node.subgraphs:
                branch.outputs = [branch.outputs[i] for i in places]
        elif node.op == "Loop":
            loop = Loop(node)
            carried = [each for each in loop.carried if each.top in live]
            loop.set_parts(carried, [scan for scan in loop.scans if scan[1] in live])
        for subgraph in node.subgraphs:
            _sweep(subgraph, live)
