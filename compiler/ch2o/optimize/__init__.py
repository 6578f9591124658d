"""Passes that make a graph faster without changing its results."""

import functools

from ch2o.graph.ir import Graph
from ch2o.graph.rewriting import remove_dead
from ch2o.optimize.local.bypass import prune
from ch2o.optimize.local.fusion import fusable_form
from ch2o.optimize.local.gates import contiguous_gates
from ch2o.optimize.local.simplify import simplify
from ch2o.optimize.loop_motion import lighten
from ch2o.optimize.loops.appends import scan_appends
from ch2o.optimize.loops.counters import derive_counters
from ch2o.optimize.loops.element_writes import scan_writes
from ch2o.optimize.loops.invariants import hoist_total
from ch2o.optimize.loops.list_items import join_items
from ch2o.optimize.loops.shapes import sharpen_shapes
from ch2o.optimize.loops.trip_counts import count_trips
from ch2o.optimize.readers import absorb
from ch2o.optimize.recurrent.versioning import specialize
from ch2o.optimize.rules import transform

__all__ = ["optimize", "optimize_loops", "prune"]

_LOOP_PASSES = (
    derive_counters,
    hoist_total,
    count_trips,
    sharpen_shapes,
    join_items,
    specialize,
    scan_appends,
    functools.partial(scan_writes, nested=False),
    functools.partial(scan_writes, nested=True),
    lighten,
)


def optimize(graph: Graph) -> None:
    """Run all the passes, in place."""
    simplify(graph)
    absorb(graph, contiguous_gates)
    optimize_loops(graph)
    absorb(graph, fusable_form)
    remove_dead(graph)


def optimize_loops(graph: Graph) -> None:
    """Run only the passes on loops. They keep derivatives, and so may come before autodiff."""
    for rule in _LOOP_PASSES:
        if any(node.op == "Loop" for node in graph.walk()):
            transform(graph, rule)
            simplify(graph)
