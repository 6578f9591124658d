"""Carries only the rows of an array that a loop is working on, and joins them once after it.

    for i in range(n):                         above = table[0]
        for j in range(m):                     for i in range(n):
            table[i + 1, j] = table[i, j]          row = table[i + 1]
                                                   for j in range(m):
                                                       row[j] = above[j]
                                                   above = row             # and a scan output
                                               table = concatenate([table[:1], rows])

The inner loop now goes through `row` in the same way, and gets its turn later. `row_accesses` says
which loops fit. If that depends on the run, the loop as it was stays beside the new one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ch2o.errors import ShapeMismatch
from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.rewriting import Substitution, needed
from ch2o.graph.sizes import Dim
from ch2o.optimize.cloning import copied
from ch2o.optimize.loops.editing import is_entered, stacked, without_trips
from ch2o.optimize.loops.places import scalars_of
from ch2o.optimize.loops.progressions import Span
from ch2o.optimize.loops.row_accesses import Accesses, row_accesses
from ch2o.optimize.rules import extending, keep, shared_type
from ch2o.optimize.sizes_in_scope import computed, note_sizes
from ch2o.tensor import Tensor, control, ops
from ch2o.tensor.core import as_tensor, node

import numpy as np


def find_rows(loop: Loop, carried: Carried) -> Accesses | None:
    if loop.trips is None or carried.top.sequence:
        return None
    span = Span(loop)
    found = (row_accesses(loop, carried, axis, span) for axis in range(len(carried.top.shape)))
    return next(filter(None, found), None)


def carry_rows(loop: Loop, arrays: Sequence[Accesses]) -> tuple[list[Value], Graph] | None:
    """Emit what stands for a loop. Gives its results, and the branch for the unusual runs."""
    builder, span = current(), Span(loop)
    usual, trips = as_tensor(True), Tensor(loop.node.inputs[0])
    for each in arrays:
        holds, possible = each.conditions(span)
        usual &= holds
        if possible.const != np.True_:
            location, builder.location = builder.location, next(iter(each.rows)).location
            error = IndexError("an index in this loop is out of range")
            trips = as_tensor(ops.checked_size(trips, possible | ~is_entered(loop), error))
            builder.location = location
    if builder.truth(usual.value) is False:
        return None

    copy, fast = Loop(copied(loop.node)), Graph()
    copy.node.inputs[0] = trips.value
    entered, outputs = is_entered(copy), list(copy.node.outputs)
    with builder.inside(Scope(fast)):
        finishes, written = {}, []
        for final in [outputs[loop.node.outputs.index(each.carried.final)] for each in arrays]:
            if (accesses := find_rows(copy, copy.variable(final))) is None:
                return None
            splitter = _Splitter(accesses)
            finishes[final] = splitter.run()
            written += splitter.written
        if not needed([copy.node], copy.node.outputs).issuperset(written):
            return None  # a row is written over unread, and its failures would go with it
        keep(copy.node)
        fast.outputs = [finishes[x]() if x in finishes else x for x in outputs]

    types = [shared_type(value) for value in loop.node.outputs]
    if usual.const is not None:
        other = Graph(outputs=without_trips(loop))
    else:
        other = Graph(nodes=[loop.node], outputs=list(loop.node.outputs))
    return control.emit_if((entered & usual).value, fast, other, types), other


class _Splitter(Substitution):
    """Replaces each version of the array by the rows that are kept, in place."""

    def __init__(self, accesses: Accesses) -> None:
        super().__init__()
        self.of, self.loop, self.axis = accesses, accesses.loop, accesses.axis
        self.start, self.span = Tensor(accesses.carried.start), Span(accesses.loop)
        self.rows: dict[Value, dict[int, Tensor]] = {}
        self.trails: dict[Dim, Tensor] = {}  # the rows just before row 0, by their number
        self.written: list[Value] = []

    def run(self) -> Callable[[], Value]:
        """The result, called after the loop, gives the whole array."""
        loop, carried, (*older, newest) = self.loop, self.of.carried, self.of.kept
        starts = [self.before_loop(row) for row in older]
        tops = [Value(start.value.type) for start in starts]
        trails = {back: self.first_trail(back) for back, _ in self.of.trails.values()}
        self.trails = {back: Tensor(Value(start.value.type)) for back, start in trails.items()}

        def load() -> None:
            place = computed(self.of.place(newest, loop.index.as_size()))
            loaded = ops.take(self.start, place, self.axis)
            self.rows[carried.top] = dict(zip(self.of.kept, [*map(Tensor, tops), loaded]))

        (ends,) = self.graph(loop.body, load).values()
        loop.set_parts([each for each in loop.carried if each.top is not carried.top], loop.scans)
        finals = [loop.carry(x.value, top, end) for x, top, end in zip(starts, tops, ends[1:])]
        for final, top in zip(finals, tops):
            final.shape = top.shape
        finished = ends[self.of.kept.index(0)]
        for back, trail in self.trails.items():
            with extending(loop.body):
                parts = [
                    ops.slice_axis(trail, self.axis, 1, None),
                    ops.unsqueeze(Tensor(finished), self.axis),
                ]
                moved = node("Concat", parts, trail.value.type, axis=self.axis)
            loop.carry(trails[back].value, trail.value, moved.value)
        done = stacked(loop, finished)
        return lambda: self.joined(done, finals[self.of.kept.index(0) :])

    def before_loop(self, row: int) -> Tensor:
        """A row that lies outside the array is never read, so any other may stand for it."""
        place, length = computed(self.of.place(row)), computed(self.of.length)
        if not self.span.proves(self.of.place(row) + 1, self.of.length):
            place = ops.minimum(place, length - 1)
        return ops.take(self.start, place, self.axis)

    def first_trail(self, back: Dim) -> Tensor:
        """The rows just before the first that is written."""
        return ops.take(
            self.start, computed(self.of.place(-back)) + ops.arange(0, computed(back)), self.axis
        )

    def joined(self, done: Tensor, unfinished: list[Value]) -> Value:
        rest = [size for axis, size in enumerate(self.start.shape) if axis != self.axis]
        rows = ops.reshape(done, [ops.length(done, 0), *rest])
        rows = ops.concat([rows, *(ops.unsqueeze(Tensor(x), 0) for x in unfinished)], 0)
        count, first = ops.length(rows, 0), computed(self.of.origin.first)
        if self.of.origin.step == -1:
            rows, first = ops.slice_axis(rows, 0, None, None, -1), first + 1 - count
        order = list(range(1, rows.ndim))
        parts = [ops.transpose(rows, [*order[: self.axis], 0, *order[self.axis :]])]
        if not self.span.proves(ops.dim_of(first), 0):
            parts.insert(0, ops.slice_axis(self.start, self.axis, None, first))
        covers = self.loop.is_counted() and self.span.proves(
            self.of.length - 1, self.of.place(self.of.kept[-1], self.span.last)
        )
        if not covers or self.of.origin.step == -1:
            parts.append(ops.slice_axis(self.start, self.axis, first + count, None))
        if len(parts) == 1:
            return ops.reshape(parts[0], self.start.shape).value
        return node("Concat", parts, self.start.value.type, axis=self.axis).value

    def graph(
        self, graph: Graph, begin: Callable[[], None] | None = None
    ) -> dict[int, list[Value]]:
        """Gives the rows of the outputs that are versions, by their positions."""
        builder, layouts = current(), self.of.layouts
        nodes, graph.nodes, location = graph.nodes, [], builder.location
        with builder.inside(Scope(graph)):
            for value in graph.inputs:
                self.refine(value)
                note_sizes(value)
            if begin is not None:
                begin()
            for each in nodes:
                builder.location = each.location
                each.inputs = [self.replaced.get(value, value) for value in each.inputs]
                self.node(each)
            builder.location = location
            graph.outputs = [self.replaced.get(value, value) for value in graph.outputs]
            return {i: self.kept_rows(x) for i, x in enumerate(graph.outputs) if x in layouts}

    def node(self, node: Node) -> None:
        if node.op == "If":
            self.branches(node)
        elif node.op == "Loop":
            self.inner_loop(Loop(node))
        elif node in self.of.places:
            return self.write(node) if node.op == "ScatterND" else self.read(node)
        elif node.outputs and node.outputs[0] in self.of.layouts:
            return None  # a view, which is taken of each row that is asked for
        else:
            for subgraph in node.subgraphs:
                self.apply(subgraph)
        for value in node.outputs:
            self.refine(value)
        return keep(node)

    def branches(self, node: Node) -> None:
        for branch in node.subgraphs:
            ends = self.graph(branch)
            branch.outputs = [x for i, x in enumerate(branch.outputs) if i not in ends]
            branch.outputs += [row for rows in ends.values() for row in rows]
        arrays = [x for x in node.outputs if x in self.of.layouts]
        node.outputs = [x for x in node.outputs if x not in arrays]
        node.outputs += [row for array in arrays for row in self.new_rows(array, node)]

    def inner_loop(self, loop: Loop) -> None:
        arrays = [each for each in loop.carried if each.top in self.of.layouts]
        starts = [self.kept_rows(each.start) for each in arrays]
        tops = [self.new_rows(each.top, None) for each in arrays]
        ends = self.graph(loop.body).values()
        carried = [each for each in loop.carried if each.top not in self.of.layouts]
        for each, *parts in zip(arrays, starts, tops, ends, strict=True):
            carried += map(Carried, *parts, self.new_rows(each.final, loop.node))
        loop.set_parts(carried, loop.scans)

    def new_rows(self, version: Value, node: Node | None) -> list[Value]:
        dims = [self.start.dims[axis] for axis in self.of.layouts[version] if axis != self.axis]
        rows = [Value(version.type._replace(shape=tuple(dims)), node) for _ in self.of.kept]
        self.rows[version] = dict(zip(self.of.kept, map(Tensor, rows)))
        return rows

    def kept_rows(self, version: Value) -> list[Value]:
        return [self.row(version, row).value for row in self.of.kept]

    def row(self, version: Value, row: int) -> Tensor:
        if version in self.rows:
            return self.rows[version][row]
        assert version.node is not None
        return self.viewed(version, self.row(version.node.inputs[0], row), {self.axis})

    def as_in(self, version: Value, array: Tensor, absent: set[int]) -> Tensor:
        """Lay some of the array out as a version is. It lacks the axes that are `absent`."""
        if version in self.rows or version.node is None:
            order = [axis for axis in self.of.layouts[version] if axis not in absent]
            return ops.transpose(array, [sorted(order).index(axis) for axis in order])
        return self.viewed(version, self.as_in(version.node.inputs[0], array, absent), absent)

    def viewed(self, version: Value, x: Tensor, absent: set[int]) -> Tensor:
        """Do to `x` the transpose or the lookup that gave a version."""
        assert version.node is not None
        source, *index = version.node.inputs
        before, after = (
            [a for a in self.of.layouts[y] if a not in absent] for y in (source, version)
        )
        if not index:
            return ops.transpose(x, [before.index(axis) for axis in after])
        (taken,) = set(before) - set(after)
        return ops.take(x, Tensor(index[0]), before.index(taken))

    def read(self, node: Node) -> None:
        version, index = node.inputs[0], Tensor(node.inputs[1])
        number = self.of.rows.get(node)
        if number is not None:
            row = self.row(version, number)
        elif node.op == "Slice":
            back, count = self.of.trails[node]
            rows = self.trails[back]
            rows = rows if count == back else ops.slice_axis(rows, self.axis, 0, computed(count))
            row = self.as_in(version, rows, set())
        elif node in self.of.trails:
            oldest = ops.take(self.trails[self.of.trails[node][0]], 0, self.axis)
            row = self.as_in(version, oldest, {self.axis})
        else:
            row = self.as_in(version, ops.take(self.start, index, self.axis), {self.axis})
        if number is not None and number < 0 and self.of.origin.step == -1:
            if not self.span.proves(self.of.place(number) + 1, self.of.length):
                if current().scope.graph is not self.loop.body:  # else it is checked before
                    inside = index < computed(self.of.length)
                    row = ops.checked(row, inside, IndexError("an index is out of range"))
        self.add(node.outputs[0], row.value)

    def write(self, scatter: Node) -> None:
        version, place, update = scatter.inputs
        rows = {row: self.row(version, row) for row in self.of.kept}
        number, reduction = self.of.rows[scatter], scatter.attributes.get("reduction")
        indices = [*map(Tensor, scalars_of(place) or [])]
        del indices[self.of.layouts[version].index(self.axis)]
        if indices:
            new = ops.scatter_nd(rows[number], ops.int_vector(indices), Tensor(update), reduction)
        else:
            new = _shaped_like(Tensor(update), rows[number])
            new = rows[number] + new if reduction else new
        self.rows[scatter.outputs[0]] = rows | {number: new}
        if new.const is None:
            self.written.append(new.value)


def _shaped_like(update: Tensor, row: Tensor) -> Tensor:
    """The update, which must have the row's shape, as `ScatterND` demands."""
    if update.dims == row.dims:
        return update
    shape, fits = [*map(computed, row.dims)], as_tensor(True)
    for have, wanted in zip(update.shape, shape, strict=True):
        fits &= ops.compare("Equal", have, wanted)
    target = ops.checked(ops.int_vector(shape), fits, ShapeMismatch("the row does not fit"))
    return node("Reshape", [update, target], row.value.type, allowzero=1)
