"""Complex tensors. `backend/complexes.py` turns each into two real ones before export."""

from __future__ import annotations

import math

from ch2o.graph import sizes
from ch2o.graph.ir import COMPLEX64, FLOAT32, FLOAT64, Type
from ch2o.tensor import ops
from ch2o.tensor.core import Tensor, as_tensor, node
from ch2o.tensor.elementary import arctan2, sqrt

import numpy as np


def is_complex(x: object) -> bool:
    return x.dtype.kind == "c" if isinstance(x, Tensor) else isinstance(x, complex | np.complex64)


def part_dtype(dtype: np.dtype) -> np.dtype:
    return FLOAT32 if dtype == COMPLEX64 else FLOAT64


def of_parts(real: Tensor, imag: Tensor) -> Tensor:
    """From float32 or float64 parts, which broadcast."""
    if real.dims != imag.dims:
        real = ops.broadcast_to(real, imag.shape)
        imag = ops.broadcast_to(imag, real.shape)
    dtype = np.promote_types(real.dtype, COMPLEX64)
    return node("Complex", [real, imag], Type(dtype, sizes.broadcast(real.dims, imag.dims)))


def _part(op: str, z: Tensor) -> Tensor:
    if z.const is not None:
        return as_tensor(np.array(z.const.real if op == "Real" else z.const.imag))
    return node(op, [z], Type(part_dtype(z.dtype), z.dims))


def real(z: Tensor) -> Tensor:
    return _part("Real", z) if is_complex(z) else z


def imag(z: Tensor) -> Tensor:
    return _part("Imag", z) if is_complex(z) else ops.full_like(z, 0)


def conjugate(z: Tensor) -> Tensor:
    return of_parts(real(z), -imag(z)) if is_complex(z) else z


def hypot(a: Tensor, b: Tensor) -> Tensor:
    """No square overflows or vanishes: float32 is squared in float64, and float64 is scaled."""
    if a.dtype == FLOAT32:
        x, y = ops.cast(a, FLOAT64), ops.cast(b, FLOAT64)
        return ops.cast(sqrt(x * x + y * y), FLOAT32)
    scale = ops.stop_gradient(ops.clip(ops.maximum(abs(a), abs(b)), 1e-300, 1e300))
    x, y = a / scale, b / scale
    return scale * sqrt(x * x + y * y)


def magnitude(z: Tensor) -> Tensor:
    return hypot(real(z), imag(z)) if is_complex(z) else abs(z)


def angle(z: Tensor) -> Tensor:
    return arctan2(imag(z), real(z))


def polar(size: Tensor, angle: Tensor) -> Tensor:
    return of_parts(size * ops.unary("Cos", angle), size * ops.unary("Sin", angle))


def is_nan(z: Tensor) -> Tensor:
    return ops.unary("IsNaN", real(z)) | ops.unary("IsNaN", imag(z))


def is_inf(z: Tensor) -> Tensor:
    return (abs(real(z)) == math.inf) | (abs(imag(z)) == math.inf)


def is_finite(z: Tensor) -> Tensor:
    return (abs(real(z)) < math.inf) & (abs(imag(z)) < math.inf)
