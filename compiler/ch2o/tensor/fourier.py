"""The discrete Fourier transform, on separate real and imaginary parts."""

from __future__ import annotations

from ch2o.graph.ir import FLOAT64
from ch2o.tensor import ops
from ch2o.tensor.core import Tensor, as_tensor


def dft(real: Tensor, imag: Tensor, inverse: bool = False) -> tuple[Tensor, Tensor]:
    """Along the last axis."""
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
