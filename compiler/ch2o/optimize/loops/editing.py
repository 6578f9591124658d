"""A view of a `Loop` node that names its parts."""

from __future__ import annotations

from typing import NamedTuple

from ch2o.graph import sizes
from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.graph.sizes import Dim, Size, Symbol
from ch2o.optimize.sizes_in_scope import in_sight, substituted
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor, symbolic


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

    def is_counted(self) -> bool:
        """Whether it makes `trips` trips once it is entered."""
        return self.trips is not None and self.repeat is None

    def count(self) -> Tensor:
        """The most trips that it makes."""
        assert self.trips is not None
        return ops.maximum(Tensor(self.trips), 0)

    def is_entered(self) -> Tensor:
        """Whether it makes any trip."""
        entered = as_tensor(True) if self.enter is None else Tensor(self.enter)
        return entered if self.trips is None else entered & (Tensor(self.trips) > 0)

    def own_values(self) -> set[Value]:
        """What the body defines, apart from its subgraphs."""
        return {*self.body.inputs, *(value for node in self.body.nodes for value in node.outputs)}

    def carry(self, start: Value, top: Value, end: Value) -> Value:
        """Add a loop variable, and give its final value."""
        final = Value(top.type.fixed_sizes_only(), self.node)
        self.set_parts([*self.carried, Carried(start, top, end, final)], self.scans)
        return final

    def scan(self, item: Value) -> Tensor:
        """Stack a value of the body. After zero trips, only its static sizes are right."""
        count = None
        if self.trips is not None and self.repeat is None and self.enter is None:
            count = sizes.maximum(symbolic(Tensor(self.trips)), 0)
        stack = Value(Type(item.dtype, (count, *item.type.fixed_sizes_only().shape)), self.node)
        self.set_parts(self.carried, [*self.scans, (item, stack)])
        return Tensor(stack)

    def variable(self, final: Value) -> Carried:
        return self.carried[self.node.outputs.index(final)]

    def is_steady(self, item: Value) -> bool:
        """During a walk, whether a value of the body has the same shape on every trip."""
        following: dict[Symbol, Dim] = {}
        for each in self.carried:
            for dim, after in zip(each.top.shape, each.end.shape, strict=True):
                if isinstance(dim, Size) and isinstance(dim.atom, Symbol) and not in_sight(dim):
                    following.setdefault(dim.atom, after)
        return all(
            substituted(dim, following) == dim
            and all(
                symbol in following or in_sight(Size.of(symbol)) for symbol in sizes.symbols(dim)
            )
            for dim in item.shape
        )
