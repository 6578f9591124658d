"""Reductions and scans whose treatment of NaN and of empty axes is NumPy's."""

from __future__ import annotations

from ch2o.graph import sizes
from ch2o.graph.ir import FLOAT64
from ch2o.tensor import control, ops
from ch2o.tensor.aliases import Axes, Axis
from ch2o.tensor.arrangement import flatten, move_axis
from ch2o.tensor.core import Tensor, as_tensor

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


def cumprod(x: Tensor, axis: int) -> Tensor:
    rows = move_axis(x, axis, 0)

    def step(i: Tensor, product: Tensor) -> list[Tensor]:
        return [product * ops.take(rows, i, 0)] * 2

    _, products = control.loop(rows.shape[0], [ops.full(rows.shape[1:], 1, x.dtype)], step)
    return move_axis(ops.reshape(products, rows.shape), 0, axis)
