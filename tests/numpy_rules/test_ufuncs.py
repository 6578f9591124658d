"""Every ufunc on every dtype, and promotion between arrays and scalars."""

import itertools
import operator

import ch2o
import ch2o_runtime
from ch2o.interpreter import registry
from ch2o.libraries import load

import numpy as np
import pytest

from numpy_rules.samples import DTYPES, FLOATS, inf, ints, nan, real, rows, table, vec
from support import assert_matches

load()
UFUNCS = sorted(
    {
        f
        for f, _ in registry.FUNCTIONS.values()
        # SciPy's ufuncs are registered too once it is imported. They have tests of their own.
        if isinstance(f, np.ufunc) and not f.signature and getattr(np, f.__name__, None) is f
    },
    key=lambda ufunc: ufunc.__name__,
)


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.array([0, 1, -1, 0.5, -0.3, 2.5, -7, 8, 1000, 1e-4, inf, -inf, nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    signed = [-1, -7, limits.min] if limits.min else []
    return np.array([0, 1, 2, 3, 7, 64, 100, limits.max, *signed], dtype)


def operands_for(ufunc, dtype):
    """Every combination of edge values that NumPy gives a defined answer for."""
    grids = [edge_values(dtype)] * ufunc.nin
    if ufunc is np.ldexp:
        grids[1] = ints(0, 3, -4, 200, -2000)
    elif np.dtype(dtype).kind in "iu":
        if ufunc in (np.power, np.reciprocal):
            grids[-1] = grids[-1][grids[-1] > (0 if ufunc is np.reciprocal else -1)]
        elif ufunc in (np.gcd, np.lcm, np.sin, np.cos, np.tan):
            grids = [grid[(-100 <= grid) & (grid <= 100)] for grid in grids]
    return tuple(grid.ravel() for grid in np.meshgrid(*grids))


def accepts(function, *operands):
    try:
        with np.errstate(all="ignore"):
            function(*operands)
    except (TypeError, OverflowError, ValueError):
        return False
    return True


def assert_each_matches(function, cases):
    """All the cases in one graph, each element within a few units of its own last place."""
    cases = tuple(case for case in cases if accepts(function, *case))
    proto = ch2o.compile_model(lambda cases: [function(*case) for case in cases], [cases])
    compiled = ch2o_runtime.load(proto, threads=1)
    for part in (slice(None), slice(None, None, -3), slice(0)):
        calls = tuple(tuple(x[part] if np.ndim(x) else x for x in case) for case in cases)
        for call, result in zip(calls, compiled(calls), strict=True):
            with np.errstate(all="ignore"):
                expected = function(*call)
            several = isinstance(expected, tuple)
            for got, want in zip(result, expected) if several else [(result, expected)]:
                got, want = np.asarray(got), np.asarray(want)
                assert (got.dtype, got.shape) == (want.dtype, want.shape), call
                if want.dtype.kind == "f":
                    limits = np.finfo(want.dtype)
                    np.testing.assert_allclose(
                        got, want, 32 * limits.eps, limits.tiny, err_msg=repr(call)
                    )
                else:
                    np.testing.assert_array_equal(got, want, repr(call))


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc_on_every_dtype(ufunc):
    assert_each_matches(ufunc, [operands_for(ufunc, dtype) for dtype in DTYPES])


@pytest.mark.parametrize("function", [operator.add, operator.floordiv, operator.lt, operator.eq])
def test_arrays_of_two_dtypes(function):
    pairs = itertools.combinations(["?", "i1", "u1", "i4", "i8", "u8", *FLOATS], 2)
    grids = [np.meshgrid(edge_values(a)[:10], edge_values(b)[:10]) for a, b in pairs]
    assert_each_matches(function, [(a.ravel(), b.ravel()) for a, b in grids])


SCALARS = [True, 3, -2, 0.1, np.float32(0.1), np.float64(0.1), np.int64(3), np.uint8(3)]


@pytest.mark.parametrize("function", [operator.mul, operator.truediv, operator.ge, np.maximum])
def test_run_time_scalars_promote(function):
    arrays = [np.array([0, 1, 3, 0.1], dtype) for dtype in ("?", "u1", "i4", "f2", "f4")]
    scalars = [np.float32(2), np.int32(2)]
    cases = itertools.product([*arrays, *scalars], SCALARS)
    assert_each_matches(function, [(x, s) for x, s in cases if not (x.dtype == "u1" and s == -2)])


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4"])
def test_static_scalars_promote(dtype):
    constants = [*SCALARS, 300, 70000, 2**40, 1e30, np.array(2.0)]
    usable = [c for c in constants if accepts(operator.add, np.ones(1, dtype), c)]

    def function(x):
        return [(c + x, x < c) for c in usable], [x / c for c in constants], x**2, x**0.5

    assert_matches(function, (np.array([0, 1, 100], dtype),), (np.array([3], dtype),))


def test_a_scalar_that_would_change_the_dtype_fails_the_run():
    x = ints(1, 200, dtype="u1")
    compiled = ch2o_runtime.load(ch2o.compile_model(lambda x, n: x + n, [x, 1]))
    np.testing.assert_array_equal(compiled(x, 100), x + 100)
    for n in (-1, 256):  # NumPy 1 widens the result, and NumPy 2 raises
        with pytest.raises(ch2o_runtime.Error):
            compiled(x, n)


def in_place(x, y):
    z = x.copy()
    z += y
    z *= 2
    z -= 1
    z /= 3
    z //= 0.25
    z %= 5
    z **= 2
    return z


def bits_in_place(k):
    z = k + 0
    z <<= 3
    z |= 5
    z ^= k
    z >>= 1
    z &= 0xFF
    return z


def with_outputs(x, y):
    z = np.empty_like(x)
    np.multiply(x, y, out=z)
    np.minimum(z, 1, z)
    np.divide(x, y, out=z, where=y > 0)
    return np.maximum(z, 0, out=z), np.add(x, 1, dtype="f8"), z


def silenced(x, y):
    with np.errstate(divide="ignore", invalid="ignore"):
        return x / (y * 0)


BROADCASTS = [
    (real(3), real(3, dtype="f8")),
    (real(2), real(1, dtype="f8")),
    (real(1), vec(1, 2, dtype="f8")),
]


@table(
    rows(BROADCASTS, in_place, with_outputs, silenced),
    rows(
        [(ints(1, -20, 300),), (ints(),), (ints(2**31 - 1, -(2**31)),)],
        bits_in_place,
        lambda k: (-k, +k, ~k, abs(k), divmod(k, 7), divmod(-9, k), k // -1, k**3, 2 ** (k & 7)),
        lambda k: (300 in k, k == None, k + [1], k > 2**40, 1 // k * k, np.fmod(1, k - 3)),  # noqa: E711
        lambda k: k ** (k - 2) if len(k) < 3 else k,
    ),
    rows(
        [(vec(1, 2, 3), 2), (vec(4, 5), 0)],
        lambda x, n: (x[0] + n, n / x[1], x[0] > n, -x[0], [1, 2] * np.int64(2), x.sum() // n),
    ),
)
def test_operators(function, calls, tolerance):
    assert_matches(function, *calls, tolerance=tolerance)
