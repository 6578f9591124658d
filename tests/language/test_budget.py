"""Static work that is endless or vast is left to the run, or refused at its line."""

import inspect
from fractions import Fraction

from ch2o.interpreter.joins import loops
from ch2o.interpreter.state import budget

import chainer.links as L
import numpy as np
import pytest

from support import assert_matches, floats, op_types, refusal

FEW = tuple(range(12))


def squaring(x, n=3):
    while n > 0:
        n = n * n  # here


def squaring_a_fraction(x, n=Fraction(1, 3)):
    for _ in range(60):
        n = n * n  # here


def tower(x):
    return x * (9**9**9 % 7)  # here


def shift(x):
    return x * ((1 << 10**11) % 7)  # here


def long_text(x):
    return x * len(10**10 * "ab")  # here


def doubling_text(x, text="ab"):
    while text:
        text += text  # here


def long_list(x):
    return x * len([0] * 10**10)  # here


def doubling_list(x):
    items = [0] * 4_000_000
    while items:
        items += items  # here


def vast_array(x):
    return x * np.ones((10**7, 10**7)).sum()  # here


def branching_recursion(x, n=40):
    return 1 if n < 2 else branching_recursion(x, n - 1) + branching_recursion(x, n - 2)  # here


def nest_over_tuples(x):
    return [x + a for a in FEW for b in FEW for c in FEW for d in FEW]  # here


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "MOST_STEPS", 1000)
    monkeypatch.setattr(loops, "_MOST_NESTED_TRIPS", 300)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (squaring, "1,000,000 bits"),
        (squaring_a_fraction, "1,000,000 bits"),
        (tower, "1,000,000 bits"),
        (shift, "1,000,000 bits"),
        (long_text, "10,000,000 items"),
        (doubling_text, "10,000,000 items"),
        (long_list, "10,000,000 items"),
        (doubling_list, "10,000,000 items"),
        (vast_array, "does not fit in memory"),
        (branching_recursion, "calls and loop trips"),
        (nest_over_tuples, "more than 300 trips"),
    ],
)
def test_it_is_refused_at_its_line(function, words, small_budget):
    lines, first = inspect.getsourcelines(function)
    (line,) = [first + i for i, text in enumerate(lines) if "# here" in text]
    said = refusal(function, [floats(2)])
    assert words in said
    assert f"test_budget.py:{line}" in said


def test_short_loops_nested_to_many_trips_are_left_to_the_run():
    def total(x):
        s = 0
        for i in range(40):
            for j in range(40):
                for k in range(40):
                    s += i * j - k
        return x * s

    assert op_types(assert_matches(total, [np.ones(2)], [np.ones(3)]))["Loop"]


def test_a_large_table_of_static_numbers_is_computed_by_the_run():
    def encoded(x):
        table = [[p / 10000 ** (2 * (j // 2) / 512) for j in range(512)] for p in range(200)]
        return x + np.sin(np.array(table))

    assert_matches(encoded, [np.ones(512)])


def test_loops_in_a_row_become_loops_before_the_budget_ends(small_budget):
    def total(x):
        s = 0
        for i in FEW:
            for j in range(200):
                s += i * j
        return x * s

    assert_matches(total, [np.ones(2)], [np.ones(3)])


def test_the_budget_does_not_limit_the_size_of_a_model(small_budget):
    def deep(x):
        for step in tuple(range(1, 100)):
            for _ in range(30):
                step = abs(step)
            x = x + step
        return x

    assert not op_types(assert_matches(deep, [np.ones(2)]))["Loop"]


def test_large_static_numbers_compile():
    assert_matches(lambda x: x * (3**20_000 % 7 + 1**10**12 + (0 << 10**12)), [floats(2)])


@pytest.mark.parametrize("dtype", "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split())
def test_a_constant_of_one_value_is_not_stored(dtype):
    def filled(n):
        ones = np.ones((300, 100), dtype)
        return ones if n > 0 else ones.T[:1], ones

    assert assert_matches(filled, [1], [0]).ByteSize() < 5000


def test_constants_that_only_compare_equal_are_stored():
    zeros = np.zeros(2000)
    zeros[7] = -0.0
    assert_matches(lambda x: x / zeros, [np.ones(1)])


def test_parameters_and_buffers_of_one_value_are_stored():
    proto = assert_matches(L.BatchNormalization(2000), [floats(2, 2000)])
    assert {"/gamma", "/avg_var"} <= {tensor.name for tensor in proto.graph.initializer}
