"""Collects the items of a list that grows in a loop as a scan output.

    ys = [first]                         stack = Loop(...)     # each trip gives its `f(x)`
    for x in xs:                         ys = [first, *stack]
        ys.append(f(x))

The items must have one shape, and the loop may read only the last few, which become variables.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import Node, Value
from ch2o.graph.rewriting import substitute
from ch2o.graph.sizes import Size
from ch2o.optimize.local.lists import known_items, last_item, unstacked
from ch2o.optimize.loops.editing import is_steady, stacked
from ch2o.optimize.loops.write_log import Piece, Step, Write, WriteLog, is_write_only, trace, writes
from ch2o.optimize.rules import keep
from ch2o.optimize.sizes_in_scope import computed_shape, in_sight
from ch2o.tensor import Tensor, ops
from ch2o.tensor.sequences import TensorList


def scan_appends(node: Node) -> list[Value] | None:
    if node.op != "Loop":
        return None
    loop, outputs = Loop(node), list(node.outputs)
    later = {}
    for final in [each.final for each in loop.carried if each.top.sequence]:
        _carry_last_items(loop, loop.variable(final))
        carried = loop.variable(final)
        path = trace(loop, carried, appended)
        if path and any(writes(path)) and is_write_only(loop, carried, path):
            if (finish := _record(loop, carried, path)) is not None:
                later[final] = finish
    if not later and len(node.outputs) == len(outputs):
        return None
    keep(node)
    return [later[value]() if value in later else value for value in outputs]


def appended(value: Value) -> Write | None:
    node = value.made_by("SequenceInsert")
    if node is None or (len(node.inputs) > 2 and node.inputs[2].const != 0):
        return None
    return Write(node, node.inputs[0], node.inputs[1:2])


def _prepends(write: Write) -> bool:
    return len(write.node.inputs) > 2


def _carry_last_items(loop: Loop, carried: Carried) -> None:
    """Let `items[-1]` be a loop variable, and with one item a trip, `items[-2]` and so on."""
    first, latest = last_item(carried.start), last_item(carried.end)
    if first is None or latest is None:
        return
    earlier, append = known_items(carried.start), appended(carried.end)
    one_a_trip = bool(earlier and append and append.before is carried.top)
    starts = (earlier or [])[::-1] if one_a_trip else [first]
    lags: dict[Value, int] = {}
    for node in loop.body.walk():
        if node.op == "SequenceAt" and node.inputs[0] is carried.top:
            place = node.inputs[1].as_size()
            if one_a_trip and isinstance(place, Size):
                place = place - loop.index.as_size() - len(starts)
            if isinstance(place, int) and -len(starts) <= place < 0:
                lags[node.outputs[0]] = -place
    chain = [latest]
    for start in starts[: max(lags.values(), default=0)]:
        chain.append(Value(carried.top.type._replace(sequence=False)))
        loop.carry(start, chain[-1], chain[-2])
    substitute(loop.body, {read: chain[lag] for read, lag in lags.items()})


def _record(loop: Loop, carried: Carried, path: list[Step]) -> Callable[[], Value] | None:
    item, *others = [write.operands[0] for write in writes(path)]
    backwards, *mixed = set(map(_prepends, writes(path)))
    if mixed or any(other.shape != item.shape for other in others):
        return None
    earlier = None if backwards else unstacked(carried.start)
    first_items = known_items(carried.start)
    if earlier is not None and earlier.dims[1:] == item.shape and all(map(in_sight, item.shape)):
        first_items = []
    elif first_items is None:
        return None
    else:
        earlier = None

    if all(map(in_sight, item.shape)):
        blank = ops.full(computed_shape(item.shape), 0, item.dtype)
        log = WriteLog(lambda write: Piece([Tensor(write.operands[0])]), [blank])
        recorded = log.record(loop, path)
    elif isinstance(path[0], Write) and len(path) == 1 and is_steady(loop, item):
        stack = stacked(loop, item)
        recorded = lambda: [stack]  # noqa: E731
    else:
        return None

    def finish() -> Value:
        (rows,) = recorded()
        if backwards:
            items = TensorList.unstack(ops.slice_axis(rows, 0, None, None, -1))
            return functools.reduce(TensorList.insert, map(Tensor, first_items), items).value
        items = TensorList.unstack(rows if earlier is None else ops.concat([earlier, rows], 0))
        for value in reversed(first_items):
            items = items.insert(Tensor(value), 0)
        return items.value

    return finish
