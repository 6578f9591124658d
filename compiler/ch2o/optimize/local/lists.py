"""Reads lists from the tensors that they were made of, so that no ONNX sequence is built."""

from __future__ import annotations

from ch2o.graph.ir import Node, Value
from ch2o.graph.operators import is_unchecked
from ch2o.optimize.rules import emit_like
from ch2o.tensor import Int, Tensor, TensorList, ops


def known_items(items: Value) -> list[Value] | None:
    appended = []
    while (node := items.made_by("SequenceInsert")) and len(node.inputs) == 2:
        items = node.inputs[0]
        appended.append(node.inputs[1])
    node = items.made_by("SequenceEmpty") or items.made_by("SequenceConstruct")
    return None if node is None else node.inputs + appended[::-1]


def last_item(items: Value) -> Value | None:
    node = items.made_by("SequenceInsert")
    if node is not None and len(node.inputs) == 2:
        return node.operands[1]
    node = items.made_by("SequenceConstruct")
    return None if node is None else node.inputs[-1]


def unstacked(items: Value) -> Tensor | None:
    """The tensor whose rows are the list's items."""
    node = items.made_by("SplitToSequence")
    if node is None or len(node.inputs) > 1 or node.attributes["axis"]:
        return None
    return None if node.attributes.get("keepdims", 1) else Tensor(node.inputs[0])


def _stacked(items: Value) -> Tensor | None:
    """As `unstacked`, if the tensor was cut along any axis. It may emit a `Transpose`."""
    node = items.made_by("SplitToSequence")
    if node is None or len(node.inputs) > 1 or node.attributes.get("keepdims", 1):
        return None
    whole, axis = Tensor(node.inputs[0]), node.attributes["axis"]
    return ops.transpose(whole, [axis, *(i for i in range(whole.ndim) if i != axis)])


def split_rows(items: Value) -> tuple[Tensor, Tensor] | None:
    """The tensor that was cut along axis 0 to give the list, and the lengths of the parts."""
    node = items.made_by("SplitToSequence")
    if node is None or len(node.inputs) < 2 or node.attributes["axis"] or not node.inputs[1].shape:
        return None
    return Tensor(node.inputs[0]), Tensor(node.inputs[1])


def read_source(node: Node) -> Tensor | None:
    if node.op == "ConcatFromSequence":
        return _join(node)
    if node.op == "SequenceErase" and (added := node.inputs[0].made_by("SequenceInsert")):
        is_first = len(added.inputs) > 2 and added.inputs[2].const == node.inputs[1].const == 0
        return Tensor(added.inputs[0]) if is_first else None
    if node.op == "SequenceInsert":
        return _assigned(node)
    if node.op == "Slice":
        return _unpadded(node)
    if node.op == "Shape":
        return _item_length(node)
    if node.op not in ("SequenceAt", "SequenceLength"):
        return None
    rows = unstacked(node.inputs[0])
    if node.op == "SequenceLength":
        return None if rows is None else ops.add(ops.length(rows, 0), 0)
    if node.inputs[1].const == -1 and (last := last_item(node.inputs[0])) is not None:
        return Tensor(last)
    return (
        None
        if rows is None
        else emit_like(node.outputs[0], "Gather", [rows, node.inputs[1]], axis=0)
    )


def _assigned(insert: Node) -> Tensor | None:
    """`ys[i] = v`, where the list is the rows of a tensor."""
    erase, (item, *place) = insert.inputs[0].made_by("SequenceErase"), insert.inputs[1:]
    rows = None if erase is None or erase.inputs[1:] != place else unstacked(erase.inputs[0])
    if rows is None or not place or not ops.is_size(place[0].as_size()):
        return None
    if item.shape != rows.dims[1:]:
        return None
    written = ops.scatter_nd(rows, ops.int_vector(map(Tensor, place)), Tensor(item))
    return Tensor(TensorList.unstack(written).value)


def _unpadded(cut: Node) -> Tensor | None:
    """A list of numbers becomes a vector with one more, as it may be empty, and is cut back."""
    padded, starts = cut.inputs[0].made_by("Concat"), cut.inputs[1].const
    if padded is None or len(cut.inputs) != 4 or starts is None or starts.tolist() != [0]:
        return None
    vector, *padding = padded.inputs
    fits = len(vector.shape) == 1 and vector.shape == cut.outputs[0].shape
    is_plain = all(each.const is not None for each in padding) and is_unchecked(cut.inputs[2])
    return Tensor(vector) if fits and is_plain else None


def _item_length(node: Node) -> Tensor | None:
    read = node.inputs[0].made_by("SequenceAt")
    if read is None or (node.attributes.get("start"), node.attributes.get("end")) != (0, 1):
        return None
    split = split_rows(read.inputs[0])
    return (
        None if split is None else ops.unsqueeze(ops.take(split[1], Tensor(read.inputs[1]), 0), 0)
    )


def _join(node: Node) -> Tensor | None:
    items, axis = node.inputs[0], node.attributes["axis"]
    stacks = node.attributes.get("new_axis", 0)
    if not stacks and axis == 0 and (split := split_rows(items)) is not None:
        return _unless_empty(node, split[0], list(split[0].shape), ops.length(split[1], 0))
    rows = _rows(items)
    if rows is None:
        return None
    count, *shape = rows.shape
    order = list(range(1, rows.ndim))
    order.insert(axis, 0)
    if stacks:
        shape.insert(axis, count)
    else:
        shape[axis] *= count
    return _unless_empty(node, ops.transpose(rows, order), shape, count)


def _rows(items: Value) -> Tensor | None:
    """The items stacked, if the list is the rows of a tensor with a few more at either end."""
    before: list[Value] = []
    after: list[Value] = []
    while node := items.made_by("SequenceInsert"):
        if len(node.inputs) > 2 and node.inputs[2].const != 0:
            return None
        (before if len(node.inputs) > 2 else after).append(node.inputs[1])
        items = node.inputs[0]
    rows = _stacked(items)
    if rows is None or any(item.shape != rows.dims[1:] for item in before + after):
        return None
    first, last = ([ops.unsqueeze(Tensor(x), 0) for x in part] for part in (before, after[::-1]))
    return ops.concat([*first, rows, *last], 0)


def _unless_empty(node: Node, x: Tensor, shape: list[Int], count: Int) -> Tensor | None:
    filled = ops.compare("Greater", count, 0)
    if filled.const is not None:
        return ops.reshape(x, shape) if filled.const else None
    error = ValueError("need at least one array to join")
    target = ops.checked(ops.int_vector(shape), filled, error)  # checking `x` would copy it
    return emit_like(node.outputs[0], "Reshape", [x, target], allowzero=1)
