"""The discrete Fourier transform.

A short one of static length is a product with constant matrices, which onnxruntime computes many
times as fast as its own `DFT`.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

from ch2o.errors import Unsupported
from ch2o.graph.builder import Table
from ch2o.graph.ir import FLOAT64
from ch2o.tensor import complexes, ops
from ch2o.tensor.arrangement import move_axis
from ch2o.tensor.core import Int, Operand, Tensor, as_tensor
from ch2o.tensor.elementary import sqrt
from ch2o.tensor.windows import pad_axis, simplest

import numpy as np

_LARGEST_MATRIX = 1024  # points; the two matrices of a real float32 transform then take 4 MB
_WAVES = Table[tuple[int, int, np.dtype], list[Tensor]]()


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


def _waves(size: int, count: int, dtype: np.dtype) -> list[Tensor]:
    """The cosines and the sines of the first `count` frequencies, as columns."""
    if (known := _WAVES.get((size, count, dtype))) is None:
        steps = np.outer(np.arange(size), np.arange(count)) % size
        tables = np.cos(steps * (2 * np.pi / size)), np.sin(steps * (2 * np.pi / size))
        # The zeros are made exact, so that what should be real is.
        known = [as_tensor(np.where(abs(each) < 1e-12, 0, each), dtype) for each in tables]
        _WAVES[size, count, dtype] = known
    return known


def _spectrum(real: Tensor, imag: Tensor | None, size: Int, count: Int) -> tuple[Tensor, Tensor]:
    """The first `count` terms of the forward transform along the last axis."""
    if isinstance(size, int) and size <= _LARGEST_MATRIX:
        cosines, sines = _waves(size, int(count), real.dtype)
        if imag is None:
            return real @ cosines, 0 - real @ sines
        return real @ cosines + imag @ sines, imag @ cosines - real @ sines
    parts = dft(real, ops.full_like(real, 0) if imag is None else imag)
    real, rest = (_fitted(part, count) for part in parts)
    if imag is None:  # rounding must not put these terms on the wrong side of `angle`'s cut
        rest = ops.where(ops.arange(0, count) * 2 % size == 0, 0, rest)
    return real, rest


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
