"""Arrays that a loop writes to, a row or an element at a time."""

import numpy as np
import pytest

from support import assert_matches, floats, op_types


def rows(xs, places):
    ys = np.zeros_like(xs)
    for i in range(len(xs)):
        ys[i] = xs[i] * i
    return ys


def columns(xs, places):
    ys = np.ones_like(xs)
    for j in range(xs.shape[1]):
        ys[:, j] = xs[:, -j]
    return ys


def repeated_places(xs, places):
    ys = xs.copy()
    for n, place in enumerate(places):
        ys[place] = n
    return ys


def elements(xs, places):
    ys = np.zeros((xs.shape[1], len(xs)), np.float32)
    for i in range(len(xs)):
        for j in range(xs.shape[1]):
            if xs[i, j] > 0:
                ys[j, i] = xs[i, j]
    return ys


def either_end(xs, places):
    ys = xs * 0
    for i in range(len(xs)):
        if xs[i, 0] > 0:
            ys[0] = xs[i]
        ys[-1 - i // 2] = -xs[i]
    return ys


def histogram(xs, places):
    counts = np.zeros(len(xs), np.int64)
    for place in places:
        counts[place] += 1
    return counts


def row_sums(xs, places):
    sums = np.zeros_like(xs)
    for n, place in enumerate(places):
        sums[place] += xs[0] * n
    return sums


def recurrence(xs, places):
    ys = xs.copy()
    for t in range(len(xs)):
        ys[t] = 0.5 * ys[t - 1] + ys[t]
    return ys


def second_order(xs, places):
    ys = xs.copy()
    for t in range(2, len(xs)):
        ys[t] += ys[t - 1] - 0.5 * ys[t - 2]
    return ys


def reads_ahead(xs, places):
    ys, total = xs.copy(), xs.sum(axis=0)
    for t in range(len(xs) - 1):
        ys[t] = ys[t + 1] * 2
        total = total + ys[t]
    return ys, total


def ends_by_failing(xs, places):
    ys, i = np.zeros(len(xs), np.int64), 0
    while i != places.sum():
        ys[i] = i
        i += 1
    return ys


def wraps_around(xs, places):
    ys = xs.copy()
    for t in range(len(xs)):
        ys[t] = ys[t - 2] + 1
    return ys


def reads_anywhere(xs, places):
    ys = xs.copy()
    for place in places:
        ys[place] = ys[place - 1] + ys.sum(axis=0)
    return ys


def adds_another_row(xs, places):
    ys = xs.copy()
    for place in places:
        ys[place] = ys[0] + 1
    return ys


def calls():
    cases = [
        ((6, 3), [1, 1, -5, 3, 0]),
        ((2, 1), [-1, 1]),
        ((4, 2), []),
        ((0, 2), []),
        ((3, 2), [0, 3]),
        ((3, 2), [-4]),
        ((1, 3), [0]),
    ]
    return [(floats(*shape), np.array(places, np.int32)) for shape, places in cases]


@pytest.mark.parametrize(
    "function",
    [
        rows,
        columns,
        repeated_places,
        elements,
        either_end,
        histogram,
        row_sums,
        recurrence,
        second_order,
        reads_ahead,
    ],
)
def test_the_array_is_written_once(function):
    assert "ScatterND" not in op_types(assert_matches(function, *calls()))


def test_a_write_out_of_range_still_ends_an_endless_loop():
    assert "ScatterND" not in op_types(assert_matches(ends_by_failing, *calls()))


@pytest.mark.parametrize("function", [wraps_around, reads_anywhere, adds_another_row])
def test_reads_of_earlier_writes_keep_the_array_in_the_loop(function):
    assert "ScatterND" in op_types(assert_matches(function, *calls()))


def test_a_row_of_the_wrong_width_fails():
    def function(ys, xs):
        ys = ys.copy()
        for i in range(len(xs)):
            ys[i] = xs[i]
        return ys

    shapes = [((3, 2), (3, 2)), ((3, 2), (2, 1)), ((3, 1), (2, 2)), ((3, 2), (0, 5))]
    assert_matches(function, *[(floats(*a), floats(*b)) for a, b in shapes])
