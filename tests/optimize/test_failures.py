"""Code that a pass would like to rewrite, on inputs where the rewritten form could differ.

A pass may neither lose a failure nor gain one, and rounds and wraps as each trip would.
"""

import ch2o

import chainer
import chainer.functions as F
import numpy as np
import pytest

from support import assert_matches

W = np.float32([[1, 0, -1, 2], [2, 1, 0, 0], [0, -1, 1, 1]]) / 4
U = np.float32([[0, 1, 0, 0], [1, 0, 1, 0], [0, 0, -1, 1], [1, 1, 0, -1]]) / 4
WU = np.concatenate([W, U])


def ramp(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) % 5).astype(dtype).reshape(shape)


def on(*calls):
    """Make a program into a test that it matches Python on each call."""

    def make(program):
        @pytest.mark.parametrize("optimize", [True, False])
        def test(optimize):
            with np.errstate(all="ignore"):
                assert_matches(program, *calls, optimize=optimize)

        return test

    return make


@on(*[(ramp(3, n, 3), ramp(n, 4)) for n in (2, 3, 1)])
def test_a_reshape_in_a_cell(xs, h):
    for x in xs:
        h = np.tanh((x @ W + h @ U).reshape(2, 4))
    return h


@on(*[(ramp(3, 2, 3), ramp(2, 4), n) for n in (2, 3)])
def test_a_reshape_to_a_given_size_in_a_cell(xs, h, n):
    for x in xs:
        h = np.tanh((x @ W).reshape(n, 4) + h @ U)
    return h


@on(*[(ramp(3, a, 3), ramp(b, 4)) for a, b in [(2, 2), (1, 2), (2, 1), (3, 3), (0, 1), (0, 0)]])
def test_joined_operands_of_a_cell_do_not_broadcast(xs, h):
    for x in xs:
        h = np.tanh(np.concatenate([x, h], axis=1) @ WU)
    return h


@on(*[(ramp(3, a, 3), ramp(b, 4)) for a, b in [(2, 2), (1, 2), (2, 1)]])
def test_nor_do_those_of_a_chainer_cell(xs, h):
    h = chainer.Variable(h.reshape(-1, 4))
    for x in xs:
        h = F.tanh(F.linear(F.concat([x, h]), WU.T))
    return h


@on(*[(ramp(3, n, a), ramp(n, b)) for n, a, b in [(2, 3, 4), (0, 5, 4), (0, 3, 1), (0, 3, 4)]])
def test_the_widths_of_a_cell_without_rows(xs, h):
    for x in xs:
        h = np.tanh(x @ W + h @ U)
    return h


@on(*[(ramp(n, 2, 3), ramp(2, 1), ramp(2, width)) for n, width in [(2, 1), (1, 5), (2, 5)]])
def test_the_memory_of_a_cell_of_one_unit_broadcasts(xs, h, c):
    for x in xs:
        z = x @ W + h @ U[:1]
        gates = 1 / (1 + np.exp(-z))
        c = gates[:, :1] * c + gates[:, 1:2] * np.tanh(z[:, 3:])
        h = gates[:, 2:3] * np.tanh(c)
    return h, c


@on((ramp(2, dtype=np.int32),), (np.zeros(3000, np.int32),))
def test_float16_counts_round_on_every_trip(labels):
    counts, more = np.zeros(2, np.float16), np.zeros((2, 1), np.float16)
    for label in labels:
        counts[label] += 1
        np.add.at(more, label, 1)
    return counts, more


@on((ramp(2, dtype=np.int32),), (np.zeros(300, np.int32),))
def test_narrow_counts_wrap(labels):
    counts = np.zeros((2, 1), np.int8)
    for label in labels:
        counts[label] += 1
    return counts


@on((ramp(2, 3),), (ramp(2, 4),), (ramp(0, 4),))
def test_an_empty_part_must_fit_the_others(x):
    return np.concatenate([np.zeros((0, 3), np.float32), x])


@on((ramp(2, 3), 3), (ramp(2, 3), 4))
def test_an_empty_part_of_a_given_width(x, n):
    return np.concatenate([np.zeros((0, n), np.float32), x, x])


@on((ramp(4), 4), (ramp(4), 5), (ramp(0), 1), (ramp(0), 0))
def test_a_write_that_is_only_read_back(x, n):
    y, total = x * 2, np.float32(0)
    for i in range(n):
        y[i] = total + 1
        total = total + y[i]
    return total


@on((ramp(4), 4), (ramp(4), 5), (ramp(4), 7), (ramp(0), 2))
def test_a_write_that_only_the_next_trip_reads(x, n):
    y, total = x * 2, np.float32(0)
    for i in range(1, n):
        before = y[i - 1]
        y[i] = before + 1
        total = total + before
    return total


@on(*[(np.int64([start]), 4) for start in (1, 2**63 - 3, -(2**63))])
def test_a_numpy_counter_wraps(seed, n):
    counter, rises, halves = seed[0], 0, []
    for _ in range(n):
        rises += int(counter >= seed[0])
        halves.append(counter // 2)
        counter = counter + 2
    return rises, halves, counter > seed[0], counter % 3


@on(*[(np.int64([start, start + 2]),) for start in (1, 2**63 - 3, -(2**63))])
def test_a_numpy_counter_ends_a_loop(ends):
    i, trips = ends[0], 0
    while i < ends[1]:
        i, trips = i + 1, trips + 1
    return trips, i


@on(([ramp(2, 3), ramp(1, 3)],), ([ramp(2, 3), ramp(0, 5)],), ([ramp(0, 5)],), ([],))
def test_an_item_without_rows_must_fit_its_product(parts):
    return [part @ W for part in parts]


@on((ramp(4, 3), 4), (ramp(4, 3), 5), (ramp(4, 5), 0), (ramp(0, 5), 0), (ramp(0, 3), 1))
def test_batched_products_fail_as_the_trips_do(x, n):
    h = np.zeros(4, np.float32)
    for i in range(n):
        h = h * 0.5 + x[i] @ W
    return h


@on((ramp(3), 2, 1), (ramp(3), 0, 0), (ramp(3), 0, 9), (ramp(3), 1, 9), (ramp(3), 1, 0))
def test_an_invariant_fails_only_if_a_trip_is_made(x, n, k):
    total = np.float32(0)
    for i in range(n):
        total = total + x[k] * (6 // k) + x[::k].sum() + np.zeros(k - 1, np.float32).sum()
    return total


@on((ramp(3), True), (ramp(3), False))
def test_a_range_whose_step_turns_out_to_be_zero(x, flag):
    step = 1 if flag else 0
    return np.arange(0, 3, step) if flag else np.arange(0, 4, step)


def capped(x):
    return np.frombuffer(np.minimum(x, 2).tobytes(), x.dtype).reshape(x.shape)


@ch2o.onnx_rule(capped)
def capped_rule(graph, x):
    return graph.node("Clip", [x, None, 2])


@on((ramp(4), 3), (ramp(4), 0))
def test_a_rule_may_omit_an_operand(x, n):
    flag = False
    for i in range(n):
        row = x[i, ...]
        flag = bool(capped(row) > 1) if i % 2 else flag
    return flag


@on(*[(ramp(4), a, b) for a, b in [(2, -1), (3, -1), (2, -3), (2, -6), (9, 9), (-2, -4), (7, 5)]])
def test_descending_writes_wrap_around_or_fail(x, first, last):
    y = x + 1
    for t in range(first, last, -1):
        y[t] = y[t + 1] * 2 + y[t - 1]
    return y


@on(*[(ramp(4), ramp(n) - 1) for n in (3, 4, 5, 1, 0)])
def test_a_row_past_the_end_fails_only_if_it_is_reached(x, flags):
    y, z = x + 1, x + 2
    for t in range(len(flags) - 1, -1, -1):
        if flags[t] > 1:
            y[t] = y[t + 1]
    for t in range(1, len(flags) + 2):
        if flags[t - 2] < 0:
            z[t] = z[t - 1]
    return y, z


@on((ramp(3), 2), (ramp(3), 3), (ramp(0), 3))
def test_a_write_that_is_written_over(x, k):
    y = x + 1
    for t in range(len(x)):
        y[t] = x[k]
        y[t] = y[t - 1]
    return y


@on(*[(ramp(3, a), ramp(3, b)) for a, b in [(2, 2), (2, 1), (1, 2), (0, 1), (1, 0)]])
def test_a_row_or_a_slice_of_another_width(y, x):
    y, line = y + 1, np.zeros(3 * y.shape[1], np.float32)
    for t in range(len(x) - 1):
        y[t + 1] = y[t] + x[t]
        line[t : t + y.shape[1]] += x[t]
    return y, line


@on(*[(ramp(4), np.int64(places)) for places in ([1, 9, -4], [2, 4], [9, -5], [])])
def test_a_vectorised_branch_fails_only_where_it_is_taken(x, places):
    total = 0
    for place in places:
        if place < 9:
            total += int(x[place]) + 6 // int(place - 9)
            assert place != 2 or len(x) == 0
    return total


@on(
    *[
        (ramp(3, 3), np.int64(p), np.int64(q))
        for p, q in [([1, -3], [-1, 2]), ([0], [3]), ([1], [-4])]
    ]
)
def test_a_column_out_of_range_is_not_the_next_row_s(x, rows, columns):
    return np.array([x[rows[i], columns[i]] + (x[i] * 2)[columns[i]] for i in range(len(rows))])


@on(*[(np.int64(terms),) for terms in ([1, 2], [2**61, 2**61, 2**61, 2**61 - 1, 5])])
def test_a_vectorised_sum_wraps_and_rounds_as_the_trips_do(terms):
    wide, narrow, half = terms[0], np.int8(100), np.float16(2048)
    for term in terms:
        wide, narrow, half = wide + term, narrow + np.int8(100), half + np.float16(1)
    return wide, narrow, half


@on((np.float32([1, 2]), 0.5), (np.float32([]), 0.0), (np.float32([0]), 0.0))
def test_a_python_float_still_fails_as_one(x, divisor):
    total, other = 0.0, 1.0
    for v in x:
        other = other * v + total
        total = total + v
    return float(1 / total), float(other)


@on(*[(ramp(10, 10), *each) for each in [(1, 9, 9), (0, 9, 9), (1, 10, 9), (1, 9, 10), (2, 0, 99)]])
def test_a_table_s_neighbours_wrap_around_or_fail(x, first, n, m):
    y, z = x + 1, x + 2
    for i in range(first, first + n):
        for j in range(1, m + 1):
            y[i, j] = (y[i - 1, j] + 2 * y[i, j - 1]) % 7
    for i in range(1, 9):
        for j in range(1, n):
            z[i, j] = (z[i - 1, j + 1] + 2 * z[i, j - 1]) % 7  # on the same diagonal
    return y, z


@on((ramp(4) + 1,), (ramp(0),))
def test_a_first_value_is_not_given_to_a_twin_variable(x):
    python, numpy, total = 5.0, np.float32(0), np.float32(0)
    for v in x:
        total = total * 2 + (python * v - numpy)
        python = numpy = v
    return total
