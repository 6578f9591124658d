"""Reading and writing arrays, through views too.

Only a root has contents in the heap. A view is a pair of functions on its parent's contents:

    row = x[0]      row reads `x[0]`, and writes back by `x[0] = part`
    row += 1        the new row is written back, and the heap gets new contents for x
    x *= 2          the next read of row finds x changed, and takes `x[0]` again

An array that is a view on some runs and a copy on others has contents of its own as well, and a
flag that chooses between the two.
"""

from __future__ import annotations

from collections.abc import Callable

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.graph.ir import Value
from ch2o.interpreter.state import layouts
from ch2o.interpreter.state.heap import CONTENTS, Heap, Key, refuse
from ch2o.interpreter.state.values import Array, Marker, Poison, narrow
from ch2o.tensor import PYTHON, Int, Tensor, ops
from ch2o.tensor.core import as_tensor

import numpy as np

REBOUND = Key("array")  # the array that was assigned to a framework tensor


class Retained(Marker):
    """An alias of each array whose memory the backward pass may read."""

    def expect_unharmed(self, root: Array, new: Tensor) -> None:
        """Called before the array's contents are replaced."""
        raise Unsupported(
            "this changes an array in place that the backward pass may still read",
            "Give the function that used it a copy, or make a new array.",
        )


RETAINED = Retained("retained")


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


def rebind(heap: Heap, array: Array, new: Array) -> None:
    """Make a framework tensor use another's memory, shape and dtype from now on."""
    if not is_whole_of(new, storage(heap, array)):
        heap.write(array, REBOUND, storage(heap, new))


def contents(heap: Heap, array: Array) -> Tensor:
    return _contents(heap, storage(heap, array)).of_kind(array.tensor.kind)


def _contents(heap: Heap, array: Array) -> Tensor:
    whole: Tensor | Poison = heap.read(array.root, CONTENTS)
    if isinstance(whole, Poison):
        raise refuse(whole)
    if array.parent is None:
        return whole
    if whole.value is array.seen:
        return array.tensor
    shared = array.read(_contents(heap, array.parent))
    if array.is_view is None:
        return shared
    return ops.where(array.is_view(), shared, heap.read(array, CONTENTS))


def overwrite(heap: Heap, array: Array, new: Tensor) -> None:
    """Replace an array's contents by others of the same type."""
    array = storage(heap, array)
    if array.writeable is False:
        raise ValueError("assignment destination is read-only")
    if array.writeable is None:
        raise Unsupported(
            "this writes to an array that may be read-only, or may hold one element twice",
            "Change a copy.",
        )
    while array.parent is not None:
        before = _contents(heap, array.parent)
        written = array.write(before, new)
        if array.is_view is not None:
            heap.write(array, CONTENTS, new.of_kind(array.tensor.kind))
            written = ops.where(array.is_view(), written, before)
        new, array = written, array.parent
    for alias in heap.aliases(array).values():
        if isinstance(alias, Retained):
            alias.expect_unharmed(array, new)
    has_history = array.tensor.kind is not np.ndarray and array.tensor.dtype.kind == "f"
    if has_history and current().differentiable:
        raise Unsupported(
            "changing a variable's array in place changes what the backward pass reads",
            "Compute a new variable instead.",
        )
    heap.expect_current(array)
    heap.write(array, CONTENTS, new.of_kind(array.tensor.kind))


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
    is_whole, keeps_order = _effect(before, tensor, read)
    dense = parent.dense and keeps_order
    result: Array = heap.born(Array(tensor, dense, writeable=parent.writeable))
    if tensor.const is None:  # a constant does not show how it was made
        result.sliced = (parent.dense or parent.sliced) and layouts.only_slices(before, tensor)
    result.parent, result.root, result.read = parent, parent.root, read
    result.seen = heap.read(parent.root, CONTENTS).value
    if is_whole:
        result.write = _replace
    else:
        result.write = write or (lambda whole, part: _write_back(read, whole, part))
    return result


def is_whole_of(array: Array, owner: Array) -> bool:
    """Whether an array is the very memory of another, as `x.array` is that of `x`."""
    return array is owner or (array.parent is owner and array.write is _replace)


def as_object(array: Array) -> Array:
    """Passes over the views that may be their parent itself, or stand for one object each time.

    `variable.array` is such a view.
    """
    while array.parent and (array.is_view or is_whole_of(array, array.parent)):
        array = array.parent
    return array


def _replace(whole: Tensor, part: Tensor) -> Tensor:
    return part


def _is_same(before: Tensor, after: Tensor) -> bool:
    stop = after.value.made_by("StopGradient")
    return before.value is after.value or (stop is not None and stop.inputs[0] is before.value)


def _effect(before: Tensor, after: Tensor, read: Callable[[Tensor], Tensor]) -> tuple[bool, bool]:
    """Whether a view is all of its parent, and whether it keeps it contiguous.

    A constant does not show how it was made: `np.eye(3).T` is the very value of `np.eye(3)`. So
    the view is tried on something else.
    """
    if before.const is None or after.const is None or after.const.size != before.const.size:
        return _is_same(before, after), layouts.keeps_order(before, after)
    mark, other = current().mark(), Tensor(Value(before.value.type), before.kind)
    try:
        return _effect(other, read(other), read)
    except Unsupported:
        return False, False
    finally:
        current().rewind(mark)


def is_contiguous(heap: Heap, array: Array, order: str = "C") -> Tensor | None:
    """Whether an array is contiguous in this run. None if that cannot be told."""
    array = storage(heap, array)
    if array.dense and order == "C":
        return as_tensor(True)
    found, way = strides(heap, array), 1 if order == "C" else -1
    if found is None:
        return None
    return layouts.are_row_major(found[::way], _contents(heap, array).shape[::way])


def strides(heap: Heap, array: Array) -> layouts.Strides | None:
    if array.dense:
        return layouts.row_major(_contents(heap, array).shape)
    if array.parent is None or (found := strides(heap, array.parent)) is None:
        return None
    whole = _contents(heap, array.parent)
    if whole.const is not None and array.write is not _replace:
        return None
    return layouts.strides_after(found, whole, _contents(heap, array))


def offset(heap: Heap, array: Array) -> Int | None:
    """Where the first element lies in the memory of a contiguous root. None if it is not known."""
    step = array
    while step.parent is not None and step.is_view is None:
        step = step.parent
    if step.parent is not None or not step.dense:
        return None
    if array.parent is None:
        return 0
    everywhere = places(heap, array)
    # An empty view has no first element, so it gets a place past the end.
    end = ops.int_vector([_contents(heap, step).size])
    return ops.concat([ops.reshape(everywhere, [everywhere.size])[:1], end], 0)[0]


def places(heap: Heap, array: Array) -> Tensor:
    """For each element, its position in the flattened root."""
    if array.parent is None:
        return _numbered(_contents(heap, array))
    return array.read(places(heap, array.parent))


def positions(heap: Heap, array: Array) -> Tensor | None:
    """As a vector, where each element lies in the memory that the root's number names.

    None for a view that may be a copy, or that reads the memory as another dtype.
    """
    if array.parent is None:
        given = heap.identities.positions(array)
        return ops.arange(0, _contents(heap, array).size) if given is None else given
    if array.is_view is not None or array.tensor.dtype != array.parent.tensor.dtype:
        return None
    if (outer := positions(heap, array.parent)) is None or array.write is _replace:
        return outer
    whole = _contents(heap, array.parent)
    taken = array.read(ops.reshape(outer, whole.shape).of_kind(whole.kind))
    return ops.reshape(taken, [taken.size]) if taken.dtype == outer.dtype else None


def after_write(heap: Heap, array: Array, written: Array) -> Tensor:
    """The contents of a root, after a write to another that lies in the same memory."""
    old, new = _contents(heap, array), _contents(heap, written)
    own, changed = positions(heap, array), positions(heap, written)
    assert own is not None and changed is not None
    extent = ops.reduce("Max", ops.concat([own, changed, np.zeros(1, own.dtype)], 0)) + 1
    memory = ops.full([extent.of_kind(PYTHON)], 0, old.dtype)
    for where, what in ((own, old), (changed, new)):
        memory = ops.scatter_elements(memory, where, ops.reshape(what, [what.size]), 0)
    return ops.reshape(ops.take(memory, own, 0), old.shape).of_kind(old.kind)


def _numbered(whole: Tensor) -> Tensor:
    return ops.reshape(ops.arange(0, whole.size), whole.shape).of_kind(whole.kind)


def _write_back(read: Callable[[Tensor], Tensor], whole: Tensor, part: Tensor) -> Tensor:
    """Find where a view's elements come from, by taking the same view of their positions."""
    seen = read(whole).value
    if (node := seen.node) is not None and node.inputs[0] is whole.value:
        if node.op in ("Reshape", "Squeeze", "Unsqueeze"):
            return ops.reshape(part, whole.shape)
        if node.op == "Transpose":
            return ops.transpose(part, np.argsort(node.attributes["perm"]).tolist())
    taken = ops.reshape(read(_numbered(whole)), [part.size])
    flat = ops.reshape(whole, [whole.size])
    written = ops.scatter_elements(flat, taken, ops.reshape(part, [part.size]), 0)
    return ops.reshape(written, whole.shape)
