"""Keeps a tensor from every trip of a loop that is already built.

If its shape is the same on all trips, the loop stacks it, and a trip's value is one row. Otherwise
the loop collects it flattened, and stacks its shapes:

    values    [1, 2]  [3]  [4, 5, 6]          data    [1, 2, 3, 4, 5, 6]
                                              shapes  [[2], [1], [3]]
                                              ends    [0, 2, 3, 6]

Trip `i` is then `data[ends[i] : ends[i + 1]]`, reshaped to `shapes[i]`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from ch2o.autodiff.sweep import appending_to
from ch2o.graph.control import Loop
from ch2o.graph.ir import INT64, Graph, Type, Value
from ch2o.graph.rewriting import defined_in, mentions
from ch2o.tensor import Int, Tensor, TensorList, ops
from ch2o.tensor.core import as_tensor, node

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Tape:
    """The values of all trips: stacked or, if their shapes may differ, flattened and joined."""

    data: Tensor
    shapes: Tensor | None = None
    ends: Tensor | None = None  # 0, and then where each trip's elements end

    def at(self, trip: Tensor, of: Type) -> Tensor:
        if self.shapes is None or self.ends is None:
            return node("Gather", [self.data, trip], of, axis=0)
        start, stop = (ops.take(self.ends, ops.unsqueeze(i, 0), 0) for i in (trip, trip + 1))
        flat = node("Slice", [self.data, start, stop], Type(of.dtype, (None,)))
        return node("Reshape", [flat, ops.take(self.shapes, trip, 0)], of, allowzero=1)

    def joined(self, row: list[Int]) -> Tensor:
        """The trips' values joined on their first axis. Their other axes have the sizes `row`."""
        if self.shapes is None:
            count = ops.length(self.data, 0) * ops.length(self.data, 1)
        else:
            count = ops.reduce("Sum", ops.take(self.shapes, 0, 1))
        result = Type(self.data.dtype, (None, *map(ops.dim_of, row)))
        return node("Reshape", [self.data, ops.int_vector([count, *row])], result, allowzero=1)


class Recorder:
    """Adds results to a loop of the graph `home`."""

    def __init__(self, loop: Loop, home: Graph) -> None:
        self.loop, self.body, self.home = loop, loop.body, home

    @functools.cached_property
    def _inner(self) -> set[Value]:
        """Read at the first recording, after the body has gained its own subgraphs' tapes."""
        return defined_in(self.body)

    def trips(self) -> Int:
        """How many trips the loop made."""
        loop = self.loop
        if loop.trips is not None and loop.enter is None and loop.repeat is None:
            return ops.maximum(Tensor(loop.trips), 0)
        index = Tensor(loop.index)
        return Tensor(self._carry(as_tensor(0).value, Type(INT64, ()), lambda _: (index + 1).value))

    def record(self, value: Value) -> Tape:
        if not any(mentions(dim, self._inner) for dim in value.shape):
            return Tape(Tensor(self.loop.scan(value)))
        with appending_to(self.body):
            shape = node("Shape", [value], Type(INT64, (len(value.shape),)))
            flat = node("Reshape", [value, ops.int_vector([-1])], Type(value.dtype, (None,)))
        pieces = Type(value.dtype, (None,), sequence=True)
        start = self._before(lambda: TensorList.of([as_tensor(np.zeros(0, value.dtype))]).value)
        kept = self._carry(start, pieces, lambda so_far: TensorList(so_far, 0).insert(flat).value)
        shapes = Tensor(self.loop.scan(shape.value))
        with appending_to(self.home):
            data = TensorList(kept, 0).concat()
        counts = ops.reduce("Prod", shapes, 1)
        return Tape(data, shapes, ops.cumsum(ops.concat([np.zeros(1, INT64), counts], 0), 0))

    def _before(self, build: Callable[[], Value]) -> Value:
        prelude = Graph()
        with appending_to(prelude):
            value = build()
        place = self.home.nodes.index(self.loop.node)
        self.home.nodes[place:place] = prelude.nodes
        return value

    def _carry(self, start: Value, of: Type, step: Callable[[Value], Value]) -> Value:
        top = Value(of)
        self.body.inputs.append(top)
        with appending_to(self.body):
            end = step(top)
        return self.loop.carry(start, top, end)
