"""Turns `softmax(q @ k * scale + bias) @ v` into `Attention`, on the runs where that is right.

The operator broadcasts less than the formula, and onnxruntime's kernel fails on an empty operand.
It also gives zeros for a row whose bias is all -inf or the lowest float, where the formula gives
NaN or an average. So the formula stays, for those runs:

    if the sizes agree, none is 0, and each row of the bias has an ordinary number:
        y = Attention(q, k, v, bias)
    else:
        y = the nodes as they were

Heads that share their keys may come stacked, as `[batch, group, heads in a group * rows, width]`.
"""

from __future__ import annotations

import functools
import operator
from typing import NamedTuple

from ch2o.graph.ir import FLOAT32, Graph, Node, Type, Value
from ch2o.graph.operators import is_unchecked
from ch2o.optimize.cloning import inlined
from ch2o.optimize.rules import Readers, keep
from ch2o.optimize.transformer.terms import Product, either_way, product_at
from ch2o.tensor import Tensor, arrangement, control, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.core import node as emit

_LEAST_ORDINARY = -1e30
_STEPS = frozenset({"Add", "Div", "MatMul", "Mul", "Reciprocal", "Reshape", "Softmax"})
_MOST_STEPS = 10  # from one product to the other


class _Scores(NamedTuple):
    q: Tensor
    k: Tensor  # transposed, as it is multiplied
    scale: float
    product: Node
    groups: int | None  # of heads, if they are stacked


def fuse_attention(node: Node, readers: Readers) -> Tensor | None:
    stacked, v = node.inputs
    weights = _unstacked(stacked)
    softmax, rank = readers.private(weights, "Softmax"), len(weights.shape)
    if softmax is None or softmax.attributes.get("axis", -1) not in (-1, rank - 1):
        return None
    logits = softmax.inputs[0]
    for scaled, bias in [(logits, None), *either_way(readers.private(logits, "Add"))]:
        if (scores := _scores(scaled, readers)) is None:
            continue
        groups = None if weights is stacked else stacked.shape[1]
        is_alike = (
            scores.q.ndim == scores.k.ndim == len(v.shape) == rank and scores.groups == groups
        )
        if is_alike and rank in (3, 4):
            return _either(node, scores, None if bias is None else Tensor(bias))
    return None


def _unstacked(value: Value) -> Value:
    """Looks through a reshape between [batch, heads, rows, width] and fewer heads of more rows."""
    node = value.made_by("Reshape")
    if node is None or len(node.inputs[0].shape) != 4 or len(value.shape) != 4:
        return value
    x: Value = node.inputs[0]
    (batch, heads, rows, width), after = x.shape, value.shape
    if not (isinstance(heads, int) and isinstance(after[1], int) and heads and after[1]):
        return value
    is_same = (batch, heads * rows, width) == (after[0], after[1] * after[2], after[3])
    divides = max(heads, after[1]) % min(heads, after[1]) == 0
    return x if is_same and divides and is_unchecked(node.inputs[1]) else value


def _scores(value: Value, readers: Readers) -> _Scores | None:
    """They may come from before an `If`, with a mask in one branch and none in the other."""
    if not all(reader and reader.op in ("Add", "Softmax") for reader in readers.of[value]):
        return None
    scaled = _unstacked(value)
    scaling = scaled.made_by("Mul") or scaled.made_by("Div")
    scale, above, below = product_at(scaling, readers) if scaling else Product(1, [scaled], [])
    arrays = [x for x in above if x.shape]
    if len(arrays) != 1 or any(x.shape for x in below) or scale <= 0:
        return None
    if (product := arrays[0].made_by("MatMul")) is None:
        return None
    (q, k), groups = product.inputs, None
    if scaled is not value:
        groups, q = scaled.shape[1], _unstacked(q)
        is_stacked = product.inputs[0].shape[1:3] == scaled.shape[1:3] and groups <= value.shape[1]
        if not is_stacked or q.shape[1:3] != value.shape[1:3]:
            return None
    q = functools.reduce(operator.mul, [Tensor(x) for x in above if not x.shape], Tensor(q))
    q = functools.reduce(operator.truediv, map(Tensor, below), q)
    return _Scores(q, Tensor(k), scale, product, groups)


def _either(node: Node, scores: _Scores, bias: Tensor | None) -> Tensor:
    formula = Graph([], _between(scores.product, node), node.outputs)
    operands = scores.q, arrangement.swap_axes(scores.k, -1, -2), Tensor(node.inputs[1])
    rank = scores.q.ndim
    q, k, v = (ops.unsqueeze(x, 1) if rank == 3 else x for x in operands)
    if bias is not None:
        bias = ops.unsqueeze(bias, range(rank - bias.ndim))
        bias = ops.unsqueeze(bias, 1) if rank == 3 else bias
    groups = scores.groups or ops.length(q, 1)

    def fused() -> list[Tensor]:
        rows, seen = ops.length(q, 2), ops.length(k, 2)
        mask = None if bias is None else ops.broadcast_to(bias, [rows, seen])
        result = Type(FLOAT32, (*q.dims[:3], v.dims[3]))
        y = emit("Attention", [q, k, v, mask], result, scale=float(scores.scale))
        if rank == 3:
            return [ops.squeeze(y, 1)]
        if scores.groups is None:
            return [y]
        batch, heads, _, width = y.shape
        return [ops.reshape(y, [batch, groups, heads // groups * rows, width])]

    def as_it_was() -> list[Tensor]:
        copy = inlined(formula, {}, {})
        for each in copy.nodes:
            keep(each)
        return [Tensor(copy.outputs[0])]

    shared = as_tensor(ops.length(k, 1))
    fits = _sizes_fit(q, k, v) & ((shared == groups) | (shared == 1))
    return control.cond(fits if bias is None else fits & _suits(bias, q, k), fused, as_it_was)[0]


def _between(first: Node, last: Node | None, depth: int = _MOST_STEPS) -> list[Node]:
    """The nodes on the way from one to the other, in order."""
    if last is first:
        return [first]
    if last is None or last.op not in _STEPS or not depth:
        return []
    before = [each for x in last.inputs for each in _between(first, x.node, depth - 1)]
    return list(dict.fromkeys([*before, last])) if before else []


def _sizes_fit(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    pairs = [(k, v, 0), (k, v, 1), (k, v, 2), (q, k, 0), (q, k, 3)]
    tests = [as_tensor(ops.length(a, axis)) == ops.length(b, axis) for a, b, axis in pairs]
    tests += [as_tensor(size) > 0 for size in (*q.shape, *v.shape[2:])]
    return functools.reduce(operator.and_, tests)


def _suits(bias: Tensor, q: Tensor, k: Tensor) -> Tensor:
    ordinary = ops.reduce("Sum", ops.cast(bias > _LEAST_ORDINARY, FLOAT32), -1)
    fits = ops.reduce("Sum", ops.cast(ordinary == 0, FLOAT32)) == 0
    for size, full in zip(bias.shape, (*q.shape[:3], ops.length(k, 2)), strict=True):
        fits &= (as_tensor(size) == 1) | (as_tensor(size) == full)
    return fits
