"""Moves work out of a loop, and runs that work only if the loop makes a trip.

    for x in xs:                         if len(xs):
        h = h * x[k] + x @ W                 products = xs @ W
                                             for i, x in enumerate(xs):
                                                 h = h * x[k] + products[i]

The moved work may fail, which without a trip the program would not. In order: invariants are
hoisted, cells are fused, and products are batched before the loop or after it.

A `while` loop that multiplies by large weights is left outside any `If`. onnxruntime lays weights
out for its kernels beforehand only if they are read at most one graph down, which saves more.
"""

from __future__ import annotations

from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.rewriting import defined_in, remove_dead, restate_sizes
from ch2o.optimize.loops.batching import batch_steps, sink_products
from ch2o.optimize.loops.editing import is_entered
from ch2o.optimize.loops.invariants import hoist_all, hoist_safe
from ch2o.optimize.recurrent.fusion import fuse_cell
from ch2o.optimize.rules import keep, shared_type
from ch2o.tensor import control

import numpy as np

_MANY_WEIGHTS = 2**20


def lighten(node: Node) -> list[Value] | None:
    if node.op != "Loop":
        return None
    builder, loop = current(), Loop(node)
    hoist_safe(loop)
    entered, skipped = is_entered(loop), _without_trips(loop)
    if loop.trips is None and not builder.truth(entered.value) and _streams_weights(loop):
        keep(node)
        return node.outputs
    types = [shared_type(value) for value in node.outputs]

    before = defined_in(Graph(nodes=[node]))
    region = Graph(outputs=list(node.outputs))
    with builder.inside(Scope(region)):
        hoist_all(loop)
        if loop.is_counted():
            while not builder.differentiable and (fused := fuse_cell(loop)):
                _drop_replaced(loop, region, fused)
            _drop_replaced(loop, region, batch_steps(loop))
        keep(node)
        _drop_replaced(loop, region, sink_products(loop))
    remove_dead(region)
    restate_sizes(region, before - defined_in(region))  # moved work took its sizes from the body

    if region.nodes == [node] or builder.truth(entered.value):
        for each in region.nodes:
            keep(each)
        return region.outputs
    return control.emit_if(entered.value, region, Graph(outputs=skipped), types)


def _streams_weights(loop: Loop) -> bool:
    factors = [node.inputs[1] for node in loop.body.nodes if node.op in ("MatMul", "Gemm")]
    sources = [turned.inputs[0] if (turned := x.made_by("Transpose")) else x for x in factors]
    return sum(x.stored.size for x in sources if x.stored is not None) >= _MANY_WEIGHTS


def _drop_replaced(loop: Loop, region: Graph, results: dict[Value, Value]) -> None:
    region.outputs = [results.get(value, value) for value in region.outputs]
    used = [value for node in region.nodes if node is not loop.node for value in node.reads()]
    rest = Graph(nodes=[loop.node], outputs=region.outputs + used)
    remove_dead(rest)
    if not rest.nodes:
        loop.set_parts([], [])
        loop.body.nodes = []


def _without_trips(loop: Loop) -> list[Value]:
    """The loop's results if it is not entered."""
    shapes = [[d if isinstance(d, int) else 0 for d in stack.shape[1:]] for _, stack in loop.scans]
    empties = [np.zeros([0, *shape], scan[1].dtype) for shape, scan in zip(shapes, loop.scans)]
    return [each.start for each in loop.carried] + [current().constant(x) for x in empties]
