"""Turns a loop variable that is only written to into a log of the writes.

Writing to a list or an array copies it, so a loop that does so takes quadratic time. Here each trip
gives just what it wrote, as scan outputs:

    for x in xs:                         each trip gives (x, True), or (a blank, False);
        if x.sum() > 0:                  after the loop, the entries with True are kept
            ys.append(x)

`trace` follows the variable back from the end of the body to its top, through branches and inner
loops, and gives the path of writes. `WriteLog` makes each step of the path give its entries.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.graph.rewriting import needed
from ch2o.graph.sizes import Dim
from ch2o.optimize.loops.editing import stacked
from ch2o.optimize.rules import extending
from ch2o.optimize.sizes_in_scope import in_sight
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.sequences import TensorList


class Write(NamedTuple):
    node: Node
    before: Value
    operands: list[Value]  # what it reads besides `before`


class _Branching(NamedTuple):
    node: Node
    paths: list[list[Step]]


class _Looping(NamedTuple):
    loop: Loop
    path: list[Step]


Step = Write | _Branching | _Looping
Recognize = Callable[[Value], Write | None]  # the write that gave a value


def trace(loop: Loop, carried: Carried, recognize: Recognize) -> list[Step] | None:
    """The steps that change a loop variable on a trip, or None if not all are writes."""
    found = _trace(loop.body, carried.end, recognize)
    return found[0] if found is not None and found[1] is carried.top else None


def _trace(graph: Graph, value: Value, recognize: Recognize) -> tuple[list[Step], Value] | None:
    own = set(graph.nodes)
    path: list[Step] = []
    while (node := value.node) is not None and node in own:
        position = node.outputs.index(value)
        if node.op == "If":
            found = [_trace(g, g.outputs[position], recognize) for g in node.subgraphs]
            if found[0] is None or found[1] is None or found[0][1] is not found[1][1]:
                return None
            path.append(_Branching(node, [found[0][0], found[1][0]]))
            value = found[0][1]
        elif node.op == "Loop":
            inner = Loop(node)
            if position >= len(inner.carried):
                return None
            if (steps := trace(inner, inner.carried[position], recognize)) is None:
                return None
            path.append(_Looping(inner, steps))
            value = inner.carried[position].start
        elif (write := recognize(value)) is not None:
            path.append(write)
            value = write.before
        else:
            return None
    return path[::-1], value


def writes(path: list[Step]) -> Iterator[Write]:
    for step in path:
        if isinstance(step, Write):
            yield step
        else:
            for inner in step.paths if isinstance(step, _Branching) else [step.path]:
                yield from writes(inner)


def is_write_only(loop: Loop, carried: Carried, path: list[Step]) -> bool:
    roots = [value for value in loop.node.outputs if value is not carried.final]
    roots += [operand for write in writes(path) for operand in write.operands]
    return carried.top not in needed([loop.node], [*roots, loop.body.outputs[0]])


class Piece(NamedTuple):
    """One entry, which may be absent, or `many` of them along a first axis."""

    fields: list[Tensor]
    present: Tensor | None = None
    many: bool = False


@dataclasses.dataclass
class WriteLog:
    """`entry` emits the fields that describe a write. `blank` has their dtypes and shapes."""

    entry: Callable[[Write], Piece]
    blank: list[Tensor]

    def __post_init__(self) -> None:
        self.shapes: list[Sequence[Int]] = [field.shape for field in self.blank]
        self.empty_chunks = [TensorList.of([chunk]).value for chunk in self.joined([])]

    def record(self, loop: Loop, path: list[Step]) -> Callable[[], list[Tensor]]:
        """Extend the loop. The result, called after it, gives each field of all the writes."""
        with extending(loop.body):
            pieces = self.pieces(path)
            if any(piece.many for piece in pieces):
                pieces = [Piece(self.joined(pieces), many=True)]
        first = pieces[0]
        if first.many and not in_sight(first.fields[0].dims[0]):
            return self.record_uneven(loop, first.fields)
        stacks = [[stacked(loop, field.value) for field in piece.fields] for piece in pieces]
        flags = [None if p.present is None else stacked(loop, p.present.value) for p in pieces]
        return lambda: self.interleaved(stacks, flags, first.many)

    def record_uneven(self, loop: Loop, chunks: list[Tensor]) -> Callable[[], list[Tensor]]:
        lists = []
        for chunk, start in zip(chunks, self.empty_chunks, strict=True):
            top = Value(start.type._replace(shape=(None, *start.shape[1:])))
            with extending(loop.body):
                end = TensorList(top, 0).insert(chunk)
            final = loop.carry(start, top, end.value)
            lists.append(TensorList(final, 0))
        return lambda: [
            ops.reshape(joined := each.concat(), [ops.length(joined, 0), *shape])
            for each, shape in zip(lists, self.shapes, strict=True)
        ]

    def interleaved(
        self, stacks: list[list[Tensor]], flags: list[Tensor | None], many: bool
    ) -> list[Tensor]:
        lead = [ops.length(stacks[0][0], axis) for axis in range(1 + many)]
        total = lead[0] * (lead[1] if many else len(stacks))
        fields = []
        for shape, parts in zip(self.shapes, zip(*stacks, strict=True), strict=True):
            whole = parts[0]
            if len(parts) > 1:
                whole = ops.stack([ops.reshape(part, [*lead, *shape]) for part in parts], 1)
            fields.append(ops.reshape(whole, [total, *shape]))
        if all(flag is None for flag in flags):
            return fields
        masks = [ops.full(lead, True, bool) if flag is None else flag for flag in flags]
        return _selected(fields, masks[0] if len(masks) == 1 else ops.stack(masks, 1))

    def pieces(self, path: list[Step]) -> list[Piece]:
        pieces = []
        for step in path:
            if isinstance(step, Write):
                pieces.append(self.entry(step))
            elif isinstance(step, _Branching):
                pieces += self.branch_pieces(step)
            elif any(writes(step.path)):
                pieces.append(Piece(self.record(step.loop, step.path)(), many=True))
        return pieces

    def branch_pieces(self, step: _Branching) -> list[Piece]:
        branches = step.node.subgraphs
        sides = []
        for branch, path in zip(branches, step.paths, strict=True):
            with extending(branch):
                sides.append(self.pieces(path))
        if any(piece.many for side in sides for piece in side):
            for position, branch in enumerate(branches):
                with extending(branch):
                    sides[position] = [Piece(self.joined(sides[position]), many=True)]

        def merged(a: Tensor, b: Tensor, dims: Sequence[Dim | None]) -> Tensor:
            for branch, result in zip(branches, (a, b), strict=True):
                branch.outputs.append(result.value)
            step.node.outputs.append(Value(Type(a.dtype, tuple(dims)), step.node))
            return Tensor(step.node.outputs[-1])

        pieces = []
        for a, b in itertools.zip_longest(*sides, fillvalue=Piece(self.blank, as_tensor(False))):
            lead = [None] * a.many
            triples = zip(a.fields, b.fields, self.blank, strict=True)
            fields = [merged(x, y, [*lead, *blank.dims]) for x, y, blank in triples]
            flags = [as_tensor(True) if p.present is None else p.present for p in (a, b)]
            always = a.present is None and b.present is None
            pieces.append(Piece(fields, None if always else merged(flags[0], flags[1], ()), a.many))
        return pieces

    def joined(self, pieces: list[Piece]) -> list[Tensor]:
        """All the entries that are present, along a first axis."""
        if not pieces:
            pairs = zip(self.blank, self.shapes, strict=True)
            return [ops.full([0, *shape], 0, field.dtype) for field, shape in pairs]
        chunks = []
        for piece in pieces:
            fields = piece.fields if piece.many else [ops.unsqueeze(x, 0) for x in piece.fields]
            chunks.append(fields if piece.present is None else _selected(fields, piece.present))
        return [ops.concat(parts, 0) for parts in zip(*chunks, strict=True)]


def _selected(fields: list[Tensor], mask: Tensor) -> list[Tensor]:
    places = ops.squeeze(ops.nonzero(ops.reshape(mask, [-1])), 0)
    return [ops.take(field, places, 0) for field in fields]
