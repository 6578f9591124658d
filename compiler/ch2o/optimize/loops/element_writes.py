"""Collects `y[i] = v` and `y[i] += v` in a loop as scan outputs, and writes once after it.

    for i in places:                     rows, values = Loop(...)     # each trip gives i and f(i)
        y[i] = f(i)                      y[rows] = values             # the last write wins

A write to a slice gives an entry for each of its rows. The loop must not read the array.

`rows` needs a trip count. For the loops without one that write rows in ascending order, a read of
`y[i]` or of a row just before it is first taken from the written value, and a read of a later row
from the array as it was before the loop.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import INT64, Value
from ch2o.graph.rewriting import defined_in, substitute
from ch2o.graph.sizes import Dim, Size
from ch2o.optimize.loops.editing import is_entered
from ch2o.optimize.loops.places import axis_order, element_write, identity, indices_of
from ch2o.optimize.loops.slice_writes import (
    block_entries,
    measure_slices,
    most_written,
    slice_write,
    written_block,
)
from ch2o.optimize.loops.write_log import Piece, Step, Write, WriteLog, is_write_only, trace, writes
from ch2o.optimize.rules import Readers, keep
from ch2o.optimize.sizes_in_scope import computed, computed_shape, in_sight
from ch2o.tensor import Int, Tensor, control, ops

import numpy as np

_LONGEST_LAG = 8
_LOGGED_TIMES = 4  # the array's size; a log of that many elements pays for one copy of it
_SHORT_LOG = 2**18


class _Addressing(NamedTuple):
    """How the writes of one loop variable address it. They must all agree."""

    order: tuple[int, ...]  # its axes, those that are indexed first
    depth: int  # how many are indexed
    adds: bool
    dims: tuple[Dim, ...]  # of what is written


def log_writes(loop: Loop, readers: Readers) -> list[Value] | None:
    outputs, later, forwarded = list(loop.node.outputs), {}, False
    for final in [each.final for each in loop.carried if not each.top.sequence]:
        if readers.of[final]:  # otherwise the writes would go, and with them their failures
            forwarded |= _forward_reads(loop, loop.variable(final))
        carried = loop.variable(final)
        if (found := loggable(loop, carried)) is not None:
            later[final] = _record(loop, carried, *found)
    if not later and not forwarded:
        return None
    keep(loop.node)
    return [later[value]() if value in later else value for value in outputs]


def block_size(loop: Loop, carried: Carried) -> Int | None:
    """How many trips to log at a time, if slices that overlap could make the log vast."""
    path = trace(loop, carried, _write) or []
    if any(write.node.op == "Concat" for write in writes(path)):
        measure_slices(loop, carried.start)
    blocks = [written_block(step.node.outputs[0]) for step in path if isinstance(step, Write)]
    if not any(blocks) or loggable(loop, loop.variable(carried.final)) is None:
        return None
    counts = [most_written(loop, block) for block in blocks if block]
    if not (known := [count for count in counts if count is not None]):
        return None
    room = ops.maximum(Tensor(carried.start).size * _LOGGED_TIMES, _SHORT_LOG)
    return ops.maximum(room // ops.maximum(sum(known), 1), 1)


def loggable(loop: Loop, carried: Carried) -> tuple[list[Step], _Addressing] | None:
    path = trace(loop, carried, _write) or []
    inner = defined_in(loop.body)
    if any(inner.isdisjoint(w.operands[:-1]) for w in writes(path) if w.node.op == "Concat"):
        return None
    ways = {_addressing(write) for write in writes(path)}
    if len(ways) != 1 or not all(map(in_sight, (way := ways.pop()).dims)):
        return None
    # A scatter would add in float32 and round once, where the loop rounds on every trip.
    rounds_alike = not way.adds or carried.top.dtype != np.float16
    return (path, way) if rounds_alike and is_write_only(loop, carried, path) else None


def _write(value: Value) -> Write | None:
    return element_write(value) or slice_write(value)


def _addressing(write: Write) -> _Addressing:
    if (block := written_block(write.node.outputs[0])) is not None:
        others = [axis for axis in range(len(block.before.shape)) if axis not in block.starts]
        dims = tuple(block.shape[axis] for axis in others)
        return _Addressing(
            (*sorted(block.starts), *others), len(block.starts), block.band is not None, dims
        )
    _, place, update = write.node.inputs
    adds = update is not write.operands[1] or write.node.attributes.get("reduction") == "add"
    return _Addressing(axis_order(write.node, write.before), place.shape[0], adds, update.shape)


def _forward_reads(loop: Loop, carried: Carried) -> bool:
    """Where the writes go up one by one, read from the array as it was, or from the last trip."""
    write = element_write(carried.end)
    if write is None or write.before is not carried.top or write.node.attributes.get("reduction"):
        return False
    _, place, update = write.node.inputs
    indices = indices_of(place) or []
    if len(indices) != 1 or not isinstance(written := indices[0], Size):
        return False
    first = written - loop.index.as_size()
    if not in_sight(first) or not sizes.at_most(0, first):
        return False
    start, axis = Tensor(carried.start), axis_order(write.node, write.before)[0]
    replaced, moved = {}, False
    for node in loop.body.walk():
        if node.op != "Gather" or node.attributes.get("axis", 0) != axis or node.inputs[1].shape:
            continue
        read = identity(node.inputs[1])
        if not isinstance(read, Size) or not isinstance(lag := written - read, int):
            continue
        if node.inputs[0] is carried.end and lag == 0:
            replaced[node.outputs[0]] = update
        elif node.inputs[0] is carried.top and lag <= 0:
            node.inputs[0], moved = start.value, True
        elif node.inputs[0] is carried.top and lag <= _LONGEST_LAG:
            if lag == 1 or sizes.at_most(lag, first):  # else it may wrap around to a written row
                replaced[node.outputs[0]] = _earlier_write(loop, start, axis, update, first, lag)
    substitute(loop.body, replaced)
    return moved or bool(replaced)


def _earlier_write(
    loop: Loop, start: Tensor, axis: int, update: Value, first: Dim, lag: int
) -> Value:
    """What was written `lag` trips ago, as the last of a chain of loop variables."""
    shape = [size for i, size in enumerate(start.shape) if i != axis]
    blank = ops.full(shape, 0, start.dtype)

    def row_at(index: Int) -> list[Tensor]:
        return [ops.take(start, index, axis)]

    for back in range(1, lag + 1):
        index = computed(first - back)
        (row,) = control.cond(
            is_entered(loop) & (ops.length(start, axis) > computed(first)),
            functools.partial(row_at, index),
            lambda: [blank],
        )
        top = Value(row.value.type.join(update.type))
        loop.carry(row.value, top, update)
        update = top
    return update


def _record(
    loop: Loop, carried: Carried, path: list[Step], way: _Addressing
) -> Callable[[], Value]:
    start = ops.transpose(Tensor(carried.start), way.order)
    lead, shape = start.shape[: way.depth], start.shape[way.depth :]
    count = math.prod(lead)
    rows = ops.arange(0, count)
    # Looking a place up fails on the trip that is out of range, and counts from the start.
    numbering = ops.reshape(rows, lead)
    written_shape = computed_shape(way.dims)

    def entry(write: Write) -> Piece:
        if (block := written_block(write.node.outputs[0])) is not None:
            return Piece([*block_entries(block, carried.start, way.order)], many=True)
        place, update = map(Tensor, write.operands)
        location, current().location = current().location, write.node.location
        single = place.value.made_by("Unsqueeze")
        if single is None:
            row = ops.gather_nd(numbering, place)
        else:
            row = ops.take(numbering, Tensor(single.inputs[0]), 0)
        current().location = location
        return Piece([row, ops.broadcast_to(update, written_shape)])

    blank = [ops.full([], 0, INT64), ops.full(written_shape, 0, start.dtype)]
    recorded = WriteLog(entry, blank).record(loop, path)

    def finish() -> Value:
        places, updates = recorded()
        written = ops.length(places, 0)
        old, updates = ops.reshape(start, [count, *shape]), ops.reshape(updates, [written, *shape])
        if way.adds:
            spread = ops.broadcast_to(ops.unsqueeze(places, range(1, old.ndim)), updates.shape)
            new = ops.scatter_elements(old, spread, updates, 0, "add")
        else:
            latest = ops.scatter_elements(rows, places, ops.arange(0, written) + count, 0, "max")
            new = ops.take(ops.concat([old, updates], 0), latest, 0)
        back = [way.order.index(axis) for axis in range(start.ndim)]
        return ops.transpose(ops.reshape(new, start.shape), back).value

    return finish
