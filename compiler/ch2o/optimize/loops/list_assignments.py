"""Keeps a list whose items a loop assigns to as an array, which the passes for arrays then take.

    for i in range(1, n):                  rows = stack(sums)
        sums[i] = sums[i - 1] + x[i]       for i in range(1, n):
                                               rows[i] = rows[i - 1] + x[i]
                                           sums = list(rows)

The list must keep its length, and all its items one shape. A list that starts otherwise, such as
`[None] * n`, gets a log of the writes instead, if the loop does not read it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from ch2o.graph import sizes
from ch2o.graph.control import Carried, Loop
from ch2o.graph.ir import INT64, Graph, Node, Value
from ch2o.graph.rewriting import Walk
from ch2o.graph.sizes import Atom, Dim
from ch2o.optimize.local.lists import unstacked
from ch2o.optimize.loops.editing import deepest, loop_at
from ch2o.optimize.loops.versions import versions
from ch2o.optimize.loops.write_log import Piece, Write, WriteLog, is_write_only, trace, writes
from ch2o.optimize.rules import keep, transform
from ch2o.optimize.sizes_in_scope import computed_shape, in_sight
from ch2o.tensor import Tensor, TensorList, control, ops
from ch2o.tensor.core import as_tensor


def stack_assigned_lists(graph: Graph) -> bool:
    """Outer loops go first, or each of their trips would stack the list again."""
    if not any(node.op == "SequenceErase" for node in graph.walk()):
        return False
    rules = [functools.partial(_stack, depth=depth) for depth in range(deepest(graph))]
    return sum(transform(graph, rule) for rule in rules) > 0


def _stack(node: Node, depth: int) -> list[Value] | None:
    if (loop := loop_at(node, depth)) is None or not node.contains("SequenceErase"):
        return None
    outputs = list(node.outputs)
    lists = [each.final for each in loop.carried if each.top.sequence]
    arrays = {x: array for x in lists if (array := _as_array(loop, loop.variable(x)))}
    others = [x for x in lists if x not in arrays]
    later = {x: finish for x in others if (finish := _record(loop, loop.variable(x)))}
    later |= {x: functools.partial(_as_list, array) for x, array in arrays.items()}
    if not later:
        return None
    keep(node)
    return [later[x]() if x in later else x for x in outputs]


def _with_length(items: Value) -> TensorList:
    rows = unstacked(items)
    return TensorList.of_value(items) if rows is None else TensorList(items, ops.length(rows, 0))


def _as_list(array: Value) -> Value:
    return TensorList.unstack(Tensor(array)).value


def _as_array(loop: Loop, carried: Carried) -> Value | None:
    item, rows = carried.start.shape, unstacked(carried.start)
    if not all(map(in_sight, item)):
        return None
    read: dict[Atom, Dim] = {}  # by induction, the items that are read have that shape
    items = _with_length(carried.start)

    def visit(node: Node, whole: dict[Value, bool]) -> bool:
        """A version is whole, or lacks the item that is being replaced."""
        is_whole = whole[node.inputs[0]]
        if node.op == "SequenceInsert":
            whole[node.outputs[0]] = True
            shape = tuple(sizes.substituted(dim, read) for dim in node.inputs[1].shape)
            return not is_whole and shape == item and _puts_back(node, items)
        if node.op == "SequenceAt":
            pairs = zip(map(node.outputs[0].own_symbol, node.outputs[0].shape), item)
            read.update((symbol, dim) for symbol, dim in pairs if symbol)
        if node.op == "SequenceErase":
            whole[node.outputs[0]] = False
        return is_whole and node.op in ("SequenceAt", "SequenceErase", "SequenceLength")

    found = versions(loop, carried, True, visit)
    if found is None or all(found.values()):
        return None
    if rows is None:
        blank = ops.full(computed_shape(item), 0, carried.top.dtype)  # the list may be empty
        rows = ops.slice_axis(items.insert(blank).stack(), 0, None, items.length)
    start = rows

    def on_array(node: Node) -> list[Value] | None:
        if not node.inputs or node.inputs[0] not in found or node.subgraphs:
            return None
        array = Tensor(node.inputs[0])
        if node.op == "SequenceLength":
            return [as_tensor(ops.length(start, 0)).value]
        if node.op == "SequenceAt":
            return [ops.take(array, Tensor(node.inputs[1]), 0).value]
        if node.op == "SequenceErase":
            return None
        array, index = map(Tensor, node.inputs[0].node.inputs)
        result = ops.scatter_nd(array, ops.int_vector([index]), Tensor(node.inputs[1])).value
        found[result] = True
        return [result]

    for version in found:
        version.sequence, version.shape = False, start.dims
    Walk(on_array).graph(loop.body, loop.node)
    final = Value(start.value.type, loop.node)
    changed = loop.variable(carried.final)._replace(start=start.value, final=final)
    loop.set_parts([changed if x.top is carried.top else x for x in loop.carried], loop.scans)
    return final


def _record(loop: Loop, carried: Carried) -> Callable[[], Value] | None:
    old = _with_length(carried.start)

    def assigned(value: Value) -> Write | None:
        insert = value.made_by("SequenceInsert")
        if insert is None or not _puts_back(insert, old):
            return None
        items, index = insert.inputs[0].node.inputs
        return Write(insert, items, [index, insert.inputs[1]])

    path = trace(loop, carried, assigned) or []
    shapes = {write.operands[1].shape for write in writes(path)}
    if len(shapes) != 1 or not all(map(in_sight, shape := shapes.pop())):
        return None
    if not is_write_only(loop, carried, path):
        return None
    numbering = ops.arange(0, old.length)

    def entry(write: Write) -> Piece:
        index, item = map(Tensor, write.operands)
        return Piece([ops.take(numbering, index, 0), item])

    blank = [as_tensor(0), ops.full(computed_shape(shape), 0, carried.top.dtype)]
    recorded = WriteLog(entry, blank).record(loop, path)
    return lambda: _updated(old, *recorded())


def _updated(old: TensorList, places: Tensor, items: Tensor) -> Value:
    order, none = ops.arange(0, ops.length(places, 0)), ops.full([old.length], -1, INT64)
    latest = ops.scatter_elements(none, places, order, 0, "max")

    def item(i: Tensor) -> Tensor:
        return control.cond(latest[i] < 0, lambda: [old.at(i)], lambda: [items[latest[i]]])[0]

    (result,) = control.cond(
        ops.reduce("Max", latest < 0),
        lambda: [Tensor(TensorList.generate(old.length, item).value)],
        lambda: [Tensor(TensorList.unstack(ops.take(items, latest, 0)).value)],
    )
    return result.value


def _puts_back(insert: Node, items: TensorList) -> bool:
    """Whether it inserts where an item has just been erased."""
    erase = insert.inputs[0].made_by("SequenceErase")
    if erase is None or len(erase.inputs) < 2:
        return False
    erased: Value = erase.inputs[1]
    count = ops.dim_of(items.length)
    if len(insert.inputs) < 3:
        return erased.as_size() == -1
    place = insert.inputs[2]
    if (wrapped := place.made_by("Mod")) and wrapped.inputs[0] is erased:
        return bool(wrapped.inputs[1].as_size() == count)
    return sizes.at_most(0, place.as_size()) and erased.as_size() in (
        place.as_size(),
        place.as_size() - count,
    )
