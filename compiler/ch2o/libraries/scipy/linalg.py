"""`scipy.linalg`, on one matrix at a time."""

from __future__ import annotations

import functools

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT64
from ch2o.interpreter.registry import Memory, has_arbitrary_signs
from ch2o.libraries.numpy import decompositions as numpys
from ch2o.libraries.numpy import rules
from ch2o.libraries.numpy.arguments import array, ensure, expect_option
from ch2o.libraries.numpy.rules import plain_rule
from ch2o.libraries.numpy.transcendental import is_finite
from ch2o.libraries.scipy.arguments import float_dtype
from ch2o.tensor import PYTHON, ArrayLike, Flag, Operand, Tensor, decompositions, linalg, ops
from ch2o.tensor.arrangement import diagonal
from ch2o.tensor.elementary import sqrt
from ch2o.tensor.linalg import transposed

import numpy as np
import scipy.linalg

rule = functools.partial(rules.rule, memory=Memory.FRESH_ANY_LAYOUT)

has_arbitrary_signs(scipy.linalg.eigh, numpys.from_eigh)
has_arbitrary_signs(scipy.linalg.svd, numpys.from_svd)


def _checked(a: ArrayLike, check_finite: Flag, ranks: tuple[int, ...] = (2,)) -> Tensor:
    x = array(a, float_dtype(a))
    if x.ndim not in ranks:
        raise Unsupported(f"`scipy.linalg` on {x.ndim} axes", "Use `np.linalg` for stacks.")
    error = ValueError("array must not contain infs or NaNs")
    return ensure(x, is_finite(x), error) if check_finite else x


def _system(a: ArrayLike, b: ArrayLike, check_finite: Flag) -> list[Tensor]:
    """Both sides as matrices of one dtype."""
    y = _checked(b, check_finite, (1, 2))
    return ops.promote(_checked(a, check_finite), ops.unsqueeze(y, range(1, 3 - y.ndim)))


def _as_given(x: Tensor, b: ArrayLike) -> Tensor:
    return ops.squeeze(x, range(array(b).ndim, 2))


@rule(scipy.linalg.inv)
def inv(a: ArrayLike, *, check_finite: Flag = True) -> Tensor:
    return linalg.inv(_checked(a, check_finite))


@rule(scipy.linalg.cholesky)
def cholesky(a: ArrayLike, lower: Flag = False, *, check_finite: Flag = True) -> Tensor:
    x = _checked(a, check_finite)
    return linalg.cholesky(x) if lower else transposed(linalg.cholesky(transposed(x)))


@rule(scipy.linalg.cho_factor)
def cho_factor(
    a: ArrayLike, lower: Flag = False, *, check_finite: Flag = True
) -> tuple[Tensor, bool]:
    """The other triangle keeps the elements of `a`."""
    factor = cholesky(a, lower, check_finite=check_finite)
    places = ops.arange(0, factor.shape[0])
    rows = ops.unsqueeze(places, 1)
    return ops.where(rows >= places if lower else rows <= places, factor, array(a)), bool(lower)


@rule(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: tuple[ArrayLike, Flag], b: ArrayLike, *, check_finite: Flag = True
) -> Tensor:
    factor, lower = c_and_lower
    x, y = _system(factor, b, check_finite)
    return _as_given(linalg.solve_factored(x, y, not lower), b)


@rule(scipy.linalg.solve)
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: Flag = False,
    *,
    check_finite: Flag = True,
    assume_a: str | None = None,
) -> Tensor:
    expect_option("assume_a", assume_a, None, "gen", "sym", "pos")
    x, y = _system(a, b, check_finite)
    if assume_a == "pos":
        return cho_solve(
            (cholesky(x, lower, check_finite=False), lower), b, check_finite=check_finite
        )
    x = decompositions.symmetric(x, bool(lower)) if assume_a == "sym" else x
    return _as_given(linalg.solve(x, y), b)


@rule(scipy.linalg.solve_triangular)
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: Flag = False,
    unit_diagonal: Flag = False,
    *,
    check_finite: Flag = True,
) -> Tensor:
    expect_option("trans", trans, 0, 1, 2, "N", "T", "C")
    x, y = _system(a, b, check_finite)
    if not unit_diagonal:
        y = ensure(y, diagonal(x) != 0, np.linalg.LinAlgError("singular matrix"))
    x, upper = (x, not lower) if trans in (0, "N") else (transposed(x), bool(lower))
    return _as_given(linalg.solve_triangular(x, y, upper, bool(unit_diagonal)), b)


@rule(scipy.linalg.eigh)
def eigh(
    a: ArrayLike, *, lower: Flag = True, eigvals_only: Flag = False, check_finite: Flag = True
) -> Tensor | tuple[Tensor, ...]:
    parts = tuple(numpys.eigh(_checked(a, check_finite), "L" if lower else "U"))
    return parts[0] if eigvals_only else parts


rule(scipy.linalg.eigvalsh)(lambda a, **options: eigh(a, eigvals_only=True, **options))


@rule(scipy.linalg.svd)
def svd(
    a: ArrayLike, full_matrices: Flag = True, compute_uv: Flag = True, *, check_finite: Flag = True
) -> Tensor | tuple[Tensor, ...]:
    parts = tuple(numpys.svd(_checked(a, check_finite), full_matrices))
    return parts if compute_uv else parts[1]


rule(scipy.linalg.svdvals)(lambda a, **options: svd(a, False, False, **options))


@rule(scipy.linalg.qr)
def qr(a: ArrayLike, *, mode: str = "full", check_finite: Flag = True) -> tuple[Tensor, ...]:
    expect_option("mode", mode, "full", "economic", "r")
    q, r = numpys.qr(_checked(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@rule(scipy.linalg.pinv)
def pinv(
    a: ArrayLike,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
    check_finite: Flag = True,
) -> Tensor:
    x = _checked(a, check_finite)
    relative = numpys.usual_cutoff(x, x.dtype) if rtol is None else array(rtol, FLOAT64)
    absolute = array(0 if atol is None else atol, FLOAT64)
    error = ValueError("atol and rtol must not be negative")
    relative = ensure(relative, (relative >= 0) & (absolute >= 0), error)
    floor = absolute + relative * ops.reduce("Sum", decompositions.singular_values(x)[:1])
    return ops.cast(decompositions.least_squares(x, None, 0, floor)[0], x.dtype)


@plain_rule(scipy.linalg.blas.snrm2, scipy.linalg.blas.dnrm2)
def length(x: Tensor) -> Tensor:
    """What `norm` calls for a vector. It is scaled, so that no square overflows."""
    sizes = abs(array(x, FLOAT64))
    most = ops.reduce("Max", ops.where(is_finite(sizes), sizes, 0))
    scale = ops.where(most > 0, most, 1.0)
    return (sqrt(ops.reduce("Sum", (sizes / scale) ** 2)) * scale).of_kind(PYTHON)
