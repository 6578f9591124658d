"""Reductions and scans whose treatment of NaN and of empty axes is NumPy's."""

from __future__ import annotations

from typing import Any

from ch2o.tensor import control, ops
from ch2o.tensor.arrangement import flatten, move_axis
from ch2o.tensor.core import Tensor, as_tensor


def unless_empty(result: Tensor, x: Tensor, axis: Any, error: Exception) -> Tensor:
    """`result`, which fails if one of these axes of `x` is empty."""
    filled = as_tensor(True)
    for each in ops.normalize_axes(axis, x.ndim):
        filled &= as_tensor(ops.length(x, each)) > 0
    return ops.checked(result, filled, error)


def extreme(op: str, x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The Max or Min, which is NaN if any element is."""
    result = ops.reduce(op, x, axis, keepdims)
    if x.dtype.kind == "f" and result.const is None and result is not x:
        # onnxruntime's reductions may skip a NaN. This bound never wins, unless it is NaN.
        bound = ops.reduce("L1", ops.stop_gradient(x), axis, keepdims)
        result = ops.maximum(result, -bound) if op == "Max" else ops.minimum(result, bound)
    return unless_empty(result, x, axis, ValueError(f"{op.lower()} of an empty axis"))


def arg_extreme(op: str, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The first place of the Max or Min, or of a NaN if there is one, as int64."""
    if axis is None or not x.ndim:
        place = arg_extreme(op, flatten(x), 0)
        return ops.unsqueeze(place, range(x.ndim)) if keepdims else place
    place = ops.arg_extreme(op, x, axis, keepdims)
    if x.dtype.kind == "f":
        has_nan = ops.unary("IsNaN", ops.reduce("L1", x, axis, keepdims))
        first_nan = ops.arg_extreme("Max", ops.cast(ops.unary("IsNaN", x), "u1"), axis, keepdims)
        place = ops.where(has_nan, first_nan, place)
    return unless_empty(place, x, axis, ValueError(f"arg{op.lower()} of an empty axis"))


def cumprod(x: Tensor, axis: int) -> Tensor:
    rows = move_axis(x, axis, 0)

    def step(i: Tensor, product: Tensor) -> list[Tensor]:
        return [product * ops.take(rows, i, 0)] * 2

    _, products = control.loop(rows.shape[0], [ops.full(rows.shape[1:], 1, x.dtype)], step)
    return move_axis(ops.reshape(products, rows.shape), 0, axis)
