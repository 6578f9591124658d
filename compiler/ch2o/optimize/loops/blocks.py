"""Splits a loop into an outer loop over blocks of trips, and an inner loop over one block.

    for i in range(n):                   for first in range(0, n, size):
        ...                                  for i in range(first, min(first + size, n)):
                                                 ...

What would be too large or too slow for all the trips can then be done a block at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ch2o.graph.control import Loop
from ch2o.graph.ir import BOOL, Type, Value
from ch2o.graph.rewriting import substitute
from ch2o.optimize.rules import extending, keep, shared_type
from ch2o.optimize.sizes_in_scope import in_sight, note_sizes
from ch2o.tensor import Int, Tensor, TensorList, control, ops
from ch2o.tensor.core import as_tensor, node

# Emits the inner loop, or what stands for it, and gives its results.
Block = Callable[[Loop], Sequence[Value]]


def as_it_is(loop: Loop) -> Sequence[Value]:
    keep(loop.node)
    return loop.node.outputs


def in_blocks(loop: Loop, size: Int, block: Block) -> list[Value]:
    """Emit a loop that is entered in blocks, and give its results.

    The results of `block` that stand for the loop variables go to the next block's.
    """
    carried, scans, repeat, outer = loop.carried, loop.scans, loop.repeat, control.Body()
    trips = None if loop.trips is None else Tensor(loop.trips)
    types = [shared_type(stack) for _, stack in scans]
    chunks = [Type(each.dtype, (None, *each.shape[1:]), sequence=True) for each in types]
    with outer.building():
        tops = [outer.carry(_outside(each.top)) for each in carried]
        for value in outer.graph.inputs:
            note_sizes(value)
        first = outer.index * size
        count = as_tensor(size if trips is None else ops.clip(trips - first, 1, size))
        loop.node.inputs = [count.value, repeat and as_tensor(True).value, *tops]
        shift_index(loop, first)
        items = [item for item, _ in loop.scans]
        loop.set_parts(
            [x._replace(final=Value(_outside(x.top), loop.node)) for x in loop.carried], []
        )
        if repeat is not None:
            loop.carry(as_tensor(True).value, Value(Type(BOOL, ())), loop.body.outputs[0])
        for item in items:
            loop.scan(item)
        results = list(block(loop))
        proceeds = repeat and results[len(carried)]
        stacks = results[len(results) - len(scans) :]
        lists = [TensorList(outer.carry(each), 0) for each in chunks]
        ends = [each.insert(Tensor(stack)).value for each, stack in zip(lists, stacks)]
    starts = [each.start for each in carried] + [TensorList.empty(x).value for x in chunks]
    blocks = None if trips is None else (trips - 1) // size + 1
    finals, _ = outer.finish(blocks, None, starts, proceeds, results[: len(carried)] + ends)
    joined = [
        node("ConcatFromSequence", [each], result, axis=0).value
        for each, result in zip(finals[len(carried) :], types, strict=True)
    ]
    return finals[: len(carried)] + joined


def shift_index(loop: Loop, first: Int) -> None:
    """Let the body count its trips from `first`."""
    index, later = loop.index, control.Body().index
    loop.body.inputs[0] = later.value
    with extending(loop.body, at_start=True):
        shifted = later + first
    substitute(loop.body, {index: shifted.value})


def _outside(top: Value) -> Type:
    return top.type._replace(shape=tuple(dim if in_sight(dim) else None for dim in top.shape))
