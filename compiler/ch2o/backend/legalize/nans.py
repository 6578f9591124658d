"""Lets NaN pass through the operators whose kernels compare, and so may skip it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ch2o.backend.legalize.editing import keep, operand, values
from ch2o.graph.ir import FLOAT32, INT64, Node, Type, Value
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor, nodes
from ch2o.tensor.core import node as emit


def pass_nan(node: Node, *, in_pools: bool) -> Sequence[Value] | None:
    mend = _MENDS.get(node.op)
    if (
        mend is None
        or not any(map(_may_be_nan, node.inputs))
        or (mend is _max_pool and not in_pools)
    ):
        return None
    results = mend(node, Tensor(node.inputs[0]))
    return None if results is None else values(results)


def _may_be_nan(value: Value | None) -> bool:
    if value is not None and (cast := value.made_by("Cast")) and value.dtype.kind == "f":
        value = cast.inputs[0]
    return value is not None and value.dtype.kind == "f"


def marks(magnitudes: Tensor) -> Tensor:
    """0 for each sum of magnitudes, or NaN if a term was. Subtracting them changes no number."""
    return ops.minimum(magnitudes, 0)


def _gaps(x: Tensor) -> Tensor:
    return ops.cast(ops.unary("IsNaN", x), FLOAT32)  # the dtype with the fastest kernels


def _extreme(node: Node, x: Tensor) -> list[Tensor]:
    (y,) = keep(node)
    # The kernel of `ReduceL1` is vectorised only where it gives one number.
    op, terms = ("ReduceL1", x) if set(y.dims) <= {1} else ("ReduceSum", abs(x))
    return [y - marks(emit(op, [terms, *node.inputs[1:]], y.value.type, **node.attributes))]


def _place_of_extreme(node: Node, x: Tensor) -> list[Tensor]:
    (place,) = keep(node)
    gaps, options = _gaps(x), node.attributes
    has_nan = ops.reduce("Max", gaps, options.get("axis", 0), bool(options.get("keepdims", 1))) > 0
    return [ops.where(has_nan, emit("ArgMax", [gaps], place.value.type, **options), place)]


def _max_pool(node: Node, x: Tensor) -> list[Tensor]:
    types = [Type(FLOAT32, node.outputs[0].shape), *(each.type for each in node.outputs[1:])]
    if node.op == "MaxPool" and len(node.outputs) == 1:
        # The kernel that also gives the places is the one that keeps -inf.
        node.outputs.append(Value(Type(INT64, node.outputs[0].shape), node))
    results = keep(node)
    has_nan, *places = nodes(node.op, [_gaps(x)], types, **node.attributes)
    mended = [as_tensor(math.nan, x.dtype), *places]
    return [ops.where(has_nan > 0, *pair) for pair in zip(mended, results)]


def _scatter(node: Node, x: Tensor) -> list[Tensor] | None:
    if node.attributes.get("reduction") not in ("max", "min"):
        return None
    (y,) = keep(node)
    operands = [abs(x), node.inputs[1], abs(Tensor(node.inputs[2]))]
    sums = emit(node.op, operands, y.value.type, **node.attributes | {"reduction": "add"})
    return [y - marks(sums)]


def _clip(node: Node, x: Tensor) -> list[Tensor] | None:
    """`Clip` ignores a bound that is NaN."""
    low, high = operand(node, 1), operand(node, 2)
    if all(each is None or _is_number(each) for each in (low, high)):
        return None
    x = x if low is None else ops.maximum(x, low)
    return [x if high is None else ops.minimum(x, high)]


def _is_number(bound: Tensor) -> bool:
    return bound.const is not None and not math.isnan(bound.const.item())


_MENDS: dict[str, Callable[[Node, Tensor], list[Tensor] | None]] = {
    "ArgMax": _place_of_extreme,
    "ArgMin": _place_of_extreme,
    "Clip": _clip,
    "GlobalMaxPool": _max_pool,
    "MaxPool": _max_pool,
    "ReduceMax": _extreme,
    "ReduceMin": _extreme,
    "ScatterElements": _scatter,
    "ScatterND": _scatter,
}
