"""Computes a value of a loop's body for all trips at once, along a new first axis.

    i                          arange(n)
    x[i]                       x[arange(n)]
    tanh(x[i] @ W + b)         tanh(x[arange(n)] @ W + b)

A value is known if it is the index, is from outside the loop, or is computed from known values by
an operator that `emitter` has a form for. Forms that could take far more memory are left out.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence

from ch2o.graph.builder import current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Node, Type, Value
from ch2o.graph.operators import ELEMENTWISE, is_static
from ch2o.optimize.loops.editing import most_trips
from ch2o.optimize.rules import cone
from ch2o.tensor import Int, Tensor, nn, ops
from ch2o.tensor.core import symbolic

_SMALL = 4096  # elements that a trip may add to the memory needed, whatever its operands' sizes
_MOST_WIDENING = 8  # of a product's result over its operand
_WITH_AXIS = {"ArgMax": 0, "ArgMin": 0, "LogSoftmax": -1, "Softmax": -1, "Split": 0}
_WITH_AXES = {"Slice": 3, "Squeeze": 1, "Unsqueeze": 1} | {
    f"Reduce{name}": 1 for name in ("LogSumExp", "Max", "Mean", "Min", "Prod", "Sum")
}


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
                if self.emitter(node) is not None:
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
        count = self.count
        if value not in self.own:
            return ops.broadcast_to(
                ops.unsqueeze(Tensor(value), 0), [count, *[1] * len(value.shape)]
            )
        self.stacks[self.loop.index] = ops.arange(0, count)
        builder, location = current(), current().location
        for node in cone(value, self.unstacked):
            del self.unstacked[node]
            if node.outputs[0] not in self.stacks and (emit := self.emitter(node)):
                builder.location = node.location
                results = emit(node)
                self.stacks.update(zip(node.outputs, results, strict=True))
        builder.location = location
        return self.stacks[value]

    def emitter(self, node: Node) -> Callable[[Node], list[Tensor]] | None:
        op, varies = node.op, [value in self.own for value in node.inputs]
        if not any(varies) or not node.outputs or node.outputs[0].sequence:
            return None
        only_first = not any(varies[1:])
        if op in ELEMENTWISE:
            # An index that wraps around would let the trips outgrow the tensor that it reads.
            fits = only_first if op == "Clip" else op != "Mod" or node.outputs[0].dtype.kind == "f"
            return self.elementwise if fits and not self.widens(node) else None
        if op in ("Gemm", "MatMul"):
            return self.product if self.is_narrow_product(node, varies) else None
        if op == "Gather" and not all(varies):
            return self.with_axis if only_first and is_static(node.inputs[1]) else self.lookup(node)
        if op in _WITH_AXES:
            axes = node.inputs[_WITH_AXES[op] :]
            listed = axes and axes[0] is not None and axes[0].const is not None
            return self.with_axes if only_first and listed and axes[0].const.size else None
        if op in _WITH_AXIS:
            return self.with_axis if only_first else None
        if op in ("Reshape", "Flatten", "Transpose"):
            return self.rearranged if only_first else None
        if op == "Concat":
            return None if self.widens(node) else self.joined
        return self.checked if op == "Checked" else None

    def widens(self, node: Node) -> bool:
        """Whether the result may be far larger than the operands that differ between trips."""
        shape = node.outputs[0].shape
        varying = [value.shape for value in node.inputs if value in self.own]
        if is_static(node.outputs[0]) and math.prod(shape) <= _SMALL:
            return False
        if node.op == "Concat":
            axis = node.attributes["axis"]
            spans = [value.shape[axis] for value in node.inputs if value not in self.own]
            small = [span for span in spans if isinstance(span, int) and span <= _SMALL]
            return any(all(span != each[axis] for each in varying) for span in {*spans} - {*small})
        return not any(
            len(each) == len(shape) and all(a != 1 or b == 1 for a, b in zip(each, shape))
            for each in varying
        )

    def is_narrow_product(self, node: Node, varies: list[bool]) -> bool:
        """Whether it multiplies rows or a vector by one matrix, to a result that is not vast."""
        a, b = node.inputs[:2]
        if node.op == "Gemm":
            fits = not any(varies[1:]) and not node.attributes.get("transA")
            fits = fits and all(c is None or len(c.shape) < 2 for c in node.inputs[2:])
            inner, width = b.shape[:: -1 if node.attributes.get("transB") else 1]
        elif not varies[1]:
            fits, inner, width = len(b.shape) <= 2, b.shape[0], math.prod(b.shape[1:])
        else:
            fits = not varies[0] and (len(a.shape), len(b.shape)) == (2, 1)
            inner, width = a.shape[-1], a.shape[0]
        if isinstance(inner, int) and isinstance(width, int):
            is_kept = any(item.shape[-1:] == (width,) for item, _ in self.loop.scans)
            return fits and (is_kept or width <= max(_SMALL, inner * _MOST_WIDENING))
        return fits

    def lookup(self, node: Node) -> Callable[[Node], list[Tensor]] | None:
        return self.gathered if node.inputs[0] not in self.own else None

    def like(
        self, node: Node, inputs: Sequence[Tensor | Value | None], **changed: int
    ) -> list[Tensor]:
        count = symbolic(self.count)
        types = [Type(value.dtype, (count, *value.shape)) for value in node.outputs]
        operands = [x.value if isinstance(x, Tensor) else x for x in inputs]
        return [*map(Tensor, current().emit(node.op, operands, types, **node.attributes | changed))]

    def elementwise(self, node: Node) -> list[Tensor]:
        rank = len(node.outputs[0].shape)
        return self.like(
            node,
            [
                ops.unsqueeze(self.stacks[x], range(1, 1 + rank - len(x.shape)))
                if x in self.own
                else x
                for x in node.inputs
            ],
        )

    def product(self, node: Node) -> list[Tensor]:
        a, b, *bias = node.inputs
        if b in self.own:
            node = Node("MatMul", [], {}, node.location, node.outputs)
            return self.like(node, [self.stacks[b], ops.transpose(Tensor(a))])
        x = self.stacks[a]
        if node.op == "MatMul":
            return self.like(node, [x, b])
        rows, width = nn.flatten(x, 2), node.outputs[0].shape[1]
        result = Type(x.dtype, (rows.dims[0], width))
        (y,) = current().emit("Gemm", [rows.value, b, *bias], [result], **node.attributes)
        return [ops.reshape(Tensor(y), [*x.shape[:2], ops.length(Tensor(y), 1)])]

    def gathered(self, node: Node) -> list[Tensor]:
        table, indices = Tensor(node.inputs[0]), self.stacks[node.inputs[1]]
        axis = node.attributes.get("axis", 0) % table.ndim
        if node.inputs[1] is self.loop.index and indices.dims[0] == table.dims[axis]:
            return [_first(table, axis)]
        rows = Type(table.dtype, (*table.dims[:axis], *indices.dims, *table.dims[axis + 1 :]))
        (y,) = current().emit("Gather", [table.value, indices.value], [rows], axis=axis)
        return [_first(Tensor(y), axis)]

    def with_axis(self, node: Node) -> list[Tensor]:
        x, *others = node.inputs
        axis = node.attributes.get("axis", _WITH_AXIS.get(node.op, 0))
        return self.like(node, [self.stacks[x], *others], axis=axis + (axis >= 0))

    def with_axes(self, node: Node) -> list[Tensor]:
        operands = [self.stacks[node.inputs[0]], *node.inputs[1:]]
        axes = node.inputs[_WITH_AXES[node.op]].const
        operands[_WITH_AXES[node.op]] = current().constant(axes + (axes >= 0))
        return self.like(node, operands)

    def rearranged(self, node: Node) -> list[Tensor]:
        x = self.stacks[node.inputs[0]]
        if node.op == "Transpose":
            return [ops.transpose(x, [0, *(axis + 1 for axis in node.attributes["perm"])])]
        count, *shape = x.shape
        if node.op == "Flatten":
            axis = node.attributes["axis"]
            return [ops.reshape(x, [count, math.prod(shape[:axis]), math.prod(shape[axis:])])]
        target = ops.concat([ops.int_vector([count]), Tensor(node.inputs[1])], 0)
        return self.like(node, [x, target])

    def joined(self, node: Node) -> list[Tensor]:
        axis = node.attributes["axis"]
        parts = [self.stacks[x] if x in self.own else self.stack(x) for x in node.inputs]
        return self.like(node, parts, axis=axis + (axis >= 0))

    def checked(self, node: Node) -> list[Tensor]:
        value, failed = (self.stacks[x] if x in self.own else self.stack(x) for x in node.inputs)
        return self.like(
            node, [value, ops.compare("Greater", ops.length(ops.nonzero(failed), 1), 0)]
        )


def _first(x: Tensor, axis: int) -> Tensor:
    return ops.transpose(x, [axis, *(other for other in range(x.ndim) if other != axis)])
