"""Drops nodes that only copy or relabel data."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.graph import sizes
from ch2o.graph.ir import Node, Value
from ch2o.graph.operators import ELEMENTWISE, is_total, is_unchecked, stretches
from ch2o.graph.sizes import Dim
from ch2o.optimize.rules import emit_like
from ch2o.tensor import Tensor, ops


def drop_copies(node: Node) -> Sequence[Value] | Tensor | None:
    if node.op in ELEMENTWISE and len(node.inputs) > 1 and node.op != "Clip":
        return _without_unit(node) or _without_expansion(node)
    rule = _RULES.get(node.op)
    return None if rule is None else rule(node)


def _without_unit(node: Node) -> list[Value] | None:
    """`x * 1` and `x / 1`. Adding a float zero is kept: it makes -0.0 positive."""
    if node.op not in ("Mul", "Div"):
        return None
    for x, unit in (node.inputs, node.inputs[::-1])[: 1 + (node.op == "Mul")]:
        if unit.const is not None and not unit.shape and unit.const == 1:
            return [x]
    return None


def _without_expansion(node: Node) -> Tensor | None:
    """An operator broadcasts by itself."""
    for position, operand in enumerate(node.inputs):
        expand = operand.made_by("Expand")
        if expand is None or not is_unchecked(expand.inputs[1]):
            continue
        small, shape = expand.inputs[0], operand.shape
        others = [x.shape for x in node.inputs if x is not operand]
        if stretches(small.shape, shape) and shape in others:
            inputs = [*node.inputs[:position], small, *node.inputs[position + 1 :]]
            return emit_like(node.outputs[0], node.op, inputs, **node.attributes)
    return None


def _reshape(node: Node) -> Tensor | None:
    x, target = node.inputs
    if (rows := _before_softmax(x)) and rows.shape == node.outputs[0].shape:
        if is_unchecked(target):
            return emit_like(node.outputs[0], "Softmax", [rows], axis=-1)
    if (inner := x.node) and _only_relabels(inner):
        if node.attributes.get("allowzero") or (target.const is not None and target.const.all()):
            x = inner.inputs[0]
    if x.shape == node.outputs[0].shape and is_unchecked(target):
        return Tensor(x)
    if x is node.inputs[0]:
        return None
    return emit_like(node.outputs[0], "Reshape", [x, target], **node.attributes)


def _before_softmax(y: Value) -> Value | None:
    """What was reshaped for a softmax of its rows, which needs no such shape."""
    softmax = y.made_by("Softmax")
    if softmax is None or softmax.attributes.get("axis", -1) not in (-1, len(y.shape) - 1):
        return None
    inner = softmax.inputs[0].made_by("Reshape")
    keeps_rows = inner and inner.inputs[0].shape[-1:] == y.shape[-1:] and _only_relabels(inner)
    return inner.inputs[0] if inner and keeps_rows else None


def _only_relabels(node: Node) -> bool:
    """Whether it is proven to succeed, and to leave all the elements in their order."""
    if node.op == "Transpose":
        moved = [axis for axis in node.attributes["perm"] if node.inputs[0].shape[axis] != 1]
        return moved == sorted(moved)
    if node.op not in ("Flatten", "Reshape"):
        return False
    before, after = node.inputs[0].shape, node.outputs[0].shape
    return sizes.product(before) == sizes.product(after) and all(map(is_unchecked, node.inputs[1:]))


def _transpose(node: Node) -> Tensor | None:
    x, order = Tensor(node.inputs[0]), node.attributes["perm"]
    if inner := x.value.made_by("Transpose"):
        return ops.transpose(Tensor(inner.inputs[0]), [inner.attributes["perm"][i] for i in order])
    if (inner := x.value.made_by("Reshape")) and _only_relabels(node):
        source, target = inner.inputs
        if target.const is not None and target.const.all():
            shape = ops.int_vector(target.const[order])
            return emit_like(node.outputs[0], "Reshape", [source, shape])
    return None


def _squeeze(node: Node) -> list[Value] | None:
    inverse = node.operands[0].made_by("Unsqueeze" if node.op == "Squeeze" else "Squeeze")
    if inverse is None or inverse.inputs[1:] != node.inputs[1:] or not is_total(inverse):
        return None
    return inverse.operands[:1]


def _split(node: Node) -> list[Value] | None:
    """Into the whole and empty parts."""
    x, axis = Tensor(node.inputs[0]), node.attributes.get("axis", 0)
    filled = [part for part in node.outputs if part.shape[axis] != 0]
    if len(filled) != 1 or filled[0].shape != x.dims or len(node.outputs) == 1:
        return None
    if not all(map(is_unchecked, node.inputs[1:])):
        return None
    empty = ops.slice_axis(x, axis, 0, 0)
    return [(x if part is filled[0] else empty).value for part in node.outputs]


def _concat(node: Node) -> Tensor | None:
    axis = node.attributes["axis"] % len(node.outputs[0].shape)
    empty = _emptied(node.outputs[0], axis)
    parts = [x for x in node.inputs if x.shape != empty or x.made_by("Checked")]
    if len(parts) == len(node.inputs) or all(_emptied(x, axis) != empty for x in parts):
        return None  # an empty part still tests the others' sizes
    if len(parts) == 1:
        return Tensor(parts[0])
    return emit_like(node.outputs[0], "Concat", parts, axis=axis)


def _emptied(x: Value, axis: int) -> tuple[Dim, ...]:
    return (*x.shape[:axis], 0, *x.shape[axis + 1 :])


def _expand(node: Node) -> list[Value] | None:
    x, target = node.inputs
    same = x.shape == node.outputs[0].shape and target.const is not None
    return [x] if same and stretches(tuple(target.const.tolist()), x.shape) else None


_RULES = {
    "Concat": _concat,
    "Expand": _expand,
    "Identity": lambda node: node.inputs,
    "Reshape": _reshape,
    "Split": _split,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Unsqueeze": _squeeze,
}
