"""Loops whose trips are independent, and checks that are the same on every trip."""

import math

from ch2o.optimize.loops import vectorising

import chainer
import chainer.functions as F
import numpy as np
import pytest

from gradient_support import assert_gradients_match
from optimize.test_loop_motion import in_loops
from support import assert_matches, floats, op_types


def stencil(x):
    y = np.zeros_like(x)
    for i in range(1, len(x) - 1):
        y[i] = x[i - 1] - 2 * x[i] + x[i + 1]
    return y


def piecewise(x):
    y, positives = np.zeros(len(x)), 0
    for i in range(len(x)):
        if x[i] > 0:
            y[i] = math.log(x[i])
            positives += 1
        elif i + 2 < len(x):
            y[i] = x[i + 2]
    return y, positives


def sum_of_some(x):
    total = 0.0
    for v in x:
        if v < 1:
            total += v * v
    return total


def least_and_where(x):
    least, where, greatest = np.inf, -1, -1.0
    for i, v in enumerate(x):
        if v < least:
            least, where = v, i
        greatest = max(greatest, v)
    return least, where, greatest


def differences_and_flags(x):
    previous, seen, ys = np.float32(0), False, []
    for v in x:
        seen = seen or v > 1
        ys.append(v - previous if seen else v)
        previous = v
    return np.array(ys), bool(seen)


def compaction(x):
    y, count = np.zeros_like(x), 0
    for v in x:
        if v > 0:
            y[count] = v
            count += 1
    return y, count


def vectors():
    special = [[np.nan, 2, -1, np.nan, -1, 3], [np.inf, -np.inf, 0], [-2, -3], [5], []]
    return [(floats(9),), *[(np.float32(each),) for each in special]]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "function", [stencil, piecewise, sum_of_some, differences_and_flags, compaction]
)
def test_no_loop_is_left(function):
    assert "Loop" not in op_types(assert_matches(function, *vectors()))


def test_a_sum_with_several_terms_a_trip_rounds_as_the_loop_does():
    def function(x):
        whole, large, rows = np.float32(0.3), np.float32(2**24), []
        for v in x:
            whole = (whole + v + 3 * 2**22) - 3 * 2**22  # rounds to an integer
            large += 1
            if v > 0:
                large = np.sqrt(v) + large - v / 4
            elif len(x) > 3:
                large -= 0.5
            large += 1
            rows.append(large - 2**24)
        return whole, np.array(rows, np.float32)

    calls = [(floats(n) * 3,) for n in (9, 1, 0, 3, 40)]
    assert "Loop" not in op_types(assert_matches(function, *calls))


def test_slices_of_slices_do_not_double_the_time_to_compile():
    def function(x):
        total = 0.0
        for i in range(len(x)):
            rest = x[i:]
            for _ in range(30):
                rest = rest[1:]
            total += rest.sum()
        return total

    assert_matches(function, *[(floats(n),) for n in (35, 3, 0)])


def test_records_pass_over_nan_and_keep_the_first_of_equals():
    assert "If" not in in_loops(proto := assert_matches(least_and_where, *vectors()))
    assert "CumSum" in op_types(proto)


def product(a, b):
    c = np.zeros((len(a), b.shape[1]), np.float32)
    for i in range(len(a)):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c


def pairs(a, b):
    ys = []
    for i in range(len(a)):
        row = a[i] @ (b * a[i, 0])
        ys.append(row[i % 2] + a[i, i - 2] + (a[i][:, None] @ row[None]).sum())
    return np.array(ys)


def moving_sums(a, b):
    return np.array([a[i : i + len(b)].sum() for i in range(len(a) - 2)])


@pytest.mark.parametrize("function", [product, pairs, moving_sums])
def test_wide_work_is_done_in_blocks(function, monkeypatch):
    monkeypatch.setattr(vectorising, "_BLOCK", 20)
    shapes = [
        ((5, 3), (3, 2)),
        ((4, 2), (2, 5)),
        ((7, 3), (3, 1)),
        ((3, 4), (3, 2)),
        ((0, 3), (1, 1)),
    ]
    proto = assert_matches(function, *[(floats(*a), floats(*b)) for a, b in shapes])
    assert "Range" in in_loops(proto)


def test_gradients_come_only_from_the_branch_that_is_taken():
    class Model(chainer.Chain):
        def forward(self, x):
            total, best = F.sum(x) * 0, x[0]
            for i in range(len(x)):
                if x.array[i] > 0:
                    total = total + F.log(x[i])
                    best = x[i] * total
            return total, best

    values = [[1, -2, 3, 0, 0.5], [-1], [2, 2]]
    proto = assert_gradients_match(Model(), *[(chainer.Variable(np.float32(x)),) for x in values])
    assert "Loop" not in op_types(proto)


def test_a_stencil_compares_no_shapes_on_its_trips():
    def function(u, v, steps):
        u = u.copy()
        for _ in range(steps):
            u[1:-1] = u[:-2] + u[2:] * v - u[1:-1].max()
        return u

    cases = [(6, 4, 3), (6, 1, 2), (3, 4, 1), (3, 4, 0), (2, 1, 1), (2, 1, 0)]
    proto = assert_matches(function, *[(floats(a), floats(b), n) for a, b, n in cases])
    assert not {"Shape", "Equal", "Gather"} & set(in_loops(proto))


def test_a_shift_register_needs_no_branches_or_signs():
    def function(data, state):
        unsigned = 1
        for byte in data:
            unsigned = (unsigned >> 1 ^ 0xB4 if (unsigned ^ int(byte)) & 1 else unsigned >> 1) & 255
            state = state // 2 - 5 if byte > 3 else state // 2
        return unsigned, state

    proto = assert_matches(function, (np.arange(-4, 9), 77), (np.arange(9), -77), (np.arange(0), 0))
    assert "If" not in in_loops(proto) and in_loops(proto)["Less"] == 1  # the sign of `state`
