"""The decompositions of `np.linalg`, and what is built on them."""

from __future__ import annotations

from ch2o.errors import ShapeMismatch
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.registry import Memory, has_arbitrary_signs
from ch2o.interpreter.state.values import retuple
from ch2o.libraries.numpy.arguments import VALUE_BASED, array, ensure, expect_option
from ch2o.libraries.numpy.linalg import matrices
from ch2o.libraries.numpy.rules import available, plain_rule, rule, with_kinds
from ch2o.tensor import PYTHON, ArrayLike, Flag, Operand, Tensor, decompositions, linalg, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.decompositions import EPSILON

import numpy as np

_ANY_LAYOUT = Memory.FRESH_ANY_LAYOUT
_RESULTS = {
    name: type(vars(np.linalg)[name](np.eye(1))) for name in ("eigh", "qr", "slogdet", "svd")
}


def _named(name: str, parts: tuple[Tensor, ...], dtype: np.dtype) -> tuple[Tensor, ...]:
    return retuple(_RESULTS[name], (with_kinds(ops.cast(part, dtype)) for part in parts))


def _read(a: ArrayLike, hermitian: Flag) -> Tensor:
    return decompositions.symmetric(matrices(a)) if hermitian else matrices(a)


def from_eigh(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors * values[..., None, :] @ vectors.swapaxes(-1, -2))


def from_svd(u: np.ndarray, values: np.ndarray, vh: np.ndarray) -> np.ndarray:
    count = values.shape[-1]
    return np.asarray(u[..., :count] * values[..., None, :] @ vh[..., :count, :])


has_arbitrary_signs(np.linalg.eigh, from_eigh)
has_arbitrary_signs(np.linalg.svd, from_svd)


@rule(np.linalg.eigh, memory=_ANY_LAYOUT)
def eigh(a: ArrayLike, UPLO: str = "L") -> tuple[Tensor, ...]:
    expect_option("UPLO", UPLO, *"LUlu")
    x = matrices(a)
    return _named("eigh", decompositions.eigh(x, lower=UPLO in "Ll"), x.dtype)


@rule(np.linalg.eigvalsh, memory=_ANY_LAYOUT)
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:
    return eigh(a, UPLO)[0]


@rule(np.linalg.svd, memory=_ANY_LAYOUT)
def svd(
    a: ArrayLike, full_matrices: Flag = True, compute_uv: Flag = True, hermitian: Flag = False
) -> Tensor | tuple[Tensor, ...]:
    x = _read(a, hermitian)
    parts = _named("svd", decompositions.svd(x, bool(full_matrices)), x.dtype)
    return parts if compute_uv else parts[1]


rule(*available("svdvals", module=np.linalg), memory=_ANY_LAYOUT)(lambda x: svd(x, False, False))


@rule(np.linalg.qr, memory=_ANY_LAYOUT)
def qr(a: ArrayLike, mode: str = "reduced") -> Tensor | tuple[Tensor, ...]:
    expect_option("mode", mode, "reduced", "complete", "r")
    x = matrices(a)
    parts = _named("qr", decompositions.qr(x, mode == "complete"), x.dtype)
    return parts[1] if mode == "r" else parts


@rule(np.linalg.slogdet)
def slogdet(a: ArrayLike) -> tuple[Tensor, ...]:
    x = matrices(a)
    return _named("slogdet", linalg.slogdet(x), x.dtype)


def usual_cutoff(x: Tensor, dtype: np.dtype) -> Tensor:
    """The share of the largest singular value up to which one is taken for a rounding error."""
    return as_tensor(ops.maximum(*x.shape[-2:]), FLOAT64) * float(np.finfo(dtype).eps)


@rule(np.linalg.pinv, memory=_ANY_LAYOUT)
def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: Flag = False,
    *,
    rtol: ArrayLike | None = 1e-15,
) -> Tensor:
    x = _read(a, hermitian)
    limit = rtol if rcond is None else rcond
    cutoff = usual_cutoff(x, x.dtype) if limit is None else array(limit)
    return ops.cast(decompositions.least_squares(x, None, cutoff)[0], x.dtype)


@plain_rule(np.linalg.matrix_rank)
def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: Flag = False,
) -> Tensor:
    if (vector := array(A)).ndim < 2:  # NumPy gives an int, and ignores `tol`
        return ops.cast(ops.reduce("Max", vector != 0), INT64).of_kind(PYTHON)
    x = _read(A, hermitian)
    values = decompositions.singular_values(x)
    if tol is None:
        counted = decompositions.significant(values, usual_cutoff(x, x.dtype))
    else:
        counted = values > ops.unsqueeze(array(tol, FLOAT64), -1)
    return with_kinds(decompositions.rank(counted))


def fit(a: ArrayLike, b: ArrayLike, cutoff: Operand | None) -> tuple[Tensor, ...]:
    """What LAPACK's `gelsd` gives, in float64: the solution, residuals, rank and values."""
    x, y = array(a, FLOAT64), array(b, FLOAT64)
    if x.ndim != 2 or y.ndim not in (1, 2):
        raise ShapeMismatch("least squares need a matrix, and a vector or a matrix")
    (height, width), right = x.shape, ops.unsqueeze(y, range(1, 3 - y.ndim))
    right = ensure(right, height == y.shape[0], np.linalg.LinAlgError("incompatible dimensions"))
    limit = usual_cutoff(x, FLOAT64) if cutoff is None else as_tensor(cutoff, FLOAT64)
    limit = ops.where((limit > 0) & (limit < 1), limit, EPSILON / 2)
    solution, rank, values = decompositions.least_squares(x, right, limit)
    errors = x @ solution - right
    count = ops.where((rank == width) & (height > width), right.shape[1], 0)
    residuals = ops.slice_axis(ops.reduce("Sum", errors * errors, 0), 0, None, count)
    return ops.squeeze(solution, range(y.ndim, 2)), residuals, rank, values


@rule(np.linalg.lstsq, memory=_ANY_LAYOUT)
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: Operand | None = -1 if VALUE_BASED else None
) -> tuple[Tensor, ...]:
    dtype = np.result_type(*(matrices(ops.unsqueeze(array(each), (0, 1))).dtype for each in (a, b)))
    return tuple(ops.cast(x, dtype if x.ndim else np.int32) for x in fit(a, b, rcond))
