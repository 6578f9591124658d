"""Takes every k-th column of a product as a block of the product with reordered weights.

    (x @ W).reshape(n, units, 4)[:, :, 1]          split(x @ W[:, order], 4)[1]

`F.lstm` interleaves its gates like this, and `Gather` copies them out one number at a time.
"""

from __future__ import annotations

import functools

from ch2o.graph.ir import Graph, Node, Value
from ch2o.graph.operators import is_fixed, is_static, is_unchecked
from ch2o.optimize.rules import Readers, absorb, emit_like
from ch2o.tensor import Tensor, ops

import numpy as np

_SUMS = "Add", "Gemm", "MatMul"


def contiguous_gates(graph: Graph) -> None:
    absorb(graph, functools.partial(_regroup, blocks={}))


def _regroup(node: Node, readers: Readers, blocks: dict[Value, list[Tensor]]) -> Tensor | None:
    """`blocks` has the gates of each [row, unit, gate] array whose product has been reordered."""
    if node.op == "Gather" and node.inputs[0] in blocks:
        return blocks[node.inputs[0]][int(node.inputs[1].const)]
    if node.op not in _SUMS or (grouped := _grouping(node.outputs[0], readers)) is None:
        return None
    if not _sums_products(node, readers):
        return None
    _, width, gates = grouped.shape
    reordered = _reordered(
        node.outputs[0], np.arange(width * gates).reshape(width, gates).T.ravel()
    )
    blocks[grouped] = ops.split(reordered, [width] * gates, 1)
    return reordered  # only its shape is read from here on


def _grouping(whole: Value, readers: Readers) -> Value | None:
    """The matrix as [row, unit, gate], if that is only read one gate at a time."""
    uses = [node for node in readers.of[whole] if node is None or node.op != "Shape"]
    if len(uses) != 1 or uses[0] is None or uses[0].op != "Reshape" or len(whole.shape) != 2:
        return None
    grouped = uses[0].outputs[0]
    sizes = grouped.shape[1:]
    if len(sizes) != 2 or not all(isinstance(size, int) and size > 1 for size in sizes):
        return None
    if whole.shape != (grouped.shape[0], sizes[0] * sizes[1]) or not is_unchecked(
        uses[0].inputs[1]
    ):
        return None
    return grouped if all(_takes_a_gate(node, sizes[1]) for node in readers.of[grouped]) else None


def _sums_products(node: Node, readers: Readers, depth: int = 8) -> bool:
    """Whether it adds up biases and products with weights, which nothing else reads."""
    shape, terms = node.outputs[0].shape, node.inputs
    if not depth or len(shape) != 2 or not isinstance(shape[1], int):
        return False
    if node.op != "Add":
        _, weights, *terms = node.inputs
        if len(weights.shape) != 2 or not _is_weight(weights):
            return False
    inner = [readers.private(term, *_SUMS) for term in terms if term and not _is_weight(term)]
    return all(each and _sums_products(each, readers, depth - 1) for each in inner)


def _is_weight(value: Value) -> bool:
    return is_static(value) and is_fixed(value)


def _takes_a_gate(node: Node | None, gates: int) -> bool:
    if node is None or node.op != "Gather" or node.attributes.get("axis") != 2:
        return False
    index = node.inputs[1]
    return index.const is not None and not index.shape and 0 <= index.const < gates


def _reordered(value: Value, order: np.ndarray) -> Tensor:
    """A projection with its columns in another order."""
    node = value.node
    if node is None or _is_weight(value):
        broadcasts = not value.shape or value.shape[-1] == 1
        return Tensor(value) if broadcasts else ops.take(Tensor(value), order, -1)
    if value.shape[1] == 1:
        return Tensor(value)
    if node.op == "Add":
        return emit_like(value, "Add", [_reordered(operand, order) for operand in node.inputs])
    x, weights, *term = node.inputs
    moved = ops.take(Tensor(weights), order, 0 if node.attributes.get("transB") else 1)
    terms = [each and _reordered(each, order) for each in term]
    return emit_like(value, node.op, [x, moved, *terms], **node.attributes)
