"""Derivatives of the nodes that have subgraphs.

An `If` gets a second `If` on the same condition. A `Loop` gets a second `Loop`, which visits the
trips in reverse, and carries the gradients of the loop variables and of the outer values:

    for i in range(n):          for i in reversed(range(n)):
        h = h * w                   gw += gh * tape[i]        tape[i] is `h` at the top of trip i
                                    gh = gh * w
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from ch2o.autodiff import terms
from ch2o.autodiff.residuals import connect
from ch2o.autodiff.sweep import Sweep, appending_to, node_derivative
from ch2o.autodiff.tapes import Recorder
from ch2o.autodiff.terms import Rows, Term
from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Loop, branches
from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.graph.rewriting import defined_in, mentions, substitute
from ch2o.tensor import Tensor, control, ops
from ch2o.tensor.core import as_tensor


def _gradient_type(value: Value) -> Type:
    return terms.sequence_type(value) if value.sequence else value.type


def _outer_operands(node: Node, sweep: Sweep) -> list[Value]:
    captured = (value for graph in node.subgraphs for value in graph.captures())
    return [value for value in dict.fromkeys(captured) if value in sweep.active]


def _take_rows(sweep: Sweep, outer: Sequence[Value]) -> list[tuple[Value, Rows]]:
    """Remove the `Rows` from the terms of outer values, to hand them on as they are."""
    found = []
    for value in outer:
        own = sweep.terms.pop(value, [])
        found += [(value, rows) for rows in terms.joined(own)]
        rest: list[Term] = [term for term in own if not isinstance(term, Rows)]
        if rest:
            sweep.terms[value] = rest
    return found


@node_derivative("If")
def branch(sweep: Sweep, node: Node) -> None:
    builder = current()
    seeds = {i: sweep.gradient(y) for i, y in enumerate(node.outputs) if y in sweep.terms}
    outer = _outer_operands(node, sweep)
    forwards = branches(node)
    sweeps = [Sweep(forward, sweep.active) for forward in forwards]
    scopes = [Scope(Graph()), Scope(Graph())]
    rows = []
    for own, scope in zip(sweeps, scopes, strict=True):
        with builder.inside(scope):
            for position, seed in seeds.items():
                own.add(own.forward.outputs[position], seed)
            own.run(list(own.forward.nodes))
            rows += [(own, *each) for each in _take_rows(own, outer)]

    builder.location = node.location
    dense = [value for value in outer if any(value in own.terms for own in sweeps)]
    results = [_gradient_type(value) for value in dense]
    for _, value, term in rows:
        shapes = zip(term.parts, term.row_shapes(Tensor(value)), strict=True)
        results += [Type(part.dtype, (None, *map(ops.dim_of, shape))) for part, shape in shapes]
    for own, scope in zip(sweeps, scopes, strict=True):
        with builder.inside(scope):
            scope.graph.outputs = [own.gradient(value) for value in dense]
            for maker, value, term in rows:
                parts = term.parts if maker is own else _no_rows(term, value)
                scope.graph.outputs += [part.value for part in parts]
    for forward, scope in zip(forwards, scopes, strict=True):
        connect(scope.graph, forward, functools.partial(_save_from_branch, node, forward))

    found = iter(control.emit_if(node.inputs[0], scopes[0].graph, scopes[1].graph, results))
    for value in dense:
        sweep.add(value, next(found))
    for _, value, term in rows:
        sweep.add(value, term.with_parts([Tensor(next(found)) for _ in term.parts]))


def _no_rows(like: Rows, value: Value) -> list[Tensor]:
    shapes = zip(like.parts, like.row_shapes(Tensor(value)), strict=True)
    return [ops.full([0, *shape], 0, part.dtype) for part, shape in shapes]


def _save_from_branch(node: Node, source: Graph, value: Value) -> Callable[[], Value]:
    """As a result of the `If`, for which the other branch gives zeros."""
    if value not in source.outputs:
        kept = value.type.fixed_sizes_only()
        shape = [dim if isinstance(dim, int) else 0 for dim in kept.shape]
        for graph in node.subgraphs:
            with appending_to(graph):
                given = value if graph is source else ops.full(shape, 0, value.dtype).value
            graph.outputs.append(given)
        node.outputs.append(Value(kept, node))
    return lambda: node.outputs[source.outputs.index(value)]


@node_derivative("Loop")
def reversed_loop(sweep: Sweep, node: Node) -> None:
    builder, loop = current(), Loop(node)
    forward = loop.body
    inner, outer, nodes = defined_in(forward), _outer_operands(node, sweep), list(forward.nodes)
    carried = [each for each in loop.carried if not sweep.active.isdisjoint((each.top, each.final))]
    starts = [sweep.gradient(each.final) for each in carried]
    stacks = [(item, sweep.gradient(stack)) for item, stack in loop.scans if stack in sweep.terms]
    recorder = Recorder(loop, sweep.forward)
    trips = as_tensor(recorder.trips())
    last = trips - 1

    body, own = control.Body(), Sweep(forward, sweep.active)
    with body.building():
        for each in carried:
            of = _gradient_type(each.top)
            shape = tuple(None if mentions(dim, inner) else dim for dim in of.shape)
            own.add(each.end, body.carry(of._replace(shape=shape)))
        for item, stack in stacks:
            trip = (last - body.index).value
            own.add(item, builder.emit("Gather", [stack, trip], [item.type], axis=0)[0])
        own.run(nodes)
        builder.location = node.location
        ends = [own.gradient(each.top) for each in carried]
        rows = _take_rows(own, outer)
        summed = [value for value in outer if value in own.terms]
        for value in summed:
            own.terms[value].insert(0, body.carry(_gradient_type(value)))
            ends.append(own.gradient(value))
    starts += [sweep.gradient(value) for value in summed]

    def save(value: Value) -> Callable[[], Value]:
        if value is loop.index:
            return lambda: (last - body.index).value
        tape = recorder.record(value)
        return lambda: tape.at(last - body.index, value.type).value

    body.graph.outputs = [*ends, *(part.value for _, term in rows for part in term.parts)]
    connect(body.graph, forward, save, loop.index)
    ends, parts = body.graph.outputs[: len(ends)], iter(body.graph.outputs[len(ends) :])
    finals, _ = body.finish(trips, None, starts, None, ends)

    sweep.terms.update((value, [total]) for value, total in zip(summed, finals[len(carried) :]))
    for each, gradient in zip(carried, finals, strict=False):
        sweep.add(each.start, gradient)
    collector = Recorder(Loop(builder.scope.graph.nodes[-1]), builder.scope.graph)
    for value, term in rows:
        shapes = term.row_shapes(Tensor(value))
        sweep.add(value, term.with_parts([collector.record(next(parts)).joined(s) for s in shapes]))


@node_derivative("WithBackward")
def given_backward(sweep: Sweep, node: Node) -> None:
    graph, node.attributes["backward"] = node.attributes["backward"], Graph()
    substitute(graph, {x: sweep.gradient(y) for x, y in zip(graph.inputs, node.outputs)})
    current().scope.graph.nodes.extend(graph.nodes)
    for x, gradient in zip(node.inputs[len(node.outputs) :], graph.outputs, strict=True):
        sweep.add(x, ops.cast(Tensor(gradient), x.dtype))
