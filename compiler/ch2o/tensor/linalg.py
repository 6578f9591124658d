"""Linear algebra on stacks of square matrices, by elimination in float64, as NumPy's."""

from __future__ import annotations

from ch2o.errors import ShapeMismatch
from ch2o.graph.ir import FLOAT64
from ch2o.tensor import control, ops
from ch2o.tensor.arrangement import swap_axes
from ch2o.tensor.core import Int, Tensor, as_tensor
from ch2o.tensor.derivatives import coefficient, with_differential
from ch2o.tensor.elementary import sqrt

import numpy as np


def _order(a: Tensor) -> Int:
    fixed = {dim for dim in a.dims[-2:] if isinstance(dim, int)}
    if a.ndim < 2 or len(fixed) > 1:
        raise ShapeMismatch(f"{a.value.type} is not a square matrix or a stack of them")
    rows, columns = a.shape[-2:]
    error = np.linalg.LinAlgError("the matrix must be square")
    return ops.checked(rows, as_tensor(rows) == columns, error)


def _precise(x: Tensor) -> Tensor:
    return ops.cast(ops.stop_gradient(x), FLOAT64)


def _transposed(x: Tensor) -> Tensor:
    return swap_axes(x, -1, -2)


def _line(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return ops.take(x, ops.int_vector([index]), axis)


def _none(flags: Tensor) -> Tensor:
    return ops.reduce("Sum", ops.cast(flags, "int64")) == 0


def _lower(order: Int, diagonal: float) -> Tensor:
    """Ones below the diagonal, and zeros above it."""
    places = ops.arange(0, order)
    below = ops.unsqueeze(places, 1) - places
    return ops.where(below == 0, diagonal, ops.cast(below > 0, FLOAT64))


def _eliminated(augmented: Tensor, order: Int) -> list[Tensor]:
    """Gauss-Jordan elimination with partial pivoting.

    Gives the reduced matrices, and as [..., 1, 1] their determinants and whether a pivot was zero.
    """
    rows = ops.unsqueeze(ops.arange(0, order), 1)

    def step(k: Tensor, m: Tensor, determinant: Tensor, singular: Tensor) -> list[Tensor]:
        size = abs(_line(m, k, -1))
        candidates = ops.where(rows >= k, ops.where(size == size, size, np.inf), -1)
        best = ops.arg_extreme("Max", candidates, -2, keepdims=True)
        chosen = ops.reduce("Sum", ops.where(rows == best, m, 0), -2, keepdims=True)
        m = ops.where(rows == best, _line(m, k, -2), m)
        pivot = _line(chosen, k, -1)
        divisor = ops.where(pivot == 0, 1, pivot)
        m = ops.where(rows == k, chosen / divisor, m - _line(m, k, -1) / divisor * chosen)
        return [
            ops.reshape(m, augmented.shape),
            ops.reshape(determinant * ops.where(best == k, pivot, -pivot), corner),
            ops.reshape(singular | (pivot == 0), corner),
        ]

    corner = [*augmented.shape[:-2], 1, 1]
    starts = [augmented, ops.full(corner, 1, FLOAT64), ops.full(corner, False, bool)]
    return control.loop(order, starts, step)


def solve(a: Tensor, b: Tensor) -> Tensor:
    """The matrices `x` for which `a @ x` is `b`."""
    return ops.cast(inv(ops.cast(a, FLOAT64)) @ b, np.result_type(a.dtype, b.dtype))


def inv(a: Tensor) -> Tensor:
    order = _order(a)
    places = ops.arange(0, order)
    identity = ops.broadcast_to(ops.cast(ops.unsqueeze(places, 1) == places, FLOAT64), a.shape)
    reduced, _, singular = _eliminated(ops.concat([_precise(a), identity], -1), order)
    start = ops.checked(order, _none(singular), np.linalg.LinAlgError("singular matrix"))
    y = ops.cast(ops.reshape(ops.slice_axis(reduced, -1, start, None), a.shape), a.dtype)
    return with_differential(a, y, lambda da: -(coefficient(y) @ da @ coefficient(y)))


def det(a: Tensor) -> Tensor:
    y = ops.cast(ops.squeeze(_eliminated(_precise(a), _order(a))[1], (-2, -1)), a.dtype)

    def differential(da: Tensor) -> Tensor:
        return coefficient(y) * ops.reduce("Sum", coefficient(_transposed(inv(a))) * da, (-2, -1))

    return with_differential(a, y, differential)


def cholesky(a: Tensor) -> Tensor:
    """The lower factor. Only the lower triangle of `a` is read."""
    order = _order(a)
    places = ops.arange(0, order)

    def step(k: Tensor, m: Tensor, failed: Tensor) -> list[Tensor]:
        column = _line(m, k, -1)
        pivot = _line(column, k, -2)
        column = ops.where(ops.unsqueeze(places, 1) >= k, column / sqrt(pivot), 0)
        m = ops.where(places == k, column, m - column * _transposed(column))
        return [ops.reshape(m, a.shape), failed | ~_none(pivot <= 0)]

    factor, failed = control.loop(order, [_precise(a), as_tensor(False)], step)
    factor = ops.checked(factor, ~failed, np.linalg.LinAlgError("not positive definite"))
    y = ops.cast(factor, a.dtype)

    def differential(da: Tensor) -> Tensor:
        inverse = coefficient(inv(y))
        whitened = inverse @ ((da + _transposed(da)) * 0.5) @ _transposed(inverse)
        return coefficient(y) @ (whitened * ops.cast(_lower(order, 0.5), a.dtype))

    return with_differential(a, y, differential)
