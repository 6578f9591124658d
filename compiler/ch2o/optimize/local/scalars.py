"""Folds scalar arithmetic and logic, and drops checks that are proven or implied."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from ch2o.graph import sizes
from ch2o.graph.builder import Table
from ch2o.graph.ir import BOOL, INT64, Node, Value
from ch2o.graph.operators import is_unchecked
from ch2o.graph.sizes import Dim
from ch2o.optimize.rules import emit_like
from ch2o.optimize.sizes_in_scope import holder
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor, symbolic
from ch2o.tensor.ops.elementwise import proven_comparison

import numpy as np

_ON_SIZES: dict[str, Callable[[Dim, Dim], Dim]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Max": sizes.maximum,
    "Min": sizes.minimum,
}
_RULED_OUT = Table[Value, bool]()  # the conditions on which an earlier `Check` has failed the run
COMPARISONS = frozenset({"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})


def fold_scalars(node: Node) -> Sequence[Value] | Tensor | None:
    if node.op == "Shape":
        return _shape(node)
    if node.op == "Check":
        return _check(node)
    if node.op == "Checked":
        # An earlier `Check` is not enough: nothing makes the uses wait for it.
        return node.inputs[:1] if node.inputs[1].const == np.False_ else None
    if node.op == "Cast":
        return _lowest_bit(node)
    if node.op in ("And", "Or", "Not", "Where"):
        return _logic(node)
    if len(node.inputs) == 2 and all(x and x.dtype == INT64 and _is_scalar(x) for x in node.inputs):
        if node.op in _ON_SIZES:
            return _arithmetic(node)
        if node.op in COMPARISONS:
            return _comparison(node)
    return None


def _is_scalar(value: Value) -> bool:
    return not value.shape and not value.sequence


def _shape(node: Node) -> Tensor | None:
    """Asking the first tensor that has a size shares the nodes, and frees later tensors."""
    dims = node.inputs[0].shape[node.attributes.get("start") : node.attributes.get("end")]
    if all(isinstance(dim, int) for dim in dims):
        return as_tensor(np.array(dims, INT64))
    held = holder(dims[0]) if len(dims) == 1 else None
    if held is None or held.axis is None or held.value is node.inputs[0]:
        return None
    return emit_like(node.outputs[0], "Shape", [held.value], start=held.axis, end=held.axis + 1)


def _check(node: Node) -> list[Value] | None:
    (failed,) = node.inputs
    if failed.const == np.False_ or _is_ruled_out(failed):
        return []
    pending = [failed]
    while pending:
        _RULED_OUT[cause := pending.pop()] = True
        if either := cause.made_by("Or"):
            pending += [each for each in either.inputs if not _RULED_OUT.get(each)]
    return None


def _is_ruled_out(failed: Value) -> bool:
    both = failed.made_by("And")
    return any(_RULED_OUT.get(x) for x in [failed, *(both.inputs if both else [])])


def _lowest_bit(cast: Node) -> list[Value] | None:
    """`int(x & 1 != 0)` is `x & 1`."""
    negation = cast.inputs[0].made_by("Not")
    test = negation and negation.inputs[0].made_by("Equal")
    mask = test and test.inputs[0].made_by("BitwiseAnd")
    if not test or not mask or not all(map(_is_scalar, test.inputs)):
        return None
    is_bit = test.inputs[1].const == 0 and any(each.const == 1 for each in mask.inputs)
    return mask.outputs if is_bit and mask.outputs[0].dtype == cast.outputs[0].dtype else None


def _logic(node: Node) -> Tensor | None:
    if node.op == "Not":
        if twice := node.inputs[0].made_by("Not"):
            return Tensor(twice.inputs[0])
        either = node.inputs[0].made_by("Or")
        if either is None or not any(operand.made_by("Not") for operand in either.inputs):
            return None
        return ~Tensor(either.inputs[0]) & ~Tensor(either.inputs[1])
    if any(value.shape for value in node.inputs):
        return None
    *condition, a, b = map(Tensor, node.inputs)
    if a.value is b.value:
        return a
    if node.op == "Where":
        if condition[0].const is not None:
            return a if condition[0].const else b
        return choose(condition[0], a, b) if a.dtype == BOOL else None
    return None if a.const is None and b.const is None else ops.bitwise(node.op, a, b)


def choose(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """`a if condition else b` for bool scalars. onnxruntime's `Where` costs four such nodes."""
    for flag, known, other in ((condition, a, b), (~condition, b, a)):
        if known.const is not None:
            return flag | other if known.const else ~flag & other
    return (condition & a) | (~condition & b)


def _arithmetic(node: Node) -> Tensor | None:
    a, b = map(Tensor, node.inputs)
    proven = _ON_SIZES[node.op](symbolic(a), symbolic(b))
    if isinstance(proven, int):
        return as_tensor(proven) if abs(proven) < 2**63 else None
    equals = [a, b]
    inner = a.value.made_by("Add") or a.value.made_by("Sub")
    if inner and inner.inputs[1].const is not None:
        equals.append(Tensor(inner.inputs[0]))  # as for a list's length, after an assignment
    if (held := holder(proven)) and held.axis is None and all(map(is_unchecked, node.inputs)):
        equals.append(Tensor(held.value))
    return next((operand for operand in equals if symbolic(operand) == proven), None)


def _comparison(node: Node) -> Tensor | None:
    a, b = map(Tensor, node.inputs)
    if (known := proven_comparison(node.op, symbolic(a), symbolic(b))) is not None:
        return as_tensor(known)
    if node.op == "Equal" and b.const == 0 and sizes.at_most(0, symbolic(a)):
        return ~(a > 0)  # one spelling, so that a branch on either decides the other
    return None
