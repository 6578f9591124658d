"""Recognises `y[i] = v`, `y[:, j] = v` and `y[i, j] += v`, and the reads of the same place."""

from __future__ import annotations

from ch2o.graph.builder import current
from ch2o.graph.ir import BOOL, INT64, Node, Value
from ch2o.graph.sizes import Dim
from ch2o.optimize.loops.write_log import Write

import numpy as np


def element_write(value: Value) -> Write | None:
    """A `ScatterND` at one place, between two transposes if that is not on the leading axes."""
    back = value.made_by("Transpose")
    node = (value if back is None else back.inputs[0]).made_by("ScatterND")
    if node is None or len(node.inputs[1].shape) != 1:
        return None
    before, place, update = node.inputs
    if back is not None:
        forth = before.made_by("Transpose")
        order = [] if forth is None else forth.attributes["perm"]
        if forth is None or [order[i] for i in back.attributes["perm"]] != sorted(order):
            return None
        before = forth.inputs[0]
    if node.attributes.get("reduction") not in (None, "add"):
        return None
    return Write(node, before, [place, _increment(node, before) or update])


def axis_order(node: Node, before: Value) -> tuple[int, ...]:
    moved = node.inputs[0]
    return tuple(range(len(moved.shape)) if moved is before else moved.node.attributes["perm"])


def _increment(node: Node, before: Value) -> Value | None:
    """`v`, if what is written is `y[i] + v`."""
    total = node.operands[2].made_by("Add")
    if total is None or node.attributes.get("reduction") or before.dtype == BOOL:
        return None
    pairs = total.operands, total.operands[::-1]
    return next((increment for old, increment in pairs if reads_place(old, node, before)), None)


def reads_place(old: Value, node: Node, before: Value) -> bool:
    """Whether `old` is what the array holds where a `ScatterND` writes."""
    if (indices := indices_of(node.inputs[1])) is None:
        return False
    axes, found = axis_order(node, before)[: len(indices)], []
    wanted = [(axis - taken, indices[taken]) for taken, axis in enumerate(axes)]
    while old is not before and (read := old.made_by("Gather")) and not read.inputs[1].shape:
        found.append((read.attributes.get("axis", 0), identity(read.inputs[1])))
        old = read.inputs[0]
    return old is before and found[::-1] == wanted and list(axes) == sorted(axes)


def identity(index: Value) -> Dim | Value:
    """Something that is equal for scalars that are proven equal."""
    if (cast := index.made_by("Cast")) and cast.inputs[0].dtype == np.int32:
        return cast.operands[0]
    return index.as_size() if index.dtype == INT64 or index.const is not None else index


def indices_of(place: Value) -> list[Dim | Value] | None:
    scalars = scalars_of(place)
    return None if scalars is None else [*map(identity, scalars)]


def scalars_of(vector: Value) -> list[Value] | None:
    """The scalars that an integer vector was put together from."""
    if len(vector.shape) != 1:
        return None
    if vector.const is not None:
        return [current().constant(each) for each in vector.const]
    if node := vector.made_by("Unsqueeze"):
        return node.inputs[:1]
    node = vector.made_by("Concat")
    parts = [None] if node is None else [scalars_of(part) for part in node.inputs]
    return None if None in parts else [each for part in parts for each in part or []]
