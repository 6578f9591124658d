"""SciPy's functions, and that the manual lists them."""

from pathlib import Path

from ch2o.libraries.scipy.spatial import METRICS
from ch2o.libraries.scipy.special import UFUNCS

import numpy as np
import pytest
from scipy import fft, fftpack, linalg, ndimage, signal, sparse, special
from scipy.spatial import distance

from support import assert_matches, floats, op_types, refusal


def doubles(*shape):
    return floats(*shape, dtype=float)


def with_nan(x):
    x.flat[x.size // 3] = np.nan
    return x


def test_special_ufuncs():
    ufuncs = {name: vars(special)[name] for name in UFUNCS}

    def model(x):
        return {name: f(*[x[:, None], x][-f.nin :]) for name, f in ufuncs.items()}

    edges = np.array([0, 1, -1, 2, 0.5, -2.5, np.inf, -np.inf, np.nan])
    assert_matches(model, (doubles(9),), (edges,), tolerance=1e-10)
    assert_matches(model, (floats(5),))


def test_softmax_and_its_kin():
    def model(x):
        soft = special.softmax(x), special.softmax(x, 0), special.log_softmax(x, axis=-1)
        return soft, special.logsumexp(x), special.logsumexp(x, 1, keepdims=True)

    edges = np.array([[-np.inf, -np.inf], [np.inf, 1], [900, 900], [np.nan, 0]], np.float32)
    assert_matches(model, (floats(2, 3),), (edges,))
    assert_matches(model, (np.arange(6).reshape(2, 3),))


def test_linear_algebra():
    def model(a, b):
        gram, (u, s, vh) = a @ a.T + np.eye(len(a)), linalg.svd(a)
        skewed = gram + np.tril(a, -1) / 100
        return (
            linalg.cho_factor(skewed),
            *(linalg.inv(a), linalg.solve(a, b), linalg.solve(skewed, b[:, 0], assume_a="pos")),
            *(linalg.solve(a, b, assume_a="sym"), linalg.cholesky(skewed), u @ vh, s),
            *(linalg.cho_solve(linalg.cho_factor(skewed, lower=True), b), linalg.svdvals(b)),
            *(linalg.solve_triangular(a, b, "T", True), linalg.eigvalsh(a, lower=False)),
            *(linalg.solve_triangular(a, b[:, 1], unit_diagonal=True), abs(linalg.eigh(a)[1])),
            *(linalg.qr(b), linalg.qr(b, mode="economic"), linalg.pinv(b, atol=0.5)),
        )

    calls = [(doubles(n, n), doubles(n, 2)) for n in (3, 5)]
    assert_matches(model, *calls, (doubles(3, 3), with_nan(doubles(3, 2))), tolerance=1e-9)


def test_distances():
    def model(a, b):
        each = [distance.cdist(a, b, metric) for metric in METRICS]
        return each, distance.cdist(a, b, "minkowski", p=3), distance.squareform(distance.pdist(a))

    calls = [(floats(m, d), floats(n, d)) for m, n, d in [(4, 2, 3), (1, 3, 5), (2, 0, 2)]]
    assert_matches(
        model, *calls, (with_nan(floats(3, 3)), floats(2, 3)), (floats(2, 1), floats(2, 3))
    )


def test_recursive_filters():
    def model(x):
        b, a = signal.butter(2, 0.3)
        sos, zi = signal.butter(3, 0.2, output="sos"), x[:2]
        return (
            *(signal.lfilter(b, 2 * a, x), signal.lfilter([1, -0.9], 1, x, 0)),
            *(signal.lfilter(b, a, x, 0, zi), signal.sosfilt(sos, x, 0, np.stack([zi, -zi]))),
            *(signal.sosfilt(sos, x), signal.filtfilt(b, a, x, 0), signal.sosfiltfilt(sos, x, 0)),
            [signal.filtfilt(b, a, x, -1, pad, 1) for pad in ("even", "constant", None)],
        )

    assert_matches(model, (floats(20, 2),), (with_nan(floats(14, 3)),), (floats(9, 2),))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions(mode):
    def model(x, k):
        of_rows = signal.correlate(x[0], k[0], mode), signal.fftconvolve(x[0], k[0], mode)
        return of_rows, [
            f(x, k, mode) for f in (signal.convolve, signal.correlate, signal.convolve2d)
        ]

    shapes = [
        ((5, 6), (2, 3)),
        ((4, 7), (3, 4)),
        ((2, 3), (4, 6)),
        ((2, 2), (3, 5)),
        ((2, 5), (3, 2)),
    ]
    assert_matches(model, *((floats(*x), floats(*k)) for x, k in shapes))


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant"])
def test_image_filters(mode):
    edges = {"mode": mode, "cval": 0.5}

    def model(x, k):
        ranks = ndimage.maximum_filter, ndimage.minimum_filter, ndimage.median_filter
        return (
            *(ndimage.correlate(x, k, **edges), ndimage.convolve(x, k, **edges)),
            *(ndimage.correlate1d(x, k[0], **edges), ndimage.convolve1d(x, k[0], 0, **edges)),
            *(ndimage.gaussian_filter(x, (2, 0.7), (0, 1), **edges), ndimage.sobel(x, 0, **edges)),
            *(ndimage.uniform_filter(x, (2, 3), **edges), [f(x, (3, 2), **edges) for f in ranks]),
        )

    assert_matches(model, (floats(6, 7), floats(3, 3)), (floats(3, 4), floats(2, 4)))


def test_calls_with_static_arguments_run_when_compiling():
    def model(x):
        return x * signal.get_window("hann", 4) @ linalg.toeplitz(signal.firwin(4, 0.3))

    assert op_types(assert_matches(model, (doubles(2, 4),))) == {"Mul": 1, "MatMul": 1}


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: linalg.solve(x, x, overwrite_a=True), "write to an argument"),
        (lambda x: ndimage.sobel(x, 0, x), "write to an argument"),
        (lambda x: ndimage.sobel(x.astype("u1")), "float32 or float64"),
        (lambda x: ndimage.correlate(x, x, origin=1), "not supported with these arguments"),
        (lambda x: signal.filtfilt(x[0], [1], x), "known at compile time"),
        (lambda x: distance.cdist(x, x, "canberra"), "metric='canberra'"),
    ],
)
def test_refusals(function, cause):
    assert cause in refusal(function, [floats(2, 2)])


def test_the_manual_lists_the_special_functions_and_metrics():
    manual = (Path(__file__).parents[2] / "docs" / "scipy.md").read_text("utf-8")
    assert [name for name in (*UFUNCS, *METRICS) if f"`{name}`" not in manual] == []


def test_fourier_and_cosine_transforms():
    def model(x):
        spectrum = fft.rfft(x, 6, axis=0)
        cosines = [
            function(x, kind, *size, norm=norm)
            for function in (fft.dct, fft.idct, fftpack.dct, fftpack.idct)
            for kind, size, norm in [(2, (), None), (3, (4, 0), None), (2, (3,), "ortho")]
        ]
        cosines += [fft.dct(x, 3, norm="ortho"), fft.dct(x, norm="forward")]
        return abs(spectrum), fft.irfft(spectrum, axis=0), fft.fft2(x).imag, cosines

    assert_matches(model, (floats(3, 5),), (floats(6, 1),), (floats(2, 0),))
    assert_matches(lambda x: (fft.dct(x), abs(fft.fft(x))), (np.arange(5, dtype=np.int8),))


@pytest.mark.parametrize("cls", [sparse.csr_array, sparse.csc_matrix])
def test_compressed_sparse_matrices(cls):
    # An entry is stored twice, and a row or column has none.
    fixed = cls((np.float32([1, 2, 3, 4]), [0, 2, 2, 1], [0, 3, 3, 4]), shape=(3, 3))

    def model(x):
        return fixed @ x, x.T @ fixed, fixed.dot(x.sum(1))

    calls = [(doubles(3, n),) for n in (2, 1, 0)]
    assert_matches(model, *calls, (with_nan(doubles(3, 4)),), (doubles(4, 2),))


def test_resampling_and_spectra():
    def model(x):
        return (
            *(signal.upfirdn(x[0], x, 3, 2), signal.upfirdn([1.0], x, 4, axis=0)),
            *(signal.resample_poly(x, 2, 3, axis=1), signal.spectrogram(x, nperseg=4)[2]),
            *(ndimage.gaussian_filter(x, 1, output=None), fft.rfft(x, overwrite_x=False).real),
        )

    assert_matches(lambda x: model(x), (doubles(2, 9),), (doubles(1, 14),), tolerance=1e-9)


def test_an_attribute_of_a_compiled_routine_is_not_said_to_be_missing():
    routine = linalg.get_lapack_funcs("gesv")
    assert "compiled code" in refusal(lambda x: hasattr(routine, "typecode"), [floats(2)])


def test_the_length_of_a_vector_does_not_overflow():
    def model(x):
        return linalg.norm(x), distance.euclidean(x, -x)

    assert_matches(
        model, (doubles(3),), (doubles(5) * 1e200,), (np.zeros(2),), (with_nan(doubles(3)),)
    )
