"""`scipy.spatial.distance`."""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.graph.ir import FLOAT64
from ch2o.libraries.numpy.arguments import array, ensure, expect_option
from ch2o.libraries.numpy.rules import rule
from ch2o.libraries.scipy.arguments import float_dtype
from ch2o.tensor import ArrayLike, Tensor, control, ops, static
from ch2o.tensor.elementary import sqrt

from scipy.spatial import distance


def _sum(x: Tensor) -> Tensor:
    return ops.reduce("Sum", x, -1)


def _cosine(u: Tensor, v: Tensor) -> Tensor:
    cosine = _sum(u * v) / (sqrt(_sum(u * u)) * sqrt(_sum(v * v)))
    return 1 - ops.where(abs(cosine) > 1, ops.unary("Sign", cosine), cosine)


def _centred(x: Tensor) -> Tensor:
    return x - ops.unsqueeze(_sum(x), -1) / ops.length(x, -1)


def _chebyshev(u: Tensor, v: Tensor) -> Tensor:
    gaps = abs(u - v)
    return ops.reduce("Max", ops.where(gaps == gaps, gaps, 0), -1)


METRICS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "chebyshev": _chebyshev,
    "cityblock": lambda u, v: _sum(abs(u - v)),
    "correlation": lambda u, v: _cosine(_centred(u), _centred(v)),
    "cosine": _cosine,
    "euclidean": lambda u, v: sqrt(_sum((u - v) ** 2)),
    "sqeuclidean": lambda u, v: _sum((u - v) ** 2),
}


def _metric(name: str, p: float | None) -> Callable[[Tensor, Tensor], Tensor]:
    if name != "minkowski":
        expect_option("metric", name, *METRICS)
        expect_option("p", p, None)
        return METRICS[name]
    power = 2.0 if p is None else float(static(p))
    if power <= 0:
        raise ValueError("p must be greater than 0")
    return (
        _chebyshev if power == math.inf else lambda u, v: _sum(abs(u - v) ** power) ** (1 / power)
    )


@rule(distance.cdist)
def cdist(
    XA: ArrayLike,  # noqa: N803
    XB: ArrayLike,  # noqa: N803
    metric: str = "euclidean",
    *,
    p: float | None = None,
) -> Tensor:
    """A row at a time, so that the differences of all pairs are never in memory together."""
    a, b, measure = array(XA, FLOAT64), array(XB, FLOAT64), _metric(metric, p)
    if (a.ndim, b.ndim) != (2, 2):
        raise ValueError("the points must be the rows of a matrix")
    error = ValueError("the points must have the same number of columns, and at least one")
    count = ensure(a.shape[0], (array(a.shape[1]) == b.shape[1]) & (a.shape[1] > 0), error)
    rows = control.scan(count, lambda i: measure(ops.take(a, i, 0), b))
    return ops.reshape(rows, [a.shape[0], b.shape[0]])


def _above(order: Tensor | int) -> Tensor:
    """The row and the column of each element above the diagonal."""
    places = ops.arange(0, order)
    return ops.nonzero(ops.unsqueeze(places, 1) < places)


@rule(distance.pdist)
def pdist(X: ArrayLike, metric: str = "euclidean", *, p: float | None = None) -> Tensor:  # noqa: N803
    square = cdist(X, X, metric, p=p)
    return ops.gather_nd(square, ops.transpose(_above(square.shape[0])))


@rule(distance.squareform)
def squareform(X: ArrayLike) -> Tensor:  # noqa: N803
    x = array(X, float_dtype(X))
    expect_option("ndim", x.ndim, 1)
    root = ops.unary("Ceil", sqrt(array(2 * x.size, FLOAT64)))
    order = ops.maximum(ops.cast(root, "int64"), 1)
    order = ensure(order, order * (order - 1) == 2 * x.size, ValueError("incompatible vector size"))
    upper = ops.scatter_nd(ops.full([order, order], 0, x.dtype), ops.transpose(_above(order)), x)
    return upper + ops.transpose(upper)
