"""The discrete Fourier transform.

onnxruntime multiplies matrices many times as fast as it computes its own `DFT`. A short transform
of static length is one product. A longer one is folded into a table, and done by Cooley and Tukey's
two steps, whose matrices are small:

    n = 6 = 2 x 3       x0 x1 x2       transform each column, turn element (k, j) by k j / n of a
                        x3 x4 x5       circle, transform each row, and read down the columns

A run-time length is factorised by the run. `DFT` is left with those that have no small factors.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence

from ch2o.errors import Unsupported
from ch2o.graph.builder import Table
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.tensor import complexes, control, ops
from ch2o.tensor.arrangement import move_axis, swap_axes
from ch2o.tensor.core import Int, Operand, Tensor, as_tensor
from ch2o.tensor.elementary import sqrt
from ch2o.tensor.windows import pad_axis, simplest

import numpy as np

_ONE_PRODUCT = 500  # points; the two matrices of a real float32 transform then take 1 MB
_LARGEST_FACTOR = 1024
_LARGEST_FACTOR_OF_POWER = 128  # on a power of two, `DFT` is many times as fast as otherwise
_WAVES = Table[tuple[int, int, int, np.dtype], list[Tensor]]()


class Kind(enum.Enum):
    COMPLEX = enum.auto()
    FROM_REAL = enum.auto()  # it gives only the first half of the terms
    TO_REAL = enum.auto()  # it takes only the first half


# By the name that NumPy, SciPy and PyTorch all use: the kind, and whether it is an inverse.
TRANSFORMS = {
    "fft": (Kind.COMPLEX, False),
    "ifft": (Kind.COMPLEX, True),
    "rfft": (Kind.FROM_REAL, False),
    "irfft": (Kind.TO_REAL, True),
    "hfft": (Kind.TO_REAL, False),
    "ihfft": (Kind.FROM_REAL, True),
}


def dft(real: Tensor, imag: Tensor, inverse: bool = False) -> tuple[Tensor, Tensor]:
    """Along the last axis, on separate real and imaginary parts."""
    size = ops.length(real, -1)
    size = ops.checked(size, as_tensor(size) > 0, ValueError("an FFT needs at least one point"))
    # In float32, onnxruntime loses three digits at lengths that are no power of two.
    pairs = ops.cast(ops.stack([imag, real] if inverse else [real, imag], -1), FLOAT64)
    # At rank 3, the default axis is the same in every opset.
    spectra = ops.unary("DFT", ops.reshape(pairs, [-1, size, 2]))
    if inverse:  # by swapping the parts: onnxruntime's own inverse rounds 1 / size to float32
        spectra /= size
    pairs = ops.cast(ops.reshape(spectra, pairs.shape), real.dtype)
    return ops.take(pairs, int(inverse), -1), ops.take(pairs, int(not inverse), -1)


def _waves(size: Int, rows: Int, columns: Int, dtype: np.dtype) -> list[Tensor]:
    """The cosines and sines of `row * column / size` turns. Zeros are exact, so reals stay so."""
    if isinstance(size, int):
        if (known := _WAVES.get(key := (size, int(rows), int(columns), dtype))) is None:
            turns = np.outer(np.arange(key[1]), np.arange(key[2])) % size * (2 * np.pi / size)
            pair = np.cos(turns), np.sin(turns)
            known = _WAVES[key] = [as_tensor(np.where(abs(x) < 1e-12, 0, x), dtype) for x in pair]
        return known
    steps = ops.unsqueeze(ops.arange(0, rows), 1) * ops.arange(0, columns) % size
    angles = ops.cast(ops.arange(0, size), FLOAT64) * (2 * math.pi / as_tensor(size, FLOAT64))
    tables = [ops.unary(op, angles) for op in ("Cos", "Sin")]
    return [ops.cast(ops.where(abs(x) < 1e-12, 0, x), dtype)[steps] for x in tables]


def _turned(
    times: Callable[[Tensor, Tensor], Tensor],
    real: Tensor,
    imag: Tensor | None,
    waves: list[Tensor],
) -> list[Tensor]:
    """The parts of a product of some kind with `cosines - 1j * sines`."""
    cosines, sines = waves
    if imag is None:
        return [times(real, cosines), 0 - times(real, sines)]
    return [times(real, cosines) + times(imag, sines), times(imag, cosines) - times(real, sines)]


def _lesser_factor(size: Int) -> Int:
    """The largest divisor that does not exceed the square root."""
    if isinstance(size, int):
        return max(n for n in range(1, math.isqrt(size) + 1) if not size % n)
    root = ops.cast(sqrt(as_tensor(size, FLOAT64)), INT64)
    candidates = ops.arange(1, root + 1)
    return ops.reduce("Max", candidates * ops.cast(size % candidates == 0, INT64))


def _in_two_steps(
    real: Tensor, imag: Tensor | None, height: Int, width: Int, count: Int
) -> list[Tensor]:
    *batch, size = real.shape

    def by_columns(x: Tensor) -> Tensor:
        return swap_axes(ops.reshape(x, [math.prod(batch), height, width]), 1, 2)

    first = _waves(height, height, height, real.dtype)
    a, b = _turned(ops.matmul, by_columns(real), None if imag is None else by_columns(imag), first)
    a, b = _turned(ops.multiply, a, b, _waves(size, width, height, real.dtype))
    kept = simplest((count + height - 1) // height)
    parts = _turned(lambda x, waves: waves @ x, a, b, _waves(width, kept, width, real.dtype))
    return [ops.reshape(part, [*batch, kept * height]) for part in parts]


def _spectrum(real: Tensor, imag: Tensor | None, size: Int, count: Int) -> list[Tensor]:
    """The first `count` terms of the forward transform along the last axis."""
    if isinstance(size, int) and size <= _ONE_PRODUCT:
        return _turned(ops.matmul, real, imag, _waves(size, size, count, real.dtype))
    height = _lesser_factor(size)
    width = simplest(size // height)
    limit = ops.where((size & size - 1) == 0, _LARGEST_FACTOR_OF_POWER, _LARGEST_FACTOR)
    pays = limit >= width
    if not isinstance(size, int):  # an element of a matrix costs a twentieth of a point of `DFT`
        pays &= width * width <= real.size * 20
    parts = control.cond(
        pays,
        lambda: _in_two_steps(real, imag, height, width, count),
        lambda: dft(real, ops.full_like(real, 0) if imag is None else imag),
    )
    first, rest = (
        ops.reshape(ops.slice_axis(part, -1, None, count), [*real.shape[:-1], count])
        for part in parts
    )
    if imag is None:  # rounding must not put these terms on the wrong side of `angle`'s cut
        rest = ops.where(ops.arange(0, count) * 2 % size == 0, 0, rest)
    return [first, rest]


def _fitted(x: Tensor, size: Int) -> Tensor:
    """Cropped, or padded with zeros."""
    x = ops.slice_axis(x, -1, None, size) if x.dims[-1] != ops.dim_of(size) else x
    missing = simplest(size - ops.length(x, -1))
    return ops.reshape(pad_axis(x, x.ndim - 1, (0, missing)), [*x.shape[:-1], size])


def _along(x: Tensor, size: Int, kind: Kind, inverse: bool) -> Tensor:
    """One transform along the last axis, not scaled. The inverse is that of the conjugate."""
    half = simplest(size // 2 + 1)
    x = _fitted(x, half if kind is Kind.TO_REAL else size)
    real, imag = complexes.real(x), complexes.imag(x) if complexes.is_complex(x) else None
    imag = -imag if inverse and imag is not None else imag
    if kind is Kind.TO_REAL:  # the terms that were left out mirror the others
        places = ops.arange(0, size)
        mirrored = ops.minimum(places, size - places)
        if imag is not None:
            signs = ops.cast(
                ops.where(places > 0, ops.unary("Sign", size - 2 * places), 0), real.dtype
            )
            imag = ops.take(imag, mirrored, -1) * signs
        return _spectrum(ops.take(real, mirrored, -1), imag, size, size)[0]
    real, imag = _spectrum(real, imag, size, half if kind is Kind.FROM_REAL else size)
    return complexes.of_parts(real, 0 - imag if inverse else imag)


def transform(
    x: Tensor,
    sizes: Sequence[Int | None],
    axes: Sequence[int],
    kind: Kind,
    inverse: bool,
    norm: str | None,
) -> Tensor:
    """As `np.fft.fftn` and its kin, in the precision of `x`. `kind` concerns the last of `axes`."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"invalid norm {norm!r}")
    if len(sizes) != len(axes):
        raise ValueError("the shape and the axes have different lengths")
    if kind is Kind.FROM_REAL and complexes.is_complex(x):
        raise Unsupported("this transform takes real numbers", "Pass the `.real` part.")
    steps = []
    for i, (size, axis) in enumerate(zip(sizes, axes), 1):
        own = kind if i == len(axes) else Kind.COMPLEX
        if size is None:
            size = ops.length(x, axis)
            size = 2 * (size - 1) if own is Kind.TO_REAL else size
        error = ValueError("an FFT needs at least one point")
        steps.append((ops.checked_size(size, as_tensor(size) > 0, error), axis, own))
    for size, axis, own in steps if kind is Kind.TO_REAL else steps[::-1]:
        x = move_axis(_along(move_axis(x, axis, -1), size, own, inverse), -1, axis)
    if norm != "ortho" and (norm == "forward") == inverse:
        return x
    count = as_tensor(math.prod(size for size, _, _ in steps), FLOAT64)
    return x / ops.cast(sqrt(count) if norm == "ortho" else count, x.dtype)


def frequencies(size: Int, spacing: Operand, onesided: bool) -> Tensor:
    """The frequency of each term, in float64."""
    places = ops.arange(0, size // 2 + 1 if onesided else size)
    if not onesided:
        places = ops.where(2 * places < size, places, places - size)
    return ops.cast(places, FLOAT64) / (as_tensor(spacing, FLOAT64) * size)
