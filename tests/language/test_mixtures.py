"""Lists of numbers whose types depend on the run, made into arrays."""

import numpy as np
import pytest

from language.programs import Programs
from support import assert_matches, floats, nodes

program = Programs()


@program
def rows_of_a_run_time_list(x):
    return np.array([[float(v), 1] if v > 0 else [0, 0] for v in x])


@program
def arrays_or_lists(m):
    return np.array([row if row[0] > 0 else [0] * len(row) for row in m], dtype=np.float32)


@program
def negative_power_of_no_integers(x):
    return x[x > 3].astype(int) ** -1


@program
def a_scalar_is_not_changed_in_place(t):
    return np.float32(t).put(0, 2), np.float32(1).put(0, 2)


test_matches_python = program.test()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: np.array([[float(x[k]), 1] if x[k] > 0 else [-1, 0] for k in range(n)]),
        lambda x, n: np.array([x[k] if x[k] > 0 else 0 for k in range(n)]),
        lambda x, n: np.array([x[k] * 9 if x[k] > 0 else 0 for k in range(n)], np.int8),
        lambda x, n: np.mean([1 if x[k] > 0 else 0.5 for k in range(n)]),
        lambda x, n: np.stack([x[:2] if x[k] > 0 else np.zeros(2) for k in range(n)]),
        lambda x, n: np.array([x[:2] if x[k] > 0 else (0, 0) for k in range(n)]),
        lambda x, n: x[:n] * [float(x[k]) if x[k] > 0 else k > 2 for k in range(n)],
    ],
)
def test_the_graph_grows_linearly(function):
    calls = [floats(12)], [abs(floats(12))], [-abs(floats(12))], [floats(12) * 30]

    def size(n):
        return len(nodes(assert_matches(lambda x: function(x, n), *calls)))

    assert size(12) < 2.5 * size(6)
