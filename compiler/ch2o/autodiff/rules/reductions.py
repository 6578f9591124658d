"""Derivatives of the operators that combine the elements of an axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ch2o.autodiff.sweep import derivative
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor, node

# Of the gradient and the result, both with the axes kept, the operand and the axes.
_Reduction = Callable[[Tensor, Tensor, Tensor, list[int]], Tensor]


def _reduction(*names: str) -> Callable[[_Reduction], _Reduction]:
    def with_axes_kept(
        rule: _Reduction,
        g: Tensor,
        y: Tensor,
        x: Tensor,
        axes: Tensor | None = None,
        keepdims: int = 1,
    ) -> Tensor:
        if axes is not None and axes.const is None:
            raise NotImplementedError("its axes are known only at run time")
        listed = [] if axes is None or axes.const is None else axes.const.tolist()
        listed = ops.normalize_axes(listed or None, x.ndim)
        if not keepdims:
            g, y = ops.unsqueeze(g, listed), ops.unsqueeze(y, listed)
        return rule(g, y, x, listed)

    def register(rule: _Reduction) -> _Reduction:
        derivative(*names)(functools.partial(with_axes_kept, rule))
        return rule

    return register


@_reduction("ReduceSum")
def total(g: Tensor, y: Tensor, x: Tensor, axes: list[int]) -> Tensor:
    repeats = [ops.length(x, axis) if axis in axes else 1 for axis in range(x.ndim)]
    return node("Expand", [g, ops.int_vector(repeats)], x.value.type)


@_reduction("ReduceMean")
def mean(g: Tensor, y: Tensor, x: Tensor, axes: list[int]) -> Tensor:
    count = math.prod(ops.length(x, axis) for axis in axes)
    return total(g * as_tensor(ops.divide(1, count), g.dtype), y, x, axes)


@_reduction("ReduceMax", "ReduceMin")
def extreme(g: Tensor, y: Tensor, x: Tensor, axes: list[int]) -> Tensor:
    return g * ops.cast(x == y, g.dtype)  # each of several equal extremes gets all of it


@_reduction("ReduceLogSumExp")
def log_sum_exp(g: Tensor, y: Tensor, x: Tensor, axes: list[int]) -> Tensor:
    return g * ops.unary("Exp", x - ops.where(g == 0, math.inf, y))


@_reduction("ReduceProd")
def product(g: Tensor, y: Tensor, x: Tensor, axes: list[int]) -> Tensor:
    factors, zeros = ops.where(x == 0, 1, x), ops.cast(x == 0, "int32")
    other_zeros = ops.reduce("Sum", zeros, axes, keepdims=True) - zeros
    others = ops.reduce("Prod", factors, axes, keepdims=True) / factors
    return ops.where(other_zeros == 0, g * others, 0)


@derivative("CumSum")
def cumulative_sum(
    g: Tensor, y: Tensor, x: Tensor, axis: Tensor, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    return node("CumSum", [g, axis], x.value.type, exclusive=exclusive, reverse=1 - reverse)


@derivative("Softmax")
def softmax(g: Tensor, y: Tensor, x: Tensor, axis: int = -1) -> Tensor:
    return y * (g - ops.reduce("Sum", g * y, axis, keepdims=True))


@derivative("LogSoftmax")
def log_softmax(g: Tensor, y: Tensor, x: Tensor, axis: int = -1) -> Tensor:
    return g - ops.unary("Exp", y) * ops.reduce("Sum", g, axis, keepdims=True)
