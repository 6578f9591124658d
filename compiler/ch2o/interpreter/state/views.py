"""Reading and writing arrays, through views too."""

from __future__ import annotations

from collections.abc import Callable

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.interpreter.state.heap import CONTENTS, Heap, Key, refuse
from ch2o.interpreter.state.values import Array, Poison, narrow
from ch2o.tensor import Tensor, ops

import numpy as np

REBOUND = Key("array")  # the ndarray that was assigned to a framework tensor


def storage(heap: Heap, array: Array) -> Array:
    """The array whose memory this one uses now."""
    if array.tensor.kind is np.ndarray:
        return array
    rebound = narrow(heap.read(array, REBOUND))
    if rebound is not None and not isinstance(rebound, Array):
        raise Unsupported(
            "the array of this variable is replaced on some paths only",
            "Make a new variable instead of assigning to its array.",
        )
    return rebound or array


def contents(heap: Heap, array: Array) -> Tensor:
    return _contents(heap, storage(heap, array)).of_kind(array.tensor.kind)


def _contents(heap: Heap, array: Array) -> Tensor:
    whole = heap.read(array.root, CONTENTS)
    if isinstance(whole, Poison):
        raise refuse(whole)
    if array.parent is None:
        return whole
    if whole.value is array.seen:
        return array.tensor
    return array.read(_contents(heap, array.parent))


def overwrite(heap: Heap, array: Array, new: Tensor) -> None:
    """Replace an array's contents by others of the same type."""
    array = storage(heap, array)
    while array.parent is not None:
        new, array = array.write(_contents(heap, array.parent), new), array.parent
    if current().differentiable and array.tensor.kind is not np.ndarray:
        _expect_no_history(heap.read(array, CONTENTS), new)
    heap.expect_current(array)
    heap.write(array, CONTENTS, new.of_kind(array.tensor.kind))


def _expect_no_history(old: Tensor, new: Tensor) -> None:
    stop = new.value.made_by("StopGradient")
    if old.dtype.kind == "f" and not (stop and stop.inputs[0] is old.value):
        raise Unsupported(
            "changing a variable's array in place changes what the backward pass reads",
            "Compute a new variable instead.",
        )


def view(
    heap: Heap,
    parent: Array,
    tensor: Tensor,
    read: Callable[[Tensor], Tensor],
    write: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Array:
    """An array that is `read` of the parent's contents, which now gives `tensor`."""
    parent = storage(heap, parent)
    before = _contents(heap, parent)
    result = heap.born(Array(tensor, parent.dense and _keeps_order(before, tensor)))
    result.parent, result.root, result.read = parent, parent.root, read
    result.seen = heap.read(parent.root, CONTENTS).value
    if _is_same(before, tensor):
        result.write = _replace
    else:
        result.write = write or (lambda whole, part: _write_back(read, whole, part))
    return result


def is_whole_of(array: Array, owner: Array) -> bool:
    """Whether an array is the very memory of another, as `x.array` is that of `x`."""
    return array is owner or (array.parent is owner and array.write is _replace)


def _replace(whole: Tensor, part: Tensor) -> Tensor:
    return part


def _is_same(before: Tensor, after: Tensor) -> bool:
    stop = after.value.made_by("StopGradient")
    return before.value is after.value or (stop is not None and stop.inputs[0] is before.value)


def _keeps_order(before: Tensor, after: Tensor) -> bool:
    """Whether a view of a contiguous array is surely contiguous."""
    value = after.value
    while value is not before.value:
        node = value.node
        if node is None:
            return False
        if node.op == "Slice":
            axes = node.inputs[3].const
            if len(node.inputs) > 4 or axes is None or axes.any():
                return False
        elif node.op not in ("Reshape", "Squeeze", "Unsqueeze", "StopGradient") and not (
            node.op == "Gather" and not node.attributes.get("axis")
        ):
            return False
        value = node.inputs[0]
    return True


def _write_back(read: Callable[[Tensor], Tensor], whole: Tensor, part: Tensor) -> Tensor:
    """Find where a view's elements come from, by taking the same view of their positions."""
    numbered = ops.reshape(ops.arange(0, whole.size), whole.shape).of_kind(whole.kind)
    places = ops.reshape(read(numbered), [part.size])
    flat = ops.reshape(whole, [whole.size])
    written = ops.scatter_elements(flat, places, ops.reshape(part, [part.size]), 0)
    return ops.reshape(written, whole.shape)
