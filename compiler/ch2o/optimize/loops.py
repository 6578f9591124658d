"""A view of a `Loop` node that names its parts."""

from __future__ import annotations

from typing import NamedTuple

from ch2o.graph.ir import Graph, Node, Value


class Carried(NamedTuple):
    """A loop variable: before the loop, at the top and the bottom of a trip, and after."""

    start: Value
    top: Value
    end: Value
    final: Value


class Loop:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.body: Graph = node.attributes["body"]

    @property
    def trips(self) -> Value | None:
        return self.node.inputs[0]

    @property
    def enter(self) -> Value | None:
        return self.node.inputs[1]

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
        return [Carried(*each) for each in zip(*parts)]

    @property
    def scans(self) -> list[tuple[Value, Value]]:
        """Each scanned value of the body, and its stack."""
        count = len(self.node.inputs) - 2
        return list(zip(self.body.outputs[count + 1 :], self.node.outputs[count:], strict=True))

    def set_parts(self, carried: list[Carried], scans: list[tuple[Value, Value]]) -> None:
        self.node.inputs[2:] = [each.start for each in carried]
        self.body.inputs[2:] = [each.top for each in carried]
        self.body.outputs[1:] = [each.end for each in carried] + [item for item, _ in scans]
        self.node.outputs = [each.final for each in carried] + [stack for _, stack in scans]
