"""QR, eigenvalues of symmetric matrices and singular values, of stacks of matrices, in float64.

QR is by Householder's reflections, with LAPACK's signs. The others are by Jacobi's rotations, each
of which makes one pair of rows orthogonal, or one element zero. Round `r` rotates every row `i`
with the row `(r - i) % n` at once, so that `n` rounds meet each pair once:

    n = 4      round 0: 1-3      round 1: 0-1, 2-3      round 2: 0-2      round 3: 0-3, 1-2

Such sweeps are repeated until only rounding errors are left, which takes about eight.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.errors import ShapeMismatch
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.tensor import control, ops
from ch2o.tensor.arrangement import diagonal
from ch2o.tensor.core import Int, Operand, Tensor, as_tensor
from ch2o.tensor.elementary import sqrt
from ch2o.tensor.linalg import order_of, take_rows, transposed
from ch2o.tensor.windows import pad_axis, simplest

import numpy as np

NOT_FINITE = "a decomposition does not converge on NaN or infinity"
EPSILON = float(np.finfo(FLOAT64).eps)
_MOST_SWEEPS = 60


def _matrices(a: Tensor) -> Tensor:
    if a.ndim < 2:
        raise ShapeMismatch(f"{a.value.type} is not a matrix or a stack of them")
    return ops.cast(a, FLOAT64)


def _sum(x: Tensor, *axes: int) -> Tensor:
    return ops.reduce("Sum", x, axes, keepdims=True)


def _any(flags: Tensor) -> Tensor:
    return ops.reduce("Sum", ops.cast(flags, INT64)) > 0


def _offsets(rows: Int, columns: Int) -> Tensor:
    """How far each element is below the diagonal."""
    return ops.unsqueeze(ops.arange(0, rows), 1) - ops.arange(0, columns)


def _identities(like: Tensor, rows: Int, columns: Int) -> Tensor:
    eye = ops.reshape(ops.cast(_offsets(rows, columns) == 0, FLOAT64), [rows, columns])
    return ops.broadcast_to(eye, [*like.shape[:-2], 1, 1])


def _nonzero(divisor: Tensor) -> Tensor:
    return ops.where(divisor == 0, 1, divisor)


def _normalised(a: Tensor) -> tuple[Tensor, Tensor]:
    """Matrices whose squares neither overflow nor vanish, and the factors that were taken out."""
    scale = _sum(abs(a), -2, -1)
    scale = ops.checked(scale, ~_any(~(scale < math.inf)), np.linalg.LinAlgError(NOT_FINITE))
    return ops.reshape(a / _nonzero(scale), a.shape), ops.squeeze(scale, -1)


def symmetric(a: Tensor, lower: bool = True) -> Tensor:
    """The matrices of which `a` has one triangle."""
    order = order_of(a)
    offsets = _offsets(order, order)
    return ops.reshape(
        ops.where(offsets >= 0 if lower else offsets <= 0, a, transposed(a)), a.shape
    )


def qr(a: Tensor, complete: bool) -> tuple[Tensor, Tensor]:
    a = _matrices(a)
    *batch, height, width = a.shape
    count = simplest(ops.minimum(height, width))
    rows = ops.unsqueeze(ops.arange(0, height), 1)

    def reflected(m: Tensor, normal: Tensor) -> Tensor:
        return ops.reshape(m - normal * (transposed(normal) @ m), m.shape)

    def step(k: Tensor, r: Tensor) -> list[Tensor]:
        place = ops.int_vector([k])
        x = ops.where(rows >= k, ops.take(r, place, -1), 0)
        x /= _nonzero(_sum(abs(x), -2))
        length = sqrt(_sum(x * x, -2))
        v = ops.where(rows == k, x + ops.where(x < 0, -length, length), x)
        is_done = _sum(ops.where(rows > k, abs(x), 0), -2) == 0
        normal = ops.where(is_done, 0, v / sqrt(_sum(v * v, -2) * 0.5))
        return [reflected(r, normal), normal]

    r, normals = control.loop(count, [a], step)
    normals = ops.reshape(normals, [count, *batch, height, 1])
    kept = height if complete else count
    (q,) = control.loop(
        count,
        [_identities(a, height, kept)],
        lambda k, q: [reflected(q, ops.take(normals, count - 1 - k, 0))],
    )
    r = ops.where(_offsets(kept, width) > 0, 0, ops.slice_axis(r, -2, None, kept))
    return ops.reshape(q, [*batch, height, kept]), ops.reshape(r, [*batch, kept, width])


def _partners(order: Int, round_: Tensor) -> Tensor:
    return (round_ + order - ops.arange(0, order)) % order


def _rotation(own: Tensor, shared: Tensor, partners: Tensor) -> Callable[[Tensor], Tensor]:
    """What turns each row with its partner so as to make their 2 x 2 matrix diagonal.

    That has `own` of the two rows on its diagonal, and `shared` off it.
    """
    places = ops.arange(0, partners.size)
    twice = ops.where(partners == places, 0, shared + ops.take(shared, partners, -1))
    gap = ops.take(own, partners, -1) - own
    is_before = (gap > 0) | (gap == 0) & (places < partners)
    run = _nonzero(abs(gap) + sqrt(gap * gap + twice * twice))
    tangent = ops.unsqueeze(ops.where(is_before, twice, -twice) / run, -1)
    cosine = 1 / sqrt(1 + tangent * tangent)
    sine = cosine * tangent
    return lambda m: ops.reshape(cosine * m - sine * ops.take(m, partners, -2), m.shape)


def _signs(rows: Tensor) -> Tensor:
    """For each row, a choice of sign that rounding errors hardly ever change."""
    weights = sqrt(ops.cast(ops.arange(0, ops.length(rows, -1)), FLOAT64) + math.pi)
    return ops.where(_sum(rows * weights, -1) < 0, -1.0, 1.0)


def eigh(a: Tensor, lower: bool = True) -> tuple[Tensor, Tensor]:
    """The eigenvalues in ascending order, and their vectors as columns."""
    a, scale = _normalised(symmetric(_matrices(a), lower))
    *batch, _, order = a.shape
    places, is_off = ops.arange(0, order), _offsets(order, order) != 0

    def turn(round_: Tensor, m: Tensor, vectors: Tensor) -> list[Tensor]:
        partners, flat = _partners(order, round_), ops.reshape(m, [*batch, order * order])
        own, shared = (ops.take(flat, places * order + each, -1) for each in (places, partners))
        rotated = _rotation(own, shared, partners)
        is_cleared = (ops.unsqueeze(partners, 1) == places) & is_off
        m = ops.where(is_cleared, 0, rotated(transposed(rotated(m))))
        return [ops.reshape(m, a.shape), rotated(vectors)]

    def is_unfinished(m: Tensor, vectors: Tensor) -> Tensor:
        return _any(_sum(ops.where(is_off, m * m, 0), -2, -1) > EPSILON**2 * _sum(m * m, -2, -1))

    m, vectors = control.loop(
        _MOST_SWEEPS,
        [a, _identities(a, order, order)],
        lambda _, *carried: control.loop(order, carried, turn),
        is_unfinished,
    )
    values, ranks = ops.top_k(diagonal(m, 0, -2, -1), order, -1, largest=False)
    vectors = take_rows(vectors, ranks)
    vectors = ops.reshape(transposed(vectors * _signs(vectors)), a.shape)
    return ops.reshape(values * scale, [*batch, order]), vectors


def _tall_svd(a: Tensor, full: bool) -> list[Tensor]:
    """The columns are rotated until they are orthogonal. Their lengths are then the values."""
    height, width = a.shape[-2:]
    negligible = ops.reduce("Sum", _sum(a * a, -2), -1) * (EPSILON**2 / 100)
    tolerance = as_tensor(height, FLOAT64) * (4 * EPSILON**2)

    def turn(round_: Tensor, columns: Tensor, vh: Tensor, moved: Tensor) -> list[Tensor]:
        partners = _partners(width, round_)
        own = ops.reduce("Sum", columns * columns, -1)
        shared = ops.reduce("Sum", columns * ops.take(columns, partners, -2), -1)
        other = ops.take(own, partners, -1)
        matters = (ops.minimum(own, other) > negligible) & (partners != ops.arange(0, width))
        matters &= shared * shared > tolerance * own * other
        rotated = _rotation(own, ops.where(matters, shared, 0), partners)
        return [rotated(columns), rotated(vh), moved | _any(matters)]

    columns, vh, _ = control.loop(
        _MOST_SWEEPS,
        [transposed(a), _identities(a, width, width), as_tensor(True)],
        lambda _, columns, vh, moved: control.loop(width, [columns, vh, as_tensor(False)], turn),
        lambda columns, vh, moved: moved,
    )
    values, ranks = ops.top_k(sqrt(ops.reduce("Sum", columns * columns, -1)), width, -1, True)
    columns, vh = take_rows(columns, ranks), take_rows(vh, ranks)
    # QR makes unit vectors of the columns, also of those that are zero or missing.
    columns = transposed(columns * (signs := _signs(vh)))
    q, _ = qr(columns, full)
    along = _sum(ops.slice_axis(q, -1, None, width) * columns, -2)
    along = ops.pad(along, [*[(0, 0)] * (a.ndim - 1), (0, ops.length(q, -1) - width)])
    return [ops.where(along < 0, -q, q), values, vh * signs]


def svd(a: Tensor, full: bool) -> tuple[Tensor, Tensor, Tensor]:
    """`u`, the singular values in descending order, and `vh`."""
    a, scale = _normalised(_matrices(a))
    *batch, height, width = a.shape

    def of_wide() -> list[Tensor]:
        u, values, vh = _tall_svd(transposed(a), full)
        return [transposed(vh), values, transposed(u)]

    u, values, vh = control.cond(height >= width, lambda: _tall_svd(a, full), of_wide)
    count = simplest(ops.minimum(height, width))
    return (
        ops.reshape(u, [*batch, height, height if full else count]),
        ops.reshape(values * scale, [*batch, count]),
        ops.reshape(vh, [*batch, width if full else count, width]),
    )


def singular_values(a: Tensor) -> Tensor:
    return svd(a, False)[1]


def significant(values: Tensor, relative: Operand, absolute: Operand = 0) -> Tensor:
    """Which singular values exceed both limits, of which each matrix may have its own."""
    factor, floor = (ops.unsqueeze(as_tensor(each, FLOAT64), -1) for each in (relative, absolute))
    return values > ops.maximum(factor * ops.slice_axis(values, -1, None, 1), floor)


def rank(flags: Tensor) -> Tensor:
    return ops.reduce("Sum", ops.cast(flags, INT64), -1)


def least_squares(
    a: Tensor, b: Tensor | None, relative: Operand, absolute: Operand = 0
) -> tuple[Tensor, Tensor, Tensor]:
    """The shortest best solution, the rank and the singular values. Without `b`, the inverse."""
    u, values, vh = svd(a, False)
    kept = significant(values, relative, absolute)
    projected = transposed(u) if b is None else transposed(u) @ ops.cast(b, FLOAT64)
    inverses = ops.unsqueeze(ops.where(kept, 1 / values, 0), -1)
    return transposed(vh) @ (inverses * projected), rank(kept), values


def spectral_norm(a: Tensor, order: float | str) -> Tensor:
    """The matrix norm of order 2, -2 or "nuc". As in LAPACK, an infinite element gives NaN."""
    is_infinite = abs(a) == math.inf
    values = ops.cast(singular_values(ops.where(is_infinite, 0, a)), a.dtype)
    count = ops.squeeze(_sum(ops.cast(is_infinite, INT64), -2, -1), -1)
    values = ops.where(count > 0, math.nan, values)
    if order == "nuc":
        return ops.reduce("Sum", values, -1)
    if order == 2:  # the largest of no values is 0
        values = pad_axis(values, values.ndim - 1, (0, 1))
    return ops.take(values, 0 if order == 2 else -1, -1)
