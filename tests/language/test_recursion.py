"""Recursion to a run-time depth."""

import functools

import ch2o
import ch2o_runtime

import numpy as np
import pytest

from language.programs import Programs, calls_of, vec
from support import assert_matches, op_types, refusal

program = Programs()


def gcd(a, b):
    return a if b == 0 else gcd(b, a % b)


@program
def conditional_expression(n, k):
    return gcd(n * 12, k * 9)


@program
def closure_with_a_keyword(y):
    def kept(floor=0.0):
        if not len(above := y[y > floor]):
            return kept(floor=floor - 1.0)
        return above

    return kept()


def bisect(a, wanted, low, high):
    if low >= high:
        return -1
    middle = (low + high) // 2
    if a[middle] == wanted:
        return middle
    elif a[middle] < wanted:
        return bisect(a, wanted, middle + 1, high)
    else:
        return bisect(a, wanted, low, middle)


@program
def two_calls(x):
    return bisect(np.sort(x), 3, 0, len(x))


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


@program
def two_functions_that_never_end_below_zero(n):
    return is_even(n)


def walk(x, out):
    if not len(x):
        return "done"
    out.append(x[0] * 2)
    walk(x[1:], out)


@program
def result_is_dropped(x):
    out = []
    return walk(x, out), out


@program
def result_is_assigned_and_returned(y):
    if abs(y).max() > 1:
        y = result_is_assigned_and_returned(y / 2)
    return y


def bubble(x):
    for i in range(len(x) - 1):
        if x[i] > x[i + 1]:
            x[i], x[i + 1] = x[i + 1], x[i]
            return bubble(x)
    return x


@program
def call_is_in_a_loop(x):
    return bubble(x.copy())


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return function(*args, **keywords)

    return wrapper


@passing_on
def collatz(n, steps=0):
    return steps if n == 1 else collatz(3 * n + 1 if n % 2 else n // 2, steps + 1)


@program
def through_a_decorator(k):
    return [collatz(i + 1) for i in range(k + 5)]


def first_closure(n, kept=None):
    return kept if n <= 0 else first_closure(n - 1, kept or (lambda: n))


@program
def each_call_has_its_own_variables(k):
    return first_closure(k)()


class Lower:
    def __call__(self, y):
        return y if y.sum() < 1 else self(y - 1)


@program
def object_calls_itself(y):
    return Lower()(y)


test_matches_python = program.test()


class Tree:
    def __init__(self):
        self.left, self.right = np.array([1, 3, -1, -1, -1]), np.array([2, 4, -1, -1, -1])
        self.steps = 0

    def descend(self, node, x):
        self.steps += 1
        if self.left[node] < 0:
            return node
        return self.descend(self.left[node] if x[node] > 0 else self.right[node], x)

    def __call__(self, x):
        return self.descend(0, x), self.steps


def test_a_method_that_keeps_state():
    assert_matches(Tree(), [vec(1, 1)], [vec(-1, 1)], [vec(1, -1)], stateful=True)


def test_a_depth_that_is_bounded_when_compiling_is_still_unrolled():
    layers = [np.tanh, np.exp, np.negative]

    def apply(x, i=0):
        return x if i == len(layers) or x.sum() < 0 else apply(layers[i](x), i + 1)

    assert "Loop" not in op_types(assert_matches(apply, [vec(1, 2)], [vec(-1)]))


def test_endless_recursion_fails_the_run():
    compiled = ch2o_runtime.load(ch2o.compile_model(is_even, [2]))
    with pytest.raises(ch2o_runtime.Error, match="RecursionError"):
        compiled(-1)


def in_try(n, log):
    try:
        return n if n <= 0 else in_try(n - 1, log)
    finally:
        log.append(n)


def logging_items(log):
    try:
        yield 1
    finally:
        log.append(len(log))


def over_a_generator(n, log):
    for step in logging_items(log):
        return len(log) if n <= 0 else over_a_generator(n - step, log)


@pytest.mark.parametrize("function", [in_try, over_a_generator])
def test_a_call_with_a_clean_up_after_it_is_no_tail_call(function):
    assert "nested more than" in refusal(lambda n: function(n, []), calls_of(lambda n: n)[0])
