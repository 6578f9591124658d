"""Fills a table by its anti-diagonals, whose cells do not wait for one another.

    for i in range(n):                             for d in range(n + m - 1):
        for j in range(m):                             for j in the columns that d crosses:
            t[i, j] = f(t[i - 1, j], t[i, j - 1])          s[d, j] = f(s[d - 1, j], s[d - 1, j - 1])

`s` is `t` with each column moved down by its number, so that a diagonal is a row. The later passes
then carry the last rows of `s`, and vectorise the inner loop. A cell may read those above and to
the left, which come before it in both orders, and those below and to the right, which come after.

The loops as they were stay, for small tables and for indices that are out of range or negative.
"""

from __future__ import annotations

import dataclasses
import functools
import operator

from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import INT64, Graph, Node, Value
from ch2o.graph.rewriting import Walk, substitute
from ch2o.graph.sizes import Dim
from ch2o.optimize.cloning import copied
from ch2o.optimize.loops.independence import Independence
from ch2o.optimize.loops.places import scalars_of
from ch2o.optimize.loops.versions import versions
from ch2o.optimize.rules import cone, extending, keep, shared_type
from ch2o.optimize.sizes_in_scope import computed, in_sight
from ch2o.tensor import Int, Tensor, control, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.indexing import set_item

_SHORTEST = 8  # cells; a diagonal costs about as much as so many done one by one
_WIDEST = 2048  # columns, unless there are rows to match: the moved table has `m * m` more cells
_FARTHEST = 3


def go_by_diagonals(node: Node) -> list[Value] | None:
    if node.op != "Loop" or _Nest.of(Loop(node)) is None:
        return None
    nest, fast = _Nest.of(Loop(copied(node))), Graph()
    if nest is None or not nest.has_independent_cells():
        return None
    fits = nest.fits()
    if current().truth(fits.value) is False:
        return None
    with current().inside(Scope(fast)):
        fast.outputs = nest.by_diagonals()
    types = [shared_type(value) for value in node.outputs]
    return control.emit_if(fits.value, fast, Graph([], [node], list(node.outputs)), types)


@dataclasses.dataclass
class _Table:
    """Pairs are for the outer loop and the inner one."""

    versions: list[Value]
    axes: tuple[int, ...]
    steps: tuple[int, ...]
    first: tuple[Dim, ...]  # the cell that is written first
    offsets: dict[Node, tuple[int, ...]]  # in trips, of each read and write from the written cell

    def margins(self, level: int) -> tuple[int, int]:
        """How far the reads go before the written cells, and after them."""
        distances = [offset[level] for offset in self.offsets.values()]
        return -min(distances), max(distances)

    def extent(self, level: int, trips: Int) -> tuple[Int, Int]:
        """The start and the stop, in the array, of all that is read or written."""
        (before, after), first = self.margins(level), computed(self.first[level])
        if self.steps[level] == 1:
            return first - before, first + trips + after
        return first - trips - after + 1, first + before + 1

    def oriented(self, block: Tensor) -> Tensor:
        """Reverse the axes on which the loops go down."""
        for axis, step in zip(self.axes, self.steps):
            block = ops.slice_axis(block, axis, None, None, step)
        return block


@dataclasses.dataclass
class _Nest:
    outer: Loop
    inner: Loop
    tables: list[_Table]

    @staticmethod
    def of(outer: Loop) -> _Nest | None:
        loops = [Loop(node) for node in outer.body.walk() if node.op == "Loop"]
        if len(loops) != 1 or outer.body.nodes[-1] is not (inner := loops[0]).node:
            return None
        if not all(x.is_counted() and x.enter is None and not x.scans for x in (outer, inner)):
            return None
        passed = {(each.start, each.final) for each in inner.carried}
        if passed != {(each.top, each.end) for each in outer.carried}:
            return None
        tops = set(outer.body.inputs[2:])
        reads = [x for node in outer.body.nodes[:-1] for x in node.reads()] + inner.body.captures()
        if inner.trips in outer.own_values() or not tops.isdisjoint(reads):
            return None
        by_start = {each.start: each for each in inner.carried}
        found = [_table(outer, inner, by_start[each.top]) for each in outer.carried]
        tables = [table for table in found if table is not None]
        waits = any(a == 0 and b < 0 for table in tables for a, b in table.offsets.values())
        is_whole = len(tables) == len(inner.carried) == len(outer.carried)
        return _Nest(outer, inner, tables) if waits and is_whole else None

    @property
    def trips(self) -> list[Tensor]:
        return [Tensor(loop.node.inputs[0]) for loop in (self.outer, self.inner)]

    def has_independent_cells(self) -> bool:
        """Move the outer loop's own work inside, and ask whether the inner one will vectorise."""
        self.inner.body.nodes[:0] = self.outer.body.nodes[:-1]
        del self.outer.body.nodes[:-1]
        accesses = [node for table in self.tables for node in table.offsets]
        reads = [node.outputs[0] for node in accesses if node.op == "Gather"]
        known = Independence(self.inner, given=[self.outer.index, *reads])
        return known.suffices([node.inputs[2] for node in accesses if node.op == "ScatterND"])

    def fits(self) -> Tensor:
        n, m = self.trips
        tests = [n >= _SHORTEST, m >= _SHORTEST, (m <= _WIDEST) | (m // 4 <= n)]
        for table, carried in zip(self.tables, self.outer.carried):
            for level, axis in enumerate(table.axes):
                start, stop = map(as_tensor, table.extent(level, self.trips[level]))
                length = ops.length(Tensor(carried.start), axis)
                tests += [start >= 0, start <= stop, stop <= length]
        return functools.reduce(operator.and_, tests)

    def by_diagonals(self) -> list[Value]:
        trips, arrays = self.trips, [Tensor(each.start) for each in self.outer.carried]
        regions, shapes = [], []
        for position, (table, array) in enumerate(zip(self.tables, arrays)):
            cuts = {
                axis: table.extent(level, trips[level]) for level, axis in enumerate(table.axes)
            }
            regions.append(tuple(slice(*cuts[axis]) for axis in (0, 1)))
            columns = ops.transpose(table.oriented(array[regions[-1]]), table.axes[::-1])
            shapes.append(columns.shape)
            moved, carried = _sheared(columns).value, self.outer.carried[position]
            self.outer.node.inputs[2 + position] = moved
            for version in [*table.versions, carried.top, carried.end, carried.final]:
                version.shape = moved.shape
        self.renumber(*trips)
        keep(self.outer.node)
        results = []
        for i, (table, array) in enumerate(zip(self.tables, arrays)):
            columns = _unsheared(Tensor(self.outer.carried[i].final), *shapes[i])
            block = table.oriented(ops.transpose(columns, table.axes[::-1]))
            results.append(set_item(array, regions[i], block).value)
        return results

    def renumber(self, n: Tensor, m: Tensor) -> None:
        outer, inner = self.outer, self.inner
        diagonal, place, i, j = control.Body().index, control.Body().index, outer.index, inner.index
        outer.node.inputs[0] = (n + m - 1).value
        outer.body.inputs[0], inner.body.inputs[0] = diagonal.value, place.value
        with extending(outer.body, at_start=True):
            first = ops.maximum(diagonal - n + 1, 0)
            inner.node.inputs[0] = (ops.minimum(diagonal + 1, m) - first).value
        with extending(inner.body, at_start=True):
            column = first + place
            row = diagonal - column
        substitute(inner.body, {i: row.value, j: column.value})
        owners = {node: table for table in self.tables for node in table.offsets}

        def moved(node: Node) -> list[Value] | None:
            if (table := owners.get(node)) is None:
                return None
            down, across = (x + table.margins(k)[0] for k, x in enumerate(table.offsets[node]))
            cell = [diagonal + (down + across), column + across]
            if node.op == "ScatterND":
                node.inputs[1] = ops.int_vector(cell).value
                return None
            array = Tensor(node.inputs[0].node.inputs[0])
            return [ops.take(ops.take(array, cell[0], 0), cell[1], 0).value]

        Walk(moved).graph(inner.body, inner.node)


def _sheared(columns: Tensor) -> Tensor:
    """A table from its columns. Read at a length shorter by one, each starts a place later."""
    count, length = columns.shape
    flat = ops.reshape(ops.pad(columns, [(0, 0), (0, count)]), [count * (length + count)])
    diagonals = ops.maximum(length + count - 1, 0)
    return ops.transpose(ops.reshape(flat[: count * diagonals], [count, diagonals]))


def _unsheared(table: Tensor, count: Int, length: Int) -> Tensor:
    flat = ops.pad(ops.reshape(ops.transpose(table), [table.size]), [(0, count)])
    return ops.reshape(flat, [count, length + count])[:, :length]


def _table(outer: Loop, inner: Loop, carried: Carried) -> _Table | None:
    cells: dict[Node, list[Value]] = {}

    def visit(node: Node, is_whole: dict[Value, bool]) -> bool:
        source, index = node.inputs[0], node.inputs[1:2]
        if source not in is_whole or any(value in is_whole for value in node.inputs[1:]):
            return False
        if node.op == "ScatterND":
            cells[node], is_whole[node.outputs[0]] = scalars_of(index[0]) or [], True
            return is_whole[source] and not node.attributes.get("reduction")
        if node.op != "Gather" or node.attributes.get("axis") or index[0].shape:
            return False
        if is_whole[source]:
            is_whole[node.outputs[0]] = False
        elif row := source.made_by("Gather"):
            cells[node] = [row.inputs[1], *index]
        return is_whole[source] or node in cells

    shape = carried.start.shape
    if carried.top.sequence or len(shape) != 2 or not all(map(in_sight, shape)):
        return None
    if (found := versions(inner, carried, True, visit)) is None:
        return None
    nodes = {node: i for i, node in enumerate(outer.body.walk())}
    for cell in cells.values():
        checked = any(node.op == "Checked" for x in cell for node in cone(x, nodes))
        if checked or [x.dtype for x in cell] != [INT64, INT64]:
            return None
    places = {node: [x.as_size() for x in cell] for node, cell in cells.items()}
    return _with_offsets([x for x in found if found[x]], places, (outer, inner))


def _with_offsets(
    whole: list[Value], places: dict[Node, list[Dim]], loops: tuple[Loop, Loop]
) -> _Table | None:
    writes = [place for node, place in places.items() if node.op == "ScatterND"]
    if not writes or any(place != writes[0] for place in writes):
        return None
    moves = [
        (axis, step, first, loop.node)
        for loop in loops
        for axis, dim in enumerate(writes[0])
        for step in (1, -1)
        if in_sight(first := dim - loop.index.as_size() * step)
    ]
    if len(moves) != 2 or moves[0][0] == moves[1][0] or moves[0][3] is moves[1][3]:
        return None
    axes, steps, firsts, _ = zip(*moves)
    offsets: dict[Node, tuple[int, ...]] = {}
    for node, place in places.items():
        a, b = ((place[axis] - writes[0][axis]) * step for axis, step in zip(axes, steps))
        if not (isinstance(a, int) and isinstance(b, int)) or a * b < 0:
            return None
        offsets[node] = a, b
    is_near = all(abs(x) <= _FARTHEST for offset in offsets.values() for x in offset)
    return _Table(whole, axes, steps, firsts, offsets) if is_near else None
