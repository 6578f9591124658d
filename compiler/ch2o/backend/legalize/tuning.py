"""Respells the nodes whose kernels in onnxruntime are several times slower than others that fit.

    y = Gather(table, places)      becomes      y = GatherElements(table, places)

The results and the failures stay the same. Other runtimes have other costs, so a portable graph is
left as it is. The new forms take a few nodes more, which is why arrays that are known to be small
keep the old ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.graph.ir import BOOL, FLOAT32, FLOAT64, INT64, Graph, Node, Type, Value
from ch2o.graph.operators import is_fixed, is_unchecked
from ch2o.graph.rewriting import remove_dead, rewrite
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.arrangement import flatten
from ch2o.tensor.core import as_tensor
from ch2o.tensor.core import node as emit

_SMALL = 256  # elements
_MOST_COPIES = 16


def tune_kernels(graph: Graph) -> None:
    rewrite(graph, _respell)
    remove_dead(graph)


def _respell(node: Node) -> Sequence[Value] | None:
    if (form := _FORMS.get(node.op)) is None:
        return None
    result = form(node, *map(Tensor, node.operands))
    return None if result is None else [result.value]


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
