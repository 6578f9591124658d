"""Computes a value of a loop's body for all trips at once, along a new first axis.

    i                          arange(n)
    x[i]                       x[arange(n)]
    tanh(x[i] @ W + b)         tanh(x[arange(n)] @ W + b)

A value is known if it is the index, is from outside the loop, or is computed from known values by
an operator that has a form in `forms`. Those that could take far more memory are left out.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection

from ch2o.graph.builder import current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Node, Value
from ch2o.graph.operators import ELEMENTWISE, is_static
from ch2o.optimize.loops.editing import most_trips
from ch2o.optimize.loops.forms import Batch, Form, form_of, repeated
from ch2o.optimize.rules import cone
from ch2o.tensor import Int, Tensor, ops

_SMALL = 4096  # elements that a trip may add to the memory needed, whatever its operands' sizes
_MOST_WIDENING = 8  # of a product's result over its operand


class AllTrips:
    """For a loop that is entered. Nodes are emitted on demand, outside the loop.

    Before a counted loop, all that is known is the trip index. After any, so is what it scans.
    """

    def __init__(self, loop: Loop, scanned: Collection[Value] = ()) -> None:
        self.loop, self.own = loop, loop.own_values()
        self.nodes: dict[Node, int] = {}  # those that can be done for all trips, with their order
        self.available = {loop.index, *scanned}
        self.stacks: dict[Value, Tensor] = {}
        for node in loop.body.nodes:
            if self.available.isdisjoint(node.outputs) and all(map(self.knows, node.inputs)):
                if self.form(node) is not None:
                    self.nodes[node] = len(self.nodes)
                    self.available.update(node.outputs)
        self.unstacked = dict(self.nodes)

    @functools.cached_property
    def count(self) -> Int:
        if self.loop.is_counted():
            return most_trips(self.loop)
        return ops.length(Tensor(self.loop.scans[0][1]), 0)

    def knows(self, value: Value | None) -> bool:
        return value not in self.own or value in self.available

    def stack(self, value: Value) -> Tensor:
        """A known value, on each trip."""
        if value not in self.own:
            return repeated(Tensor(value), self.count)
        self.stacks[self.loop.index] = ops.arange(0, self.count)
        builder, location = current(), current().location
        for node in cone(value, self.unstacked):
            del self.unstacked[node]
            if node.outputs[0] not in self.stacks and (form := self.form(node)):
                builder.location = node.location
                varies = [x in self.own for x in node.operands]
                operands = [self.stacks[x] if x in self.own else Tensor(x) for x in node.operands]
                results = form(Batch(node, self.count, operands, varies))
                self.stacks.update(zip(node.outputs, results, strict=True))
        builder.location = location
        return self.stacks[value]

    def form(self, node: Node) -> Form | None:
        varies = [value in self.own for value in node.operands]
        form = form_of(node, varies) if any(varies) and node.outputs else None
        return form if form and is_modest(self.loop, node, varies) else None


def is_modest(loop: Loop, node: Node, varies: list[bool]) -> bool:
    """Whether doing it for all trips takes about the memory that its operands already do."""
    if node.op == "Mod" and node.outputs[0].dtype.kind != "f":
        return False  # an index that wraps around lets the trips outgrow the tensor that it reads
    if node.op in ELEMENTWISE or node.op in ("Concat", "Expand"):
        return not _widens(node, varies)
    if node.op in ("Gemm", "MatMul"):
        return _is_narrow_product(loop, node, varies)
    if node.op == "Slice":
        return varies[0]  # windows may overlap
    return node.op != "Gather" or not varies[0] or is_static(node.inputs[1])


def _widens(node: Node, varies: list[bool]) -> bool:
    """Whether the result may be far larger than the operands that differ between trips."""
    shape = node.outputs[0].shape
    varying = [value.shape for value, differs in zip(node.operands, varies) if differs]
    if is_static(node.outputs[0]) and math.prod(shape) <= _SMALL:
        return False
    if node.op == "Concat":
        axis = node.attributes["axis"]
        spans = [x.shape[axis] for x, differs in zip(node.operands, varies) if not differs]
        small = [span for span in spans if isinstance(span, int) and span <= _SMALL]
        return any(all(span != each[axis] for each in varying) for span in {*spans} - {*small})
    return not any(
        len(each) == len(shape) and all(a != 1 or b == 1 for a, b in zip(each, shape))
        for each in varying
    )


def _is_narrow_product(loop: Loop, node: Node, varies: list[bool]) -> bool:
    """Whether it multiplies rows or a vector by one matrix, to a result that is not vast."""
    a, b = node.inputs[:2]
    if node.op == "Gemm":
        fits, (inner, width) = True, b.shape[:: -1 if node.attributes.get("transB") else 1]
    elif not varies[1]:
        fits, inner, width = len(b.shape) <= 2, b.shape[0], math.prod(b.shape[1:])
    else:
        fits = len(b.shape) == 1 and len(a.shape) <= (1 if varies[0] else 2)
        inner, width = a.shape[-1], math.prod(a.shape[:-1])
    if isinstance(inner, int) and isinstance(width, int):
        is_kept = any(item.shape[-1:] == (width,) for item, _ in loop.scans)
        return fits and (is_kept or width <= max(_SMALL, inner * _MOST_WIDENING))
    return fits
