"""Random draws have NumPy's types, shapes and distributions, and differ from call to call."""

import random

import ch2o
import ch2o_runtime

import numpy as np
import pytest

from numpy_rules.samples import rows, table
from support import refusal

LEGACY, MODERN = np.random.RandomState(0), np.random.default_rng(0)
MANY = 4000


def distance(a, b):
    """Kolmogorov and Smirnov's. For two samples of MANY it exceeds 0.08 once in 10**10 times."""
    a, b = np.sort(a), np.sort(b)
    points = np.concatenate([a, b])
    return abs(
        np.searchsorted(a, points, "right") - np.searchsorted(b, points, "right")
    ).max() / len(a)


def shuffled(n):
    x = np.arange(n)
    np.random.shuffle(x)
    return x[:-1] - x[1:]


@table(
    rows(
        [(3,), (MANY,)],
        lambda n: (np.random.rand(n), np.random.randn(n, 2), np.random.random((n, 1))),
        lambda n: (np.random.uniform(-1, [0, 5], (n, 2)), np.random.normal(np.ones(n), 3)),
        lambda n: (np.random.random_sample(n), np.random.standard_normal(n), LEGACY.rand(n)),
        lambda n: (MODERN.random(n, "f4"), MODERN.standard_normal(n, "f4"), MODERN.gumbel(size=n)),
        lambda n: (
            np.random.laplace(1, 2, n),
            np.random.logistic(size=n),
            LEGACY.lognormal(size=n),
        ),
        lambda n: (np.random.exponential(2, n), np.random.standard_exponential(n)),
        lambda n: (np.random.gamma([0.3, 4], 2, (n, 2)), np.random.beta(0.4, 2, n)),
        lambda n: (np.random.dirichlet([0.3, 1, 5], n), np.random.multinomial(5, [0.2, 0.8], n)),
        lambda n: (np.random.randint(3, size=n), MODERN.integers(-2, 2, n, "i4", endpoint=True)),
        lambda n: (np.random.binomial([1, 6], 0.3, (n, 2)), np.random.poisson(2.5, n)),
        lambda n: (np.random.choice(4, n), np.random.choice([2.5, 1, 7], n, p=[0.7, 0, 0.3])),
        lambda n: np.random.choice(2 * n, n, False, np.arange(2 * n) / np.arange(2 * n).sum()),
        lambda n: np.diff(np.random.permutation(n)),
        lambda n: np.random.default_rng().normal(size=n),
        lambda n: np.array([np.random.rand() for _ in range(n)]),
        shuffled,
    )
)
def test_distribution(function, calls, tolerance):
    compiled = ch2o_runtime.load(ch2o.compile_model(function, calls[0]), threads=1)
    results = [function(*calls[1]), compiled(*calls[1]), compiled(*calls[1])]
    for want, got, again in zip(*(r if isinstance(r, tuple) else (r,) for r in results)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert not np.array_equal(got, again)
        for wanted, given in zip(want.reshape(len(want), -1).T, got.reshape(len(got), -1).T):
            assert distance(wanted, given) < 0.08


def test_draws_are_independent_of_one_another():
    def draws(n, trips):
        first = second = np.zeros(n)
        for _ in range(trips):
            first = np.random.rand(n)
        for _ in range(trips):
            second = np.random.rand(n)
        return first, second, np.random.rand(n), np.random.rand(n), np.random.rand(n)

    a, b, c, d, e = ch2o_runtime.load(ch2o.compile_model(draws, [2, 1]))(MANY, 1)
    for combination in (a - b, c - 2 * d + e):
        assert distance(combination % 1, np.random.rand(MANY)) < 0.08


def test_single_draws_promote_as_python_numbers():
    def scaled(x):
        return x * np.random.rand(), x + np.random.randint(3), x * np.random.choice([1.0, 2.0])

    x = np.ones(2, "f4")
    results = ch2o_runtime.load(ch2o.compile_model(scaled, [x]))(x)
    assert [y.dtype for y in results] == [y.dtype for y in scaled(x)]


@table(
    rows(
        [(1,), (-1,)],
        lambda n: np.random.randint(n),
        lambda n: np.random.normal(0, n),
        lambda n: np.random.choice(2, p=[0.5, n / 2]),
        lambda n: np.random.choice(2, 2 - n, replace=False),
    )
)
def test_bad_parameters_fail_the_run(function, calls, tolerance):
    compiled = ch2o_runtime.load(ch2o.compile_model(function, calls[0]))
    compiled(*calls[0])
    with pytest.raises(ValueError):
        function(*calls[1])
    with pytest.raises(ch2o_runtime.Error):
        compiled(*calls[1])


@pytest.mark.parametrize("seed", [np.random.seed, np.random.RandomState, np.random.default_rng])
def test_a_seed_is_refused(seed):
    assert "a seed fixes the numbers" in refusal(lambda x: (seed(0), x)[1], [np.ones(2)])


def test_pythons_own_draws_cover_their_range():
    def draws(n):
        return random.randint(1, n), random.choice([2.5, 7.0]), random.uniform(-3, -2)

    compiled = ch2o_runtime.load(ch2o.compile_model(draws, [2]))
    dice, picks, uniform = zip(*(compiled(4) for _ in range(300)))
    assert set(dice) == {1, 2, 3, 4} and set(picks) == {2.5, 7.0}
    assert -3 <= min(uniform) < -2.8 and -2.2 < max(uniform) <= -2
