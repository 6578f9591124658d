"""How a view lies in memory, read from the nodes that made it.

Whether `ravel` or `contiguous` copies depends on that, and may depend on the run:

    x is [m, n] and C-contiguous      its strides are (n, 1)
    x.T is a Transpose of it          its strides are (1, n), so it is contiguous if m or n is 1
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ch2o.graph.ir import Node, Value
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.core import as_tensor

Strides = list[Int]  # in elements


def steps_between(before: Value, after: Value) -> Iterator[tuple[Node, Value] | None]:
    """The nodes that lead back from `after`, each with its result. None if the trail is lost."""
    while after is not before:
        if after.node is None or not after.node.inputs:
            yield None
            return
        yield after.node, after
        after = after.node.inputs[0]


def keeps_order(before: Tensor, after: Tensor) -> bool:
    """Whether a view of a contiguous array is surely contiguous."""
    return all(step and _keeps_order(step[0]) for step in steps_between(before.value, after.value))


def _keeps_order(node: Node) -> bool:
    if node.op == "Slice":
        axes = node.inputs[3].const
        return len(node.inputs) < 5 and axes is not None and not axes.any()
    if node.op in ("Gather", "Split"):
        return not node.attributes.get("axis") and (node.op == "Split" or not node.inputs[1].shape)
    return node.op in ("Reshape", "Squeeze", "Unsqueeze", "StopGradient")


def is_vector(x: Tensor) -> bool:
    """Whether at most one axis has several elements, so that the order of axes cannot matter."""
    return sum(dim != 1 for dim in x.dims) < 2


def only_slices(before: Tensor, after: Tensor) -> bool:
    """Whether a view surely has its axes in the same order in memory, if with gaps."""
    steps = steps_between(before.value, after.value)
    return all(step and _only_slices(step[0]) for step in steps)


def _only_slices(node: Node) -> bool:
    if node.op == "Gather":
        return not node.inputs[1].shape
    return node.op in ("Slice", "Split", "Squeeze", "Unsqueeze", "StopGradient")


def may_be_reshaped(before: Tensor, after: Tensor) -> bool:
    steps = steps_between(before.value, after.value)
    return any(step is None or step[0].op == "Reshape" for step in steps)


def row_major(shape: Sequence[Int]) -> Strides:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def strides_after(strides: Strides, before: Tensor, after: Tensor) -> Strides | None:
    """Those of a view, given those of what it was made of. None if they cannot be told."""
    steps = []
    for step in steps_between(before.value, after.value):
        if step is None or step[0].op not in _TRACKED:
            return None
        steps.append(step)
    found: Strides | None = strides
    for node, result in reversed(steps):
        found = None if found is None else _strides_of(node, result, found)
    return found


_TRACKED = frozenset("Expand Gather Slice Split Squeeze StopGradient Transpose Unsqueeze".split())


def _strides_of(node: Node, result: Value, strides: Strides) -> Strides | None:
    match node.op:
        case "Transpose":
            return [strides[axis] for axis in node.attributes["perm"]]
        case "Gather":
            axis = node.attributes.get("axis", 0)
            return None if node.inputs[1].shape else strides[:axis] + strides[axis + 1 :]
        case "Squeeze":
            return [each for axis, each in enumerate(strides) if axis not in node.inputs[1].const]
        case "Unsqueeze":
            old, added = iter(strides), node.inputs[1].const
            return [0 if axis in added else next(old) for axis in range(len(result.shape))]
        case "Slice" if len(node.inputs) > 4:
            steps = dict(zip(node.inputs[3].const.tolist(), Tensor(node.inputs[4]), strict=True))
            return [each * steps.get(axis, 1) for axis, each in enumerate(strides)]
        case "Expand":
            sizes = Tensor(node.inputs[0]).shape
            kept = [
                ops.where(size == 1, 0, each) for size, each in zip(sizes, strides, strict=True)
            ]
            return [*[0] * (len(result.shape) - len(sizes)), *kept]
    return strides


def are_row_major(strides: Strides, shape: Sequence[Int]) -> Tensor:
    """The stride of an axis of size 1 does not matter, nor does any in an empty array."""
    fits = as_tensor(True)
    for size, stride, wanted in zip(shape, strides, row_major(shape), strict=True):
        fits &= (as_tensor(size) == 1) | (as_tensor(stride) == wanted)
    return fits | (as_tensor(math.prod(shape)) == 0)
