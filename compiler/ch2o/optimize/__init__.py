"""Passes that make a graph faster without changing its results: see docs/internals/passes.md."""

from __future__ import annotations

import functools

from ch2o.graph.ir import Graph
from ch2o.graph.passes import Pass, run_passes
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
from ch2o.optimize.recurrent.versioning import specialize
from ch2o.optimize.rules import Rule, absorb, transform

PRUNE = Pass("prune", prune)
_SIMPLIFY = Pass("simplify", simplify)


def _on_loops(name: str, rule: Rule) -> Pass:
    def run(graph: Graph) -> None:
        if any(node.op == "Loop" for node in graph.walk()):
            transform(graph, rule)
            simplify(graph)

    return Pass(name, run)


# They keep derivatives, and so may also come before autodiff.
LOOP_PASSES = (
    _on_loops("derive_counters", derive_counters),
    _on_loops("hoist_total", hoist_total),
    _on_loops("count_trips", count_trips),
    _on_loops("sharpen_shapes", sharpen_shapes),
    _on_loops("join_items", join_items),
    _on_loops("specialize", specialize),
    _on_loops("scan_appends", scan_appends),
    _on_loops("scan_writes", functools.partial(scan_writes, nested=False)),
    _on_loops("scan_nested_writes", functools.partial(scan_writes, nested=True)),
    _on_loops("lighten", lighten),
)
PASSES = (
    _SIMPLIFY,
    Pass("contiguous_gates", contiguous_gates),
    *LOOP_PASSES,
    Pass("fusable_form", functools.partial(absorb, rule=fusable_form)),
    Pass("remove_dead", remove_dead),
)


def optimize_loops(graph: Graph) -> None:
    run_passes(graph, *LOOP_PASSES)
