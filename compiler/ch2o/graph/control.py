"""Names for the parts of an `If` and of a `Loop`, which ONNX tells apart only by position.

final..., stack... = Loop(trips, enter, start...)
    body: (index, _, top...) -> (repeat, end..., item...)
"""

from __future__ import annotations

from typing import NamedTuple

from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.graph.sizes import Dim


def branches(node: Node) -> tuple[Graph, Graph]:
    """What an `If` runs where its condition is true, and where it is false."""
    return node.attributes["then_branch"], node.attributes["else_branch"]


def nodes_in_loops(graph: Graph) -> set[Node]:
    """Those that may run many times in a call."""
    bodies = [node.subgraphs[0] for node in graph.walk() if node.op == "Loop"]
    return {node for body in bodies for node in body.walk()}


def choice_of(value: Value) -> tuple[Value, Value, Value] | None:
    """A condition, and what the value is where that is true and where it is false."""
    if node := value.made_by("Where"):
        return node.inputs[0], node.inputs[1], node.inputs[2]
    if node := value.made_by("If"):
        a, b = (branch.outputs[node.outputs.index(value)] for branch in branches(node))
        return node.inputs[0], a, b
    return None


class Carried(NamedTuple):
    """A loop variable: before the loop, at the top and the end of a trip, and after the loop."""

    start: Value
    top: Value
    end: Value
    final: Value


class Scan(NamedTuple):
    """A value of the body, and its values on all trips along a new first axis."""

    item: Value
    stack: Value


class Loop:
    """A view of a `Loop` node. It holds no state of its own, and emits nothing."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.body: Graph = node.attributes["body"]

    @property
    def trips(self) -> Value | None:
        """The most trips that it makes, if there is a limit."""
        trips: Value | None = self.node.inputs[0]
        return trips

    @property
    def enter(self) -> Value | None:
        """The condition for the first trip, if there is one."""
        enter: Value | None = self.node.inputs[1]
        return enter

    @property
    def index(self) -> Value:
        return self.body.inputs[0]

    @property
    def repeat(self) -> Value | None:
        """The condition for another trip, or None if only `trips` ends the loop."""
        repeat = self.body.outputs[0]
        always = repeat is self.body.inputs[1] or (repeat.const is not None and bool(repeat.const))
        return None if always else repeat

    @property
    def carried(self) -> list[Carried]:
        parts = self.node.inputs[2:], self.body.inputs[2:], self.body.outputs[1:], self.node.outputs
        return list(map(Carried, *parts))

    @property
    def scans(self) -> list[Scan]:
        count = len(self.node.inputs) - 2
        return list(map(Scan, self.body.outputs[count + 1 :], self.node.outputs[count:]))

    def is_counted(self) -> bool:
        """Whether it makes `trips` trips once it is entered."""
        return self.trips is not None and self.repeat is None

    def own_values(self) -> set[Value]:
        """What the body defines, apart from its subgraphs."""
        return {*self.body.inputs, *(value for node in self.body.nodes for value in node.outputs)}

    def variable(self, final: Value) -> Carried:
        return self.carried[self.node.outputs.index(final)]

    def set_parts(self, carried: list[Carried], scans: list[Scan]) -> None:
        self.node.inputs[2:] = [each.start for each in carried]
        self.body.inputs[2:] = [each.top for each in carried]
        self.body.outputs[1:] = [each.end for each in carried] + [each.item for each in scans]
        self.node.outputs = [each.final for each in carried] + [each.stack for each in scans]

    def carry(self, start: Value, top: Value, end: Value) -> Value:
        """Add a loop variable, and give its final value."""
        final = Value(top.type.fixed_sizes_only(), self.node)
        self.set_parts([*self.carried, Carried(start, top, end, final)], self.scans)
        return final

    def scan(self, item: Value, count: Dim | None = None) -> Value:
        """Stack a value of the body. After zero trips, only its static sizes are right."""
        stack = Value(Type(item.dtype, (count, *item.type.fixed_sizes_only().shape)), self.node)
        self.set_parts(self.carried, [*self.scans, Scan(item, stack)])
        return stack
