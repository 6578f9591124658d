"""Joins the items of differing shapes that a loop appends, a block of trips at a time.

Scan outputs need one shape, and each `SequenceInsert` goes through the whole list. So the list is
kept short: a block's items start a new one, and are joined into one item of a list of blocks.

    for x in xs:                         for block in blocks of xs:
        ys.append(x[x > 0])                  chunks.append(concatenate([x[x > 0] for x in block]))
    return concatenate(ys)               return concatenate(chunks)

If the list is wanted for more than joining, the items' lengths are kept too, to cut it up again.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import INT64, Graph, Node, Type, Value
from ch2o.optimize.local.lists import known_items
from ch2o.optimize.loops.appends import appended
from ch2o.optimize.loops.blocks import in_blocks
from ch2o.optimize.loops.editing import has_weights, if_entered
from ch2o.optimize.loops.write_log import Write, is_write_only, trace, writes
from ch2o.optimize.rules import Readers, keep, transform
from ch2o.optimize.sizes_in_scope import computed_shape, in_sight
from ch2o.tensor import Tensor, TensorList, control, ops

_BLOCK = 128  # trips; a block's own nodes then cost less than inserting in a list this long


def join_ragged_appends(graph: Graph) -> bool:
    return transform(graph, functools.partial(_join, readers=Readers(graph)))


def _join(node: Node, readers: Readers) -> list[Value] | None:
    if node.op != "Loop":
        return None
    loop, is_inner = Loop(node), any(scope.graph.inputs for scope in current().scopes[1:])
    found = [
        _Ragged.of(loop, each, readers)
        for each in loop.carried
        # A list that an enclosing loop has filled is for that loop to keep short.
        if each.top.sequence and not (is_inner and known_items(each.start) is None)
    ]
    lists = [each for each in found if each is not None]
    if not lists or _is_short(loop) or has_weights(loop):
        return None

    def emit() -> list[Value]:
        count = len(loop.carried)
        for each in lists:
            each.start(loop)
        results = in_blocks(loop, _BLOCK, functools.partial(_block, lists=lists))
        for each in lists:
            results[each.position] = each.finish(results)
        return results[:count] + results[count + sum(each.cuts for each in lists) :]

    return if_entered(loop, emit)


def _is_short(loop: Loop) -> bool:
    return loop.trips is not None and sizes.at_most(loop.trips.as_size(), _BLOCK)


def _block(loop: Loop, lists: list[_Ragged]) -> Sequence[Value]:
    tops = loop.node.inputs[2:]
    for each in lists:
        loop.node.inputs[2 + each.position] = TensorList.empty(each.item).value
        loop.carried[each.position].final.shape = each.item.shape
    keep(loop.node)
    results = list(loop.node.outputs)
    for each in lists:
        each.add_block(tops, results)
    return results


@dataclasses.dataclass(eq=False)
class _Ragged:
    """A list among the loop's variables, which becomes the list of blocks."""

    position: int
    item: Type
    axis: int
    cuts: bool  # it is wanted for more than joining, and so is cut up again
    grows: bool  # on every trip, so that no block is empty
    lengths: int = 0  # the position of the variable that lists each block's lengths

    @staticmethod
    def of(loop: Loop, carried: Carried, readers: Readers) -> _Ragged | None:
        path = trace(loop, carried, appended) or []
        found = list(writes(path))
        if not found or any(len(write.node.inputs) > 2 for write in found):
            return None
        shape = tuple(dim if in_sight(dim) else None for dim in carried.top.shape)
        axes = {_joined_axis(reader) for reader in readers.of[carried.final]}
        cuts = len(axes) != 1 or None in axes
        unknown = [axis for axis, dim in enumerate(shape) if dim is None]
        axis = (unknown[0] if len(unknown) == 1 else None) if cuts else axes.pop()
        if axis is None or axis not in unknown or not is_write_only(loop, carried, path):
            return None
        grows = any(isinstance(step, Write) for step in path)
        position = loop.carried.index(carried)
        return _Ragged(position, carried.top.type._replace(shape=shape), axis, cuts, grows)

    def start(self, loop: Loop) -> None:
        if self.cuts:
            items = TensorList.of_value(loop.carried[self.position].start)
            loop.node.inputs[2 + self.position] = TensorList.of([self.whole(items)]).value
            self.lengths, top = len(loop.carried), Value(Type(INT64, (None,), sequence=True))
            loop.carry(TensorList.of([items.sizes(self.axis)]).value, top, top)

    def whole(self, items: TensorList) -> Tensor:
        dims = [0 if dim is None else dim for dim in self.item.shape]
        return items.insert(ops.full(computed_shape(dims), 0, self.item.dtype)).concat(self.axis)

    def add_block(self, tops: list[Value], results: list[Value]) -> None:
        chunks = TensorList(tops[self.position], 0)
        items = TensorList.of_value(results[self.position])
        if self.cuts:
            lengths = TensorList(tops[self.lengths], 0).insert(items.sizes(self.axis))
            results[self.lengths] = lengths.value
            results[self.position] = chunks.insert(self.whole(items)).value
            return
        (grown,) = control.cond(
            self.grows or ops.compare("Greater", items.length, 0),
            lambda: [Tensor(chunks.insert(items.concat(self.axis)).value)],
            lambda: [Tensor(chunks.value)],
        )
        results[self.position] = grown.value

    def finish(self, results: list[Value]) -> Value:
        if not self.cuts:
            return results[self.position]
        whole = TensorList.of_value(results[self.position]).concat(self.axis)
        return TensorList.split(
            whole, TensorList(results[self.lengths], 0).concat(), self.axis
        ).value


def _joined_axis(reader: Node | None) -> int | None:
    if reader is None or reader.op != "ConcatFromSequence" or reader.attributes.get("new_axis"):
        return None
    return ops.normalize_axis(reader.attributes["axis"], len(reader.inputs[0].shape))
