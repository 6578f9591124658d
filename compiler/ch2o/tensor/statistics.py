"""Reductions whose treatment of NaN and of empty axes is NumPy's."""

from __future__ import annotations

from collections.abc import Callable

from ch2o.graph import sizes
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.tensor import ops
from ch2o.tensor.aliases import Axes, Axis
from ch2o.tensor.arrangement import flatten
from ch2o.tensor.core import Tensor, as_tensor
from ch2o.tensor.windows import pad_axis

_FEW_TERMS = 4096


def unless_empty(result: Tensor, x: Tensor, axis: Axes, error: Exception) -> Tensor:
    """`result`, which fails if one of these axes of `x` is empty."""
    filled = as_tensor(True)
    for each in ops.normalize_axes(axis, x.ndim):
        filled &= as_tensor(ops.length(x, each)) > 0
    return ops.checked(result, filled, error)


def accumulated(op: str, x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The Sum or Mean. That of a whole array is taken in float64.

    onnxruntime adds in order, not pairwise as NumPy does, and loses digits over a million terms.
    """
    whole = len(ops.normalize_axes(axis, x.ndim)) == x.ndim
    if not whole or x.dtype.kind != "f" or sizes.at_most(sizes.product(x.dims), _FEW_TERMS):
        return ops.reduce(op, x, axis, keepdims)
    return ops.cast(ops.reduce(op, ops.cast(x, FLOAT64), axis, keepdims), x.dtype)


def extreme(op: str, x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The Max or Min, which is NaN if any element is."""
    result = ops.reduce(op, x, axis, keepdims)
    return unless_empty(result, x, axis, ValueError(f"{op.lower()} of an empty axis"))


def arg_extreme(op: str, x: Tensor, axis: Axis | None = None, keepdims: bool = False) -> Tensor:
    """The first place of the Max or Min, or of a NaN if there is one, as int64."""
    if axis is None or not x.ndim:
        place = arg_extreme(op, flatten(x), 0)
        return ops.unsqueeze(place, range(x.ndim)) if keepdims else place
    place = ops.arg_extreme(op, x, axis, keepdims)
    return unless_empty(place, x, axis, ValueError(f"arg{op.lower()} of an empty axis"))


def values_near(x: Tensor, places: Tensor, axis: int) -> Callable[[Tensor], Tensor]:
    """What gives the values at some ranks of the sorted axis, as `gather_elements` would.

    Each rank must be the whole part of one of `places`, or the next. Only the values between the
    least and the greatest of those are sorted, so a median takes linear time.
    """
    size = as_tensor(ops.length(x, axis), FLOAT64)
    low, high = (
        ops.cast(ops.clip(ops.reduce(op, ops.cast(places, FLOAT64)) + more, 0, size), INT64)
        for op, more in (("Min", 0), ("Max", 2))
    )
    lower, _ = ops.top_k(x, high, axis, largest=False, in_order=False)
    descending, _ = ops.top_k(lower, ops.maximum(high - low, 0), axis, largest=True)
    padded = pad_axis(descending, axis % x.ndim, (0, 1))  # something to take if there is none
    return lambda ranks: ops.gather_elements(padded, high - 1 - ops.cast(ranks, INT64), axis)
