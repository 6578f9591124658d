"""Pruning, and the rules that look at a node or two."""

import ch2o

import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from support import assert_matches, floats, nodes, op_types


@pytest.mark.parametrize("optimize", [False, True])
def test_unused_and_unchanged_variables_are_not_carried(optimize):
    def function(x, n):
        unused, same, never = x, x * 2, False
        for _ in range(n):
            unused = np.sin(unused)
            if never:
                same, never = np.cos(same), True
            x = np.tanh(x + same)
        return x

    proto = assert_matches(function, (floats(2), 3), (floats(1), 0), optimize=optimize)
    (loop,) = [node for node in nodes(proto) if node.op_type == "Loop"]
    assert len(loop.output) == 1 and not {"Sin", "Cos"} & set(op_types(proto))


def test_an_unused_result_of_a_branch_is_dropped():
    def function(x):
        if x.sum() > 0:
            y, z = x * 2, np.sin(x)
        else:
            y, z = x - 1, np.cos(x)
        return y

    x = np.abs(floats(3))
    assert not {"Sin", "Cos"} & set(op_types(assert_matches(function, (x,), (-x,))))


def test_a_loop_without_results_keeps_its_assertion():
    def function(xs):
        total = np.float32(0)
        for x in xs:
            total = total + x
            assert total < 3
        return xs * 2

    assert_matches(function, (np.ones(2, np.float32),), (np.ones(4, np.float32),))


def test_an_assertion_in_a_branch_says_nothing_about_later_ones():
    def function(x, k):
        if x[0] > 0:
            assert k > 0
        assert k > 0 or x[1] > 0
        return x * 2

    signs = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    assert_matches(function, *[(np.array(x, np.float32), k) for k in (1, 0) for x in signs])


def test_an_invariant_assertion_needs_no_loop():
    def function(x, k):
        for row in x:
            assert k > 0, "positive"
        return x * 2

    proto = assert_matches(function, (floats(2, 2), 1), (floats(2, 2), 0), (floats(0, 2), 0))
    assert "Loop" not in op_types(proto)


def test_flags_need_no_branch():
    def function(a, b):
        return (a > 0 and b > 0) or (a < b and not b > 5)

    cases = [(a, b) for a in (1.0, -1.0, np.nan) for b in (1.0, -2.0, 9.0)]
    assert "If" not in op_types(assert_matches(function, *cases))


def test_a_condition_still_protects_what_may_fail():
    def function(xs, i):
        return bool(i < len(xs) and i != 0 and xs[i] > 6 // i)

    assert_matches(function, *[(floats(3), i) for i in (1, 0, 3, -4)])


def test_the_trip_index_can_be_carried():
    def function(n):
        last = -1
        for i in range(n):
            last = i
        return last

    assert_matches(function, (3,), (0,), (1,))


def test_copies_are_dropped():
    def function(x):
        row = F.broadcast_to(F.sum(x, axis=0, keepdims=True), x.shape)
        return F.transpose(F.transpose(x)) * 1 - row

    found = op_types(assert_matches(function, (floats(2, 3),), (floats(1, 4),)))
    assert not {"Transpose", "Expand", "Mul"} & set(found)


def test_a_broadcast_or_a_reshape_that_fails_is_kept():
    def function(x, y):
        return x + np.broadcast_to(y, x.shape), x.reshape(-1, 2).reshape(-1)

    shapes = [((2, 2), (2,)), ((2, 1), (2,)), ((3, 1), (1,)), ((4, 3), (1,))]
    assert_matches(function, *[(floats(*a), floats(*b)) for a, b in shapes])


@pytest.mark.parametrize("optimize", [False, True])
def test_indexing_by_a_range_wraps_and_fails(optimize):
    def function(x, start, stop):
        return x[np.arange(start, stop) + 0], x[np.arange(start, stop - 1)]

    bounds = [(1, 3), (-2, 2), (2, 9), (3, 1)]
    assert_matches(function, *[(floats(4), *each) for each in bounds], optimize=optimize)


def test_adding_zero_changes_the_sign_of_zero():
    with np.errstate(divide="ignore"):
        assert_matches(lambda x: np.float32(2) / (x * 1 + np.zeros_like(x)), (-np.zeros(2, "f"),))


@pytest.mark.parametrize(
    ("function", "fused"),
    [
        (lambda x: np.minimum(np.maximum(x, 0), 6), "Clip"),
        (lambda x: np.maximum(-1, np.minimum(x, 2)), "Clip"),
        (lambda x: np.maximum(x, 0), "Relu"),
        (lambda x: np.maximum(np.minimum(x, -1), 2), "Max"),
    ],
)
def test_bounds_become_one_operator(function, fused):
    x = np.array([np.nan, -np.inf, -3, 0, 1, 7, np.inf], np.float32)
    assert fused in op_types(assert_matches(function, (x,), (np.tile(x, 9),)))


def test_a_term_joins_a_product_only_if_it_fits():
    w, b = floats(3, 4), floats(4)
    assert set(op_types(assert_matches(lambda x: b + x @ w, (floats(2, 3),)))) == {"Gemm"}
    shapes = [((2, 3), (2, 4)), ((1, 3), (5, 4)), ((2, 3), (1, 1))]
    assert_matches(lambda x, y: x @ w + y, *[(floats(*a), floats(*b)) for a, b in shapes])


def test_interleaved_gates_become_blocks():
    upward, lateral = L.Linear(3, 8, initial_bias=floats(8)), L.Linear(2, 8, nobias=True)

    def step(x, h, c):
        return F.lstm(c, upward(x) + lateral(h))

    def step_and_gates(x, h, c):
        gates = upward(x) + lateral(h)
        return F.lstm(c, gates), gates

    calls = [(floats(n, 3), floats(n, 2), floats(n, 2)) for n in (2, 5)]
    proto = assert_matches(step, *calls)
    gathers = [node for node in nodes(proto) if node.op_type == "Gather"]
    weights = {initializer.name for initializer in proto.graph.initializer}
    assert all(node.input[0] in weights for node in gathers)
    assert_matches(step_and_gates, *calls)


def test_equal_input_gives_equal_bytes():
    def function(a, b, c):
        ys = []
        for i in range(len(a)):
            if a[i, 0] > 0:
                ys.append(np.concatenate([a[i] + b[i] + c[i], b[i], c[i]]))
        return ys

    inputs = [floats(3, 2)] * 3
    assert len({ch2o.compile_model(function, inputs).SerializeToString() for _ in range(6)}) == 1


@pytest.mark.parametrize("used_elsewhere", [False, True])
def test_a_branch_that_passes_values_along_joins_the_one_that_needs_it(used_elsewhere):
    def function(x, n):
        for i in range(n):
            is_wide = x.sum() > i
            y = np.concatenate([x, np.sin(x)]) if is_wide else x
            z = np.cos(y[::2]) + y[-1] if is_wide else np.tanh(x) + 1
            x = z * len(y) if used_elsewhere else z
        return x

    calls = [np.array([1.0, 2.0]), 4], [np.array([-3.0]), 3], [np.ones(5), 0], [np.ones(0), 2]
    assert op_types(assert_matches(function, *calls))["If"] == 1 + used_elsewhere
