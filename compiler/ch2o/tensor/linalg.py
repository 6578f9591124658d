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
from ch2o.tensor.windows import pad_axis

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
    """The matrices with zeros below their diagonals, and which rows were the pivots, trip by trip.

    No row is moved: one that has been subtracted from itself is zero, and so is not picked again.
    The loop holds the transposes, from which a column is dropped in one piece.
    """
    *batch, _, width = augmented.shape

    def step(k: Tensor, columns: Tensor) -> list[Tensor]:
        first, rest = columns[..., :1, :], columns[..., 1:, :]
        _, best = ops.top_k(abs(first), 1, -1, largest=True)  # NaN counts as the largest
        row = ops.gather_elements(columns, ops.broadcast_to(best, [width - k, 1]), -1)
        pivot = row[..., :1, :]
        factors = first / (pivot + ops.cast(pivot == 0, FLOAT64))
        return [rest - row[..., 1:, :] @ factors, pad_axis(row, row.ndim - 2, (k, 0)), best]

    _, rows, picks = control.loop(order, [transposed(augmented)], step)
    upper = move_axis(ops.reshape(rows, [order, *batch, width]), 0, -2)
    return upper, move_axis(ops.reshape(picks, [order, *batch]), 0, -1)


def _parity(picks: Tensor) -> Tensor:
    """1 or -1, as an even or an odd number of pairs are out of order."""
    places = ops.arange(0, ops.length(picks, -1))
    is_larger = ops.unsqueeze(picks, -1) > ops.unsqueeze(picks, -2)
    swaps = ops.cast(is_larger & (ops.unsqueeze(places, 1) < places), FLOAT64)
    return 1 - 2 * ops.fmod(ops.reduce("Sum", swaps, (-2, -1)), 2)


def _substituted(upper: Tensor, b: Tensor, order: Int) -> Tensor:
    """Solve with the upper triangle, from the last unknown to the first."""
    *batch, _, count = b.shape
    columns = transposed(upper)

    def step(i: Tensor, rest: Tensor) -> list[Tensor]:
        k = order - 1 - i
        column = _line(columns, k, -2)
        known = rest[..., -1:] / _line(column, k, -1)
        return [rest[..., :-1] - known * column[..., :k], known]

    _, unknowns = control.loop(order, [transposed(b)], step)
    x = move_axis(flip(ops.reshape(unknowns, [order, *batch, count]), 0), 0, -2)
    return ops.reshape(x, b.shape)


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
    upper, picks = _eliminated(_precise(a), order)
    y = ops.cast(_parity(picks) * ops.reduce("Prod", _pivots(upper, order), -1), a.dtype)

    def differential(da: Tensor) -> Tensor:
        return coefficient(y) * ops.reduce("Sum", coefficient(transposed(inv(a))) * da, (-2, -1))

    return with_differential(a, y, differential)


def slogdet(a: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of the determinant and the logarithm of its size, in float64."""
    order = order_of(a)
    upper, picks = _eliminated(_precise(a), order)
    pivots = _pivots(upper, order)
    sign = _parity(picks) * ops.reduce("Prod", ops.unary("Sign", pivots), -1)
    return sign, ops.reduce("Sum", log(abs(pivots)), -1)


def cholesky(a: Tensor) -> Tensor:
    """The lower factor. Only the lower triangle of `a` is read."""
    order = order_of(a)

    def step(k: Tensor, rest: Tensor) -> list[Tensor]:
        """`rest` is transposed, so that the next column is in one piece."""
        pivot = rest[..., :1, :1]
        column = rest[..., :1, :] / sqrt(pivot)
        below = column[..., 1:]
        rest = rest[..., 1:, 1:] - transposed(below) @ below
        return [rest, pad_axis(column, column.ndim - 1, (k, 0)), pivot]

    _, columns, pivots = control.loop(order, [transposed(_precise(a))], step)
    error = np.linalg.LinAlgError("not positive definite")
    columns = ops.reshape(columns, [ops.checked(order, _none(pivots <= 0), error), *a.shape[:-1]])
    factor = ops.reshape(move_axis(columns, 0, -1), a.shape)
    y = ops.cast(factor, a.dtype)

    def differential(da: Tensor) -> Tensor:
        inverse = coefficient(inv(y))
        whitened = inverse @ ((da + transposed(da)) * 0.5) @ transposed(inverse)
        return coefficient(y) @ (whitened * ops.cast(_lower(order, 0.5), a.dtype))

    return with_differential(a, y, differential)
