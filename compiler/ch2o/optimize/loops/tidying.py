"""Gives a write one spelling, so that the passes for loops know it."""

from __future__ import annotations

from ch2o.graph.ir import Graph, Node, Value
from ch2o.optimize.loops.places import axis_order, element_write, reads_place, scalars_of
from ch2o.optimize.loops.slice_writes import rewrites_slice
from ch2o.optimize.rules import Readers, transform
from ch2o.tensor import Tensor, ops


def tidy_writes(graph: Graph) -> bool:
    readers = Readers(graph)
    return transform(graph, lambda node: _drop_write_back(node, readers) or _join_indices(node))


def _join_indices(node: Node) -> list[Value] | None:
    """`y[i][j] = v` is `y[i, j] = v`."""
    inner = node.inputs[2].made_by("ScatterND") if node.op == "ScatterND" else None
    if inner is None or node.attributes.get("reduction") or inner.attributes.get("reduction"):
        return None
    array, places = node.inputs[0], [scalars_of(each.inputs[1]) for each in (node, inner)]
    if places[0] is None or places[1] is None or not reads_place(inner.inputs[0], node, array):
        return None
    place = ops.int_vector(map(Tensor, places[0] + places[1]))
    return [ops.scatter_nd(Tensor(array), place, Tensor(inner.inputs[2])).value]


def _drop_write_back(node: Node, readers: Readers) -> list[Value] | None:
    """torch's `y[i] += v` changes a view of `y`, and then assigns that view to where it is."""
    if node.op == "Concat":
        before = rewrites_slice(node.outputs[0])
        return None if before is None else [before]
    write = element_write(node.outputs[0]) if node.op in ("ScatterND", "Transpose") else None
    if write is None or write.node.attributes.get("reduction"):
        return None
    earlier, (_, place, update) = element_write(write.before), write.node.inputs
    # Something else must still fail on a place that is out of range.
    if len(readers.of[update]) < 2:
        if earlier is None or earlier.node.inputs[1] is not place:
            return None
        if axis_order(earlier.node, earlier.before) != axis_order(write.node, write.before):
            return None
    return [write.before] if reads_place(update, write.node, write.before) else None
