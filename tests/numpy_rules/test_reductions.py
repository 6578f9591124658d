"""Reductions, statistics, products and linear algebra."""

import numpy as np
import pytest

from numpy_rules.samples import (
    CUBES,
    DTYPES,
    FINITE_MATRICES,
    INTEGER_MATRICES,
    MATRICES,
    MATRIX_PAIRS,
    VECTOR_PAIRS,
    VECTORS,
    inf,
    ints,
    nan,
    real,
    rows,
    shaped,
    table,
    vec,
    whole,
)
from support import assert_matches

METHODS = ("linear", "lower", "higher", "nearest", "midpoint")
WITH_NAN = [*FINITE_MATRICES, (vec(1, nan, 3, nan, nan, nan).reshape(2, 3),)]


@table(
    rows(
        MATRICES,
        lambda x: (x.sum(), x.sum(0), np.sum(x, (0, 1), "f8", keepdims=True), x.prod(1)),
        lambda x: (x.sum(1, where=x > 0, initial=2), np.prod(x, where=x < 0), x.sum(())),
        lambda x: (x.max(), np.amin(x), x.argmax(), np.argmin(x, keepdims=True)),
        lambda x: (x.max(0), x.min(0, keepdims=True), x.argmax(0), np.ptp(x, 0)),
        lambda x: (np.amax(x, -1), x.argmin(1, keepdims=True)),
        lambda x: (x.max(initial=0), x.min(1, initial=1, where=x > 0)),
        lambda x: (x.any(), x.all(0), np.any(x > 0, 1, keepdims=True), np.all(x > 0, where=x > 1)),
        lambda x: (np.count_nonzero(x > 0), np.count_nonzero(x, 1)),
        lambda x: (x.cumsum(), x.cumsum(0), np.cumprod(x, 1), x.cumprod(dtype="f8")),
        lambda x: (x.mean(), x.mean(0), np.mean(x, 1, keepdims=True, where=x > 0)),
        lambda x: (x.var(), x.std(0), np.var(x, 1, ddof=1), np.std(x, (0, 1), keepdims=True)),
        lambda x: (np.average(x, 0), np.average(x, 1, np.arange(x.shape[1]), returned=True)),
        lambda x: np.average(x, weights=np.ones_like(x)),
        lambda x: (np.median(x), np.median(x, 0), np.median(x, 1, keepdims=True)),
        lambda x: (np.add.reduce(x), np.maximum.reduce(x, 1), np.subtract.reduce(x, 1)),
        lambda x: (np.logaddexp.reduce(x, 1), np.logical_xor.reduce(x > 0, None)),
        lambda x: (np.maximum.accumulate(x), np.add.accumulate(x, 1), np.fmin.accumulate(x, 1)),
        lambda x: (np.add.reduceat(x, [0, 2, 1], 1), np.maximum.reduceat(x, [0])),
        lambda x: (np.subtract.outer(x, [1, 2]), np.less.outer(x.ravel(), x.ravel())),
        lambda x: (np.nansum(x), np.nanprod(x, 0), np.nancumsum(x), np.nancumprod(x, 1)),
        lambda x: (np.nanmax(x), np.nanmin(x, 0), np.nanargmax(x), np.nanargmin(x, 1)),
        lambda x: (np.linalg.norm(x), np.linalg.norm(x, axis=1, keepdims=True), x.trace()),
        lambda x: [np.linalg.norm(x, order, axis=0) for order in (0, 1, 2, 3, inf)],
        lambda x: [np.linalg.norm(x, order) for order in ("fro", 1, -1, inf, -inf)],
    ),
    rows(
        WITH_NAN,
        lambda x: (np.nanmean(x), np.nanmean(x, 1), np.nanvar(x, 0), np.nanstd(x, 1, ddof=1)),
        lambda x: (np.nanmedian(x), np.nanmedian(x, 1), np.nanmax(x, 1)),
        lambda x: (np.percentile(x.astype("f8"), 30), np.quantile(x, [0, 0.5, 1], keepdims=True)),
        lambda x: [np.percentile(x, [10, 50], 1, method=method) for method in METHODS],
    ),
    rows(
        WITH_NAN[:3] + WITH_NAN[-1:],
        lambda x: (np.nanpercentile(x, 40), np.nanquantile(x, [0.2], 0)),
    ),
    rows([(real(5), 0.5), (real(2), 1.0), (real(3), 1.5)], lambda x, q: np.quantile(x, q)),
    rows(
        INTEGER_MATRICES,
        lambda k: (k.mean(), k.std(0), np.median(k, 1), np.average(k, 0), np.linalg.norm(k)),
        lambda k: (np.bitwise_or.reduce(k), np.gcd.reduce(k, 1), np.prod(k.shape), k.prod(0)),
        lambda k: (np.percentile(k, 25), np.quantile(k, 0.3, method="lower")),
    ),
    rows(
        [(ints(2**53, 1, dtype="i8"),), (ints(2**62, 2**62, 3, dtype="i8"),), (ints(dtype="i8"),)],
        lambda k: (k.sum(), (k + 1).prod(), k.cumsum(), k @ k, k**3, np.einsum("i->", k)),
    ),
    rows(
        [(np.full(3, 0.1, "f4"),), (np.full(2_000_000, 0.1, "f4"),)], lambda x: (x.sum(), x.mean())
    ),
    rows(
        MATRIX_PAIRS,
        lambda a, b: (a @ b, a.dot(b), np.matmul(a > 0, b > 0), np.dot(a, 2.0), np.dot(a, b[None])),
        lambda a, b: (np.inner(a, b), np.einsum("ij,kj", a, b), np.tensordot(a, b, (1, 1))),
        lambda a, b: (np.outer(a, b), np.kron(a, b), np.kron(a.ravel(), b)),
        lambda a, b: (np.tensordot(a, b, 1), np.linalg.multi_dot([a, b, b.T])),
        lambda a, b: np.einsum("ij,jk->ki", a, b, optimize=True),
        lambda a, b: np.einsum(a, [0, 1], b, [2, 3], [0, 3]),
        lambda a, b: np.vdot(a, b),
    ),
    rows(
        MATRIX_PAIRS,
        lambda a, b: (np.vecdot(a, b), np.linalg.vector_norm(a, ord=1)),
        needs_numpy_2=True,
    ),
    rows(CUBES, lambda x: (np.einsum("...ij,...kj->...ik", x, x), np.trace(x, 1, 1, 2))),
    rows(shaped((2, 3), (4, 3)), lambda x: (np.cross(x, x[::-1]), np.cross(x, [1, 0, 2]))),
    rows(shaped((3, 5), (2, 4)), lambda x: (np.cov(x), np.cov(x[0], x[1]), np.corrcoef(x.T))),
    rows(
        [*shaped((3, 3), (1, 1), (5, 5), (2, 3)), (np.zeros((2, 2), "f4"),)],
        lambda x: (np.linalg.inv(x), np.linalg.solve(x, x[0]), np.linalg.solve(x, x.T)),
        lambda x: (np.linalg.det(x), np.linalg.matrix_power(x, 5), np.linalg.matrix_power(x, 0)),
        lambda x: np.linalg.cholesky(x @ x.T),
        tolerance=1e-3,
    ),
    rows([(real(2, 2),), (vec(3, 3, 1, nan).reshape(2, 2),)], lambda x: np.linalg.det(x)),
    rows(
        VECTORS,
        lambda x: (np.diff(x), np.diff(x, 2, prepend=0), np.diff(x > 0), np.ediff1d(x, 1, [2])),
        lambda x: (np.gradient(x), np.gradient(np.outer(x, x[:3]), 0.5, 2)),
        lambda x: (np.interp(x, [-1, 0, 2], [3, 1, 5]), np.interp(x, [0, 1], [0, inf], -1, 9)),
        lambda x: np.interp([0.5, 3], np.arange(len(x)), x),
    ),
    rows(VECTORS, lambda x: (np.trapezoid(x), np.trapezoid(x, x * 2)), needs_numpy_2=True),
    rows(
        [*VECTOR_PAIRS, (real(4), real(6)), (real(7), real(4)), (real(3), real(8))],
        lambda a, v: [np.convolve(a, v, mode) for mode in ("full", "same", "valid")],
        lambda a, v: [np.correlate(a, v, mode) for mode in ("full", "same", "valid")],
        lambda a, v: np.polyval(a, v),
    ),
)
def test_table(function, calls, tolerance):
    assert_matches(function, *calls, tolerance=tolerance)


def reductions(x):
    return (
        x.sum(0),
        x.prod(1),
        x.max(),
        x.min(0),
        x.argmax(1),
        x.cumsum(),
        x.mean(0),
        x.any(),
        x @ x.T,
    )


def arrangements(x):
    mask = x > x[0]
    return (
        np.sort(x),
        np.unique(x),
        np.where(mask, x, x[0]),
        np.tile(x, 2),
        np.tril(x),
        np.pad(x, 1),
        x.clip(x[0], x[-1]),
        np.nonzero(x),
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [reductions, arrangements])
def test_every_dtype(function, dtype):
    calls = [(whole(*shape, dtype=dtype),) for shape in [(2, 3), (4, 2)]]
    assert_matches(function, *calls)
