"""Checks what every pass may assume of a graph, and must leave true.

- A value is defined once, and used only after that, in its own graph or a subgraph of it.
- The parts of an `If` or a `Loop` agree in number, in dtype and rank, and in their static sizes.
- A size is named only after values that are still in the graph.
"""

from __future__ import annotations

from collections.abc import Iterable

from ch2o.graph import sizes
from ch2o.graph.control import Loop, branches
from ch2o.graph.ir import BOOL, INT64, Graph, Node, Type, Value
from ch2o.graph.printing import Printer
from ch2o.graph.rewriting import defined_in


class InvalidGraph(Exception):
    """A fault of the compiler, never of the model."""


def check_after(name: str, graph: Graph) -> None:
    """Check the graph that the pass `name` left. It fits `passes.observers`."""
    try:
        _Checker(graph).graph(graph)
    except _Fault as fault:
        printer = Printer()
        whole = "\n".join(printer.graph(graph, "graph"))
        culprit = printer.use(fault.at) if isinstance(fault.at, Value) else printer.node(fault.at)
        raise InvalidGraph(f"after {name}: `{culprit}` {fault.problem}\n{whole}") from None


class _Fault(Exception):
    def __init__(self, at: Node | Value, problem: str) -> None:
        self.at, self.problem = at, problem


class _Checker:
    def __init__(self, graph: Graph) -> None:
        self.live = defined_in(graph)
        self.seen: set[Value] = set()
        self.visible: set[Value] = set()
        self.sound_sizes: set[sizes.Dim | None] = set()

    def graph(self, graph: Graph) -> None:
        self.define(graph.inputs, None)
        for node in graph.nodes:
            self.use(node.inputs)
            for subgraph in node.subgraphs:
                self.graph(subgraph)
            if node.op == "If":
                _check_if(node)
            elif node.op == "Loop":
                _check_loop(Loop(node))
            self.define(node.outputs, node)
        self.use(graph.outputs)
        self.visible.difference_update(graph.inputs, *(node.outputs for node in graph.nodes))

    def define(self, values: list[Value], node: Node | None) -> None:
        for value in values:
            if value in self.seen:
                raise _Fault(value, "is defined twice")
            if value.node is not node:
                raise _Fault(value, "does not point to the node that defines it")
            self.seen.add(value)
            self.visible.add(value)
            for dim in {*value.shape, value.symbolic} - self.sound_sizes:
                for symbol in sizes.symbols(dim or 0):
                    if symbol.source not in self.live and symbol.source.stored is None:
                        raise _Fault(value, "has a size that is named after a deleted value")
                self.sound_sizes.add(dim)

    def use(self, values: Iterable[Value | None]) -> None:
        for value in values:
            if value is not None and value.stored is None and value not in self.visible:
                raise _Fault(value, "is used where it is not defined")


def _agree(node: Node, what: str, *types: Type) -> None:
    kinds = {(each.dtype, len(each.shape), each.sequence) for each in types}
    columns = zip(*(each.shape for each in types))
    if len(kinds) > 1 or any(len({d for d in c if isinstance(d, int)}) > 1 for c in columns):
        raise _Fault(node, f"has {what} of the types {' and '.join(map(str, types))}")


def _check_if(node: Node) -> None:
    _agree(node, "a condition and its place", node.inputs[0].type, Type(BOOL, ()))
    for branch in branches(node):
        if branch.inputs or len(branch.outputs) != len(node.outputs):
            raise _Fault(node, "has a branch with the wrong number of inputs or results")
        for given, result in zip(branch.outputs, node.outputs):
            _agree(node, "a result", given.type, result.type)


def _check_loop(loop: Loop) -> None:
    node, body = loop.node, loop.body
    if not 2 <= len(node.inputs) == len(body.inputs) <= len(body.outputs) + 1:
        raise _Fault(node, "has a body with the wrong number of inputs")
    if len(body.outputs) != len(node.outputs) + 1:
        raise _Fault(node, "has a body with the wrong number of results")
    counts, conditions = (loop.trips, loop.index), (loop.enter, body.inputs[1], body.outputs[0])
    _agree(node, "counts", Type(INT64, ()), *(x.type for x in counts if x))
    _agree(node, "conditions", Type(BOOL, ()), *(x.type for x in conditions if x))
    for each in loop.carried:
        for value in (each.start, each.end, each.final):
            _agree(node, "a variable", each.top.type, value.type)
    for item, stack in loop.scans:
        _agree(node, "a scan", item.type._replace(shape=(None, *item.shape)), stack.type)
