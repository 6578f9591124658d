"""Rules that work differently on long axes, which the table's small arrays do not reach."""

import ch2o
import ch2o_runtime

import numpy as np
import pytest

from numpy_rules.samples import inf, nan, real, whole
from support import assert_matches

SHAPES = [(5, 3), (4099, 1), (700, 7), (3, 3500), (3000, 1), (1, 1), (0, 2), (2, 0)]


def spoilt(x):
    """With NaN and infinities, far enough in for numbers to come before them."""
    x.flat[x.size // 2 :: 701] = np.resize([-inf, nan, inf], x.flat[x.size // 2 :: 701].size)
    return x


@pytest.mark.parametrize("options", [{}, {"target": "portable"}])
def test_running_extremes(options):
    def function(x):
        return np.maximum.accumulate(x), np.minimum.accumulate(x.T, 1), np.fmax.accumulate(x)

    calls = [(spoilt(real(*shape)),) for shape in SHAPES]
    assert_matches(function, *calls, tolerance=0, **options)


@pytest.mark.parametrize("dtype", ["i1", "u8"])
def test_running_operations_on_integers(dtype):
    def function(x):
        extremes = np.minimum.accumulate(x), np.maximum.accumulate(x)
        return extremes, np.cumprod(x | 1, 0), np.bitwise_xor.accumulate(x)

    calls = [(whole(*shape, low=-99, high=99, dtype=dtype),) for shape in SHAPES]
    assert_matches(function, *calls, tolerance=0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_running_products_overflow_where_numpy_does(dtype):
    large = np.finfo(dtype).max ** 0.75
    compiled = ch2o_runtime.load(ch2o.compile_model(lambda x: x.cumprod(), [np.ones(3, dtype)]))
    for x in [
        1 + real(5000) / 100,
        np.arange(5000),
        np.full(5000, 0.5),
        [1 / large, 1 / large, large, large],
        [1 / large, large, large, 1 / large, -2],
        [large, large, 1 / large, 0, 1],
        [2, -0.0, 3, nan, 1],
        [],
    ]:
        x = np.array(x, dtype)
        with np.errstate(all="ignore"):
            wanted = x.cumprod()
        np.testing.assert_allclose(compiled(x), wanted, 1e-4, np.finfo(dtype).tiny)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_on_the_edges_of_even_bins(dtype):
    def function(x, bins):
        return np.histogram(x, bins, (-0.3, 0.7))[0], np.histogram(x[:-4], bins)[0]

    calls = []
    for bins in 10, 1, 997:
        edges = np.linspace(-0.3, 0.7, bins + 1, dtype=dtype)
        around = [edges, np.nextafter(edges, 9), np.nextafter(edges, -9), [nan, inf, -inf, 1e30]]
        calls.append((np.concatenate(around, dtype=dtype), bins))
    narrow = np.array([1, np.nextafter(np.ones((), dtype), 2), 0, 0, 0, 0], dtype)
    assert_matches(function, *calls, (narrow, 10), tolerance=0)


def test_quantiles_of_rows_with_different_counts():
    def function(x, q):
        return np.median(x, 0), np.quantile(x, q, 0), np.nanquantile(x, q, 0)

    x = real(1001, 3, dtype="f8").round(1)
    x[:900:2, 1] = nan
    qs = [np.array(q) for q in ([0.25, 0.3], [0.0], [1.0], [0.999, 0.001])]
    assert_matches(function, *[(x[:n], q) for n in (1001, 1000, 2) for q in qs])


def test_transforms_of_many_rows_and_of_few():
    def function(x):
        half, whole = np.fft.rfft(x), np.fft.ifft(x * 1j + x[::-1])
        return half.real, half.imag, whole.real, whole.imag, np.fft.irfft(half)

    shapes = [(40, 400), (2, 400), (40, 64), (2, 64), (40, 13), (1, 97), (2, 1031), (1, 2**15)]
    shapes += [(0, 4), (3, 0), (3, 1)]
    assert_matches(function, *[(real(*shape, dtype="f8"),) for shape in shapes], tolerance=1e-10)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_logarithms_of_all_whole_powers_are_whole(dtype):
    limits = np.finfo(dtype)
    twos = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    tens = np.arange(-int(np.log10(limits.max)) + 1, int(np.log10(limits.max)) + 1)
    powers = np.ldexp(1.0, twos).astype(dtype), np.array([f"1e{k}" for k in tens], dtype)
    example = [np.ones(2, dtype)] * 2
    graph = ch2o.compile_model(lambda a, b: (np.log2(a), np.log10(b)), example)
    for got, wanted in zip(ch2o_runtime.load(graph)(*powers), (twos, tens)):
        np.testing.assert_array_equal(got, wanted)


def test_a_subnormal_number_is_no_power_of_ten():
    def function(x):
        return np.log10(x), np.log10(x[0])

    assert_matches(function, (np.float32([1e-45, 1e-44]),), (np.float32([1e-44, 1e-37]),))


@pytest.mark.parametrize("size", [512, 521, 1031])
def test_transforms_of_a_static_length(size):
    def function(x):
        half = np.fft.rfft(x, size)
        return abs(half), np.angle(half[:, 0]), np.fft.irfft(half, size)

    assert_matches(function, *[(real(n, 600, dtype="f8"),) for n in (2, 0)], tolerance=1e-10)
