"""Keeps onnxruntime from inlining one `If` inside another.

It replaces an `If` on constants or weights by the chosen branch, and renames that branch's values.
If it does so twice over, a subgraph in the inner branch goes on reading the old names, and the run
fails. It folds no `Loop`, so the inner condition passes through one of a single trip:

    If(a) { y = ...; If(b) { Loop { y } } }      b becomes Loop(1, b) { b }
"""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.rewriting import rewrite
from ch2o.tensor import Tensor, control


def block_inlining(graph: Graph) -> None:
    inlined = _inlined(graph)
    inner = inlined & {n for outer in inlined for part in outer.subgraphs for n in part.walk()}

    def hide_condition(node: Node) -> Sequence[Value] | None:
        if node in inner:
            (same,) = control.loop(1, [Tensor(node.inputs[0])], lambda _, flag: [flag])
            node.inputs[0] = same.value
        return None

    if inner:
        rewrite(graph, hide_condition)


def _inlined(graph: Graph) -> set[Node]:
    """The `If` nodes that onnxruntime may inline, and whose branches have subgraphs."""
    folded: set[Value] = set()
    found = set()
    for node in graph.walk():
        if node.op != "Loop" and all(x.stored is not None or x in folded for x in node.operands):
            folded.update(node.outputs)
            if any(each.subgraphs for part in node.subgraphs for each in part.nodes):
                found.add(node)
    return found
