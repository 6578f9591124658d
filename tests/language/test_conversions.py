"""Read-only arrays, views that may be copies, and objects that convert themselves."""

import sys

import numpy as np
import pytest

from support import assert_matches, floats, refusal


class Middle:
    def __init__(self, x):
        self.place = len(x) // 2

    def __index__(self):
        return self.place


class Wrapped:
    def __init__(self, x):
        self.x = x + 1

    def __array__(self, dtype=None, copy=None):
        return self.x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[: Middle(x)],
        lambda x: x[Middle(x)],
        lambda x: np.zeros((Middle(x), 2)),
        lambda x: np.asarray(Wrapped(x)),
        lambda x: np.concatenate([Wrapped(x), x]),
        lambda x: np.tanh(Wrapped(x)),
    ],
)
def test_an_object_converts_itself(function):
    assert_matches(function, [floats(4)], [floats(7)])


def test_a_class_that_takes_numpy_over_is_refused():
    class Dispatching(Wrapped):
        def __array_function__(self, function, types, args, keywords):
            return 0

    assert "__array_function__" in refusal(lambda x: np.sum(Dispatching(x)), [floats(3)])


def test_ravel_of_a_transpose_is_a_view_only_on_some_runs():
    def function(x):
        y = x * 2
        flat = y.T.ravel()
        flat[0] = 5
        y += 1
        return y, flat

    assert_matches(function, [floats(3, 4)], [floats(1, 4)], [floats(4, 1)], [floats(2, 2)])


def test_a_write_to_a_read_only_attribute_fails_the_run():
    table = np.arange(3.0)
    table.flags.writeable = False

    def function(x):
        if len(x) > 2:
            table[1:][0] = 1
        return x + table[1]

    assert_matches(function, [floats(2)], [floats(3)])


def test_a_view_of_an_empty_constant_can_be_written():
    def function(x):
        table = np.identity(0)
        table[..., ::2][:] = x.max()
        return table

    assert_matches(function, [floats(2)], [floats(3)])


def test_a_reshape_that_may_view_a_strided_array_is_not_taken_for_a_copy():
    def function(x):
        flipped = np.fliplr(x * 2)
        flipped.reshape(-1)[0] = 5
        return flipped

    assert "may share memory" in refusal(function, [floats(1, 3)])


def test_a_tuple_whose_class_has_no_constructor_can_be_read():
    assert_matches(lambda x: x * sys.version_info.major + (sys.version_info >= (3,)), [floats(2)])
