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


def coefficient(x: Tensor) -> Tensor:
    """`x` as a factor in a differential: constant, and finite so that the product is zero."""
    return ops.stop_gradient(ops.where(abs(x) < math.inf, x, 0))


def with_differential(x: Tensor, y: Tensor, differential: Callable[[Tensor], Tensor]) -> Tensor:
    """`y`, which a small change `dx` of `x` changes by `differential(dx)`, a linear function."""
    if not current().differentiable or x.dtype.kind != "f":
        return y
    displacement = ops.where(abs(x) < math.inf, x - ops.stop_gradient(x), 0)
    return ops.stop_gradient(y) + differential(displacement)


def with_slope(x: Tensor, y: Tensor, slope: Callable[[], Tensor]) -> Tensor:
    """`y`, whose elementwise derivative with respect to `x` is `slope()`."""
    return with_differential(x, y, lambda dx: dx * coefficient(ops.cast(slope(), x.dtype)))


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
