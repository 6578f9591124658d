"""The decompositions of `torch.linalg`, and what is built on them."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.graph.ir import FLOAT32, FLOAT64
from ch2o.interpreter.registry import Memory, has_arbitrary_signs
from ch2o.interpreter.state.signals import holds
from ch2o.libraries.numpy.decompositions import from_eigh, from_svd, usual_cutoff
from ch2o.libraries.torch.rules import operator
from ch2o.libraries.torch.values import Number, expect, expect_floats
from ch2o.tensor import Tensor, decompositions, linalg, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.linalg import transposed

import torch

_ANY_LAYOUT = Memory.FRESH_ANY_LAYOUT

has_arbitrary_signs(torch.linalg.eigh, from_eigh)
has_arbitrary_signs(torch.linalg.svd, from_svd)
has_arbitrary_signs(torch.svd, lambda u, values, v: from_svd(u, values, v.swapaxes(-1, -2)))


def matrices(x: Tensor, hermitian: bool = False) -> Tensor:
    expect(x.dtype in (FLOAT32, FLOAT64), "expected a tensor of float32 or float64")
    expect(x.ndim >= 2, "expected a matrix or a batch of them")
    if current().differentiable:
        raise Unsupported("a decomposition has no gradient", "Compute it outside the graph.")
    return decompositions.symmetric(x) if hermitian else x


def _like(x: Tensor, parts: Sequence[Tensor]) -> list[Tensor]:
    return [ops.cast(part, x.dtype) for part in parts]


@operator("linalg_eigh", memory=_ANY_LAYOUT)
def eigh(x: Tensor, UPLO: str) -> list[Tensor]:  # noqa: N803
    expect(UPLO.upper() in ("L", "U"), "UPLO must be 'L' or 'U'")
    return _like(x, decompositions.eigh(matrices(x), lower=UPLO.upper() == "L"))


@operator("linalg_eigvalsh")
def eigvalsh(x: Tensor, UPLO: str) -> Tensor:  # noqa: N803
    return eigh(x, UPLO)[0]


@operator("linalg_svd", memory=_ANY_LAYOUT)
def svd(x: Tensor, full_matrices: bool) -> list[Tensor]:
    return _like(x, decompositions.svd(matrices(x), full_matrices))


operator("linalg_svdvals")(lambda x: svd(x, False)[1])


@operator("svd", memory=_ANY_LAYOUT)
def svd_with_v(x: Tensor, some: bool, compute_uv: bool) -> list[Tensor]:
    u, values, vh = svd(x, not (some and compute_uv))
    if not compute_uv:
        u, vh = ops.full_like(u, 0), ops.full_like(vh, 0)
    return [u, values, transposed(vh)]


@operator("linalg_qr", memory=_ANY_LAYOUT)
def qr(x: Tensor, mode: str) -> list[Tensor]:
    expect(mode in ("reduced", "complete", "r"), f"qr does not have the mode {mode!r}")
    q, r = _like(x, decompositions.qr(matrices(x), mode == "complete"))
    return [ops.full([0], 0, x.dtype) if mode == "r" else q, r]


operator("qr", memory=_ANY_LAYOUT)(lambda x, some: qr(x, "reduced" if some else "complete"))
operator("linalg_slogdet", "slogdet")(lambda x: _like(x, linalg.slogdet(matrices(x))))


def _limits(x: Tensor, rtol: Number | None, atol: Number | None) -> tuple[Tensor, Tensor]:
    absolute = as_tensor(0 if atol is None else atol, FLOAT64)
    usual = ops.where(absolute > 0, 0, usual_cutoff(x, x.dtype))
    return usual if rtol is None else as_tensor(rtol, FLOAT64), absolute


@operator("linalg_pinv", "pinverse", memory=_ANY_LAYOUT)
def pinv(
    x: Tensor,
    rcond: Number | None = None,
    atol: Number | None = None,
    rtol: Number | None = None,
    hermitian: bool = False,
) -> Tensor:
    x = matrices(x, hermitian)
    limits = _limits(x, rtol if rcond is None else rcond, atol)
    return ops.cast(decompositions.least_squares(x, None, *limits)[0], x.dtype)


@operator("linalg_matrix_rank")
def matrix_rank(
    x: Tensor,
    tol: Number | None = None,
    atol: Number | None = None,
    rtol: Number | None = None,
    hermitian: bool = False,
) -> Tensor:
    values = decompositions.singular_values(x := matrices(x, hermitian))
    limits = _limits(x, rtol, atol) if tol is None else _limits(x, 0, tol)
    return decompositions.rank(decompositions.significant(values, *limits))


@operator("linalg_lstsq", memory=_ANY_LAYOUT)
def lstsq(x: Tensor, b: Tensor, rcond: Number | None, driver: str | None) -> list[Tensor]:
    """The default driver gives no residuals and no singular values."""
    if driver not in (None, "gelsy"):
        raise Unsupported(f"`lstsq` with the driver {driver!r}", "Leave `driver` out.")
    expect_floats(matrices(x), b)
    expect(0 <= x.ndim - b.ndim <= 1, "b must have as many dimensions as A, or one fewer")
    is_vector = b.ndim < x.ndim
    if is_vector and b.ndim > 1 and not all(holds(m == n) for m, n in zip(x.shape, b.shape)):
        raise Unsupported("`lstsq` of vectors that broadcast", "Give `b` the dimensions of `A`.")
    right = ops.unsqueeze(b, -1) if is_vector else b
    expect(ops.length(x, -2) == ops.length(right, -2), "A and b have unequal heights")
    a = ops.broadcast_to(x, [*right.shape[:-2], 1, 1])
    solution, rank, _ = decompositions.least_squares(a, right, *_limits(x, rcond, None))
    solution = ops.cast(ops.squeeze(solution, -1) if is_vector else solution, x.dtype)
    return [solution, ops.full([0], 0, x.dtype), rank, ops.full([0], 0, x.dtype)]


@operator("triangular_solve", memory=_ANY_LAYOUT)
def triangular_solve(
    b: Tensor,
    A: Tensor,  # noqa: N803
    upper: bool,
    transpose: bool,
    unitriangular: bool,
) -> list[Tensor]:
    expect_floats(matrices(A), matrices(b))
    x = linalg.solve_triangular(
        transposed(A) if transpose else A, b, upper != transpose, unitriangular
    )
    return [x, ops.broadcast_to(A, [*b.shape[:-2], 1, 1])]


@operator("cholesky_solve", memory=_ANY_LAYOUT)
def cholesky_solve(b: Tensor, input2: Tensor, upper: bool) -> Tensor:
    expect_floats(matrices(input2), matrices(b))
    return linalg.solve_factored(input2, b, upper)
