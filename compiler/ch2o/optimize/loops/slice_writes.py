"""Recognises `y[a:b] = v` and `y[a:b] += v`, on one axis or several, for the log of writes.

    head = y[:a]
    tail = y[b:]                  writes v + y[a:b] from len(head) on, which is to add v there
    Concat(head, y[a:b] + v, tail)

Only a slice that moves from trip to trip is taken. Otherwise the log would outgrow the array.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ch2o.graph.control import Loop
from ch2o.graph.ir import BOOL, INT64, Node, Value
from ch2o.graph.rewriting import Walk
from ch2o.graph.sizes import Dim
from ch2o.optimize.local.slicing import LAST
from ch2o.optimize.loops.places import scalars_of
from ch2o.optimize.loops.write_log import Write
from ch2o.optimize.sizes_in_scope import computed, in_sight
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.assembly import broadcast_exactly
from ch2o.tensor.core import as_tensor


class Block(NamedTuple):
    before: Value
    starts: dict[int, Value]  # by axis, as Python reads them: they may be negative or too large
    update: Value
    band: Value | None  # what it is added to, and broadcast to, if it is not assigned

    @property
    def shape(self) -> tuple[Dim, ...]:
        return (self.band or self.update).shape


def slice_write(value: Value) -> Write | None:
    if (block := written_block(value)) is None:
        return None
    assert value.node is not None
    stops = [x for cut in _cuts(block.band, block.before) for x in cut.inputs[1:]]
    return Write(value.node, block.before, [*block.starts.values(), *stops, block.update])


def _cuts(part: Value | None, whole: Value) -> Iterator[Node]:
    while part is not None and part is not whole and part.node is not None:
        yield part.node
        part = part.node.inputs[0]


def written_block(value: Value) -> Block | None:
    """The write that gave a value."""
    if (paste := _paste(value)) is None:
        return None
    before, axis, start, update = paste
    starts = {axis: start}
    while (inner := _paste(update)) is not None and _is_cut(inner[0], before, starts):
        if inner[1] in starts:
            return None
        starts, update = starts | {inner[1]: inner[2]}, inner[3]
    stretched = update.made_by("Expand")
    total = (stretched.inputs[0] if stretched else update).made_by("Add")
    if total is not None and before.dtype != BOOL:
        for old, increment in (total.inputs, total.inputs[::-1]):
            if old.shape == update.shape and _is_cut(old, before, starts):
                return Block(before, starts, increment, old)
    return Block(before, starts, update, None)


def rewrites_slice(value: Value) -> Value | None:
    """`y`, if the value is `y` after `y[a:b] = y[a:b]`."""
    block = written_block(value)
    is_idle = block and block.band is None and _is_cut(block.update, block.before, block.starts)
    return block.before if block and is_idle else None


def _paste(value: Value) -> tuple[Value, int, Value, Value] | None:
    """The array, axis, start and update of a `Concat` that puts something between two ends."""
    node = value.made_by("Concat")
    if node is None or len(node.inputs) != 3:
        return None
    (head, update, tail), axis = node.inputs, node.attributes["axis"]
    ends = [slice_bounds(part) for part in (head, tail)]
    if ends[0] is None or ends[1] is None or not ends[0][1].keys() == ends[1][1].keys() == {axis}:
        return None
    (before, heads), (other, tails) = ends[0], ends[1]
    (zero, start), (_, end) = heads[axis], tails[axis]
    if other is not before or zero.const != 0 or end.const != LAST or start.const is not None:
        return None
    return (before, axis, start, update) if value.shape == before.shape else None


def slice_bounds(part: Value) -> tuple[Value, dict[int, tuple[Value, Value]]] | None:
    """What a slice without steps is cut from, and its start and stop on each axis."""
    node = part.made_by("Slice")
    if node is None or len(node.inputs) < 4 or None in node.inputs:
        return None
    x, starts, stops, axes, *steps = node.inputs
    if axes.const is None or any(each.const is None or (each.const != 1).any() for each in steps):
        return None
    firsts, lasts = scalars_of(starts), scalars_of(stops)
    if firsts is None or lasts is None or starts.dtype != INT64 or (axes.const < 0).any():
        return None
    return x, dict(zip(axes.const.tolist(), zip(firsts, lasts), strict=True))


def _is_cut(part: Value, whole: Value, starts: dict[int, Value]) -> bool:
    """Whether it is a slice of `whole` that starts at these places."""
    found: dict[int, Value] = {}
    while part is not whole:
        if (cut := slice_bounds(part)) is None or not found.keys().isdisjoint(cut[1]):
            return False
        part = cut[0]
        found |= {axis: start for axis, (start, _) in cut[1].items()}
    return found == starts


def most_written(loop: Loop, block: Block) -> Int | None:
    """Before the loop, the number of elements in a slice such as `y[a : a + k]`."""
    own, lengths = loop.own_values(), block.before.shape
    counts: list[Int] = []
    for axis, dim in enumerate(block.shape):
        start = block.starts.get(axis)
        sums = [n.inputs for n in loop.body.nodes if n.op == "Add" and start in n.inputs]
        widths = [x for pair in sums for x in pair if x not in own]
        if in_sight(dim):
            counts.append(computed(dim))
        elif widths and in_sight(lengths[axis]):
            widest = functools.reduce(ops.maximum, map(Tensor, widths))
            counts.append(ops.clip(widest, 0, computed(lengths[axis])))
        else:
            return None
    return math.prod(counts)


def clamped(bound: Value, length: Int) -> Int:
    """Where Python puts a slice's bound."""
    place = Tensor(bound)
    if not ops.is_size(bound.as_size()):
        place = ops.maximum(ops.where(place < 0, place + length, place), 0)
    return ops.minimum(place, length)


def slice_shape(part: Value, axes: Iterable[int], array: Value) -> list[Int] | None:
    """Sizes of a slice of an array's version, computed without reading that version."""

    def length(part: Value, axis: int) -> Int | None:
        if part.shape[axis] == array.shape[axis]:
            return ops.length(Tensor(array), axis)
        if (cut := slice_bounds(part)) is None or (whole := length(cut[0], axis)) is None:
            return None
        if axis not in cut[1]:
            return whole
        start, stop = (clamped(bound, whole) for bound in cut[1][axis])
        return ops.maximum(stop - start, 0)

    lengths = [length(part, axis) for axis in axes]
    return None if any(each is None for each in lengths) else [x for x in lengths if x is not None]


def measure_slices(loop: Loop, array: Value) -> None:
    """Let asking for the shape of a slice be no read of the array."""

    def measured(node: Node) -> list[Value] | None:
        part = node.inputs[0] if node.op == "Shape" else None
        if part is None or not part.made_by("Slice") or len(part.shape) != len(array.shape):
            return None
        axes = range(len(part.shape))[node.attributes.get("start") : node.attributes.get("end")]
        lengths = slice_shape(part, axes, array)
        return None if lengths is None else [ops.int_vector(lengths).value]

    Walk(measured).graph(loop.body, loop.node)


def block_entries(block: Block, array: Value, order: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The places that it writes, with the sliced axes taken as one, and what goes to each."""
    update = Tensor(block.update)
    if block.band is not None and block.band.shape != update.dims:
        lengths = slice_shape(block.band, range(len(order)), array) or []
        shape = [
            computed(d) if in_sight(d) else n for d, n in zip(block.shape, lengths, strict=True)
        ]
        update = broadcast_exactly(update, shape)
    update, places = ops.transpose(update, order), as_tensor(0)
    for axis, extent in zip(order[: len(block.starts)], update.shape):
        length = ops.length(Tensor(array), axis)
        first = places * length + clamped(block.starts[axis], length)
        places = ops.unsqueeze(first, -1) + ops.arange(0, extent)
    count = math.prod(update.shape[: places.ndim])
    return ops.reshape(places, [count]), ops.reshape(update, [count, *update.shape[places.ndim :]])
