"""Keeps onnxruntime's optimiser from the rewrites that it gets wrong.

Each of those rewrites starts from two adjacent nodes. `_BAD_PAIRS` lists them, and a node that only
copies is put between the two:

    indices = Range(-2, 2, 1)              indices = Range(-2, 2, 1)
    y = Gather(x, indices)        becomes  hidden = Concat(indices)
                                           y = Gather(x, hidden)

The optimiser first drops or moves the nodes that change nothing, so two nodes count as adjacent if
only such nodes lie between them. A few nodes are unsafe on their own, and `_RESPELLINGS` gives each
of those another form.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ch2o.graph.ir import FLOAT32, FLOAT64, Node, Type, Value
from ch2o.graph.operators import COMMUTATIVE, is_static
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import node as emit

import numpy as np

_ORDINARY_SCALES = 2.0**-16, 2.0**16
_FOLDING_DEPTH = 6  # nodes


def block_fusions(node: Node) -> Sequence[Value] | None:
    if node.op == "Cast":
        _skip_exact_cast(node)
        if node.inputs[0].dtype == node.outputs[0].dtype:
            return node.inputs
    for position, value in enumerate(node.inputs if node.op in _BAD_PAIRS else ()):
        tests = _BAD_PAIRS[node.op]
        firsts = [first for first in _producers(value, node) if first.op in tests]
        if any(tests[first.op](first, node, position) for first in firsts):
            node.inputs[position] = _hidden(Tensor(value)).value
    respell = _RESPELLINGS.get(node.op)
    result = None if respell is None else respell(node, *map(Tensor, node.inputs))
    return None if result is None else [result.value]


def _hidden(x: Tensor) -> Tensor:
    """`x`, from a node that the optimiser neither drops nor looks through."""
    if x.ndim:
        return emit("Concat", [x], x.value.type, axis=0)
    return emit("Reshape", [x, ops.int_vector([])], x.value.type)


def _producers(value: Value | None, reader: Node) -> Iterator[Node]:
    """The nodes that may make a value, once the optimiser has dropped what changes nothing."""
    merges_scales = reader.op in ("Div", "MatMul", "Mul")  # any number of them, into a product

    def may_vanish(op: str, constant: Value) -> bool:
        if op in ("Add", "Sub"):
            return _may_be(constant, lambda number: number == 0)
        return _may_be(constant, lambda number: merges_scales or number == 1)

    pending, seen = [value], set()
    while pending:
        if (each := pending.pop()) is None or (node := each.node) is None or each in seen:
            continue
        seen.add(each)
        yield node
        if node.op in ("Dropout", "Expand", "Identity", "Slice", "Transpose"):
            pending.append(node.inputs[0])
        elif node.op in ("Add", "Div", "Mul", "Sub"):
            pending += [a for a, b in (node.inputs, node.inputs[::-1]) if may_vanish(node.op, b)]
        elif node.op == "If":  # a condition on the weights is folded
            pending += [branch.outputs[node.outputs.index(each)] for branch in node.subgraphs]


def _may_be(value: Value, test: Callable[[float], bool]) -> bool:
    """Whether the optimiser may know a value to be one number, which passes a test."""
    if value.stored is not None:
        return value.stored.size == 1 and test(float(value.stored.item()))
    return set(value.shape) <= {1} and _is_foldable(value, _FOLDING_DEPTH)


def _is_foldable(value: Value, depth: int) -> bool:
    """Whether it is computed from parameters, which we keep apart and onnxruntime folds."""
    if value.stored is not None or value.node is None or not depth:
        return value.stored is not None
    return all(x is None or _is_foldable(x, depth - 1) for x in value.node.inputs)


def _skip_exact_cast(node: Node) -> None:
    """A cast that loses nothing is not needed before another, and then needs no copy after it."""
    if first := node.inputs[0].made_by("Cast"):
        source = first.inputs[0].dtype
        # NumPy calls int64 to float64 safe, though it rounds.
        if np.can_cast(source, first.outputs[0].dtype) and source.itemsize < 8:
            node.inputs = list(first.inputs)


# Other spellings, for nodes that are unsafe whatever is next to them.


def _times_column(node: Node, a: Tensor, b: Tensor) -> Tensor | None:
    """`MatmulTransposeFusion` gives wrong numbers when the right operand is a vector.

    A `Transpose` can reach the product from far away, as the optimiser pushes it down the graph.
    """
    if a.ndim < 2 or b.ndim != 1 or a.dtype.kind != "f":
        return None
    column = emit("MatMul", [a, ops.unsqueeze(b, 1)], Type(a.dtype, (*a.dims[:-1], 1)))
    return ops.squeeze(column, -1)


def _relu_as_max(node: Node, x: Tensor) -> Tensor | None:
    """`FuseReluClip` knows only float32: with another dtype, the graph does not load."""
    return None if x.dtype == FLOAT32 else ops.maximum(x, 0)


def _expand_with_an_axis_more(node: Node, x: Tensor, shape: Tensor) -> Tensor | None:
    """`ExpandElimination` drops an `Expand` to a size of 0, unless it also adds an axis."""
    if shape.const is None or shape.const.all():
        return None
    result = node.outputs[0]
    longer = ops.int_vector([1] * (len(result.shape) + 1 - len(shape.const)) + list(shape.const))
    return ops.squeeze(emit("Expand", [x, longer], Type(x.dtype, (1, *result.shape))), 0)


def _after_a_sum(node: Node, x: Tensor, *parameters: Tensor) -> None:
    """`SkipLayerNormFusion` takes in an `Add`, but not a `Sum`, which computes the same.

    Its kernel is five times as slow as the two nodes, and ignores `axis`.
    """
    for first in _producers(x.value, node):
        if first.op == "Add":
            first.op = "Sum"


def _by_negation(node: Node, a: Tensor, b: Tensor) -> Tensor | None:
    """`NoopElimination` rounds a constant to float32, and so drops `+ 1e-300` or `* (1 + 1e-9)`."""
    neutral = int(node.op in ("Div", "Mul"))

    def is_nearly_neutral(number: float) -> bool:
        return number != neutral and abs(number) < 2 and bool(np.float32(number) == neutral)

    if a.dtype != FLOAT64:
        return None
    if node.op in COMMUTATIVE and _may_be(a.value, is_nearly_neutral):
        a, b = b, a
    if not _may_be(b.value, is_nearly_neutral):
        return None
    if neutral:
        return -a * -b if node.op == "Mul" else -a / -b
    return (b if node.op == "Add" else -b) - (-a)  # a constant on the left of `Sub` is left alone


_RESPELLINGS: dict[str, Callable[..., Tensor | None]] = {
    "Expand": _expand_with_an_axis_more,
    "LayerNormalization": _after_a_sum,
    "MatMul": _times_column,
    "Relu": _relu_as_max,
    **dict.fromkeys(("Add", "Div", "Mul", "Sub"), _by_negation),
}

# Each test below takes two adjacent nodes, and the operand of the second that joins them.


def _always(first: Node, second: Node, position: int) -> bool:
    return True


def _as_second_operand(first: Node, second: Node, position: int) -> bool:
    return position == 1


def _merges_casts(first: Node, second: Node, position: int) -> bool:
    """The optimiser keeps a cast that narrows before one that widens, and may drop any other.

    That loses a rounding or a wrap, or the name by which a subgraph reads the result.
    """
    dtypes = first.inputs[0].dtype, first.outputs[0].dtype, second.outputs[0].dtype
    return not dtypes[0].itemsize > dtypes[1].itemsize < dtypes[2].itemsize


def _is_reciprocal(first: Node, second: Node, position: int) -> bool:
    return _may_be(first.inputs[0], lambda number: number == 1)


def _moves_a_far_scale(first: Node, second: Node, position: int) -> bool:
    """Such a scale is applied to the product's partial sums, which may overflow without it.

    If it is infinite, as in a division by 0, the graph does not load.
    """
    scaling = second if first.op == "MatMul" else first
    least, most = _ORDINARY_SCALES
    return any(_may_be(x, lambda scale: not least <= abs(scale) <= most) for x in scaling.inputs)


def _gives_a_scalar_axes(first: Node, second: Node, position: int) -> bool:
    computed = [x for x in first.inputs if x.stored is None]
    return len(computed) == 1 and len(computed[0].shape) < len(first.outputs[0].shape)


def _has_batch_axes(first: Node, second: Node, position: int) -> bool:
    """`MatmulTransposeFusion` crashes on a cast after a transpose of batch axes."""
    return len(first.outputs[0].shape) > 2


def _is_scalar(first: Node, second: Node, position: int) -> bool:
    return not first.outputs[0].shape


def _skips_a_reshape(first: Node, second: Node, position: int) -> bool:
    return is_static(second.outputs[0]) and not is_static(first.outputs[0])


# By the second node's operator, then by the first's.
_BAD_PAIRS: dict[str, dict[str, Callable[[Node, Node, int], bool]]] = {
    "Cast": {"Cast": _merges_casts},  # RemoveDuplicateCastTransformer
    "Conv": {"Pad": _as_second_operand},  # PadFusion takes padded filters for a padded image
    "MaxPool": {"Pad": _always},  # PadFusion: before release 1.32, its zeros are lost
    "Gather": {"Range": _as_second_operand},  # GatherToSliceFusion: a slice neither wraps nor fails
    "ReduceMean": {"Pow": _always},  # LayerNormFusion checks no exponent and no order of operands
    "RMSNormalization": {"Cast": _always, "Sub": _always},  # the same, once it is spelt out
    "Sigmoid": {"Mul": _gives_a_scalar_axes},  # QuickGeluFusion gives a scalar
    "Tanh": {"Mul": _is_scalar},  # FastGeluFusion makes a node that takes no scalar
    # MatMulScaleFusion; and DivMulFusion, whose `c / b` for `1 / b * c` may differ or not load.
    "MatMul": {"Div": _moves_a_far_scale, "Mul": _moves_a_far_scale, "Cast": _has_batch_axes},
    "Div": {"MatMul": _moves_a_far_scale},
    "Mul": {"MatMul": _moves_a_far_scale, "Div": _is_reciprocal},
    # ReshapeFusion goes straight to the last shape, so an impossible one before it does not fail.
    **{op: {"Reshape": _skips_a_reshape} for op in ("Reshape", "Squeeze", "Unsqueeze")},
}
