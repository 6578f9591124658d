"""Inputs for the tables, and the way from a table to tests."""

import linecache

import numpy as np
import pytest

nan, inf = np.nan, np.inf
NUMPY_2 = np.lib.NumpyVersion(np.__version__) >= "2.0.0"
FLOATS, INTEGERS = ["f2", "f4", "f8"], ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
DTYPES = ["?", *INTEGERS, *FLOATS]

_generator = np.random.default_rng(0)


def real(*shape, dtype="f4"):
    return np.asarray(_generator.standard_normal(shape), dtype)


def whole(*shape, low=-5, high=6, dtype="i4"):
    return _generator.integers(low, high, shape).astype(dtype)


def vec(*values, dtype="f4"):
    return np.array(values, dtype)


def ints(*values, dtype="i4"):
    return np.array(values, dtype)


def shaped(*shapes, make=real):
    """One call with one array for each shape."""
    return [(make(*shape),) for shape in shapes]


ODD = vec(1.5, nan, -inf, 0, inf, -2.5, 1.5, nan)
VECTORS = [*shaped((5,), (1,), (0,), (40,)), (ODD,), (vec(2, 2, -1, 0, 2, 0),)]
FINITE_MATRICES = shaped((3, 4), (1, 1), (5, 2), (0, 3), (2, 0))
MATRICES = [*FINITE_MATRICES, (ODD.reshape(2, 4),), (ODD.reshape(4, 2),)]
INTEGER_MATRICES = shaped((3, 4), (1, 1), (6, 2), (0, 3), (2, 0), make=whole)
CUBES = shaped((2, 3, 4), (1, 1, 1), (3, 2, 2), (0, 2, 3), (2, 0, 2), (2, 2, 0))
VECTOR_PAIRS = [(real(m), real(n)) for m, n in [(4, 4), (1, 1), (0, 0), (3, 1), (2, 5), (0, 2)]]
MATRIX_PAIRS = [
    (real(*a), real(*b))
    for a, b in [
        ((3, 3), (3, 3)),
        ((2, 3), (3, 4)),
        ((2, 4), (1, 4)),
        ((2, 1), (2, 3)),
        ((0, 2), (3, 2)),
        ((0, 2), (3, 4)),
        ((2, 0), (0, 3)),
    ]
]
COUNTS = [(4,), (1,), (0,), (7,), (-2,)]


def rows(calls, *functions, tolerance=1e-4, needs_numpy_2=False):
    """A test for each function, named by its source. The first call is the example."""
    marks = pytest.mark.skipif(needs_numpy_2 and not NUMPY_2, reason="needs NumPy 2")
    return [pytest.param(f, calls, tolerance, id=_name(f), marks=marks) for f in functions]


def _name(function):
    if function.__name__ != "<lambda>":
        return function.__name__
    code = function.__code__
    line, following = (linecache.getline(code.co_filename, code.co_firstlineno + i) for i in (0, 1))
    body = line.partition("lambda")[2].partition(":")[2].strip(" ,\n")
    return body if len(body) > 1 else following.strip()


def table(*groups):
    cases = [case for group in groups for case in group]
    return pytest.mark.parametrize(("function", "calls", "tolerance"), cases)
