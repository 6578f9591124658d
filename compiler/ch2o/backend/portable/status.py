"""Lowers each `Check` to a status: 0, or the number of the first check that has failed.

No node fails the run, so what follows a failed check must not run on what the check rejected. The
rest of the graph is therefore cut into parts, each in an `If` of its own:

    Check(a)                   s1 = Where(a, 1, 0)
    y = Reshape(x, n)          y, s2 = If(s1 == 0) {Reshape(x, n), Where(b, 2, 0)} else {zeros, s1}
    Check(b)                   z = If(s2 == 0) {Div(y, m)} else {zeros}
    z = Div(y, m)

The parts follow each other, so they add one level of nesting however many there are. A loop ends
after the trip on which a check fails.
"""

from __future__ import annotations

import dataclasses
import enum

from ch2o.backend.portable.loops import emit_wrapper
from ch2o.errors import Location
from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.graph.operators import is_static, is_total
from ch2o.graph.rewriting import Substitution
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor

import numpy as np

_STATUS = Type(np.dtype(np.int32), ())


class _Doubt(enum.IntEnum):
    """What may be wrong here if the status is not 0."""

    VALUES = 0  # a mended index gave other numbers, so a loop might not end
    PRECONDITIONS = 1  # only the nodes that are safe anywhere may run
    SIZES = 2  # stand-ins have other sizes than were proven, so nothing may run


@dataclasses.dataclass
class _Progress:
    status: Tensor | None = None  # None if nothing can have failed
    doubt: _Doubt = _Doubt.VALUES

    def add(self, later: _Progress) -> None:
        self.doubt = max(self.doubt, later.doubt)
        if self.status is None or later.status is None:
            self.status = later.status if self.status is None else self.status
        else:
            self.status = ops.where(self.status == 0, later.status, self.status)

    def holds_back(self, node: Node) -> bool:
        if self.status is None or node.op == "Check":
            return False
        if self.doubt is _Doubt.VALUES:
            return node.contains("Loop")
        return self.doubt is _Doubt.SIZES or not is_total(node)

    @property
    def value(self) -> Value:
        return as_tensor(0 if self.status is None else self.status, _STATUS.dtype).value


def report_status(graph: Graph, messages: list[str]) -> None:
    """Add the status as the last output, if anything can fail. Fills in `messages`."""
    codes: dict[str, int] = {}
    progress = _Threading(graph, codes).run()
    if progress.status is not None:
        graph.outputs.append(progress.value)
    messages += codes


def _message(check: Node) -> str:
    """What the runtime says when the default graph fails there."""
    at, attributes = check.location, check.attributes
    cause = attributes["error"].__name__
    if "operator" in attributes:
        inside = f" in {at.link}" if at and at.link.strip("/") else ""
        cause = f"{attributes['operator']} failed{inside}"
    return ": ".join(filter(None, [str(at.user) if at else "", cause, attributes["message"]]))


def _stand_in(like: Value) -> Tensor:
    return ops.full([dim if isinstance(dim, int) else 1 for dim in like.shape], 0, like.dtype)


class _Threading:
    """Rebuilds one graph, whose nodes go into `part`: the graph itself, or its latest `If`."""

    def __init__(self, graph: Graph, codes: dict[str, int]) -> None:
        self.graph = self.part = graph
        self.codes, self.builder = codes, current()
        self.before, self.progress = _Progress(), _Progress()  # outside the part, and in it
        self.location: Location | None = None  # of the part
        self.renamed = Substitution()
        self.last_read = {x: i for i, node in enumerate(graph.nodes) for x in node.reads()}
        self.last_read |= dict.fromkeys(graph.outputs, len(graph.nodes))

    def run(self) -> _Progress:
        nodes, self.graph.nodes = self.graph.nodes, []
        for position, node in enumerate(nodes):
            if self.progress.holds_back(node):
                self._close(position)
                self.before, self.progress = self.progress, _Progress()
                self.part, self.location = Graph(), node.location
            self.renamed.apply(Graph(nodes=[node]))
            with self.builder.inside(Scope(self.part)):
                self._add(node)
        self._close(len(nodes))
        self.graph.outputs = [self.renamed.replaced.get(x, x) for x in self.graph.outputs]
        return self.progress

    def _add(self, node: Node) -> None:
        self.builder.location = node.location
        if node.op == "Check":
            code = np.int32(self.codes.setdefault(_message(node), len(self.codes) + 1))
            doubt = _Doubt.VALUES if node.attributes.get("mended") else _Doubt.PRECONDITIONS
            self.progress.add(_Progress(ops.where(Tensor(node.inputs[0]), code, 0), doubt))
            return
        inner = [_Threading(graph, self.codes).run() for graph in node.subgraphs]
        self.builder.location = node.location
        self.part.nodes.append(node)
        if all(each.status is None for each in inner):
            return
        if node.op == "Loop":
            self.progress.add(_Progress(self._stop(Loop(node), inner[0]), _Doubt.SIZES))
            return
        for branch, each in zip(node.subgraphs, inner, strict=True):
            branch.outputs.append(each.value)
        node.outputs.append(Value(_STATUS, node))
        self.progress.add(_Progress(Tensor(node.outputs[-1]), max(each.doubt for each in inner)))

    def _stop(self, loop: Loop, trip: _Progress) -> Tensor:
        """End a loop on its first failure, and give its status."""
        loop.node.inputs[1] = loop.enter or as_tensor(True).value
        with self.builder.inside(Scope(loop.body)):
            fine = Tensor(trip.value) == 0
            loop.body.outputs[0] = (fine & Tensor(loop.repeat) if loop.repeat else fine).value
        if trip.doubt is _Doubt.SIZES:
            self._keep_shapes(loop, fine)
        return Tensor(loop.carry(_Progress().value, Value(_STATUS), trip.value))

    def _keep_shapes(self, loop: Loop, fine: Tensor) -> None:
        """A scan needs one shape on all trips, so the trip that fails repeats the item before."""
        for position, (item, _) in enumerate(loop.scans):
            if is_static(item):
                continue
            top = Value(item.type.fixed_sizes_only())
            with self.builder.inside(Scope(loop.body)):
                choices = Graph(outputs=[item]), Graph(outputs=[top])
                (kept,) = emit_wrapper(fine.value, *choices, [top.type.fixed_sizes_only()])
            loop.body.outputs[1 + len(loop.carried) + position] = kept
            loop.carry(_stand_in(item).value, top, kept)

    def _close(self, position: int) -> None:
        """Emit the `If` of the open part, before the node at `position`."""
        if self.part is self.graph:
            return
        made = [value for node in self.part.nodes for value in node.outputs]
        results = [value for value in made if self.last_read.get(value, -1) >= position]
        self.builder.location, skipped = self.location, Graph()
        with self.builder.inside(Scope(skipped)):
            skipped.outputs = [*(_stand_in(value).value for value in results), self.before.value]
        self.part.outputs = [*results, self.progress.value]
        with self.builder.inside(Scope(self.graph)):
            fine = (Tensor(self.before.value) == 0).value
            types = [value.type for value in self.part.outputs]
            *outer, status = emit_wrapper(fine, self.part, skipped, types)
        for old, new in zip(results, outer, strict=True):
            new.symbolic = old.symbolic
            self.renamed.replaced[old] = new
        self.progress = _Progress(Tensor(status), _Doubt.SIZES)
