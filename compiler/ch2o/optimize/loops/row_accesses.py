"""Finds the arrays that a loop goes through a row at a time, and when it is safe to say so.

A row is what one index on one axis selects. All writes must move along that axis together, by one
row a trip, in either direction. Rows are numbered in that direction, from the hindmost write:

    for t in range(n - 2, -1, -1):
        y[t] = y[t + 1] + y[t - 1]       row 0 is written, row -1 is read from an earlier trip, and
                                         row 1 is as it was before the loop

Going up, a read may also trail the writes by any distance, as `y[t - lag]` and `y[t - k : t]` do.
All that holds unless an index is out of range, or is negative and wraps around to a written row.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Iterable

from ch2o.graph import sizes
from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import INT64, Node, Value
from ch2o.graph.operators import is_unchecked
from ch2o.graph.sizes import Dim
from ch2o.optimize.loops.places import scalars_of
from ch2o.optimize.loops.progressions import Progression, Span
from ch2o.optimize.loops.versions import versions
from ch2o.optimize.rules import cone
from ch2o.optimize.sizes_in_scope import in_sight
from ch2o.tensor import Tensor
from ch2o.tensor.core import as_tensor

_MOST_ROWS = 8
Layout = tuple[int, ...]  # the array's axes that a version has, in its order


@dataclasses.dataclass
class Accesses:
    loop: Loop
    carried: Carried
    axis: int
    layouts: dict[Value, Layout]
    places: dict[Node, Progression]  # of each read and write
    origin: Progression  # of row 0
    rows: dict[Node, int]  # of the writes, and of the reads that may see one
    trails: dict[Node, tuple[Dim, Dim]]  # how far back a read starts, and how many rows it takes

    @property
    def length(self) -> Dim:
        length: Dim = self.carried.start.shape[self.axis]
        return length

    @property
    def kept(self) -> range:
        """The rows that a trip needs at hand."""
        return range(min(self.rows.values()), max(self.rows.values()) + 1)

    def place(self, row: Dim, trip: Dim = 0) -> Dim:
        return self.origin.at(trip + row)

    def conditions(self, span: Span) -> tuple[Tensor, Tensor]:
        """Whether the rows are as described, and whether a loop that is entered can succeed."""
        ahead, behind, rises = self.kept[-1], -self.kept[0], self.origin.step == 1
        low, high = (self.place(0), self.place(ahead, span.last))[:: 1 if rises else -1]
        usual = [span.test(0, low)]
        possible: list[Tensor] = []
        sure = [row for node, row in self.rows.items() if node in self.loop.body.nodes]
        reaches_high = ahead in sure and self.loop.is_counted() if rises else 0 in sure
        (possible if reaches_high else usual).append(span.test(high + 1, self.length))
        if not rises and sure and min(sure) < 0:
            possible.append(span.test(self.place(min(sure)) + 1, self.length))
        late = any(row < 0 and not self.is_first(node) for node, row in self.rows.items())
        if rises and behind + late > 1:  # what wraps around must land ahead of the writes
            wraps_ahead = span.test(behind + ahead + late, self.length)
            usual.append(span.test(behind, self.place(0)) | wraps_ahead)
        for back, count in self.trails.values():
            usual += [span.test(*pair) for pair in [(1, back), (back, self.place(0))]]
            usual += [span.test(*pair) for pair in [(0, count), (count, back)]]
        others = [node for node in self.places if node not in self.rows | self.trails]
        usual += [self.is_unwritten(span, node) for node in others]
        return _all(usual), _all(possible)

    def is_first(self, read: Node) -> bool:
        """Whether it comes before the trip's writes."""
        return read.inputs[0] is self.carried.top

    def is_unwritten(self, span: Span, read: Node) -> Tensor:
        """Whether a read stays ahead of the writes, or behind the first of them."""
        ends, lead = span.ends(self.places[read]), self.kept[-1] + (not self.is_first(read))

        def in_order(a: Dim, b: Dim) -> Tensor:
            return span.test(a, b) if self.origin.step == 1 else span.test(b, a)

        ahead = _all(in_order(self.place(lead, i), end) for i, end in zip((0, span.last), ends))
        behind = _all(in_order(end, self.place(-1)) for end in ends)
        return _all(span.test(0, end) for end in ends) & (ahead | behind)


def _all(conditions: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.and_, conditions, as_tensor(True))


def row_accesses(loop: Loop, carried: Carried, axis: int, span: Span) -> Accesses | None:
    indices: dict[Node, Value] = {}
    counts: dict[Node, Dim] = {}  # of the rows in each slice

    def visit(node: Node, layouts: dict[Value, Layout]) -> bool:
        layout = layouts.get(node.inputs[0])
        if layout is None or any(value in layouts for value in node.inputs[1:]):
            return False
        if node.op == "Transpose":
            layouts[node.outputs[0]] = tuple(layout[i] for i in node.attributes["perm"])
        elif node.op == "Gather" and not node.inputs[1].shape:
            taken = layout[node.attributes.get("axis", 0)]
            if taken == axis:
                indices[node] = node.inputs[1]
            else:
                layouts[node.outputs[0]] = tuple(each for each in layout if each != taken)
        elif node.op == "Slice" and len(node.inputs) == 4 and node.inputs[3].const is not None:
            bounds = [x for vector in node.inputs[1:3] for x in scalars_of(vector) or []]
            if len(bounds) != 2 or layout[int(node.inputs[3].const[0])] != axis:
                return False
            indices[node], counts[node] = bounds[0], bounds[1].as_size() - bounds[0].as_size()
            return in_sight(counts[node]) and is_unchecked(bounds[1])
        elif node.op == "ScatterND" and len(layout) == len(carried.top.shape):
            place = scalars_of(node.inputs[1]) or []
            if layout.index(axis) >= len(place):
                return False
            indices[node], layouts[node.outputs[0]] = place[layout.index(axis)], layout
            return node.attributes.get("reduction") in (None, "add")
        else:
            return False
        return True

    shape, rank = carried.start.shape, len(carried.start.shape)
    layouts = versions(loop, carried, tuple(range(rank)), visit)
    if layouts is None or not all(map(in_sight, shape)):
        return None
    if any(len(each) < rank and x.made_by("Gather") is None for x, each in layouts.items()):
        return None  # a part of the array, of which a branch or a loop would need the rows
    inner = {node: i for i, node in enumerate(loop.body.walk())}
    places = {}
    for node, index in indices.items():
        if index.dtype != INT64 or any(each.op == "Checked" for each in cone(index, inner)):
            return None
        dim = index.as_size()
        place = span.progression(dim + shape[axis] if sizes.at_most(dim, -1) else dim)
        if place is None:
            return None
        places[node] = place
    if (numbered := _numbered({n: x for n, x in places.items() if n not in counts})) is None:
        return None
    origin, rows = numbered
    trails = {
        node: (back, counts.get(node, 1))
        for node, place in places.items()
        if node not in rows and place.step == origin.step == 1
        if not sizes.at_most(back := origin.first - place.first, 0)
    }
    if not trails.keys() >= counts.keys():
        return None
    return Accesses(loop, carried, axis, layouts, places, origin, rows, trails)


def _numbered(places: dict[Node, Progression]) -> tuple[Progression, dict[Node, int]] | None:
    writes = [node for node in places if node.op == "ScatterND"]
    if not writes or (step := places[writes[0]].step) not in (1, -1):
        return None
    distances = {
        node: distance
        for node, place in places.items()
        if place.step == step
        and isinstance(distance := (place.first - places[writes[0]].first) * step, int)
    }
    if not distances.keys() >= set(writes):
        return None
    hindmost, foremost = (pick(writes, key=distances.__getitem__) for pick in (min, max))
    rows = {n: d - distances[hindmost] for n, d in distances.items() if d <= distances[foremost]}
    rows = {node: row for node, row in rows.items() if row > -_MOST_ROWS}
    return (places[hindmost], rows) if rows[foremost] < _MOST_ROWS else None
