"""Giving a result its own derivative, where that of its operators is another or is not finite.

A term that is zero in value, and linear in the operand, is added to the stopped result.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.graph.builder import current
from ch2o.tensor import ops
from ch2o.tensor.core import Tensor


def displacement(x: Tensor) -> Tensor:
    """Zeros whose derivative with respect to the finite elements of `x` is one."""
    return ops.where(abs(x) < math.inf, x - ops.stop_gradient(x), 0)


def coefficient(x: Tensor) -> Tensor:
    """`x` as a factor of a displacement: constant, and finite so that the product is zero."""
    return ops.stop_gradient(ops.where(abs(x) < math.inf, x, 0))


def with_slope(x: Tensor, y: Tensor, slope: Callable[[], Tensor]) -> Tensor:
    """`y`, whose elementwise derivative with respect to `x` is `slope()`."""
    if not current().differentiable:
        return y
    return ops.stop_gradient(y) + displacement(x) * coefficient(ops.cast(slope(), x.dtype))
