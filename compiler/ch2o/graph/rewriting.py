"""In-place transformations of a whole graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import Graph, Node, Value

Rewrite = Callable[[Node], Sequence[Value] | None]


def rewrite(graph: Graph, replace: Rewrite) -> None:
    """Offer each node to `replace`, in order and after the nodes of its subgraphs.

    `replace` gives None to keep the node. Or it emits other nodes, which are not offered again,
    and gives the values that stand for the outputs.
    """
    builder = current()
    outer, builder.scopes = builder.scopes, []
    try:
        _rewrite(graph, replace, {})
    finally:
        builder.scopes = outer


def _rewrite(graph: Graph, replace: Rewrite, replaced: dict[Value, Value]) -> None:
    builder = current()
    nodes, graph.nodes = graph.nodes, []
    with builder.inside(Scope(graph)):
        for node in nodes:
            node.inputs = [replaced.get(value, value) for value in node.inputs]
            for subgraph in node.subgraphs:
                _rewrite(subgraph, replace, replaced)
            builder.location = node.location
            outputs = replace(node)
            if outputs is None:
                graph.nodes.append(node)
            else:
                replaced.update(zip(node.outputs, outputs, strict=True))
    graph.outputs = [replaced.get(value, value) for value in graph.outputs]


def remove_unused(graph: Graph, used: set[Value] | None = None) -> None:
    """Drop the nodes that no output and no `Check` needs."""
    used = set() if used is None else used
    used.update(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if used.isdisjoint(node.outputs) and not node.contains("Check"):
            continue
        kept.append(node)
        used.update(node.inputs)
        for subgraph in node.subgraphs:
            remove_unused(subgraph, used)
    graph.nodes = kept[::-1]
