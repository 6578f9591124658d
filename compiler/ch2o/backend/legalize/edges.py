"""Kernels that are wrong for some sizes, or for one special number."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ch2o.backend.checks import lower_checked
from ch2o.backend.legalize.editing import keep, operand
from ch2o.graph import sizes
from ch2o.graph.ir import BOOL, INT64, Node, Type, Value
from ch2o.tensor import Tensor, TensorList, control, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.core import node as emit
from ch2o.tensor.elementary import widened

import numpy as np

_READ_AS_THE_END = 2**31 - 1, 2**63 - 1


def mend_edge(node: Node) -> Sequence[Value] | None:
    if node.op == "Slice":
        _clamp_backward_stop(node)
    elif node.op == "Conv":
        _check_channels(node)
    elif node.op == "ConcatFromSequence":
        return _check_items(node)
    elif node.op == "ReduceMean" and node.inputs[0].dtype.kind == "f":
        return _mean_of_nothing(node)
    elif node.op == "ReduceMin" and node.inputs[0].dtype == BOOL:
        return _all_by_any(node)
    return None


def _clamp_backward_stop(node: Node) -> None:
    """Going backwards, the largest int32 or int64 as a stop is read as "to the first element"."""
    x, stops, axes, steps = Tensor(node.inputs[0]), *(operand(node, i) for i in (2, 3, 4))
    if stops is None or steps is None or (steps.const is not None and (steps.const > 0).all()):
        return
    if stops.const is not None and not np.isin(stops.const, _READ_AS_THE_END).any():
        return
    places = ops.arange(0, stops.shape[0]) if axes is None else axes
    lengths = ops.cast(ops.take(ops.int_vector(x.shape), places, 0), stops.dtype)
    node.inputs[2] = ops.minimum(stops, lengths).value


def _check_channels(node: Node) -> None:
    """The blocked kernel pads the channels with zeros, and so accepts too few."""
    x, w = map(Tensor, node.inputs[:2])
    channels = w.dims[1] * (node.attributes.get("group") or 1)
    if isinstance(channels, int) and x.dims[1] != channels:
        shape = ops.int_vector([0, channels, *[0] * (x.ndim - 2)])  # a 0 keeps the size
        result = Type(x.dtype, (x.dims[0], channels, *x.dims[2:]))
        node.inputs[0] = emit("Reshape", [x, shape], result).value


def _check_items(node: Node) -> Sequence[Value] | None:
    """An empty item may have any shape, and the room that it is given is left unwritten."""
    element = node.inputs[0].shape
    joined = None if node.attributes.get("new_axis") else node.attributes["axis"] % len(element)
    unproven = [axis for axis, dim in enumerate(element) if dim is None and axis != joined]
    if not unproven:
        return None
    (result,) = keep(node)
    items = TensorList.of_value(node.inputs[0])
    table = control.scan(items.length, lambda i: ops.int_vector(items.at(i).shape))
    columns = ops.take(table, np.array(unproven), 1)
    differs = ops.reduce("Max", columns != ops.take(columns, 0, 0))
    shape = emit("Shape", [result], Type(INT64, (result.ndim,)))
    failure = {"error": ValueError, "message": "the arrays' shapes do not match"}
    check = Node("Checked", [shape.value, differs.value], failure, node.location)
    return [emit("Reshape", [result, *lower_checked(check)], result.value.type, allowzero=1).value]


def _mean_of_nothing(node: Node) -> Sequence[Value] | None:
    """It is NaN, and the kernel gives 0."""
    x, axes = Tensor(node.inputs[0]), operand(node, 1)
    if axes is not None and (axes.const is None or not axes.const.size):
        return None
    reduced = range(x.ndim) if axes is None or axes.const is None else axes.const.tolist()
    if all(sizes.at_most(1, x.dims[axis]) for axis in reduced):
        return None
    wide = widened(x)  # float16 could hold neither the sum nor the count
    result = node.outputs[0].type._replace(dtype=wide.dtype)
    total = emit("ReduceSum", [wide, axes], result, **node.attributes)
    count = as_tensor(math.prod(ops.length(x, axis) for axis in reduced), wide.dtype)
    return [ops.cast(total / count, x.dtype).value]


def _all_by_any(node: Node) -> Sequence[Value]:
    """Older releases give false as the least of no truths."""
    operands = [~Tensor(node.inputs[0]), *node.inputs[1:]]
    return [(~emit("ReduceMax", operands, node.outputs[0].type, **node.attributes)).value]
