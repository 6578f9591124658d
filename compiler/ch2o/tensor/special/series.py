"""What the approximations share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ch2o.graph.ir import FLOAT64
from ch2o.tensor import ops
from ch2o.tensor.core import Tensor
from ch2o.tensor.derivatives import with_slope


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant coefficient comes first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def evaluated(
    x: Tensor, value: Callable[[Tensor], Tensor], slope: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """`y = value(x)`, computed in float64, with the derivative `slope(x, y)`."""
    precise = ops.cast(ops.stop_gradient(x), FLOAT64)
    y = value(precise)
    return with_slope(x, ops.cast(y, x.dtype), lambda: slope(precise, y))
