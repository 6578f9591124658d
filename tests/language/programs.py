"""A table of programs, each compared with CPython on several calls."""

import inspect

import numpy as np
import pytest

from support import assert_matches


def vec(*values):
    return np.array(values, np.float32)


def rows(count, width=2):
    return (np.arange(count * width, dtype=np.float32).reshape(count, width) * 7) % 5 - 1


# What a program gets for a parameter of each name. The first is the example.
ARGUMENTS = {
    "x": [vec(1, -2, 3), vec(-1), vec(4, 4, 0, -3, 2), vec(), vec(-2, -5)],
    "y": [vec(1, -2, 3), vec(-1), vec(4, 4, 0, -3, 2), vec(7, 7), vec(-2, -5)],  # never empty
    "m": [rows(3), rows(1), rows(4), rows(0), rows(2)],
    "n": [3, 0, 1, 5, -2],
    "k": [2, 1, 4, 3, 2],  # positive
    "t": [0.5, -1.5, 2.5, 0.0, 7.25],
    "flag": [True, False, False, True, False],
    "xs": [[vec(1, 2), vec(-3)], [vec(5)], [vec(1), vec(2, 2, 2), vec(-9, 0)], [], [vec(0, 1)]],
    "ns": [[3, 1, 2], [7], [2, 2, -1, 5], [], [0, 4]],
}


def calls_of(function):
    return list(zip(*(ARGUMENTS[name] for name in inspect.signature(function).parameters)))


class Programs(list):
    """A decorator that collects functions."""

    def __call__(self, function):
        self.append(function)
        return function

    def test(self):
        @pytest.mark.parametrize("function", self, ids=lambda function: function.__name__)
        def test_matches_python(function):
            assert_matches(function, *calls_of(function))

        return test_matches_python
