"""Passes that make a graph faster without changing its results: see docs/internals/passes.md."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ch2o.graph.ir import Graph, Node
from ch2o.graph.passes import Pass
from ch2o.graph.rewriting import remove_dead
from ch2o.optimize.local.branches import defer_branches
from ch2o.optimize.local.bypass import prune
from ch2o.optimize.local.convolutions import column_product
from ch2o.optimize.local.fusion import fusable_form
from ch2o.optimize.local.gates import contiguous_gates
from ch2o.optimize.local.selection import select_ends
from ch2o.optimize.local.simplify import simplify
from ch2o.optimize.local.sinking import sink_into_branches
from ch2o.optimize.local.slicing import slice_indices
from ch2o.optimize.loop_motion import lighten
from ch2o.optimize.loops.appends import scan_appends
from ch2o.optimize.loops.array_writes import scan_writes
from ch2o.optimize.loops.checks import check_once, settle_tests
from ch2o.optimize.loops.counters import derive_counters
from ch2o.optimize.loops.first_values import merge_first_trips
from ch2o.optimize.loops.growing_arrays import scan_joins
from ch2o.optimize.loops.invariants import hoist_total
from ch2o.optimize.loops.list_assignments import stack_assigned_lists
from ch2o.optimize.loops.list_items import join_items
from ch2o.optimize.loops.ragged_appends import join_ragged_appends
from ch2o.optimize.loops.shapes import sharpen_shapes
from ch2o.optimize.loops.tidying import tidy_writes
from ch2o.optimize.loops.trip_counts import count_trips
from ch2o.optimize.loops.wavefronts import go_by_diagonals
from ch2o.optimize.loops.windows import even_windows
from ch2o.optimize.recurrent.versioning import specialize
from ch2o.optimize.rules import Readers, Rule, absorb, transform
from ch2o.optimize.transformer import fuse_layers
from ch2o.tensor import Tensor

PRUNE = Pass("prune", prune)
_SIMPLIFY = Pass("simplify", simplify)


def _on_nodes(op: str, name: str, change: Callable[[Graph], bool]) -> Pass:
    """`change` tells whether it did anything, which may give the local rules more to do."""

    def run(graph: Graph) -> None:
        if any(node.op == op for node in graph.walk()) and change(graph):
            simplify(graph)

    return Pass(name, run)


_on_branches, _on_loops = (functools.partial(_on_nodes, op) for op in ("If", "Loop"))


def _by_rule(rule: Rule) -> Pass:
    return _on_loops(rule.__name__, functools.partial(transform, rule=rule))


def _after(op: str, rule: Callable[[Node, Readers], Tensor | None]) -> Pass:
    """A rule that merges a `Slice` or the like into the operator whose result it reads."""

    def run(graph: Graph) -> None:
        if any(node.op == op and node.outputs[0].shape for node in graph.walk()):
            absorb(graph, rule)
            remove_dead(graph)

    return Pass(rule.__name__, run)


_PREPARE_LOOPS = (
    _on_loops("merge_first_trips", merge_first_trips),
    _by_rule(derive_counters),
    _by_rule(hoist_total),
    _by_rule(count_trips),
    _by_rule(sharpen_shapes),
    _by_rule(even_windows),
    _by_rule(settle_tests),
    _by_rule(join_items),
    _by_rule(specialize),
    _by_rule(scan_appends),
    _by_rule(scan_appends),  # for a list of the lists that the first has made
    _by_rule(scan_joins),
    _on_loops("stack_assigned_lists", stack_assigned_lists),
    _on_loops("tidy_writes", tidy_writes),
    _by_rule(go_by_diagonals),
    _on_loops("scan_writes", scan_writes),
)
# They keep derivatives, and so may also come before autodiff.
LOOP_PASSES = (*_PREPARE_LOOPS, _by_rule(lighten))
PASSES = (
    _SIMPLIFY,
    _after("Gather", slice_indices),
    _after("TopK", select_ends),
    Pass("contiguous_gates", contiguous_gates),
    *_PREPARE_LOOPS,
    _on_loops("join_ragged_appends", join_ragged_appends),
    _by_rule(lighten),
    _by_rule(check_once),
    Pass("column_product", functools.partial(transform, rule=column_product)),
    _on_branches("defer_branches", defer_branches),
    Pass("sink_into_branches", sink_into_branches),
    Pass("fusable_form", functools.partial(absorb, rule=fusable_form)),
    Pass("remove_dead", remove_dead),
)


def layers_for(opset: int) -> Pass:
    """It comes last, as no other pass needs to know the operators that it makes."""
    return Pass("fuse_layers", functools.partial(fuse_layers, opset=opset))
