"""Gives a recurrent loop a second version, for the usual case, in which its cell can be fused.

A cell such as `L.LSTM` asks on each trip whether it has a state yet, and whether the batch has
shrunk. The second version assumes that it has, and that all states have the input's batch size:

    if the loop is entered:
        make the first trip, if flags such as "has a state" have to settle
        if the states have the input's batch size: the second version, for the other trips
        else: the loop as it was

The second version is kept only if, once simplified, it has a cell to fuse.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import BOOL, FLOAT32, INT64, Graph, Node, Type, Value
from ch2o.graph.operators import is_unchecked
from ch2o.graph.rewriting import substitute
from ch2o.graph.sizes import Atom, Dim, Size, Symbol, substituted
from ch2o.optimize.cloning import inlined
from ch2o.optimize.local.scalars import COMPARISONS
from ch2o.optimize.local.simplify import simplify
from ch2o.optimize.loops.all_trips import AllTrips
from ch2o.optimize.loops.blocks import shift_index
from ch2o.optimize.loops.editing import is_entered, most_trips
from ch2o.optimize.recurrent.fusion import fusable_cell
from ch2o.optimize.rules import keep, shared_type
from ch2o.optimize.sizes_in_scope import computed, in_sight
from ch2o.tensor import Tensor, control, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.ops.elementwise import proven_comparison


class _Usual(NamedTuple):
    """A graph from the trip count and the loop variables to their final values."""

    graph: Graph
    peels: bool
    batch: Dim
    widths: dict[int, int]  # of the states, by their position among the variables


def specialize(node: Node) -> list[Value] | None:
    if node.op != "Loop" or current().differentiable:
        return None
    loop = Loop(node)
    if not loop.is_counted() or loop.scans or any(n.op == "Loop" for n in loop.body.walk()):
        return None
    trips = AllTrips(loop)
    products = [each for each in trips.nodes if each.op in ("Gemm", "MatMul")]
    batches = [
        x.shape[0] for n in [*products, *trips.nodes] for x in n.outputs if len(x.shape) == 2
    ]
    if not batches or not in_sight(batches[0]) or not node.contains("Tanh") or fusable_cell(trips):
        return None
    usual = _usual_version(loop, batches[0])
    if usual is None:
        return None
    starts = [Tensor(each.start) for each in loop.carried]
    results = control.cond(is_entered(loop), lambda: _either(loop, usual), lambda: starts)
    return [result.value for result in results]


def _usual_version(loop: Loop, batch: Dim) -> _Usual | None:
    flags: dict[int, Value] = {}
    widths: dict[int, int] = {}
    for position, each in enumerate(loop.carried):
        if each.top.type == Type(BOOL, ()) and each.end.const is not None:
            flags[position] = each.end
        elif (each.top.dtype, len(each.top.shape), each.top.sequence) == (FLOAT32, 2, False):
            if isinstance(each.end.shape[1], int):
                widths[position] = each.end.shape[1]
    if not widths:
        return None

    count = Value(loop.index.type)
    starts = [Value(each.top.type.fixed_sizes_only()) for each in loop.carried]
    rows = batch
    if isinstance(batch, Size):  # the same number, known not to be 0
        rows = Size.of(Symbol(starts[min(widths)], 0, (1, math.inf)))
    sizes = [(batch, rows)]
    for position, width in widths.items():
        starts[position].shape = rows, width
        sizes += zip(loop.carried[position].top.shape, (rows, width), strict=True)
    equal = {old.atom: new for old, new in sizes if isinstance(old, Size) and old.atom}

    graph = Graph([count, *starts])
    with current().inside(Scope(graph)):
        _repeat(loop, graph, flags, equal)
    graph.inputs = graph.inputs + [x for x in graph.captures() if x.stored is None]
    simplify(graph)
    graph.inputs = [count, *starts]
    copy = next((Loop(node) for node in graph.nodes if node.op == "Loop"), None)
    if copy is None or not all(map(_keeps_its_shape, copy.carried)):
        return None
    return _Usual(graph, bool(flags), batch, widths) if fusable_cell(AllTrips(copy)) else None


def _repeat(loop: Loop, graph: Graph, flags: dict[int, Value], equal: dict[Atom, Dim]) -> None:
    """Emit a copy of the loop with other sizes, constant flags, and the trips after the first."""
    count, *starts = graph.inputs
    body = control.Body()
    with body.building():
        replaced = {loop.index: (body.index + int(bool(flags))).value}
    replaced[loop.body.inputs[1]] = body.graph.inputs[1]
    for position, (each, start) in enumerate(zip(loop.carried, starts, strict=True)):
        # A state has the rows that are assumed. Any other size may change from trip to trip.
        sizes = [d if isinstance(d, int) or d in equal.values() else None for d in start.shape]
        top = body.carry(start.type._replace(shape=tuple(sizes)))
        replaced[each.top] = flags.get(position, top)
    for value in loop.body.captures():
        if value.type == Type(BOOL, ()) and (truth := _decided(value, equal)) is not None:
            replaced[value] = as_tensor(truth).value
        elif value.symbolic is not None and is_unchecked(value):
            size = substituted(value.symbolic, equal)
            for start in [
                start for start in starts if start.shape[:1] == (size,) and not start.sequence
            ][:1]:
                replaced[value] = as_tensor(ops.length(Tensor(start), 0)).value
    copy = inlined(loop.body, replaced, equal)
    body.graph.nodes += copy.nodes
    finals, _ = body.finish(Tensor(count), None, starts, None, copy.outputs[1:])
    graph.outputs = [flags.get(position, final) for position, final in enumerate(finals)]


def _decided(condition: Value, equal: dict[Atom, Dim]) -> bool | None:
    node = condition.node
    if node is not None and node.op == "Not":
        opposite = _decided(node.inputs[0], equal)
        return None if opposite is None else not opposite
    if node is None or node.op not in COMPARISONS or node.inputs[0].dtype != INT64:
        return None
    a, b = (substituted(value.as_size(), equal) for value in node.inputs)
    return proven_comparison(node.op, a, b)


def _keeps_its_shape(carried: Carried) -> bool:
    pairs = zip(shared_type(carried.top).shape, carried.end.shape, strict=True)
    return all(top is None or top == end for top, end in pairs)


def _either(loop: Loop, usual: _Usual) -> list[Tensor]:
    count, states = most_trips(loop), [Tensor(each.start) for each in loop.carried]
    if usual.peels:
        count, states = count - 1, _first_trip(loop)
    batch = as_tensor(computed(usual.batch))
    fits = batch > 0
    for position, width in usual.widths.items():
        rows, columns = states[position].shape
        fits &= (batch == rows) & (columns == width)

    def fast() -> list[Tensor]:
        typed = [
            ops.reshape(state, [batch, usual.widths[i]]) if i in usual.widths else state
            for i, state in enumerate(states)
        ]
        values = [x.value for x in (count, *typed)]
        substitute(usual.graph, dict(zip(usual.graph.inputs, values, strict=True)))
        for node in usual.graph.nodes:
            keep(node)
        return [Tensor(value) for value in usual.graph.outputs]

    def general() -> list[Tensor]:
        loop.node.inputs = [count.value, None, *(state.value for state in states)]
        keep(loop.node)
        return [Tensor(value) for value in loop.node.outputs]

    return control.cond(fits, fast, general)


def _first_trip(loop: Loop) -> list[Tensor]:
    """Emit it, and leave the loop to make the others."""
    values = [as_tensor(0).value, as_tensor(True).value, *(each.start for each in loop.carried)]
    first = inlined(loop.body, dict(zip(loop.body.inputs, values, strict=True)), {})
    for node in first.nodes:
        keep(node)
    shift_index(loop, 1)
    return [Tensor(value) for value in first.outputs[1:]]
