"""Finds only the end of a sort that is read, which takes one pass over the data.

    _, order = TopK(x, len(x))         becomes         _, order = TopK(x, min(5, len(x)))
    best = order[:5]                                   best = order[:5]

The reader stays as it is, so it gives and fails as before. The far end of a stable sort is the near
end of the opposite sort of the flipped array, flipped back: that keeps ties in their order.
"""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.ir import INT64, Node, Value
from ch2o.graph.operators import is_unchecked
from ch2o.optimize.local.slicing import LAST, cuts_of
from ch2o.optimize.rules import Readers, emit_like
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.arrangement import flip

_MOST_READERS = 2  # the values and the indices; each one more may select again


def select_ends(node: Node, readers: Readers) -> Tensor | None:
    if node.op not in ("Gather", "Slice"):
        return None
    source, flipping = node.inputs[0], node.inputs[0].made_by("Slice")
    sort = (flipping.inputs[0] if flipping else source).made_by("TopK")
    if sort is None or not current().scope.holds(sort) or not _is_whole(sort):
        return None
    x, axis = Tensor(sort.inputs[0]), sort.attributes.get("axis", -1) % len(source.shape)
    users = [user for value in sort.outputs for user in _users(value, axis, readers)]
    if node not in users or len(users) > _MOST_READERS:
        return None
    if any(user is None or _reads_last(user, axis) is None for user in users):
        return None

    size, largest = ops.length(x, axis), bool(sort.attributes.get("largest", 1))
    at_end = bool(_reads_last(node, axis))
    is_far, count = at_end != bool(flipping), _reach(node, axis, size, at_end)
    values, places = ops.top_k(flip(x, axis) if is_far else x, count, axis, largest != is_far)
    found = values, size - 1 - places if is_far else places
    part = found[sort.outputs.index(flipping.inputs[0] if flipping else source)]
    part = flip(part, axis) if at_end else part
    return emit_like(node.outputs[0], node.op, [part, *node.inputs[1:]], **node.attributes)


def _is_whole(sort: Node) -> bool:
    x, count = sort.inputs
    is_sorted = bool(sort.attributes.get("sorted", 1))
    return is_sorted and sort.outputs[0].shape == x.shape and is_unchecked(count)


def _users(value: Value, axis: int, readers: Readers) -> list[Node | None]:
    """The nodes that read its contents, as they are or flipped."""
    users: list[Node | None] = []
    for node in readers.of[value]:
        users += readers.of[node.outputs[0]] if node and _flips(node, axis) else [node]
    return users


def _flips(node: Node, axis: int) -> bool:
    return {each: cut.known for each, cut in cuts_of(node).items()} == {axis: [-1, -LAST, -1]}


def _reads_last(node: Node, axis: int) -> bool | None:
    """Whether it seems to read the last few of an axis or the first few. None if neither."""
    if node.op == "Gather" and node.attributes.get("axis", 0) == axis:
        index = node.inputs[1].const
        return None if index is None or index.ndim else bool(index < 0)
    if (cut := cuts_of(node).get(axis)) is None:
        return None
    start, stop, step = cut.known
    if stop == LAST:
        return True if step == 1 and (start is None or start < 0) else None
    if start is None or stop == -LAST or stop is not None and (start < 0) != (stop < 0):
        return None
    return start < 0


def _reach(node: Node, axis: int, size: Int, at_end: bool) -> Tensor:
    """How many elements from that end hold what it reads. A run-time bound may make that all."""
    if node.op == "Gather":
        start = stop = ops.cast(Tensor(node.inputs[1]), INT64)
    else:
        start, stop, _ = (ops.squeeze(each, 0) for each in cuts_of(node)[axis].bounds())
    if at_end:
        is_near = (start < 0) & ((stop < 0) | (stop == LAST))
        count = -ops.maximum(ops.minimum(start, stop), -size)
    else:
        is_near = (start >= 0) & (stop >= 0)
        count = ops.maximum(ops.minimum(start, size) + 1, stop)
    return ops.minimum(ops.where(is_near, count, size), size)
