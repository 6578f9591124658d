"""Work that moves out of a loop: invariants, batched steps, sums and ragged lists."""

import collections

import ch2o
import ch2o_runtime
from ch2o.backend.saving import graphs

import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from support import assert_matches, floats, nodes

W = np.arange(12, dtype=np.float32).reshape(3, 4) / 10
PRODUCTS = {"Gemm", "MatMul"}


def in_loops(proto):
    bodies = [node.attribute[0].g for node in nodes(proto) if node.op_type == "Loop"]
    return collections.Counter(n.op_type for body in bodies for g in graphs(body) for n in g.node)


def test_an_invariant_fails_only_if_a_trip_is_made():
    def function(x, y, k, n):
        for _ in range(n):
            x = np.tanh(x + (y @ W)[k] + 12 // k)
        return x

    x = floats(4)
    cases = [(2, 3, 1, 3), (2, 3, 5, 0), (2, 5, 1, 0), (2, 3, 0, -1), (2, 3, 5, 1), (2, 3, 0, 2)]
    proto = assert_matches(function, *[(x, floats(r, c), k, n) for r, c, k, n in cases])
    assert not {"MatMul", "Gemm", "Div"} & set(in_loops(proto))


def test_an_invariant_under_a_branch_fails_only_if_it_is_taken():
    def function(xs, k):
        total = np.float32(0)
        for x in xs:
            if x > 0:
                total += xs[k] * (6 // k)
        return total

    xs = np.abs(floats(3))
    assert_matches(function, (xs, 1), (-xs, 7), (-xs, 0), (xs, 7), (xs, 0))


def test_an_invariant_after_a_break_is_not_reached():
    def function(xs, k):
        total = np.float32(0)
        for x in xs:
            if x < 0:
                break
            total += xs[k]
        return total

    xs = np.abs(floats(3))
    assert_matches(function, (xs, 1), (-xs, 7), (xs, 7))


def test_an_invariant_assertion_needs_a_trip():
    def function(xs, k):
        total = np.float32(0)
        for x in xs:
            assert k > 0
            total = total * 2 + x
        return total

    assert_matches(function, (floats(3), 1), (floats(0), 0), (floats(3), 0))


def test_random_draws_stay_in_the_loop():
    def function(n):
        return np.array([np.random.rand() * 2 for _ in range(n)])

    draws = ch2o_runtime.load(ch2o.compile_model(function, [3]))(50)
    assert len(set(draws)) > 40


def by_index(xs, order):
    h = np.zeros((xs.shape[0], 4), np.float32)
    for i in order:
        h = np.sin(h) + np.tanh(xs[:, i] @ W + 1)
    return h


def backwards(xs, order):
    h = np.zeros(4, np.float32)
    for t in range(xs.shape[1] - 1, -1, -1):
        h = h * 0.5 + W.T @ xs[0, t]
    return h


def rearranged(xs, order):
    h = np.float32(0)
    for t in order:
        x = np.concatenate([xs[:, t], -xs[:, 0]], axis=0).T.reshape(3, -1).T
        h = h * 0.5 + (x @ W)[:, 1:3].sum(axis=1).max()
    return h


def summed(xs, order):
    total = np.ones((1, 4), np.float32)
    for i in order:
        total = total + xs[:, i] @ W
    return total


def running_sums(xs, order):
    total, totals = np.ones((len(xs), 4), np.float32), []
    for i in order:
        total = total + xs[0, i] @ W
        totals.append(total)
    return totals


def products_of_the_state(xs, order):
    h, ys = np.zeros((len(xs), 3), np.float32), []
    for i in order:
        h = np.tanh(h * xs[:, i, :1] + 1)
        ys.append(np.exp(h @ W))
        if h[0, 0] > 0.9:
            break
    return ys


def stops_early(xs, order):
    h = np.zeros((len(xs), 4), np.float32)
    for i in order:
        if i == 0:
            break
        h = h * 0.5 + xs[:, i] @ W
    return h


def skips(xs, order):
    h = np.zeros((len(xs), 4), np.float32)
    for i in order:
        if i < xs.shape[1]:
            h = h * 0.5 + xs[:, i] @ W
    return h


def calls():
    cases = [
        ((2, 5, 3), [4, 1, -2, 1]),
        ((1, 1, 3), [0]),
        ((3, 2, 3), []),
        ((3, 0, 7), []),
        ((2, 2, 3), [1, 0, 9]),
        ((2, 2, 4), [1]),
    ]
    return [(floats(*shape), np.array(order, np.int64)) for shape, order in cases]


@pytest.mark.parametrize(
    "function", [by_index, backwards, rearranged, summed, running_sums, products_of_the_state]
)
def test_products_leave_the_loop(function):
    assert not PRODUCTS & set(in_loops(assert_matches(function, *calls())))


@pytest.mark.parametrize("function", [stops_early, skips])
def test_steps_that_may_not_be_reached_stay(function):
    assert PRODUCTS & set(in_loops(assert_matches(function, *calls())))


def test_sums_keep_their_order():
    def function(xs):
        total = np.float32(1e8)
        for x in xs:
            total = total + x
        return total - np.float32(1e8)

    assert_matches(function, (np.ones(100, np.float32),), (floats(0),))


def up_to(xs, n):
    i, h = 0, np.zeros(4, np.float32)
    while i < n:
        h = h * 0.5 + xs[i] @ W
        i += 1
    return h, i


def down_from(xs, n):
    h = np.zeros(4, np.float32)
    while n > 0:
        n -= 1
        h = h * 0.5 + xs[n] @ W
    return h, n


def at_least_once(xs, n):
    i, h = 0, np.zeros(4, np.float32)
    while True:
        h = h * 0.5 + xs[i] @ W
        i += 1
        if i >= n:
            break
    return h, i


def in_strides(xs, n):
    i, h = 1, np.zeros(4, np.float32)
    while i <= n and h[0] < 1:
        h = h + xs[i] @ W
        i += 2
    return h, i


@pytest.mark.parametrize("function", [up_to, down_from, at_least_once, in_strides])
def test_counting_while_loops(function):
    xs = floats(5, 3)
    assert_matches(function, *[(xs, n) for n in (3, 0, 1, -2, 5, 6, -(2**61))])


def test_a_counting_while_loop_is_batched():
    assert not PRODUCTS & set(in_loops(assert_matches(up_to, (floats(5, 3), 4))))


def test_a_vast_limit():
    def function(x, n):
        i = -3
        while i <= n and x < 100:
            x, i = x * 2, i + 1
        return x, i

    assert_matches(function, (1.0, 0), (1.0, 2**62 - 1), (1.0, 1 - 2**62))


def ragged_calls():
    lists = [[(2, 3), (4, 3)], [(1, 3)], [(0, 3), (5, 3), (1, 3)], [], [(2, 3), (2, 4)]]
    return [([floats(*shape) for shape in shapes],) for shapes in lists]


def test_a_network_on_each_item_runs_once():
    first, second = L.Linear(3, 5), L.Linear(5, 2)

    def function(xs):
        hidden = [F.relu(first(x)) for x in xs]
        return [F.softmax(second(h) * 2) for h in hidden]

    proto = assert_matches(function, *ragged_calls())
    assert not (PRODUCTS | {"SequenceInsert"}) & set(in_loops(proto))


def test_work_across_an_item_s_rows_stays_in_the_loop():
    def function(xs):
        return [(x @ W) - (x @ W).sum(axis=0) + np.cumsum(x @ W, axis=0) for x in xs]

    proto = assert_matches(function, *ragged_calls())
    assert not PRODUCTS & set(in_loops(proto))


def test_items_that_are_not_visited_may_be_of_any_width():
    def function(xs):
        return [xs[i] @ W for i in range(len(xs) - 1)]

    assert_matches(function, *ragged_calls())


def test_elementwise_work_takes_items_of_any_width():
    assert_matches(lambda xs: [np.tanh(x) for x in xs], *ragged_calls())


@pytest.mark.parametrize("step", [np.squeeze, lambda y: y.T.squeeze().T])
@pytest.mark.parametrize("counted", [True, False])
def test_a_loop_that_only_checks_its_variable_still_fails(step, counted):
    def function(x, n):
        if counted:
            for _ in range(n):
                x = step(x)
        while not counted and n:
            x, n = step(x), n - 1
        return x

    proto = assert_matches(function, (np.ones((4, 2)), 1), (np.ones((1, 5)), 0))
    with pytest.raises(ch2o_runtime.Error, match="would drop an axis"):
        ch2o_runtime.load(proto)(np.ones((1, 5)), 1)
