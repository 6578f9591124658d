"""Replaces a loop whose trips are independent by operations on all its trips at once.

    for i in range(n):                   v = x[arange(n)]
        if x[i] > 0:                     terms = zeros(n)
            total += log(x[i])           terms[v > 0] = log(v[v > 0])
                                         total = cumsum([total, *terms])[-1]

`independence` says which loops fit. A branch is computed only for the trips that take it, so it
fails only where they would, and a running sum adds in the loop's order. If all trips at once could
take far more memory than the loop's operands and results, a block of them is done at a time,
and trips that are large in themselves are left as they are.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from ch2o.graph import sizes
from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Carried, Loop, branches
from ch2o.graph.ir import INT64, Graph, Node, Value
from ch2o.graph.operators import is_fixed
from ch2o.optimize.cloning import copied
from ch2o.optimize.loops.all_trips import is_modest
from ch2o.optimize.loops.blocks import in_blocks
from ch2o.optimize.loops.editing import most_trips
from ch2o.optimize.loops.forms import Batch, form_of, repeated
from ch2o.optimize.loops.independence import Additions, Independence, Recurrence
from ch2o.optimize.loops.progressions import Span
from ch2o.optimize.rules import cone, shared_type
from ch2o.optimize.sizes_in_scope import computed_shape, in_sight
from ch2o.tensor import Int, Tensor, control, ops
from ch2o.tensor.core import as_tensor, symbolic
from ch2o.tensor.scans import running_extreme

import numpy as np

_BLOCK = 2**16  # elements in the largest of a block's values, which then stay in the cache
_BUSY = 2048  # elements; a trip with so many spends its time on them, and not on its nodes
_FEW = 16  # elements a trip


def vectorised(loop: Loop) -> list[Value] | None:
    """Emit what stands for a counted loop that is entered, and give its results."""
    if not (known := Independence(loop)).suffices(loop.body.outputs[1:]):
        return None
    if _fits_in_memory(known):
        return _all_at_once(loop)
    shapes = dict.fromkeys(x.shape for x, varies in known.varies.items() if varies)
    if any(node.op in ("Gemm", "MatMul") and is_fixed(node.inputs[1]) for node in loop.body.walk()):
        return None  # `batching` multiplies by weights once, and near enough for them to be packed
    if not all(in_sight(dim) for shape in shapes for dim in shape):
        return None
    counts = (math.prod(computed_shape(shape)) for shape in shapes)
    largest = functools.reduce(ops.maximum, counts, as_tensor(1))
    pays, size = largest <= _BUSY, ops.maximum(ops.floor_divide(_BLOCK, largest), 1)
    if (truth := current().truth(pays.value)) is not None:
        return in_blocks(loop, size, _all_at_once) if truth else None
    blocks, types = Graph(), [shared_type(value) for value in loop.node.outputs]
    with current().inside(Scope(blocks)):
        blocks.outputs = in_blocks(Loop(copied(loop.node)), size, _all_at_once)
    as_it_was = Graph([], [loop.node], list(loop.node.outputs))
    return control.emit_if(pays.value, blocks, as_it_was, types)


def _fits_in_memory(known: Independence) -> bool:
    """Whether a tensor has room for each trip, and no value is much larger than such a one."""
    loop, span = known.loop, Span(known.loop)
    is_bounded, stored = bool(loop.scans), [sizes.product(item.shape) for item, _ in loop.scans]
    for node in loop.body.walk():
        varies = known.differences(node)
        if node.op == "Gather" and varies == [False, True] and _sweeps(node.inputs[1], span):
            is_bounded |= node in loop.body.nodes
            continue
        given = [sizes.product(x.shape) for x, differs in zip(node.operands, varies) if differs]
        for size in [sizes.product(x.shape) for x in node.outputs if known.varies.get(x)]:
            if size in stored or any(sizes.at_most(size, most) for most in (_FEW, sum(given))):
                continue
            looks_up = node.op in ("Gather", "GatherND") and varies[1]
            if isinstance(size, int) or looks_up or not is_modest(loop, node, varies):
                return False
    return is_bounded and not any(top.shape for top in known.recurrences)


def _sweeps(index: Value, span: Span) -> bool:
    """Whether it differs on each trip, so that the rows it takes are no more than the table."""
    moves = index.dtype == INT64 and not index.shape and span.progression(index.as_size())
    return bool(moves and isinstance(moves.step, int) and moves.step)


def _all_at_once(loop: Loop) -> list[Value]:
    known, count = Independence(loop), most_trips(loop)
    trips = _Trips(known, loop.body, count, {loop.index: ops.arange(0, count)})
    variables = {each.top: each for each in loop.carried}
    for top, recurrence in known.recurrences.items():
        history = _history(trips, variables[top], recurrence)
        trips.found[top] = _window(history, 0, count)
        if recurrence.kind != "replaced" and top not in known.checks_sum:
            trips.found[variables[top].end] = _window(history, 1, count)
    trips.check()
    finals = [ops.take(trips.stack(each.end), -1, 0) for each in loop.carried]
    return [x.value for x in finals + [trips.stack(item) for item, _ in loop.scans]]


def _window(history: Tensor, first: int, count: Int) -> Tensor:
    part = ops.slice_axis(history, 0, first, count + first)
    if part.const is None and part.value is not history.value:
        part.value.shape = (symbolic(count), *history.dims[1:])
    return part


def _history(trips: _Trips, carried: Carried, how: Recurrence) -> Tensor:
    """A variable's values before each trip, and after the last."""
    start = ops.unsqueeze(Tensor(carried.start), 0)
    if how.kind == "replaced":
        return ops.concat([start, trips.stack(carried.end)], 0)
    if how.kind == "summed":
        return _running_sum(trips, carried, start, how.turns)
    if how.candidate is not None:
        values = trips.stack(how.candidate)
        changes = _records(start, values, how.rises, trips.count)
    else:
        assert how.condition is not None
        values = _from_nothing(trips, carried, {})
        changes = trips.stack(how.condition) if how.truth else ~trips.stack(how.condition)
    table = ops.concat([start, ops.take(values, _places(changes), 0)], 0)
    latest = ops.cumsum(ops.concat([np.zeros(1, INT64), ops.cast(changes, INT64)], 0), 0)
    return ops.take(table, latest, 0)


def _from_nothing(trips: _Trips, carried: Carried, skipped: Additions) -> Tensor:
    """What each trip makes of a variable that is -0.0, which changes no term, not even a zero."""
    start = Tensor(carried.start)
    given = trips.found | {carried.top: ops.full([trips.count, *start.shape], -0.0, start.dtype)}
    return _Trips(trips.known, trips.graph, trips.count, given, Tensor, skipped).stack(carried.end)


def _running_sum(
    trips: _Trips, carried: Carried, start: Tensor, turns: Sequence[Additions]
) -> Tensor:
    """Each term is added by itself, since `(x + a) + b` does not round as `x + (a + b)` does."""
    terms = [
        _from_nothing(trips, carried, {n: x for t in turns if t is not turn for n, x in t.items()})
        for turn in turns
    ]
    if len(terms) == 1:
        return ops.cumsum(ops.concat([start, *terms], 0), 0)
    in_order = ops.reshape(ops.stack(terms, 1), [trips.count * len(terms), *start.shape[1:]])
    sums = ops.cumsum(ops.concat([start, in_order], 0), 0)
    return ops.slice_axis(sums, 0, None, None, len(terms))


def _records(start: Tensor, values: Tensor, rises: bool, count: Int) -> Tensor:
    """Which values beat the start and all before them. NaN beats nothing, nor is it beaten."""
    rivals = values
    if values.dtype.kind == "f":
        rivals = ops.where(ops.unary("IsNaN", values), start, values)
    best = running_extreme("Max" if rises else "Min", ops.concat([start, rivals], 0), 0)
    return ops.compare("Greater" if rises else "Less", values, _window(best, 0, count))


def _places(mask: Tensor) -> Tensor:
    return ops.squeeze(ops.nonzero(mask), 0)


class _Trips:
    """One or more trips, which all run `graph`. Nodes are emitted on demand."""

    def __init__(
        self,
        known: Independence,
        graph: Graph,
        count: Int,
        found: dict[Value, Tensor],
        outer: Callable[[Value], Tensor] = Tensor,
        skipped: Additions | None = None,
    ) -> None:
        self.known, self.graph, self.count = known, graph, count
        self.found, self.outer, self.skipped = found, outer, skipped or {}
        self.order = {node: i for i, node in enumerate(graph.nodes)}
        self.pending, self.depth = dict(self.order), len(current().scopes) - 1

    def stack(self, value: Value) -> Tensor:
        x = self.get(value)
        return x if self.known.varies.get(value) else repeated(x, self.count)

    def get(self, value: Value) -> Tensor:
        """The stack of a value that differs between trips, and any other as it is."""
        if value not in self.found:
            with current().outside(self.depth):
                if value.node not in self.order:
                    self.found[value] = self.outer(value)
                elif value.node.op == "If":
                    self.found[value] = self.merged(value.node, value)
                else:
                    self.compute(value)
        return self.found[value]

    def compute(self, value: Value) -> None:
        """In order, so that a long chain of nodes needs no deep recursion."""
        for node in cone(value, self.pending):
            if node.op != "If" and self.pending.pop(node, None) is not None:
                self.found |= zip(node.outputs, self.emit(node), strict=True)

    def emit(self, node: Node) -> list[Tensor]:
        if node in self.skipped:
            return [self.get(self.skipped[node])]
        builder, varies = current(), self.known.differences(node)
        operands = [self.get(value) for value in node.operands]
        builder.location = node.location
        if node.op == "Shape" and varies[0]:
            part = slice(node.attributes.get("start"), node.attributes.get("end"))
            return [ops.int_vector(operands[0].shape[1:][part])]
        if any(varies) and (form := form_of(node, varies)):
            return form(Batch(node, self.count, operands, varies))
        given = (x.value for x in operands)
        inputs, types = [x and next(given) for x in node.inputs], map(shared_type, node.outputs)
        return [*map(Tensor, builder.emit(node.op, inputs, [*types], **node.attributes))]

    def check(self) -> list[Tensor]:
        for node in self.graph.nodes:
            if node.op == "Check":
                self.emit(node)
            elif node.contains("Check"):
                for side in (0, 1):
                    self.in_branch(node, side, lambda trips, _: trips.check(), [])
        return []

    def merged(self, node: Node, result: Value) -> Tensor:
        """A result of an `If`, on each trip."""
        ends = [branch.outputs[node.outputs.index(result)] for branch in branches(node)]
        if not self.known.varies.get(node.inputs[0]):
            sides = [functools.partial(self.whole_branch, *x) for x in zip(branches(node), ends)]
            return control.cond(self.get(node.inputs[0]), *sides)[0]
        passed = [end.node not in branch.nodes for end, branch in zip(ends, branches(node))]
        base = passed.index(True) if any(passed) else None
        if base is None:
            merged = ops.full([self.count, *computed_shape(ends[0].shape)], 0, result.dtype)
        else:
            merged = self.stack(ends[base])
        for side in {0, 1} - {base}:
            write = functools.partial(_written, merged, ends[side])
            (merged,) = self.in_branch(node, side, write, [merged])
        return merged

    def whole_branch(self, branch: Graph, end: Value) -> list[Tensor]:
        return [_Trips(self.known, branch, self.count, {}, self.get, self.skipped).stack(end)]

    def in_branch(
        self,
        node: Node,
        side: int,
        work: Callable[[_Trips, Tensor], list[Tensor]],
        otherwise: list[Tensor],
    ) -> list[Tensor]:
        """Do some work for the trips that take a branch, given their places, if there are any."""
        mask = self.stack(node.inputs[0])
        places = _places(~mask if side else mask)
        count = ops.length(places, 0)

        def of_these(value: Value) -> Tensor:
            x = self.get(value)
            return ops.take(x, places, 0) if self.known.varies.get(value) else x

        def taken() -> list[Tensor]:
            branch = branches(node)[side]
            return work(_Trips(self.known, branch, count, {}, of_these, self.skipped), places)

        if not otherwise and not any(n.op == "Check" for n in branches(node)[side].walk()):
            return []
        return control.cond(ops.compare("Greater", count, 0), taken, lambda: otherwise)


def _written(stack: Tensor, end: Value, trips: _Trips, places: Tensor) -> list[Tensor]:
    rows = trips.stack(end)
    spread = ops.broadcast_to(ops.unsqueeze(places, range(1, rows.ndim)), rows.shape)
    return [ops.scatter_elements(stack, spread, rows, 0)]
