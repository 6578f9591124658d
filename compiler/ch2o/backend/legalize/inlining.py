"""Keeps onnxruntime from inlining one `If` inside another.

It replaces an `If` on constants or weights by the chosen branch, and renames that branch's values.
If it does so twice over, a subgraph in the inner branch goes on reading the old names, and the run
fails. It folds no `Loop`, so the inner condition passes through one of a single trip:

    If(a) { y = ...; If(b) { Loop { y } } }      b becomes Loop(1, b) { b }
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ch2o.graph import dependence
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.rewriting import rewrite
from ch2o.tensor import Tensor, control


def block_inlining(graph: Graph) -> None:
    inner = {
        node for outer in _inlined(graph) for part in outer.subgraphs for node in _inlined(part)
    }

    def hide_condition(node: Node) -> Sequence[Value] | None:
        if node in inner:
            (same,) = control.loop(1, [Tensor(node.inputs[0])], lambda _, flag: [flag])
            node.inputs[0] = same.value
        return None

    if inner:
        rewrite(graph, hide_condition)


def _inlined(graph: Graph) -> Iterator[Node]:
    """The `If` nodes that onnxruntime may inline, and whose branches have subgraphs."""
    for node in graph.walk():
        if node.op == "If" and any(n.subgraphs for part in node.subgraphs for n in part.nodes):
            if not dependence.sources((node.inputs[0], "value")):
                yield node
