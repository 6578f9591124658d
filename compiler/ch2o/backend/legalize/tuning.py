"""Respells the nodes whose kernels in onnxruntime are several times slower than others that fit.

    y = Gather(table, places)      becomes      y = GatherElements(table, places)

The results and the failures stay the same. Other runtimes have other costs, so a portable graph is
left as it is. The new forms take a few nodes more, which is why arrays that are known to be small
keep the old ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.graph.control import nodes_in_loops
from ch2o.graph.ir import BOOL, FLOAT32, FLOAT64, INT64, Graph, Node, Type, Value
from ch2o.graph.operators import is_fixed, is_unchecked
from ch2o.graph.rewriting import remove_dead, rewrite
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.arrangement import flatten
from ch2o.tensor.core import as_tensor
from ch2o.tensor.core import node as emit
from ch2o.tensor.nn import gemm

_SMALL = 256  # elements
_MOST_COPIES = 16
_BEYOND = 2**62  # any axis; the largest int64 would need a mend, as the step is not known


def tune_kernels(graph: Graph) -> None:
    repeated = nodes_in_loops(graph)

    def respell(node: Node) -> Sequence[Value] | None:
        for forms in [_FORMS] if node in repeated else [_FORMS, _FORMS_OUTSIDE_LOOPS]:
            result = forms[node.op](node, *map(Tensor, node.operands)) if node.op in forms else None
            if result is not None:
                return [result.value]
        return None

    rewrite(graph, respell)
    remove_dead(graph)


def _is_small(value: Value) -> bool:
    return sizes.at_most(sizes.product(value.shape), _SMALL)


def _gather_numbers(node: Node, x: Tensor, places: Tensor) -> Tensor | None:
    """`Gather` copies a row at a time, which along the last axis is a call for each number."""
    result, axis = node.outputs[0], node.attributes.get("axis", 0) % x.ndim
    if axis < x.ndim - 1 or not places.ndim or _is_small(result) or is_fixed(result):
        return None
    if x.ndim > 1 and all(dim == 1 for dim in places.dims):
        return None
    flat = flatten(places)
    if x.ndim > 1:
        if not sizes.at_most(1, sizes.product(x.dims[:-1])):
            flat = _tested(flat, ops.length(x, -1))
        flat = ops.broadcast_to(flat, [*x.shape[:-1], 1])
    return ops.reshape(ops.gather_elements(x, flat, axis), [*x.shape[:-1], *places.shape])


def _tested(places: Tensor, size: Int) -> Tensor:
    """The places, which fail if they are out of range. `GatherElements` needs a row to do so."""
    reach = ops.maximum(ops.reduce("Max", places), -1 - ops.reduce("Min", places))
    return ops.checked(
        places, ops.cast(reach, INT64) < size, IndexError("an index is out of bounds")
    )


def _column(node: Node, x: Tensor, place: Tensor) -> Tensor | None:
    """`x[..., i]` is every so many numbers of the flat array."""
    result, axis = node.outputs[0], node.attributes.get("axis", 0) % x.ndim
    if place.ndim or not 0 < axis == x.ndim - 1 or _is_small(result) or is_fixed(result):
        return None
    width = ops.length(x, axis)
    start = ops.take(ops.arange(0, width), ops.unsqueeze(place, 0), 0)  # it wraps, or fails
    bounds = [ops.int_vector([each]) for each in (_BEYOND, 0, width)]
    picked = emit("Slice", [flatten(x), start, *bounds], Type(x.dtype, (math.prod(result.shape),)))
    return ops.reshape(picked, x.shape[:-1])


def _gather_points(node: Node, x: Tensor, points: Tensor) -> Tensor | None:
    """`x[i, j]`, by places in the flat array."""
    stack = points.value.made_by("Concat")
    if stack is None or node.attributes.get("batch_dims") or _is_small(node.outputs[0]):
        return None
    if len(stack.inputs) != x.ndim or {y.shape for y in stack.inputs} != {(*points.dims[:-1], 1)}:
        return None
    offsets = [
        # Looking a coordinate up wraps it, or fails.
        ops.gather_elements(ops.arange(0, size) * math.prod(x.shape[axis + 1 :]), flatten(along), 0)
        for axis, (size, along) in enumerate(zip(x.shape, map(Tensor, stack.inputs)))
    ]
    picked = ops.gather_elements(flatten(x), sum(offsets[1:], offsets[0]), 0)
    return ops.reshape(picked, Tensor(stack.inputs[0]).shape[:-1])


def _true_places(node: Node, mask: Tensor) -> Tensor | None:
    """`Compress` finds them three times as fast as `NonZero`."""
    if mask.ndim != 1 or mask.dtype != BOOL or _is_small(mask.value):
        return None
    places = ops.arange(0, ops.length(mask, 0))
    return ops.unsqueeze(emit("Compress", [places, mask], Type(INT64, (None,)), axis=0), 0)


def _repeat_by_joining(node: Node, x: Tensor, shape: Tensor) -> Tensor | None:
    """`Expand` starts afresh for each row, which is all of its time if the rows are short."""
    *rows, copies = node.outputs[0].shape or (1,)
    if not isinstance(copies, int) or not 1 < copies <= _MOST_COPIES or x.dims != (*rows, 1):
        return None
    if _is_small(node.outputs[0]) or not is_unchecked(shape.value) or shape.dims != (1,):
        return None
    return ops.concat([x] * copies, -1)


def _product(node: Node, a: Tensor, b: Tensor) -> Tensor | None:
    if a.dtype not in (FLOAT32, FLOAT64) or _is_small(a.value) or is_fixed(a.value):
        return None
    if a.ndim == 2 and b.ndim == 1 and (turn := a.value.made_by("Transpose")):
        return emit("MatMul", [b, turn.inputs[0]], node.outputs[0].type)
    if a.ndim > 1 and b.ndim == 1 and a.dtype == FLOAT32 and is_fixed(b.value):
        # Weights on the right are packed for a kernel that computes 16 columns or more.
        rows = ops.reshape(a, [math.prod(a.shape[:-1]), a.shape[-1]])
        return ops.reshape(gemm(ops.unsqueeze(b, 0), rows, trans_b=True), a.shape[:-1])
    is_stack = min(a.ndim, b.ndim) > 2 and a.dims[-2] == b.dims[-1] == 1
    return _dot(a, b) if (is_stack or a.ndim == b.ndim == 1) and not is_fixed(b.value) else None


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """With one number as its result, the kernel of a product uses one lane of the processor."""
    size = ops.length(a, -1)
    if a.ndim == 1:
        return ops.reduce("Sum", a * ops.reshape(b, [size]))  # which fails on another length
    error = ShapeMismatch("the vectors of a product differ in length")
    size = ops.checked_size(size, as_tensor(size) == ops.length(b, -2), error)
    return ops.reduce("Sum", a * ops.reshape(b, [*b.shape[:-2], 1, size]), -1, keepdims=True)


def _count_in_floats(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor | None:
    """Only floats are summed by vector instructions, and float64 is exact for such small terms."""
    cast = x.value.made_by("Cast")
    if x.dtype != INT64 or cast is None or _is_small(x.value):
        return None
    terms = Tensor(cast.inputs[0])
    if terms.dtype.kind == "f" or terms.dtype.itemsize > 2:
        return None
    result = node.outputs[0].type._replace(dtype=FLOAT64)
    total = emit("ReduceSum", [ops.cast(terms, FLOAT64), axes], result, **node.attributes)
    return ops.cast(total, INT64)


_FORMS: dict[str, Callable[..., Tensor | None]] = {
    "Expand": _repeat_by_joining,
    "Gather": _gather_numbers,
    "MatMul": _product,
    "NonZero": _true_places,
    "ReduceSum": _count_in_floats,
}
# These count along a whole axis, which could be most of the work of each trip of a loop.
_FORMS_OUTSIDE_LOOPS: dict[str, Callable[..., Tensor | None]] = {
    "Gather": _column,
    "GatherND": _gather_points,
}
