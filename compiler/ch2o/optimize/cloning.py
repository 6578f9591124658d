"""Copies nodes, with new symbols for the sizes that may differ between the copies."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.graph.rewriting import Substitution, defined_in, restate_sizes
from ch2o.graph.sizes import Atom, Dim, Size, Symbol, symbols
from ch2o.optimize.rules import shared_type
from ch2o.optimize.sizes_in_scope import in_sight


def inlined(graph: Graph, replaced: Mapping[Value, Value], equal: Mapping[Atom, Dim]) -> Graph:
    """During a walk, a copy of a subgraph's nodes and outputs. `replaced` has all its inputs."""
    copier = _Copier()
    copier.learnt.update(equal)
    for old, new in replaced.items():
        copier.add(old, new)
    return copier.graph(graph, [])


def copied(node: Node) -> Node:
    """A copy that reads what the node reads."""
    inner = defined_in(Graph(nodes=[node]))
    copy = _Twin().node(node)
    restate_sizes(Graph(nodes=[copy]), inner)
    return copy


class _Copier(Substitution):
    def graph(self, graph: Graph, inputs: list[Value]) -> Graph:
        nodes = [self.node(node) for node in graph.nodes]
        return Graph(inputs, nodes, [self.replaced.get(x, x) for x in graph.outputs])

    def node(self, old: Node) -> Node:
        inputs = [self.replaced.get(x, x) for x in old.inputs]
        new = Node(old.op, inputs, dict(old.attributes), old.location)
        for name, graph in old.attributes.items():
            if isinstance(graph, Graph):
                new.attributes[name] = self.graph(
                    graph, [self.value(x, None) for x in graph.inputs]
                )
        new.outputs = [self.value(x, new) for x in old.outputs]
        return new

    def value(self, old: Value, node: Node | None) -> Value:
        new = self.replaced[old] = Value(shared_type(old), node)
        for before, after in zip(old.shape, new.shape, strict=True):
            if before != after:
                self.learnt[before.atom] = after
        new.symbolic = old.symbolic
        for dim in (*old.shape, old.symbolic):
            self.rename(dim, old, new)
        self.refine(new)
        return new

    def rename(self, dim: Dim | None, old: Value, new: Value) -> None:
        for symbol in symbols(dim or 0):
            if symbol not in self.learnt and not in_sight(Size.of(symbol)):
                source = new if symbol.source is old else Value(Type(old.dtype, ()))
                self.learnt[symbol] = Size.of(Symbol(source, symbol.axis, symbol.bounds))


class _Twin(_Copier):
    """With the same operands, only the sizes that are named inside the copy are new."""

    def rename(self, dim: Dim | None, old: Value, new: Value) -> None:
        for symbol in symbols(dim or 0):
            if symbol.source is old and symbol not in self.learnt:
                self.learnt[symbol] = Size.of(dataclasses.replace(symbol, source=new))
