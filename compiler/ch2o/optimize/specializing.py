"""Gives a recurrent loop a second version, for the usual case, in which its cell can be fused.

A cell such as `L.LSTM` asks on each trip whether it has a state yet, and whether the batch has
shrunk. The second version assumes that it has, and that all states have the input's batch size. It
runs where that holds, after a first trip on its own if flags have to settle.
"""

from __future__ import annotations

import functools
import operator
from typing import NamedTuple

from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import BOOL, FLOAT32, INT64, Graph, Node, Type, Value
from ch2o.graph.sizes import Dim, Size, Symbol
from ch2o.optimize.cloning import inlined
from ch2o.optimize.dimensions import computed, in_sight, substituted
from ch2o.optimize.logic import COMPARISONS
from ch2o.optimize.loops import Carried, Loop
from ch2o.optimize.recurrences import fusable_cell
from ch2o.optimize.simplifying import simplify
from ch2o.optimize.vectorizing import AllTrips
from ch2o.optimize.walking import extending, keep, substitute
from ch2o.tensor import Tensor, control, ops
from ch2o.tensor.core import as_tensor, symbolic
from ch2o.tensor.ops.elementwise import proven_comparison


class _Usual(NamedTuple):
    """A graph from the trip count and the loop variables to their final values."""

    graph: Graph
    flags: dict[int, Value]  # what it assumes, by the variable's position
    shapes: dict[int, tuple[Dim, ...]]
    has_rows: Tensor


def specialize(node: Node) -> list[Value] | None:
    if node.op != "Loop" or current().differentiable:
        return None
    loop = Loop(node)
    if not loop.is_counted() or loop.scans or any(n.op == "Loop" for n in loop.body.walk()):
        return None
    trips = AllTrips(loop)
    products = [each for each in trips.nodes if each.op in ("Gemm", "MatMul")]
    batches = [x.shape[0] for n in products + trips.nodes for x in n.outputs if len(x.shape) == 2]
    if not batches or not in_sight(batches[0]) or not node.contains("Tanh") or fusable_cell(trips):
        return None
    usual = _usual_version(loop, batches[0])
    if usual is None:
        return None
    starts = [Tensor(each.start) for each in loop.carried]
    results = control.cond(loop.is_entered(), lambda: _either(loop, usual), lambda: starts)
    return [result.value for result in results]


def _usual_version(loop: Loop, batch: Dim) -> _Usual | None:
    flags: dict[int, Value] = {}
    shapes: dict[int, tuple[Dim, ...]] = {}
    for position, each in enumerate(loop.carried):
        if each.top.type == Type(BOOL, ()) and each.end.const is not None:
            flags[position] = each.end
        elif (each.top.dtype, len(each.top.shape), each.top.sequence) == (FLOAT32, 2, False):
            widths = [x.shape[1] for x in (each.top, each.end) if isinstance(x.shape[1], int)]
            if widths and each.top.shape != (batch, widths[0]):
                shapes[position] = batch, widths[0]
    if not flags and not shapes:
        return None

    types = [each.top.type.fixed_sizes_only() for each in loop.carried]
    types = [Type(FLOAT32, shapes[i]) if i in shapes else each for i, each in enumerate(types)]
    has_rows = as_tensor(computed(batch)) > 0
    graph = Graph([Value(each) for each in (loop.index.type, *types)])
    with current().inside(Scope(graph)):
        current().assume(has_rows.value, True)
        _repeat(loop, graph, types, flags)

    captures = [value for value in graph.captures() if value.stored is None]
    trial = Graph(captures + graph.inputs, graph.nodes, graph.outputs)
    simplify(trial)
    graph.nodes, graph.outputs = trial.nodes, trial.outputs
    copy = next((Loop(node) for node in graph.nodes if node.op == "Loop"), None)
    if copy is None or not all(map(_keeps_its_shape, copy.carried)):
        return None
    return _Usual(graph, flags, shapes, has_rows) if fusable_cell(AllTrips(copy)) else None


def _repeat(loop: Loop, graph: Graph, types: list[Type], flags: dict[int, Value]) -> None:
    """Emit a copy of the loop with other types, constant flags, and the trips after the first."""
    body = control.Body()
    tops = [body.carry(each) for each in types]
    equal = {
        old.atom: new
        for each, assumed in zip(loop.carried, types, strict=True)
        for old, new in zip(each.top.shape, assumed.shape, strict=True)
        if isinstance(old, Size) and isinstance(old.atom, Symbol) and new is not None
    }
    with body.building():
        replaced = {loop.index: (body.index + int(bool(flags))).value}
    replaced[loop.body.inputs[1]] = body.graph.inputs[1]
    replaced |= {each.top: flags.get(i, tops[i]) for i, each in enumerate(loop.carried)}
    for value in loop.body.captures():
        if value.type == Type(BOOL, ()) and (truth := _decided(value, equal)) is not None:
            replaced[value] = as_tensor(truth).value
    copy = inlined(loop.body, replaced, equal)
    body.graph.nodes += copy.nodes
    count, *starts = graph.inputs
    finals, _ = body.finish(Tensor(count), None, starts, None, copy.outputs[1:])
    graph.outputs = [flags.get(i, final) for i, final in enumerate(finals)]


def _decided(condition: Value, equal: dict[Symbol, Dim]) -> bool | None:
    node = condition.node
    if node is not None and node.op == "Not":
        opposite = _decided(node.inputs[0], equal)
        return None if opposite is None else not opposite
    truth = current().truth(condition)
    if truth is None and node and node.op in COMPARISONS and node.inputs[0].dtype == INT64:
        a, b = (substituted(symbolic(Tensor(value)), equal) for value in node.inputs)
        return proven_comparison(node.op, a, b)
    return truth


def _keeps_its_shape(carried: Carried) -> bool:
    pairs = zip(carried.top.shape, carried.end.shape, strict=True)
    return all(top == end for top, end in pairs if in_sight(top))


def _either(loop: Loop, usual: _Usual) -> list[Tensor]:
    count, states = loop.count(), [Tensor(each.start) for each in loop.carried]
    if usual.flags:
        count, states = count - 1, _first_trip(loop)
    shapes = {i: [computed(dim) for dim in shape] for i, shape in usual.shapes.items()}
    fits = [
        as_tensor(a) == b for i, shape in shapes.items() for a, b in zip(states[i].shape, shape)
    ]

    def fast() -> list[Tensor]:
        typed = [ops.reshape(x, shapes[i]) if i in shapes else x for i, x in enumerate(states)]
        substitute(
            usual.graph, {old: new.value for old, new in zip(usual.graph.inputs, [count, *typed])}
        )
        for node in usual.graph.nodes:
            keep(node)
        return [Tensor(value) for value in usual.graph.outputs]

    def general() -> list[Tensor]:
        loop.node.inputs = [count.value, None, *(state.value for state in states)]
        keep(loop.node)
        return [Tensor(value) for value in loop.node.outputs]

    return control.cond(functools.reduce(operator.and_, fits, usual.has_rows), fast, general)


def _first_trip(loop: Loop) -> list[Tensor]:
    """Emit it, and leave the loop to make the others."""
    values = [as_tensor(0).value, as_tensor(True).value, *(each.start for each in loop.carried)]
    first = inlined(loop.body, dict(zip(loop.body.inputs, values, strict=True)), {})
    for node in first.nodes:
        keep(node)
    index, later = loop.index, control.Body().index
    loop.body.inputs[0] = later.value
    with extending(loop.body, at_start=True):
        shifted = later + 1
    substitute(loop.body, {index: shifted.value})
    return [Tensor(value) for value in first.outputs[1:]]
