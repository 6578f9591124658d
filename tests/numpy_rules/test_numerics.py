"""Integers at their limits, sizes that cannot be, and the accuracy of linear systems."""

import math
import operator
import random

import ch2o
import ch2o_runtime

import numpy as np
import pytest

from numpy_rules.samples import ints, real, rows, shaped, table, vec
from support import assert_matches, refusal

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")
MULTIPLIER = 6364136223846793005


def longs(*values):
    return (ints(*values, dtype="i8"),)


def congruential(seeds):
    state, total = seeds[0], 0
    for i in range(len(seeds)):
        state = state * MULTIPLIER + 1442695040888963407
        total += state % 5 + (np.int64(i) * MULTIPLIER < 0)
    return total


def added_at(x, n):
    y = x.copy()
    np.add.at(y, [n, 0], 1)
    return y


@table(
    rows(
        [longs(5, 1), longs(123456789012345678, 2, 3), longs(2**63 - 1, 1), longs(-(2**63), -1)],
        congruential,
        lambda k: ((k[0] * MULTIPLIER + 7) % 5, k[0] * 4 // 4, (k[0] + 1) % 2, k[0] // k[1]),
        lambda k: (k[0] + 1 > k[0], k[0] - 1 < k[0], np.maximum(k[0] + 1, k[0]), k[0] * k[0] >= 0),
        lambda k: (-np.maximum(-k[0], 0) <= 0, np.maximum(k[0], 0) + 1 > 0, k[0] // -1 + k[0] // 2),
        lambda k: (np.int64(len(k)) * MULTIPLIER > 0, np.prod([len(k), MULTIPLIER]) % 5),
    ),
    rows([(3,), (2**61,), (-(2**61),)], lambda n: (np.int64(n) * 8 // 8, np.int64(n) * 5 % 5)),
    rows(
        [(2,), (0,), (-2,)],
        lambda n: len(np.zeros(n)),
        lambda n: np.ones((3, n)).shape,
        lambda n: np.full(n - 1, 2.0).size,
        lambda n: len(np.eye(n)),
        lambda n: len(np.linspace(0, 1, n)),
        lambda n: np.random.rand(n).shape,
        lambda n: np.broadcast_to(1.0, (n, 2)).shape,
        lambda n: len(np.tile([1, 2], n)),
        lambda n: len(np.repeat([1, 2], n)),
        lambda n: len(np.pad([1, 2, 3, 4, 5], n)),
        lambda n: len(np.arange(0, 0, n)),
    ),
    rows(
        shaped((2, 3), (0, 3), (4, 0), (3, 3)),
        lambda x: x.reshape(len(x), -1),
        lambda x: (x + 1).reshape(-1, x.shape[1]).shape,
        lambda x: x.reshape(len(x), -1) if x.shape[1] else x,
        lambda x: len(x.reshape(-1, 2)),
    ),
    rows(
        [(real(6), 2), (real(6), -2), (real(6), 4), (real(6), 0), (real(0), 0), (real(0), 1)],
        lambda x, n: x.reshape(n, 3),
        lambda x, n: x.reshape(n, -1),
        lambda x, n: x.reshape(n - 3, len(x)),
        lambda x, n: x[::n],
        lambda x, n: len(x[1:1:n]),
    ),
    rows(
        [longs(5, 1), longs(300, 6), longs(-(2**63), 6)],
        lambda k: (np.gcd(k[0], k[1]), np.lcm(k, k[0])),
        lambda k: (np.percentile(k, 25), np.quantile(k + 1, 0)),
    ),
    rows(
        [longs(5, 1), longs(300, 6), longs(-1, -200)],
        lambda k: np.array([k[0], 1], "i1"),
        lambda k: (np.array(k[0], "i1"), np.array([k[0]], "u1"), np.full(2, float(k[0]), "u1")),
        lambda k: np.clip(np.ones(2, "u1"), int(k[1]), int(k[0])),
        needs_numpy_2=True,
    ),
    rows([(2,)], lambda n: (len(n * "ab"), len("ab" * n))),
    rows(shaped((3,), (2,)), lambda x: (np.clip(x, np.nan, 1), np.clip(x, 0, np.nan))),
    rows(shaped((3,), (2,)), lambda x: (np.sort(x[:0]), np.argsort(x[:0]))),
    rows([(real(3, 2), 1), (real(2, 4), 2)], lambda x, n: np.stack([np.split(v, n) for v in x])),
    rows([(real(2, 2), 1), (real(2, 0), 1), (real(2, 0), 2)], added_at),
    rows([(real(2, 2), 1), (real(2, 2), 0)], lambda x, n: np.stack([np.split(v, [n]) for v in x])),
    rows([(vec(4),), (vec(-np.inf),)], lambda x: (x[0] ** 0.5, x**0.5)),
    rows([longs(1, 2), longs(2**62, 2**62 + 1)], lambda k: np.setxor1d(k, [1.0])),
    rows([(0,), (5,)], lambda n: np.zeros((0, 3)).reshape(n, 3)),
)
def test_table(function, calls, tolerance):
    assert_matches(function, *calls, tolerance=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda k: int(k[0]) + 1,
        lambda k: k[0].item() + 1,
        lambda k: k.tolist()[0] + 1,
        lambda k: operator.index(k[0]) + 1,
        lambda k: round(k[0]) + 1,
        lambda k: len(k) * 2**30 * 2**30,
        lambda k: len(k) ** 2 * len(k) ** 2 * 2**31 * 2**20,
    ],
)
def test_a_python_int_fails_the_run_rather_than_wrap(function):
    compiled = ch2o_runtime.load(ch2o.compile_model(function, longs(5)))
    assert compiled(*longs(2**61, 0)) == function(*longs(2**61, 0))
    with pytest.raises(ch2o_runtime.Error, match="IntOverflow"):
        compiled(*longs(*[2**63 - 1] * 9))


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (int, math.nan),
        (math.floor, math.inf),
        (math.exp, 800.0),
        (math.log, 0.0),
        (math.sqrt, -1.0),
        (math.sin, math.inf),
        (math.lgamma, -2.0),
        (lambda v: v**-1, 0.0),
        (lambda v: v**400, 10.0),
        (lambda v: math.pow(v, -1), 0.0),
        (lambda v: np.pad(np.ones(int(v)), 1, "edge"), 0.0),
        (lambda v: np.interp(1, np.arange(v), np.arange(v)), 0.0),
    ],
)
def test_a_run_fails_with_pythons_own_class(function, value):
    with pytest.raises(Exception) as raised:
        function(value)
    compiled = ch2o_runtime.load(ch2o.compile_model(lambda v: function(v), [2.0]))
    with pytest.raises(ch2o_runtime.Error, match=raised.typename):
        compiled(value)


def test_solve_keeps_a_small_residual():
    def solve(a, b):
        return np.linalg.solve(a, b)

    hilbert = 1 / (np.arange(12) + np.arange(12)[:, None] + 1)
    b = hilbert.sum(1)
    x = ch2o_runtime.load(ch2o.compile_model(solve, [np.eye(2), np.ones(2)]))(hilbert, b)
    assert abs(hilbert @ x - b).max() < 1e-14


def test_stacks_of_systems_broadcast():
    shapes = [(2, 3, 3, 1, 3, 2), (1, 4, 4, 3, 4, 1), (2, 0, 0, 2, 0, 1), (2, 3, 3, 2, 2, 1)]
    calls = [(real(*each[:3], dtype="f8"), real(*each[3:], dtype="f8")) for each in shapes]
    assert_matches(
        lambda a, b: (np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a)),
        *calls,
        tolerance=1e-10,
    )


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("draw", "low", "span"),
    [
        (lambda n, top: np.random.randint(0, 2**62, n), 0, 2**62),
        (lambda n, top: np.random.randint(top, size=n), 0, 3 * 2**60),
        (lambda n, top: np.random.randint(-(2**63), 2**63, n), -(2**63), 2**64),
        (lambda n, top: GENERATOR.integers(2**64, size=n, dtype=np.uint64), 0, 2**64),
        (lambda n, top: np.array([random.randrange(top) for _ in range(n)]), 0, 3 * 2**60),
    ],
)
def test_wide_random_integers_use_all_their_bits(draw, low, span):
    compiled = ch2o_runtime.load(ch2o.compile_model(draw, [3, 5]))
    steps = [int(each) - low for each in compiled(4000, 3 * 2**60)]
    assert 0 <= min(steps) and max(steps) < span
    assert 0.45 < np.mean([step < span // 2 for step in steps]) < 0.55
    for bit in range(60):
        assert 0.45 < np.mean([step >> bit & 1 for step in steps]) < 0.55, bit


def test_a_percentile_beside_an_infinity_is_nan():
    assert_matches(lambda x: np.nanpercentile(x, [0, 100]), [np.array([np.inf, 2.0])], [np.ones(3)])


def test_an_empty_axis_has_no_mean_to_pad_with():
    assert_matches(lambda x, n: np.pad(x, (n, 1), "mean"), [np.ones(2), 1], [np.ones(0), 0])


def test_a_list_is_not_assigned_to_one_element():
    def function(x):
        flags = x > 0
        flags[0] = [x[1] > 0]
        return flags

    assert "one element" in refusal(function, [np.ones(2)])


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_floored_quotient_of_zero_has_its_sign(dtype):
    values = np.array([-3, -1, -0.0, 0, 1, 3, np.inf, -np.inf], dtype)
    assert_matches(lambda a, b: 1 / (a[:, None] // b), (values, values), (values[:6], values[1:]))
