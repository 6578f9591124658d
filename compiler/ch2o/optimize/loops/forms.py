"""The form that does a node's work for many trips at once, along a new first axis.

    x[i]                       x[indices]
    row.sum(axis=0)            rows.sum(axis=1)
    a @ column                 columns @ a.T

A form is given the stack of each operand that differs between trips, and the others as they are.
There is at least one trip. It fails where any trip would, and each trip's result has one shape.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.ir import INT64, Node, Type, Value
from ch2o.graph.operators import ELEMENTWISE
from ch2o.optimize.sizes_in_scope import computed, in_sight
from ch2o.tensor import Int, Tensor, nn, ops
from ch2o.tensor.core import symbolic
from ch2o.tensor.indexing.reading import move_axes

_WITH_AXIS = {"ArgMax": 0, "ArgMin": 0, "Gather": 0, "Split": 0}
_WITH_AXIS |= {"LogSoftmax": -1, "Softmax": -1, "TopK": -1}
_WITH_AXES = {"CumSum": 1, "Slice": 3, "Squeeze": 1, "Unsqueeze": 1} | {
    f"Reduce{name}": 1 for name in ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum")
}


@dataclasses.dataclass
class Batch:
    node: Node
    count: Int
    operands: list[Tensor]  # without the omitted ones
    varies: list[bool]

    def stack(self, position: int) -> Tensor:
        x = self.operands[position]
        return x if self.varies[position] else repeated(x, self.count)

    def aligned(self, position: int, rank: int) -> Tensor:
        """An operand, ready to broadcast with others of `rank` axes a trip."""
        x = self.operands[position]
        return ops.unsqueeze(x, range(1, 2 + rank - x.ndim)) if self.varies[position] else x

    def emit(self, operands: Sequence[Tensor], **changed: int) -> list[Tensor]:
        """The node's own operator, on other operands."""
        given = (x.value for x in operands)
        inputs = [value and next(given) for value in self.node.inputs]
        types = [Type(x.dtype, (symbolic(self.count), *x.shape)) for x in self.node.outputs]
        attributes = self.node.attributes | changed
        return [*map(Tensor, current().emit(self.node.op, inputs, types, **attributes))]


Form = Callable[[Batch], list[Tensor]]


def repeated(x: Tensor, count: Int) -> Tensor:
    return ops.broadcast_to(ops.unsqueeze(x, 0), [count, *[1] * x.ndim])


def form_of(node: Node, varies: Sequence[bool]) -> Form | None:
    """`varies` tells which operands differ between trips. At least one does."""
    op, only_first = node.op, not any(varies[1:])
    if any(value.sequence for value in node.operands + node.outputs):
        return None
    if op in ELEMENTWISE:
        return _elementwise if only_first or op != "Clip" else None
    if op == "Gather" and not only_first:
        return _paired_lookup if varies[0] else _lookup
    if op == "GatherND":
        return None if varies[0] or node.attributes.get("batch_dims") else _as_it_is
    if op == "Slice" and not only_first:
        return _windows if not varies[0] and _has_one_width(node) else None
    if op in _ON_ANY:
        return _ON_ANY[op]
    if not only_first:
        return None
    if op == "Gemm":
        fits = all(len(c.shape) < 2 for c in node.operands[2:])
        return _rows_product if fits and not node.attributes.get("transA") else None
    if op in _WITH_AXES:
        axes = node.inputs[_WITH_AXES[op] :]
        listed = axes and axes[0] is not None and axes[0].const is not None
        return _with_axes if listed and axes[0].const.size else None
    if op == "Reshape" or op == "Expand":
        return _with_shape if isinstance(node.inputs[1].shape[0], int) else None
    return _with_axis if op in _WITH_AXIS else _ON_FIRST.get(op)


def _as_it_is(batch: Batch) -> list[Tensor]:
    return batch.emit(batch.operands)


def _elementwise(batch: Batch) -> list[Tensor]:
    rank = len(batch.node.outputs[0].shape)
    return batch.emit([batch.aligned(i, rank) for i in range(len(batch.operands))])


def _product(batch: Batch) -> list[Tensor]:
    (a, b), ranks = batch.operands, [len(x.shape) for x in batch.node.inputs]
    if not batch.varies[1] and ranks[1] <= 2:
        return batch.emit([a, b])
    if not batch.varies[0] and ranks[0] <= 2 and ranks[1] == 1:
        return batch.emit([b, ops.transpose(a)])
    added = [axis for axis, rank in zip((-2, -1), ranks) if rank == 1]
    matrices = [ops.unsqueeze(x, axis) if axis in added else x for x, axis in zip((a, b), (-2, -1))]
    padded = dataclasses.replace(batch, operands=matrices)
    a, b = (padded.aligned(i, max(*ranks, 2)) for i in (0, 1))
    dims = [symbolic(batch.count), *batch.node.outputs[0].shape]
    for axis in added[::-1]:
        dims.insert(len(dims) + axis + 1, 1)
    (y,) = current().emit("MatMul", [a.value, b.value], [Type(a.dtype, tuple(dims))])
    return [ops.squeeze(Tensor(y), added)]


def _rows_product(batch: Batch) -> list[Tensor]:
    x, *others = batch.operands
    rows, node = nn.flatten(x, 2), batch.node
    result = Type(x.dtype, (rows.dims[0], node.outputs[0].shape[1]))
    inputs = [each.value for each in (rows, *others)]
    (y,) = current().emit("Gemm", inputs, [result], **node.attributes)
    return [ops.reshape(Tensor(y), [*x.shape[:2], ops.length(Tensor(y), 1)])]


def _lookup(batch: Batch) -> list[Tensor]:
    table, indices = batch.operands
    axis = batch.node.attributes.get("axis", 0) % table.ndim
    if _counts_from_zero(indices.value) and indices.dims[0] == table.dims[axis]:
        return [move_axes(table, [axis], 0)]
    rows = Type(table.dtype, (*table.dims[:axis], *indices.dims, *table.dims[axis + 1 :]))
    (y,) = current().emit("Gather", [table.value, indices.value], [rows], axis=axis)
    return [move_axes(Tensor(y), [axis], 0)]


def _counts_from_zero(indices: Value) -> bool:
    if indices.const is not None:
        return indices.const.ndim == 1 and indices.const.tolist() == [*range(len(indices.const))]
    node = indices.made_by("Range")
    return node is not None and node.inputs[0].const == 0 and node.inputs[2].const == 1


def _paired_lookup(batch: Batch) -> list[Tensor]:
    """Each trip looks its own indices up in its own table."""
    tables, indices = batch.operands
    axis = batch.node.attributes.get("axis", 0) % (tables.ndim - 1)
    owners, lookup = ops.arange(0, batch.count), tables.value.made_by("Gather")
    if lookup and not (axis or lookup.attributes.get("axis") or len(lookup.inputs[1].shape) != 1):
        tables = Tensor(lookup.inputs[0])  # as in `a[p, q]`, whose rows need not be copied
        owners = Tensor(lookup.inputs[1])
    tables = move_axes(tables, [axis + 1], 1)
    owners = ops.broadcast_to(ops.unsqueeze(owners, range(1, indices.ndim)), indices.shape)
    places = ops.stack([ops.cast(each, INT64) for each in (owners, indices)], -1)
    if not sizes.at_most(1, sizes.product(tables.dims[2:])):  # it tests no index for empty rows
        places = places + ops.unsqueeze(
            ops.gather_nd(ops.full(tables.shape[:2], 0, INT64), places), -1
        )
    return [move_axes(ops.gather_nd(tables, places), range(1, indices.ndim), axis + 1)]


def _has_one_width(cut: Node) -> bool:
    """Whether a slice on one axis, without steps, is proven to keep its shape."""
    axes = cut.inputs[3] if len(cut.inputs) == 4 else None
    one_axis = axes is not None and axes.const is not None and axes.shape == (1,)
    return one_axis and all(map(in_sight, cut.outputs[0].shape))


def _windows(batch: Batch) -> list[Tensor]:
    x, starts = batch.operands[0], batch.stack(1)
    axis = int(batch.node.inputs[3].const[0]) % x.ndim
    starts = ops.where(starts < 0, ops.maximum(starts + ops.length(x, axis), 0), starts)
    places = starts + ops.arange(0, computed(batch.node.outputs[0].shape[axis]))
    return [move_axes(ops.take(x, places, axis), [axis], 0)]


def _with_axis(batch: Batch) -> list[Tensor]:
    axis = batch.node.attributes.get("axis", _WITH_AXIS[batch.node.op])
    return batch.emit(batch.operands, axis=axis + (axis >= 0))


def _with_axes(batch: Batch) -> list[Tensor]:
    operands, position = list(batch.operands), _WITH_AXES[batch.node.op]
    axes = batch.node.inputs[position].const
    operands[position] = Tensor(current().constant(axes + (axes >= 0)))
    return batch.emit(operands)


def _with_shape(batch: Batch) -> list[Tensor]:
    x, target = batch.operands
    if batch.node.op == "Expand":
        rank = len(batch.node.outputs[0].shape)
        return batch.emit([batch.aligned(0, rank), target])
    return batch.emit([x, ops.concat([ops.int_vector([batch.count]), target], 0)])


def _transposed(batch: Batch) -> list[Tensor]:
    order = [axis + 1 for axis in batch.node.attributes["perm"]]
    return [ops.transpose(batch.operands[0], [0, *order])]


def _flattened(batch: Batch) -> list[Tensor]:
    (x,), axis = batch.operands, batch.node.attributes["axis"]
    count, *shape = x.shape
    return [ops.reshape(x, [count, math.prod(shape[:axis]), math.prod(shape[axis:])])]


def _joined(batch: Batch) -> list[Tensor]:
    axis = batch.node.attributes["axis"]
    return batch.emit([*map(batch.stack, range(len(batch.operands)))], axis=axis + (axis >= 0))


def _checked(batch: Batch) -> list[Tensor]:
    *values, failed = batch.operands
    failed = ops.reduce("Max", failed) if batch.varies[-1] else failed
    return batch.emit([*map(batch.stack, range(len(values))), failed])


_ON_ANY: dict[str, Form] = {
    "Check": _checked,
    "Checked": _checked,
    "Concat": _joined,
    "MatMul": _product,
}
_ON_FIRST: dict[str, Form] = {"Flatten": _flattened, "Transpose": _transposed}
