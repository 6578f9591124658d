"""Complex arrays and Fourier transforms."""

import inspect

from ch2o.libraries.numpy.complexes import FUNCTIONS

import numpy as np
import pytest

from support import assert_matches, floats, op_types, refusal

PHASES = np.exp(0.3j * np.arange(3))


def parts(*zs):
    return [(np.real(z), np.imag(z)) for z in zs]


def arithmetic(z, w):
    return (
        *(z + w, z - 2, z * w, z / w, 1j / z, z / 3, -z, +z, z**2, z**-3, z**0, z**0.5, z**w, 2**z),
        *(np.exp(z), np.log(z), np.sqrt(z), np.sin(z), np.cos(z), np.square(z), np.reciprocal(z)),
        *(abs(z), np.angle(z, deg=True), np.angle(z.real), z.conj(), np.conjugate(z), z == w),
        *(z != z.real, np.isnan(z), np.isinf(z), np.isfinite(z), z.astype(bool), z * PHASES),
    )


def products(z, w):
    return (
        *(z @ w.T, z.real @ w.T, np.matmul(z, PHASES), np.dot(z, w[0]), np.vdot(z, w), z.trace()),
        *(np.inner(z, w), np.outer(z, w), np.kron(z, w), np.tensordot(z, w, 2), z.sum(), z.mean(0)),
        *(np.einsum("ij,kj->ik", z, w), z.cumsum(1), np.diff(z), np.convolve(z[0], w[0])),
        *(np.linalg.norm(z), np.linalg.norm(z, 1, axis=1)),
    )


def movement(z, w):
    return (
        *(z.reshape(-1), z.ravel(), z.flatten(), z.transpose(), z.swapaxes(0, 1), z[::-1, [0, 2]]),
        *(np.moveaxis(z, 0, 1), np.expand_dims(z, 0).squeeze(0), np.flip(z), np.roll(z, 1, 1)),
        *(np.concatenate([z, w.real]), np.stack([z, w]), np.hstack([z, w]), np.vstack([z, w])),
        *(np.column_stack([z, w]), np.append(z, 1j), np.split(z, 3, 1)[1], np.tile(z, 2)),
        *(z.repeat(2), z.take([1]), z[z.real > 0], np.where(z.imag > 0, z, 0), np.pad(z, 1)),
        *(np.pad(z, 2, "reflect"), np.diag(z[0]), z.diagonal(), np.tril(z), np.triu(z), z.copy()),
        *(np.atleast_1d(z[0, 0]), np.atleast_2d(z[0]), np.broadcast_to(z[0], z.shape)),
        *(np.fft.fftshift(z), np.fft.ifftshift(z), np.array([z[0, 0], 2j]), np.asanyarray(z)),
        *(np.asarray(z.real, complex), np.ascontiguousarray(z.T), np.complex64(z[0, 0])),
        *(np.complex128(z), z.astype(np.result_type(z, PHASES)), np.iscomplexobj(z)),
        *(np.isscalar(z), np.ndim(z), np.size(z), np.shape(z)[0]),
    )


def creation(z, w):
    filled = np.empty(z.shape, complex)
    filled.fill(1 + 2j)
    filled[0] = w[0]
    filled[:, 1] += z[:, 0]
    filled *= 1j
    return (
        *(filled, np.zeros(len(z), complex), np.ones(z.shape, "F"), np.full(len(z), 2j)),
        *(np.zeros_like(z), np.ones_like(z), np.full_like(z, 1j), np.empty_like(z).shape[0]),
        np.eye(len(z), dtype=complex),
    )


def control_flow(z, w):
    total, rows, turn = 0j, [], -2j * np.pi / len(z)
    for row in z:
        total = total * 0.5 + row[0] if row[1].real > 0 else total - 1j
        if abs(row[2]) > 0.1:
            rows.append(row * total)
    while np.abs(w).max() < 9:
        w = w * (1.5 + 1j)
    return total, np.stack(rows), w, np.exp(turn * np.arange(len(z))), abs(turn), turn.conjugate()


PROGRAMS = [arithmetic, products, movement, creation, control_flow]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_complex_programs(program, dtype):
    def model(x):
        return parts(*program(x[0] + 1j * x[1], x[2] + 1j * x[3]))

    calls = [(floats(4, rows, 3, dtype=dtype),) for rows in (3, 5)]
    assert_matches(model, *calls, tolerance=1e-5 if dtype is np.float32 else 1e-12)


def test_each_function_that_takes_complex_numbers_is_tried():
    source = "".join(map(inspect.getsource, [parts, *PROGRAMS]))
    assert [name for name in FUNCTIONS if f".{name}" not in source] == []


def test_negative_reals_stay_on_their_side_of_the_cut():
    def model(x):
        return [(np.angle(z), np.sqrt(z).imag) for z in (x + 0j, x * (1 + 0j), x.astype("F") * 2)]

    assert_matches(model, (floats(6),), (-abs(floats(3)),))


def test_magnitudes_and_quotients_of_extreme_numbers():
    def model(x):
        z = x + 1j * x
        return np.log(abs(z)), parts(z / (x - 2j * x), np.sqrt(z) / np.sqrt(x))

    assert_matches(model, (np.array([1e-30, 1e30], np.float32),))
    assert_matches(model, (np.array([1e-200, 1e200]),))


@pytest.mark.parametrize("size", [None, 1, 7, 16, 1100])
def test_transforms_along_one_axis(size):
    def model(x):
        z = x + 1j * x[::-1]
        of_real = np.fft.rfft(x, size), np.fft.ihfft(x, size), np.fft.fft(x, size, 0, "ortho")
        to_real = np.fft.irfft(z, size), np.fft.hfft(z, size, norm="forward")
        return parts(*of_real, *to_real, np.fft.fft(z, size), np.fft.ifft(z, size))

    calls = [(floats(*shape, dtype=float),) for shape in [(3, 8), (2, 13), (2, 2), (2, 1), (0, 4)]]
    assert_matches(model, *calls, tolerance=1e-11)


def test_transforms_over_several_axes():
    def model(x):
        z = np.fft.rfft2(x)
        spectra = np.fft.fftn(x), np.fft.ifft2(z, (3, 5)), np.fft.rfftn(x > 0, (4, 2), (2, 0))
        grids = np.fft.fftfreq(len(x), 0.1), np.fft.rfftfreq(x.shape[1])
        return parts(z, *spectra), np.fft.irfft2(z, x.shape[1:]), np.fft.irfftn(z), grids

    assert_matches(model, (floats(2, 4, 6),), (floats(3, 5, 5),))


def test_a_short_transform_is_two_matrix_products():
    proto = assert_matches(lambda x: abs(np.fft.rfft(x, 400)), (floats(2, 400),), (floats(3, 90),))
    assert op_types(proto)["MatMul"] == 2 and not op_types(proto)["DFT"]


def writes_to_a_part(x):
    z = x + 1j
    z.real[0] = 5
    return abs(z)


def assigns_a_part(x):
    z = x + 1j
    z.imag = 5
    return abs(z)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: np.fft.fft(x), "cannot be complex"),
        (lambda x: np.var(x * 1j), "for complex numbers"),
        (lambda x: abs((x * 1j).max()), "for complex numbers"),
        (lambda x: x * 1j > 0, "for complex numbers"),
        (lambda x: np.isclose(x, 1j), "for complex numbers"),
        (lambda x: (x * 1j).astype(float), "drop the imaginary part"),
        (lambda x: abs(np.pad(x * 1j, 1, "maximum")), "no form for complex numbers"),
        (writes_to_a_part, "share"),
        (assigns_a_part, "imag"),
    ],
)
def test_refusals(function, cause):
    text = refusal(function, [floats(2, 2)])
    assert cause in text and "test_complex.py:" in text
