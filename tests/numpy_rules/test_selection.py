"""Selecting, sorting, searching, sets, updates in place and other elementwise functions."""

import numpy as np
import pytest

from numpy_rules.samples import (
    FINITE_MATRICES,
    INTEGER_MATRICES,
    MATRICES,
    ODD,
    VECTOR_PAIRS,
    VECTORS,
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

INDEXED = [
    (real(3, 4), ints(0, 2, -1)),
    (real(2, 2), ints(1, 1)),
    (real(2, 3), ints()),
    (real(2, 3), ints(0, 6)),
]
SETS = [(whole(m), whole(n)) for m, n in [(6, 5), (1, 1), (0, 3), (4, 0), (30, 9)]]


def updated(update):
    """A function that gives a copy of its first argument, after `update` has written to it."""

    def function(x, *others):
        y = x.copy()
        update(y, *others)
        return y

    function.__name__ = rows([], update)[0].id
    return function


def updates(calls, *functions):
    return rows(calls, *map(updated, functions))


@table(
    rows(
        MATRICES,
        lambda x: (np.where(x > 0, x, 0), np.where(x, 1, 2.5), np.where(x > 0), x.nonzero()),
        lambda x: (np.argwhere(x > 0), np.flatnonzero(x), np.extract(x > 0, x)),
        lambda x: (np.compress([0, 1], x, 1), x.compress(x.sum(1) > 0, axis=0)),
        lambda x: np.select([x > 1, x < 0], [x, -x], 0.5),
        lambda x: np.piecewise(x, [x < 0, x > 1], [lambda v: v * v, 3, np.negative]),
        lambda x: (np.choose(x > 0, [x, 1]), (x > 0).astype(int).choose([[5], [6]])),
        lambda x: (np.sort(x), np.sort(x, 0), np.sort(x, None), x.argsort(0, kind="stable")),
        lambda x: np.take_along_axis(x, np.argsort(-x, kind="stable")[:, :2], 1),
        lambda x: np.take_along_axis(x, np.array([[0], [-1]]), 0),
        lambda x: (x.clip(-1, 1), np.clip(x, 0, None), x.clip(max=0.5), np.clip(x, x.T[:1].T, 0)),
        lambda x: (np.round(x, 1), x.round(), np.around(x * 100, -1), np.fix(x * 3)),
        lambda x: (np.nan_to_num(x), np.nan_to_num(x, nan=1, posinf=2, neginf=-2)),
        lambda x: (np.isposinf(x), np.isneginf(x), np.sinc(x)),
        lambda x: (np.isclose(x, x + 1e-7), np.isclose(x, 1.5, atol=1), np.allclose(x, x)),
        lambda x: (np.allclose(x, x, equal_nan=True), np.array_equal(x, x, equal_nan=True)),
    ),
    rows(
        VECTOR_PAIRS,
        lambda a, b: (np.array_equal(a, b), np.array_equal(a, a), np.array_equal(a, [a])),
    ),
    rows([(vec(2.5),), (vec(-1.26),), (vec(nan),)], lambda x: (round(x[0]), round(x[0], 1))),
    rows([(real(3), 0.5), (real(2), nan)], lambda x, limit: np.clip(x, -limit, limit)),
    rows([(real(3) * 99, 1), (real(2) * 99, -1), (real(1), 0)], lambda x, n: np.round(x, n)),
    rows(
        INDEXED,
        lambda x, i: (np.take(x, i), x.take(i, 1), np.take(x, [[0], [1]], axis=0)),
        lambda x, i: (np.take(x, i * 3, mode="wrap"), np.take(x, i * 3, 0, mode="clip")),
        lambda x, i: np.choose(abs(i), x[:, :1]),
    ),
    rows(
        VECTORS,
        lambda x: np.unique(x, return_index=True, return_inverse=True, return_counts=True),
        lambda x: (np.unique(x, equal_nan=False), np.isin(x, [0, 1.5, nan]), np.isin(ODD, x)),
        lambda x: (np.searchsorted(np.sort(x), ODD), np.sort(x).searchsorted(x, side="right")),
        lambda x: np.searchsorted(x, 0.5, sorter=x.argsort()),
        lambda x: (np.digitize(x, [-1, 0, 2]), np.digitize(x, [2, 0, -1], right=True)),
        lambda x: (np.histogram(x, 4), np.histogram_bin_edges(x, 3)),
        lambda x: np.histogram(x, 3, (-1, 2), weights=np.ones_like(x)),
        lambda x: np.histogram(x, [-1, 0, 2], density=True),
    ),
    rows([(real(4), vec(0, 1, 2)), (real(4), vec(0, 2, 1))], lambda x, bins: np.digitize(x, bins)),
    rows(
        INTEGER_MATRICES,
        lambda k: (np.unique(k, return_inverse=True), np.round(k * 7, -1), np.clip(k, -1, 2.5)),
        lambda k: np.unique(k // 4, axis=0, return_inverse=True, return_counts=True),
        lambda k: (np.lexsort(k), np.lexsort((k[0], k[-1] // 3))),
        lambda k: (np.bincount(abs(k).ravel()), np.bincount([0, 2, 0], k.sum() + np.arange(3), 9)),
        lambda k: np.bincount(k.ravel() + 5 - 9 * (len(k) == 6)),
        lambda k: np.histogram(k, 3),
        lambda k: (np.packbits(k > 0), np.packbits(k, 0, bitorder="little")),
        lambda k: (np.unpackbits(k.astype("u1")), np.unpackbits(k.astype("u1"), 0)),
    ),
    rows(
        SETS,
        lambda a, b: (np.union1d(a, b), np.intersect1d(a, b), np.isin(a, b, invert=True)),
        lambda a, b: (np.setdiff1d(a, b), np.setxor1d(a, b)),
        lambda a, b: [
            np.isin(k, np.arange(first, 400, 3))
            for k in (a, b * 133, (a - 2).astype("i1"), b.astype("i8") << 40)
            for first in (0, -3)
        ],
    ),
    rows(shaped((9,), (3000,), make=whole), lambda k: np.argsort(k, kind="stable")),
    updates(
        FINITE_MATRICES,
        lambda y: y.fill(len(y)),
        lambda y: y.sort(axis=0),
        lambda y: np.fill_diagonal(y, [1, 2]),
        lambda y: np.copyto(y, np.arange(y.shape[1]), where=y > 0),
        lambda y: np.place(y, y > 0, [1, 2, 3]),
        lambda y: np.putmask(y, y > 0, [1, 2, 3]),
        lambda y: np.put_along_axis(y, y.argmax(1)[:, None], 9, 1),
    ),
    updates(
        INDEXED,
        lambda y, i: y.put(i, [1, 2]),
        lambda y, i: np.put(y, i * 5, 7, mode="clip"),
        lambda y, i: np.subtract.at(y, (i, 0), i),
        lambda y, i: np.maximum.at(y, i, 0.5),
        lambda y, i: np.multiply.at(y, (slice(None), i), 2),
        lambda y, i: np.divide.at(y, i, 2),
        lambda y, i: np.negative.at(y, i),
    ),
)
def test_table(function, calls, tolerance):
    assert_matches(function, *calls, tolerance=tolerance)


def test_a_partition_has_the_same_sides_and_warns_of_their_order():
    def smallest(x, k):
        y = x.copy()
        y.partition(k)
        return np.sort(np.argpartition(x, k)[:k]), np.partition(x, k)[k], y[k]

    with pytest.warns(UserWarning, match="order may differ"):
        assert_matches(smallest, (real(9), 3), (real(30), 7), (real(2), 2))
