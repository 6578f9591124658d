"""Giving a result its own derivative, where that of its operators is another or is not finite.

A term that is zero in value, and linear in the operand, is added to the stopped result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import Graph, Value
from ch2o.tensor import ops
from ch2o.tensor.core import Tensor, nodes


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


def with_backward(
    xs: Sequence[Tensor],
    ys: Sequence[Tensor],
    backward: Callable[[list[Tensor]], Sequence[Tensor | None]],
) -> list[Tensor]:
    """`ys`, whose only gradients are `backward(gradients of ys)`, one for each of `xs`.

    `backward` is called now, inside a subgraph, and may use any tensor computed so far. It gets
    zeros for a result that the loss does not use, and gives None for an `x` without a gradient.
    """
    builder = current()
    if not builder.differentiable:
        return list(ys)
    types = [y.value.type for y in ys]
    graph = Graph([Value(each) for each in types])
    with builder.inside(Scope(graph)):
        gradients = backward([Tensor(value) for value in graph.inputs])
    pairs = [(x, g) for x, g in zip(xs, gradients, strict=True) if g is not None]
    graph.outputs = [g.value for _, g in pairs]
    results = nodes("WithBackward", [*ys, *(x for x, _ in pairs)], types, backward=graph)
    return [result.of_kind(y.kind) for result, y in zip(results, ys, strict=True)]
