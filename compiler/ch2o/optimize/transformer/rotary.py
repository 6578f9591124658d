"""Speeds up the rotary embedding of positions, in which `a` and `b` are the halves of `x`:

    x * cos + concat([-b, a]) * sin

From opset 23 that is one `RotaryEmbedding`, if each table is proven to have two equal halves.
Otherwise the halves change places in one copy, and the sign goes into the table of sines, which
all the layers share.
"""

from __future__ import annotations

from ch2o.graph.ir import FLOAT32, Node, Type, Value
from ch2o.graph.operators import ELEMENTWISE
from ch2o.optimize.rules import Readers, emit_like
from ch2o.optimize.transformer.terms import either_way
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import node as emit

import numpy as np

_DEPTH = 8  # of the nodes between a table and the proof that its halves are equal


def fuse_rotary(node: Node, readers: Readers, opset: int) -> Tensor | None:
    for straight, crossed in either_way(node):
        for turned, sin in either_way(readers.private(crossed, "Mul")):
            if (x := _before_turning(turned, readers)) is None:
                continue
            for same, cos in either_way(straight.made_by("Mul")):
                if same is x and opset >= 23 and _fits_the_operator(x, cos, sin):
                    return _by_operator(node.outputs[0], Tensor(x), Tensor(cos), Tensor(sin))
                if same is x and sin.shape[-1:] == x.shape[-1:]:
                    signs = np.repeat(np.array([-1, 1], FLOAT32), x.shape[-1] // 2)
                    term = emit_like(crossed, "Mul", [_swapped(x), Tensor(sin) * signs])
                    return emit_like(node.outputs[0], "Add", [straight, term])
    return None


def _before_turning(turned: Value, readers: Readers) -> Value | None:
    """`x`, given `concat([-b, a])`."""
    joining = readers.private(turned, "Concat")
    if joining is None or len(joining.inputs) != 2 or not _is_last(joining, turned):
        return None
    negation = joining.inputs[0].made_by("Neg")
    x = _whole(joining.inputs[1], 0)
    return x if negation and x is _whole(negation.inputs[0], 1) else None


def _is_last(node: Node, value: Value) -> bool:
    return node.attributes.get("axis", 0) in (-1, len(value.shape) - 1)


def _whole(half: Value, which: int) -> Value | None:
    """The value whose last axis this is the first or the second half of."""
    node, width = half.node, half.shape[-1]
    if node is None or node.op not in ("Slice", "Split") or not isinstance(width, int):
        return None
    x: Value = node.inputs[0]
    if not width or x.shape != (*half.shape[:-1], 2 * width):
        return None
    if any(each.const is None for each in node.operands[1:]):
        return None
    if node.op == "Split":
        return x if len(node.outputs) == 2 and node.outputs[which] is half else None
    starts, _, *options = (each.const.tolist() for each in node.inputs[1:] if each is not None)
    is_plain = options[1:] in ([], [[1]]) and options[:1] in ([[-1]], [[len(x.shape) - 1]])
    return x if is_plain and starts in ([[0]], [[width], [-width]])[which] else None


def _swapped(x: Value) -> Tensor:
    kept = [0] * (len(x.shape) - 1)  # in a `Reshape`, 0 keeps a size
    halves = Type(x.dtype, (*x.shape[:-1], 2, x.shape[-1] // 2))
    pairs = emit("Reshape", [x, ops.int_vector([*kept, 2, x.shape[-1] // 2])], halves)
    pairs = emit("Gather", [pairs, ops.int_vector([1, 0])], halves, axis=len(kept))
    return emit("Reshape", [pairs, ops.int_vector([*kept, x.shape[-1]])], x.type)


def _fits_the_operator(x: Value, cos: Value, sin: Value) -> bool:
    """It takes [batch, head, position, width], and the same tables for each head."""
    if len(x.shape) != 4 or cos.shape != sin.shape or not 0 < len(cos.shape) <= 4:
        return False
    is_shared = cos.shape[-3:-2] in ((), (1,)) and cos.shape[-1] == x.shape[-1]
    return is_shared and _has_equal_halves(cos, _DEPTH) and _has_equal_halves(sin, _DEPTH)


def _has_equal_halves(table: Value, depth: int) -> bool:
    """Along its last axis, or when that is broadcast."""
    if table.shape[-1:] in ((), (1,)):
        return True
    if table.stored is not None:
        first, second = np.array_split(table.stored, 2, -1)
        return np.array_equal(first, second)
    if (node := table.node) is None or not depth:
        return False
    if node.op == "Concat":
        return len(node.inputs) == 2 and len(set(node.inputs)) == 1 and _is_last(node, table)
    if node.op in ELEMENTWISE:
        return all(_has_equal_halves(each, depth - 1) for each in node.operands)
    return _keeps_rows(node) and _has_equal_halves(node.inputs[0], depth - 1)


def _keeps_rows(node: Node) -> bool:
    """Whether it only picks or arranges whole rows, of which the result has no shorter ones."""
    if node.op == "Gather":
        return not _is_last(node, node.inputs[0])
    if node.op == "Slice":
        axes = node.inputs[3].const if len(node.operands) > 3 else None
        return axes is not None and not np.isin(axes, (-1, len(node.inputs[0].shape) - 1)).any()
    reshapes = node.op in ("Reshape", "Squeeze", "Unsqueeze")
    return reshapes and node.inputs[0].shape[-1:] == node.outputs[0].shape[-1:]


def _by_operator(result: Value, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The operator broadcasts nothing, so each operand is stretched to the others first."""
    cos, sin = (ops.unsqueeze(each, range(4 - each.ndim)) for each in (cos, sin))
    x = ops.broadcast_to(x, cos.shape)
    batch, _, positions, width = x.shape
    tables = [
        ops.broadcast_to(ops.squeeze(each, 1)[..., : width // 2], [batch, positions, 1])
        for each in (cos, sin)
    ]
    return emit_like(result, "RotaryEmbedding", [x, *tables])
