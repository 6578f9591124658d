"""Random indices of every kind, read and written, against NumPy."""

import random

import numpy as np
import pytest

from numpy_rules.samples import FINITE_MATRICES, NUMPY_2, ints, real, rows, table, whole
from support import assert_matches

KINDS = ["integer", "slice", "slice", "all", "new", "rest", "array", "matrix", "mask", "flag"]


def random_part(kind, size, rng):
    def bound():
        return rng.randint(-size - 2, size + 2)

    reach = {"low": -size, "high": size + (size == 0 or rng.random() < 0.1)}
    return {
        "integer": lambda: rng.randrange(reach["low"], reach["high"]),
        "slice": lambda: (bound(), bound(), rng.choice([1, 1, 2, -1, -3])),
        "array": lambda: whole(2, **reach),
        "matrix": lambda: whole(rng.randint(1, 2), 1, **reach),
        "mask": lambda: real(size + (rng.random() < 0.1)) > 0,
        "flag": lambda: rng.random() < 0.7,
    }.get(kind, lambda: None)()


def as_index(kinds, given, parts):
    index = []
    for kind, present, part in zip(kinds, given, parts):
        if kind == "slice":
            part = slice(*[bound if keep else None for bound, keep in zip(part, present)])
        index.append({"all": slice(None), "rest": ...}.get(kind, part))
    return tuple(index)


def random_program(seed):
    """A function that reads and writes by one form of index, and calls for it."""
    rng = random.Random(seed)
    kinds = rng.choices(KINDS, k=rng.randint(1, 3))
    kinds = [k for i, k in enumerate(kinds) if k != "rest" or "rest" not in kinds[:i]]
    given = [[rng.random() < 0.6 for _ in range(3)] for _ in kinds]
    widths = [kind not in ("new", "rest", "flag") for kind in kinds]

    def call():
        x = real(*(rng.choice([0, 1, 2, 2, 3, 3, 4, 4, 5]) for _ in range(3)))
        parts, axis = [], 0
        for kind, width in zip(kinds, widths):
            parts.append(random_part(kind, x.shape[min(axis, 2)], rng))
            axis += 3 - sum(widths) if kind == "rest" else width
        return x, tuple(parts)

    def read_and_write(x, parts):
        index = as_index(kinds, given, parts if fixed is None else fixed)
        filled, numbered, added = x.copy(), x.copy(), x.copy()
        part = x[index]
        filled[index] = 7
        numbered[index] = np.arange(part.size).reshape(part.shape)
        np.add.at(added, index, 1)
        return part, filled, numbered, added

    def count(x, parts):
        try:
            return x[as_index(kinds, given, parts)].size
        except IndexError:
            return None

    example = next(each for each in iter(call, None) if count(*each))
    fixed = example[1] if seed % 3 == 0 else None
    calls = [call() for _ in range(12)]
    # NumPy 1 does not check the indices of an empty result.
    checked = [(x, parts) for x, parts in calls if NUMPY_2 or count(x, fixed or parts) != 0]
    return read_and_write, [example, *checked]


@pytest.mark.parametrize("seed", range(30))
def test_random_index(seed):
    function, calls = random_program(seed)
    assert_matches(function, *calls)


def rows_from_a_value(x, value):
    y = x.copy()
    y[1:] = value
    return y


def masked_rows_from_a_value(x, value):
    y = x.copy()
    y[np.arange(len(x)) > 0] = value
    return y


def number_into_integers(k, number):
    y = k.copy()
    y[0] = number
    return y


def through_views(x):
    y = x * 1
    y.reshape(-1)[::2] = 0
    y.T[-1] += 1
    np.flip(y, 0)[0] *= 3
    np.expand_dims(y, 0)[0, 0, 0] = 9
    np.asarray(y)[:1] -= 4
    np.array(y)[:] = 5
    y.astype("f4")[:] = 6
    y.flatten()[:] = 7
    y.flat[::3] = [1, 2]
    np.split(y, [1], axis=1)[1][:] *= 2
    z = y.T.copy() / 0
    z.ravel()[0] = 8
    np.nan_to_num(z, copy=False)
    return y, z, [i[0] + v for i, v in np.ndenumerate(y[:2])]


@table(
    rows(
        [(real(3, 2), real(*shape)) for shape in [(2, 2), (1, 2), (2, 1), (3, 2), (2, 3), (0, 2)]]
        + [(real(2, 1), real(1, 2)), (real(1, 2), real(1, 2)), (real(2, 2), real(2, 2))],
        rows_from_a_value,
        masked_rows_from_a_value,
    ),
    rows([(ints(1, 2), n) for n in (2.7, -2.7, np.nan, np.inf)], number_into_integers),
    rows(
        FINITE_MATRICES,
        through_views,
        lambda x: (x[[0, -1]], x[:, [True] + [False] * 3], x[[]], x[range(2), (0, 1)], x[()]),
        lambda x: (
            x[x > 0],
            x[0, 0],
            x[0, 0, ...],
            x[0][0][None],
            x.flat[1],
            x.flat > 0,
            x.item(1),
            x.item(0, 1),
        ),
    ),
    rows([(real(4), [0, 2]), (real(2), []), (real(2), [2])], lambda x, places: x[places]),
)
def test_table(function, calls, tolerance):
    assert_matches(function, *calls, tolerance=tolerance)
