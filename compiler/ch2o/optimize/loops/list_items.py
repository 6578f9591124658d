"""Does row-wise work on each item of a list once, on the items joined.

[relu(x @ W) for x in xs]            split(relu(concatenate(xs) @ W), [len(x) for x in xs])
"""

from __future__ import annotations

from ch2o.errors import ShapeMismatch
from ch2o.graph.builder import current
from ch2o.graph.control import Loop
from ch2o.graph.ir import Node, Type, Value
from ch2o.graph.operators import ELEMENTWISE, is_fixed, is_static
from ch2o.graph.rewriting import substitute
from ch2o.optimize.local.lists import split_rows
from ch2o.optimize.loops.editing import most_trips
from ch2o.optimize.rules import extending, keep
from ch2o.tensor import Tensor, TensorList, ops

_PRODUCTS = ("Gemm", "MatMul")


def join_items(node: Node) -> list[Value] | None:
    if node.op != "Loop" or not (loop := Loop(node)).is_counted() or loop.enter is not None:
        return None
    own = loop.own_values()
    results: dict[Value, Value] = {}
    for read in list(loop.body.nodes):
        if read.op == "SequenceAt" and read.inputs[1] is loop.index and read.inputs[0] not in own:
            if read.outputs[0].shape and _visits_all(loop, read.inputs[0]):
                results |= _join(loop, read)
    if not results:
        return None
    keep(node)
    return [results.get(value, value) for value in node.outputs]


def _visits_all(loop: Loop, items: Value) -> bool:
    assert loop.trips is not None
    if (split := split_rows(items)) is not None:
        return split[1].dims[0] == loop.trips.as_size()
    length = loop.trips.made_by("SequenceLength")
    return length is not None and length.inputs[0] is items


def _join(loop: Loop, read: Node) -> dict[Value, Value]:
    item, own = read.outputs[0], loop.own_values()
    rowwise, nodes = {item}, []
    heavy: set[Value] = set()
    for node in loop.body.nodes:
        # Weights of known shapes fit the rows, so that the work cannot fail on an empty list.
        others = [x for x in node.inputs if x is not None and x not in rowwise]
        if rowwise.isdisjoint(node.inputs) or not all(is_static(x) and is_fixed(x) for x in others):
            continue
        if own.isdisjoint(others) and _is_rowwise(node, rowwise):
            nodes.append(node)
            rowwise.update(node.outputs)
            if node.op in _PRODUCTS or not heavy.isdisjoint(node.inputs):
                heavy.update(node.outputs)
    if (row := _row_shape(item, nodes)) is None:
        return {}

    mapped = {}
    for each in loop.carried:
        append = each.end.made_by("SequenceInsert")
        if append and append.inputs[0] is each.top and each.start.made_by("SequenceEmpty"):
            if len(append.inputs) == 2 and append.inputs[1] in rowwise - {item}:
                mapped[each.final] = append.inputs[1]
    moved = set(nodes)
    used = [value for node in loop.body.nodes if node not in moved for value in node.reads()]
    wanted = [value for value in dict.fromkeys(used + loop.body.outputs) if value in heavy]
    if not mapped and not wanted:
        return {}

    items = TensorList(read.inputs[0], most_trips(loop))
    if (split := split_rows(items.value)) is not None and row == item.shape[1:]:
        whole, lengths = split
    else:
        nothing = ops.full([0, *row], 0, item.dtype)  # an empty list cannot be joined
        if row != item.shape[1:]:  # onnxruntime joins items without rows, whatever their width
            misfits = ops.length(ops.nonzero(items.sizes(1) != row[0]), 1)
            error = ShapeMismatch("an item's width does not fit the weights")
            nothing = ops.checked(nothing, ops.compare("Equal", misfits, 0), error)
        whole, lengths = items.insert(nothing).concat(), items.sizes()
    joined = _emit_joined(item, whole, nodes)
    parts = {x: TensorList.split(joined[x], lengths) for x in [*wanted, *mapped.values()]}
    with extending(loop.body, at_start=True):
        rows = {value: parts[value].at(Tensor(loop.index)).value for value in wanted}
    substitute(loop.body, rows)
    return {final: parts[value].value for final, value in mapped.items()}


def _row_shape(item: Value, nodes: list[Node]) -> tuple[int, ...] | None:
    """What all items must have beyond axis 0, by their type or because of a product."""
    if all(isinstance(dim, int) for dim in item.shape[1:]):
        return item.shape[1:]
    readers = [node for node in nodes if item in node.inputs]
    if len(item.shape) != 2 or not readers or any(node.op not in _PRODUCTS for node in readers):
        return None
    widths = {node.inputs[1].shape[bool(node.attributes.get("transB"))] for node in readers}
    return tuple(widths) if len(widths) == 1 else None


def _is_rowwise(node: Node, rowwise: set[Value]) -> bool:
    if len(node.outputs) != 1:
        return False
    rank, axis = len(node.outputs[0].shape), node.attributes.get("axis")
    if node.op in ELEMENTWISE:
        return all(
            len(x.shape) == rank if x in rowwise else len(x.shape) < rank or x.shape[0] == 1
            for x in node.inputs
            if x is not None
        )
    if node.op == "Concat":
        return node.attributes["axis"] % rank != 0 and rowwise.issuperset(node.inputs)
    if node.op == "Gather":
        return not axis and node.inputs[0] not in rowwise
    if rank < 2 or not rowwise.isdisjoint(node.inputs[1:]):
        return False
    if node.op == "MatMul":
        return len(node.inputs[1].shape) == 2
    if node.op == "Gemm":
        biases = all(each is None or len(each.shape) < 2 for each in node.inputs[2:])
        return biases and not node.attributes.get("transA")
    if node.op in ("LayerNormalization", "LogSoftmax", "Softmax"):
        return (-1 if axis is None else axis) % rank != 0
    return False


def _emit_joined(item: Value, whole: Tensor, nodes: list[Node]) -> dict[Value, Tensor]:
    builder, joined = current(), {item: whole}
    location = builder.location
    for node in nodes:
        (result,) = node.outputs
        dims = whole.dims[0], *result.type.fixed_sizes_only().shape[1:]
        inputs = [joined[x].value if x in joined else x for x in node.inputs]
        builder.location = node.location
        (value,) = builder.emit(node.op, inputs, [Type(result.dtype, dims)], **node.attributes)
        joined[result] = Tensor(value)
    builder.location = location
    return joined
