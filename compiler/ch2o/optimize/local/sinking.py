"""Moves a product into the `If` that may only pass its operand along, which would copy it.

    k, v = If(c): (k[:n], v[:n]) else: (k, v)          y = If(c): softmax(q @ k[:n].T) @ v[:n]
    y = softmax(q @ k.T) @ v                               else:  softmax(q @ k.T) @ v

In a decoder that operand is the whole cache, and the copy costs as much as the product. The nodes
on the way from the `If` to the product go into both branches. Their results all become results of
the `If`, so nothing else changes, and those that are not read are then dropped.
"""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.operators import is_fixed, is_repeatable
from ch2o.graph.rewriting import remove_dead
from ch2o.optimize.cloning import inlined
from ch2o.optimize.rules import keep, transform

_MOST_BETWEEN = 80  # nodes from the `If` to the product
_MOST_COPIED = 60  # nodes, with those of their subgraphs


def sink_into_branches(graph: Graph) -> None:
    if any(map(_passing_along, graph.walk())):
        transform(graph, _sink)
        remove_dead(graph)


def _sink(node: Node) -> list[Value] | None:
    branching, nodes = _passing_along(node), current().scope.graph.nodes
    if branching is None or branching not in nodes[-_MOST_BETWEEN:]:
        return None
    start = nodes.index(branching, max(len(nodes) - _MOST_BETWEEN, 0))
    sunk, delayed = _dependants(branching, [*nodes[start + 1 :], node])
    copied = list(Graph(nodes=sunk).walk())
    if len(copied) > _MOST_COPIED or not all(map(_may_be_copied, copied)):
        return None
    if any(each.contains("Check") or not is_repeatable(each) for each in (branching, *delayed)):
        return None

    results = [value for each in sunk for value in each.outputs]
    for branch in branching.subgraphs:
        given = dict(zip(branching.outputs, branch.outputs, strict=True))
        copy = inlined(Graph([], sunk, results), given, {})
        branch.nodes += copy.nodes
        branch.outputs += copy.outputs
    for value in results:
        value.node = branching
    branching.outputs = [*branching.outputs, *results]
    moved = {branching, *sunk, *delayed}
    nodes[start:] = [each for each in nodes[start:] if each not in moved]
    for each in (branching, *delayed):
        keep(each)
    return node.outputs


def _passing_along(product: Node) -> Node | None:
    """The `If` that gives a product a stack of matrices, which a branch does not make."""
    if product.op != "MatMul":
        return None
    operand: Value = product.inputs[1]
    if turning := operand.made_by("Transpose"):
        operand = turning.inputs[0]
    node = operand.made_by("If")
    if node is None or len(operand.shape) < 3:
        return None
    place = node.outputs.index(operand)
    return node if any(x.outputs[place].node not in x.nodes for x in node.subgraphs) else None


def _dependants(first: Node, later: list[Node]) -> tuple[list[Node], list[Node]]:
    """Of the nodes that depend on `first`: those that the last one needs, and the others."""
    following = {first: None}
    for node in later:
        if any(value.node in following for value in node.reads()):
            following[node] = None
    del following[first]
    wanted: set[Node | None] = {later[-1]}
    for node in reversed(following):
        if node in wanted:
            wanted.update(value.node for value in node.reads())
    return [x for x in following if x in wanted], [x for x in following if x not in wanted]


def _may_be_copied(node: Node) -> bool:
    """A layer stays outside, as onnxruntime does not pack weights that are read two graphs down."""
    is_layer = node.op in ("Conv", "Gemm", "MatMul") and any(map(is_fixed, node.inputs[:2]))
    return is_repeatable(node) and node.op not in ("Check", "Loop") and not is_layer
