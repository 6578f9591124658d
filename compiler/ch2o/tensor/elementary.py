"""Elementary functions of floats for which ONNX has no operator."""

from __future__ import annotations

import math

from ch2o.graph.builder import current
from ch2o.graph.ir import FLOAT32
from ch2o.tensor import ops
from ch2o.tensor.core import Tensor, as_tensor
from ch2o.tensor.derivatives import with_slope

import numpy as np


def exp(x: Tensor) -> Tensor:
    return ops.unary("Exp", x)


def log(x: Tensor) -> Tensor:
    return ops.unary("Log", x)


def sqrt(x: Tensor) -> Tensor:
    return ops.unary("Sqrt", x)


def widened(x: Tensor) -> Tensor:
    """In at least float32, for intermediate results that float16 would overflow or round away."""
    return ops.cast(x, np.promote_types(x.dtype, FLOAT32))


def log2(x: Tensor) -> Tensor:
    return ops.cast(log(widened(x)) / math.log(2), x.dtype)


def log10(x: Tensor) -> Tensor:
    return ops.cast(log(widened(x)) / math.log(10), x.dtype)


def log1p(x: Tensor) -> Tensor:
    wide = widened(x)
    rounded = wide + 1
    # Kahan's correction: the ratio undoes the rounding of the sum.
    corrected = log(rounded) * (wide / (rounded - 1))
    y = ops.where((rounded == 1) | (rounded == math.inf), wide, corrected)
    return with_slope(x, ops.cast(y, x.dtype), lambda: 1 / rounded)


def expm1(x: Tensor) -> Tensor:
    wide = widened(x)
    y = ops.where(abs(wide) < 1e-30, wide, ops.unary("Tanh", wide * 0.5) * (exp(wide) + 1))
    return with_slope(x, ops.cast(y, x.dtype), lambda: exp(wide))


def trunc(x: Tensor) -> Tensor:
    return ops.where(x < 0, ops.unary("Ceil", x), ops.unary("Floor", x))


def _sign(x: Tensor) -> Tensor:
    """1 or -1, for zeros too."""
    return 1 - 2 * ops.cast(x + 1 / x < 0, x.dtype)


def arctan2(y: Tensor, x: Tensor) -> Tensor:
    rise, run = (ops.stop_gradient(widened(each)) for each in (y, x))
    # Two zeros and two infinities have no ratio.
    ratio = ops.where(abs(rise) == abs(run), as_tensor(rise != 0, rise.dtype), abs(rise / run))
    acute = ops.unary("Atan", ratio)
    angle = ops.cast(ops.where(_sign(run) < 0, math.pi - acute, acute) * _sign(rise), y.dtype)
    if not current().differentiable:
        return angle
    square = run * run + rise * rise
    zero = as_tensor(0, y.dtype)
    return with_slope(y, angle, lambda: run / square) + with_slope(x, zero, lambda: -rise / square)
