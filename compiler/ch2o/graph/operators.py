"""Which nodes may fail at run time, and what Python would raise there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ch2o.graph.ir import Node

_INDEXING = frozenset(
    "Gather GatherElements GatherND ScatterElements ScatterND SequenceAt SequenceErase".split()
)
_NEEDS_ELEMENTS = frozenset("ArgMax ArgMin ReduceMax ReduceMin Squeeze".split())
_BROADCASTING = frozenset(
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Or Pow Sub Where "
    "Xor".split()
)
_TOTAL = frozenset(
    "Clip If Loop Range ReduceMean ReduceProd ReduceSum SequenceInsert Slice Unsqueeze".split()
)


def possible_failures(nodes: Iterable[Node]) -> Iterator[tuple[Node, type]]:
    """It errs on the side of failing."""
    for node in nodes:
        if node.op in ("Check", "Checked"):
            yield node, node.attributes["error"]
        elif node.op in _INDEXING:
            if node.inputs[1].const is None or not _is_sized(node):
                yield node, IndexError
        elif not _is_total(node):
            yield node, ValueError
        for graph in node.subgraphs:
            yield from possible_failures(graph.nodes)


def _is_sized(node: Node) -> bool:
    values = [value for value in (*node.inputs, *node.outputs) if value is not None]
    return not any(v.sequence or not all(isinstance(d, int) for d in v.shape) for v in values)


def _is_total(node: Node) -> bool:
    if node.op in _TOTAL or _is_sized(node):
        return True
    if node.op in _BROADCASTING:
        result = node.outputs[0].shape[::-1]
        return all(d in (1, r) for v in node.inputs for d, r in zip(v.shape[::-1], result))
    return len(node.inputs) < 2 and node.op not in _NEEDS_ELEMENTS
