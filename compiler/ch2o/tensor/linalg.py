"""Linear algebra on stacks of square matrices, in float64, as NumPy's.

A system is solved by Gaussian elimination with partial pivoting, and then back-substitution:

    [1 2 | 5]     the row with the largest first element     [2 2 | 6]     y = 2
    [2 2 | 6]     is set aside and subtracted from the rest  [0 1 | 2]     x = (6 - 2y) / 2

Unlike a product with the inverse, this keeps `a @ x - b` small however ill-conditioned `a` is.
"""

from __future__ import annotations

from ch2o.errors import ShapeMismatch
from ch2o.graph.builder import current
from ch2o.graph.ir import FLOAT64
from ch2o.tensor import control, ops
from ch2o.tensor.arrangement import diagonal, flip, move_axis, swap_axes
from ch2o.tensor.core import Int, Tensor, as_tensor
from ch2o.tensor.derivatives import coefficient, with_differential
from ch2o.tensor.elementary import log, sqrt

import numpy as np


def order_of(a: Tensor) -> Int:
    fixed = {dim for dim in a.dims[-2:] if isinstance(dim, int)}
    if a.ndim < 2 or len(fixed) > 1:
        raise ShapeMismatch(f"{a.value.type} is not a square matrix or a stack of them")
    rows, columns = a.shape[-2:]
    error = np.linalg.LinAlgError("the matrix must be square")
    return ops.checked(rows, as_tensor(rows) == columns, error)


def _precise(x: Tensor) -> Tensor:
    return ops.cast(ops.stop_gradient(x), FLOAT64)


def transposed(x: Tensor) -> Tensor:
    return swap_axes(x, -1, -2)


def _line(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return ops.take(x, ops.int_vector([index]), axis)


def _none(flags: Tensor) -> Tensor:
    return ops.reduce("Sum", ops.cast(flags, "int64")) == 0


def _lower(order: Int, on_diagonal: float) -> Tensor:
    """Ones below the diagonal, and zeros above it."""
    places = ops.arange(0, order)
    below = ops.unsqueeze(places, 1) - places
    return ops.where(below == 0, on_diagonal, ops.cast(below > 0, FLOAT64))


def take_rows(m: Tensor, places: Tensor) -> Tensor:
    """From each matrix, the rows at its own vector of places."""
    if m.ndim == 2:
        return ops.take(m, places, 0)
    return ops.gather_elements(m, ops.broadcast_to(ops.unsqueeze(places, -1), m.shape[-1:]), -2)


def _eliminated(augmented: Tensor, order: Int) -> tuple[Tensor, Tensor]:
    """The matrices with zeros below their diagonals, and the signs that the row swaps give."""
    *batch, _, width = augmented.shape

    def step(k: Tensor, rest: Tensor, sign: Tensor) -> list[Tensor]:
        size = abs(ops.take(rest, 0, -1))
        best = ops.arg_extreme("Max", ops.where(size == size, size, np.inf), -1, keepdims=True)
        places = ops.arange(1, order - k)
        chosen, others = (
            take_rows(rest, best),
            take_rows(rest, ops.where(places == best, 0, places)),
        )
        pivot = chosen[..., :1]
        factors = others[..., :1] / ops.where(pivot == 0, 1, pivot)
        sign = ops.reshape(ops.where(ops.squeeze(best, -1) == 0, sign, -sign), batch)
        row = ops.pad(chosen, [*[(0, 0)] * (chosen.ndim - 1), (k, 0)])
        return [others[..., 1:] - factors * chosen[..., 1:], sign, row]

    _, sign, rows = control.loop(order, [augmented, ops.full(batch, 1, FLOAT64)], step)
    return move_axis(ops.reshape(rows, [order, *batch, width]), 0, -2), sign


def _substituted(upper: Tensor, b: Tensor, order: Int) -> Tensor:
    """Solve with the upper triangle, from the last unknown to the first."""
    rows = ops.unsqueeze(ops.arange(0, order), 1)

    def step(i: Tensor, x: Tensor) -> list[Tensor]:
        k = order - 1 - i
        column = _line(upper, k, -1)
        known = _line(x, k, -2) / _line(column, k, -2)
        x = ops.where(rows < k, x - column * known, ops.where(rows == k, known, x))
        return [ops.reshape(x, b.shape)]

    return control.loop(order, [b], step)[0]


def _solved(a: Tensor, b: Tensor) -> Tensor:
    order = order_of(a)
    if b.ndim < 2:
        raise ShapeMismatch(f"{b.value.type} is not a matrix or a stack of them")
    error = ShapeMismatch("the two sides of the system have unequal heights")
    order = ops.checked(order, as_tensor(a.shape[-2]) == b.shape[-2], error)
    left = ops.broadcast_to(_precise(a), [*b.shape[:-2], 1, 1])
    right = ops.broadcast_to(_precise(b), [*a.shape[:-2], 1, 1])
    reduced, _ = _eliminated(ops.concat([left, right], -1), order)
    regular = _none(_pivots(reduced, order) == 0)
    order = ops.checked(order, regular, np.linalg.LinAlgError("singular matrix"))
    return _substituted(reduced, ops.reshape(reduced[..., order:], right.shape), order)


def _pivots(upper: Tensor, order: Int) -> Tensor:
    return diagonal(upper[..., :order], 0, -2, -1)


def solve(a: Tensor, b: Tensor) -> Tensor:
    """The matrices `x` for which `a @ x` is `b`."""
    a, b = ops.promote(a, b)
    x = ops.cast(_solved(a, b), a.dtype)
    if not current().differentiable:
        return x
    inverse = coefficient(inv(a))
    by_b = with_differential(b, as_tensor(0, x.dtype), lambda db: inverse @ db)
    return with_differential(a, x, lambda da: -(inverse @ da @ coefficient(x))) + by_b


def solve_upper(a: Tensor, b: Tensor) -> Tensor:
    """As `solve`, but only the upper triangle of `a` is read, and it may be singular."""
    order = order_of(a)
    error = ShapeMismatch("the two sides of the system have unequal heights")
    order = ops.checked(order, as_tensor(a.shape[-2]) == b.shape[-2], error)
    right = ops.broadcast_to(_precise(b), [*a.shape[:-2], 1, 1])
    return ops.cast(_substituted(_precise(a), right, order), a.dtype)


def solve_triangular(a: Tensor, b: Tensor, upper: bool, unit: bool = False) -> Tensor:
    """With `unit`, the diagonal is taken to be ones."""
    if unit:
        places = ops.arange(0, order_of(a))
        a = ops.where(ops.unsqueeze(places, 1) == places, 1, a)
    return solve_upper(a, b) if upper else flip(solve_upper(flip(a, (-2, -1)), flip(b, -2)), -2)


def solve_factored(factor: Tensor, b: Tensor, upper: bool) -> Tensor:
    """As `solve`, given the Cholesky factor of `a`."""
    lower = _precise(transposed(factor) if upper else factor)
    return ops.cast(solve_upper(transposed(lower), solve_triangular(lower, b, False)), b.dtype)


def inv(a: Tensor) -> Tensor:
    places = ops.arange(0, order_of(a))
    identity = ops.cast(ops.unsqueeze(places, 1) == places, FLOAT64)
    y = ops.cast(
        ops.reshape(_solved(a, ops.reshape(identity, [a.shape[-2]] * 2)), a.shape), a.dtype
    )
    return with_differential(a, y, lambda da: -(coefficient(y) @ da @ coefficient(y)))


def det(a: Tensor) -> Tensor:
    order = order_of(a)
    upper, sign = _eliminated(_precise(a), order)
    y = ops.cast(sign * ops.reduce("Prod", _pivots(upper, order), -1), a.dtype)

    def differential(da: Tensor) -> Tensor:
        return coefficient(y) * ops.reduce("Sum", coefficient(transposed(inv(a))) * da, (-2, -1))

    return with_differential(a, y, differential)


def slogdet(a: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of the determinant and the logarithm of its size, in float64."""
    order = order_of(a)
    upper, sign = _eliminated(_precise(a), order)
    pivots = _pivots(upper, order)
    sign *= ops.reduce("Prod", ops.unary("Sign", pivots), -1)
    return sign, ops.reduce("Sum", log(abs(pivots)), -1)


def cholesky(a: Tensor) -> Tensor:
    """The lower factor. Only the lower triangle of `a` is read."""
    order = order_of(a)
    places = ops.arange(0, order)

    def step(k: Tensor, m: Tensor, failed: Tensor) -> list[Tensor]:
        column = _line(m, k, -1)
        pivot = _line(column, k, -2)
        column = ops.where(ops.unsqueeze(places, 1) >= k, column / sqrt(pivot), 0)
        m = ops.where(places == k, column, m - column * transposed(column))
        return [ops.reshape(m, a.shape), failed | ~_none(pivot <= 0)]

    factor, failed = control.loop(order, [_precise(a), as_tensor(False)], step)
    factor = ops.checked(factor, ~failed, np.linalg.LinAlgError("not positive definite"))
    y = ops.cast(factor, a.dtype)

    def differential(da: Tensor) -> Tensor:
        inverse = coefficient(inv(y))
        whitened = inverse @ ((da + transposed(da)) * 0.5) @ transposed(inverse)
        return coefficient(y) @ (whitened * ops.cast(_lower(order, 0.5), a.dtype))

    return with_differential(a, y, differential)
