"""Chooses, for each array that a loop writes to, how to stop copying it on every trip.

`rows` suits writes that go through the array in order, and `element_writes` an array that is not
read. Outer loops go first, and leave an inner loop a row or nothing. If the inner loop went first,
it would put the whole array together on each outer trip.
"""

from __future__ import annotations

import functools

from ch2o.graph.builder import current
from ch2o.graph.ir import Graph, Node, Value
from ch2o.optimize.local.simplify import simplify
from ch2o.optimize.loops.blocks import as_it_is, in_blocks
from ch2o.optimize.loops.editing import deepest, if_entered, loop_at, streams_weights
from ch2o.optimize.loops.element_writes import block_size, log_writes, loggable
from ch2o.optimize.loops.row_accesses import Accesses
from ch2o.optimize.loops.rows import carry_rows, find_rows
from ch2o.optimize.rules import Readers, transform
from ch2o.tensor import ops


def scan_writes(graph: Graph) -> bool:
    changed = False
    unusual: set[Graph] = set()  # the branches that keep a loop as it was
    for depth in range(deepest(graph)):
        if transform(graph, functools.partial(_by_rows, depth=depth, unusual=unusual)):
            changed = True
            simplify(graph)
        changed |= transform(graph, functools.partial(_by_log, depth=depth, readers=Readers(graph)))
    return changed


def _by_rows(node: Node, depth: int, unusual: set[Graph]) -> list[Value] | None:
    loop = loop_at(node, depth)
    if loop is None or any(scope.graph in unusual for scope in current().scopes):
        return None
    if not node.contains("ScatterND") or (not loop.is_counted() and streams_weights(loop)):
        return None
    found = [find_rows(loop, each) for each in loop.carried]
    arrays = [each for each in found if each and not _suits_a_log(each)]
    if not arrays or (made := carry_rows(loop, arrays)) is None:
        return None
    unusual.add(made[1])
    return made[0]


def _suits_a_log(accesses: Accesses) -> bool:
    """Whether each trip writes single elements of its row, and so would copy the rest."""
    own = [node for node in accesses.loop.body.nodes if node in accesses.places]
    partial = any(node.op == "ScatterND" and node.inputs[1].shape[0] > 1 for node in own)
    is_inner = not any(node.op == "Loop" for node in accesses.loop.body.walk())
    return partial and is_inner and loggable(accesses.loop, accesses.carried) is not None


def _by_log(node: Node, depth: int, readers: Readers) -> list[Value] | None:
    loop = loop_at(node, depth)
    if loop is None:
        return None
    bounds = [block_size(loop, each) for each in loop.carried if not each.top.sequence]
    if not (limits := [each for each in bounds if each is not None]) or streams_weights(loop):
        return log_writes(loop, readers)
    size = functools.reduce(ops.minimum, limits)
    return if_entered(
        loop, lambda: in_blocks(loop, size, lambda x: log_writes(x, readers) or as_it_is(x))
    )
