"""Proves that the slices of a loop are never cut short, so that each has one shape on all trips.

    for t in range(len(x) - 2):          `x[t : t + 3]` has 3 rows, as it fits on the last trip
        h = h + x[t : t + 3]

Where only the run can tell, as for `x[t * hop : t * hop + size]`, a small loop gets two versions.
The bounds of all trips are computed before it, and if every slice fits and keeps its first width,
the version that relies on that is run.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple

from ch2o.graph import sizes
from ch2o.graph.control import Loop
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.rewriting import Substitution
from ch2o.graph.sizes import Dim, Size
from ch2o.optimize.cloning import copied
from ch2o.optimize.loops.all_trips import AllTrips
from ch2o.optimize.loops.editing import has_weights, if_entered
from ch2o.optimize.loops.progressions import Span
from ch2o.optimize.loops.slice_writes import slice_bounds
from ch2o.optimize.rules import extending, shared_type
from ch2o.optimize.sizes_in_scope import computed, in_sight, note_sizes
from ch2o.tensor import Tensor, control, ops

import numpy as np

_WIDEST_GATHERED = 64
_MOST_COPIED = 100  # nodes


class _Window(NamedTuple):
    node: Node
    axis: int
    start: Value
    stop: Value

    @property
    def length(self) -> Dim:
        length: Dim = self.node.inputs[0].shape[self.axis]
        return length

    def fits(self, width: Dim, facts: Substitution) -> None:
        """Note that it lies inside its operand, with this width."""
        result = self.node.outputs[0].shape[self.axis]
        clamps = [(sizes.minimum(x.as_size(), self.length), x.as_size()) for x in self[2:]]
        for dim, equal in [*clamps, (result, width)]:
            atom = dim.atom if isinstance(dim, Size) else None
            if atom is not None and dim != equal and not in_sight(dim):
                facts.learnt[atom] = equal


def _windows(nodes: list[Node]) -> Iterator[_Window]:
    """Those whose width may differ between trips, of an operand whose length does not."""
    for node in nodes:
        if node.op == "Slice" and (cut := slice_bounds(node.outputs[0])) is not None:
            for axis, bounds in cut[1].items():
                window = _Window(node, axis, *bounds)
                if in_sight(window.length) and not in_sight(node.outputs[0].shape[axis]):
                    yield window


def bound_windows(loop: Loop) -> bool:
    """Use what the trip count proves. Tells whether that was anything."""
    span, facts, narrow = Span(loop), Substitution(), {}
    for window in list(_windows(list(loop.body.walk()))):
        start, stop = window.start.as_size(), window.stop.as_size()
        if in_sight(width := stop - start) and ops.is_size(width) and not in_sight(start):
            if span.always(0, start) and span.always(stop, window.length):
                window.fits(width, facts)
                if isinstance(width, int) and 0 < width <= _WIDEST_GATHERED:
                    narrow[window.node] = window, width
    nodes, loop.body.nodes = loop.body.nodes, []
    for node in nodes:
        if node in narrow and node.inputs[3].shape == (1,) and not _may_be_written(loop, node):
            (window, width), x = narrow[node], Tensor(node.inputs[0])
            with extending(loop.body):  # as a `Gather`, which can be batched
                places = Tensor(node.inputs[1])
                places = places + np.arange(width) if width > 1 else places
                facts.add(node.outputs[0], ops.take(x, places, window.axis).value)
        else:
            loop.body.nodes.append(node)
    facts.apply(loop.body)
    return bool(facts.learnt or facts.replaced)


def _may_be_written(loop: Loop, cut: Node) -> bool:
    """The passes for writes know `y[a:b] += v` by its slices."""
    return cut.inputs[0] in loop.body.inputs or cut.inputs[0].made_by("Concat") is not None


def even_windows(node: Node) -> list[Value] | None:
    if node.op != "Loop" or not (loop := Loop(node)).is_counted():
        return None
    windows = _moving_windows(loop)
    if not windows or has_weights(loop):
        return None
    if node.contains("ScatterND") and any(x.node.inputs[0] in loop.body.inputs for x in windows):
        return None  # rows that trail the writes, for which `rows` has a test of its own
    if sum(1 for _ in loop.body.walk()) > _MOST_COPIED or any(
        each.op == "Loop" for each in loop.body.walk()
    ):
        return None
    return if_entered(loop, functools.partial(_both_versions, loop))


def _moving_windows(loop: Loop) -> list[_Window]:
    """Those such as `x[a : a + k]`, where `a` is known for all trips."""
    if not (windows := list(_windows(loop.body.nodes))):
        return []
    trips = AllTrips(loop)
    return [
        each
        for each in windows
        if all(bound in trips.own and trips.knows(bound) for bound in (each.start, each.stop))
    ]


def _both_versions(loop: Loop) -> list[Value]:
    trips, widths, tests = AllTrips(loop), [], []
    for window in _moving_windows(loop):
        starts, stops = trips.stack(window.start), trips.stack(window.stop)
        spans = stops - starts
        width = ops.maximum(ops.take(spans, 0, 0), 0)
        inside = (starts >= 0) & (stops >= 0) & (stops <= computed(window.length))
        tests.append(ops.reduce("Min", inside & (spans == width)))
        widths.append(ops.dim_of(width))
        note_sizes(width.value)
    copy, facts = Loop(copied(loop.node)), Substitution()
    for window, size in zip(_moving_windows(copy), widths, strict=True):
        window.fits(size, facts)
    facts.apply(copy.body)
    even, uneven = [Graph(nodes=[x.node], outputs=list(x.node.outputs)) for x in (copy, loop)]
    types = [shared_type(value) for value in loop.node.outputs]
    return control.emit_if(functools.reduce(operator.and_, tests).value, even, uneven, types)
