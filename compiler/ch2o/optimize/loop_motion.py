"""Moves work out of a loop, and runs that work only if the loop makes a trip.

    for x in xs:                         if len(xs):
        h = h * x[k] + x @ W                 products = xs @ W
                                             for i, x in enumerate(xs):
                                                 h = h * x[k] + products[i]

The moved work may fail, which without a trip the program would not. In order: invariants are
hoisted, and then the whole loop is vectorised, or else cells are fused, and products are batched
before the loop or after it.

A `while` loop that multiplies by large weights is left outside any `If`. onnxruntime lays weights
out for its kernels beforehand only if they are read at most one graph down, which saves more.
"""

from __future__ import annotations

import functools

from ch2o.graph.builder import current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.rewriting import remove_dead
from ch2o.optimize.loops.batching import batch_steps, sink_products
from ch2o.optimize.loops.editing import if_entered, is_entered, streams_weights
from ch2o.optimize.loops.invariants import hoist_all, hoist_safe
from ch2o.optimize.loops.vectorising import vectorised
from ch2o.optimize.recurrent.fusion import fuse_cell
from ch2o.optimize.rules import keep


def lighten(node: Node) -> list[Value] | None:
    if node.op != "Loop":
        return None
    builder, loop = current(), Loop(node)
    hoist_safe(loop)
    if loop.trips is None and not builder.truth(is_entered(loop).value) and streams_weights(loop):
        keep(node)
        return node.outputs
    return if_entered(loop, functools.partial(_move_work, loop))


def _move_work(loop: Loop) -> list[Value]:
    region = current().scope.graph
    region.outputs = list(loop.node.outputs)
    hoist_all(loop)
    if loop.is_counted():
        if (results := vectorised(loop)) is not None:
            return results
        while not current().differentiable and (fused := fuse_cell(loop)):
            _drop_replaced(loop, region, fused)
        _drop_replaced(loop, region, batch_steps(loop))
    keep(loop.node)
    _drop_replaced(loop, region, sink_products(loop))
    return region.outputs


def _drop_replaced(loop: Loop, region: Graph, results: dict[Value, Value]) -> None:
    region.outputs = [results.get(value, value) for value in region.outputs]
    used = [value for node in region.nodes if node is not loop.node for value in node.reads()]
    rest = Graph(nodes=[loop.node], outputs=region.outputs + used)
    remove_dead(rest)
    if not rest.nodes:
        loop.set_parts([], [])
        loop.body.nodes = []
