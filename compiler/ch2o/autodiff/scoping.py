"""What a graph defines, and edits that keep its values and sizes in scope."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ch2o.graph import sizes
from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import Graph, Type, Value
from ch2o.graph.sizes import Dim, Size, Symbol


@contextlib.contextmanager
def appending_to(graph: Graph) -> Iterator[None]:
    """Build at the end of any graph, sharing no node with the scopes that are open."""
    builder = current()
    scopes, builder.scopes = builder.scopes, [Scope(Graph()), Scope(graph)]
    try:
        yield
    finally:
        builder.scopes = scopes


def defined_in(graph: Graph) -> set[Value]:
    return {*graph.inputs, *(value for node in graph.nodes for value in node.outputs)}


def _graphs(graph: Graph) -> list[Graph]:
    return [graph, *(subgraph for node in graph.walk() for subgraph in node.subgraphs)]


def substitute(graph: Graph, replaced: dict[Value, Value]) -> None:
    for each in _graphs(graph):
        each.outputs = [replaced.get(value, value) for value in each.outputs]
        for node in each.nodes:
            node.inputs = [replaced.get(value, value) for value in node.inputs]


def _sources(dim: Dim | None) -> set[Value]:
    return {symbol.source for symbol in sizes.symbols(dim)} if isinstance(dim, Size) else set()


def mentions(dim: Dim | None, values: set[Value]) -> bool:
    return not values.isdisjoint(_sources(dim))


def without_sizes_of(values: set[Value], of: Type) -> Type:
    return of._replace(shape=tuple(None if mentions(dim, values) else dim for dim in of.shape))


def restate_orphaned_sizes(graph: Graph) -> None:
    """Restate the sizes that are named after pruned values, which would seem to be outer ones."""
    defined = set().union(*map(defined_in, _graphs(graph)))
    dims = {dim for value in defined for dim in (*value.shape, value.symbolic)}
    restate_sizes(graph, set().union(*map(_sources, dims)) - defined)


def restate_sizes(graph: Graph, gone: set[Value], names: dict[Dim, Dim] | None = None) -> None:
    """Name each size that mentions a value in `gone` after the first tensor that has it."""
    known = dict(names or {})

    def restate(value: Value) -> None:
        if value.sequence:
            value.shape = without_sizes_of(gone, value.type).shape
            return
        value.shape = tuple(
            known.setdefault(dim, Size.of(Symbol(value, axis))) if mentions(dim, gone) else dim
            for axis, dim in enumerate(value.shape)
        )
        if mentions(value.symbolic, gone):
            value.symbolic = None

    for value in graph.inputs:
        restate(value)
    for node in graph.nodes:
        for subgraph in node.subgraphs:
            restate_sizes(subgraph, gone, known)
        for value in node.outputs:
            restate(value)
