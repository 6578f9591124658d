"""Joins once, after the loop, the parts that a loop joins to an array one at a time.

    for row in x:                                    parts = Loop(...)    # each trip gives its part
        out = np.concatenate([out, f(row)])          out = np.concatenate([out, parts])

The loop must not read the array.
"""

from __future__ import annotations

from collections.abc import Callable

from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import Node, Value
from ch2o.optimize.loops.editing import has_weights
from ch2o.optimize.loops.write_log import Piece, Write, WriteLog, is_write_only, trace, writes
from ch2o.optimize.rules import keep
from ch2o.optimize.sizes_in_scope import computed_shape, in_sight
from ch2o.tensor import Tensor, ops
from ch2o.tensor.indexing.reading import move_axes


def scan_joins(node: Node) -> list[Value] | None:
    if node.op != "Loop":
        return None
    loop, outputs = Loop(node), list(node.outputs)
    growing = [each.final for each in loop.carried if each.top.shape != each.end.shape]
    later = {x: finish for x in growing if (finish := _record(loop, loop.variable(x)))}
    if not later:
        return None
    keep(node)
    return [later[value]() if value in later else value for value in outputs]


def _extended(value: Value) -> Write | None:
    node = value.made_by("Concat")
    return None if node is None else Write(node, node.inputs[0], node.inputs[1:])


def _record(loop: Loop, carried: Carried) -> Callable[[], Value] | None:
    path, start = trace(loop, carried, _extended) or [], Tensor(carried.start)
    axes = {write.node.attributes["axis"] % start.ndim for write in writes(path)}
    if len(axes) != 1 or not is_write_only(loop, carried, path) or has_weights(loop):
        return None
    axis, parts = axes.pop(), [part for write in writes(path) for part in write.operands]
    rest, *others = {x.shape[:axis] + x.shape[axis + 1 :] for x in [carried.start, *parts]}
    if others or not all(map(in_sight, rest)):
        return None

    def entry(write: Write) -> Piece:
        return Piece(
            [move_axes(ops.concat([*map(Tensor, write.operands)], axis), [axis], 0)], many=True
        )

    recorded = WriteLog(entry, [ops.full(computed_shape(rest), 0, start.dtype)]).record(loop, path)
    return lambda: ops.concat([start, move_axes(recorded()[0], [0], axis)], axis).value
