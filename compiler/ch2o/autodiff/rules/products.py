"""Derivatives of matrix products, and of the Fourier transform."""

from __future__ import annotations

from ch2o.autodiff.rules.broadcasting import summed_to
from ch2o.autodiff.sweep import derivative
from ch2o.autodiff.terms import Outer
from ch2o.tensor import Tensor, nn, ops
from ch2o.tensor.core import as_tensor


@derivative("Gemm")
def gemm(
    g: Tensor,
    y: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    transA: int = 0,
    transB: int = 0,
) -> tuple[Tensor | Outer | None, ...]:
    gc = None if c is None else summed_to(g, c, y.dims)
    if not transA:
        return nn.gemm(g, b, trans_b=not transB), Outer((g, a) if transB else (a, g)), gc
    gb = nn.gemm(g, a, trans_a=True, trans_b=True) if transB else nn.gemm(a, g)
    return nn.gemm(b, g, trans_a=bool(transB), trans_b=True), gb, gc


def _swapped(x: Tensor) -> Tensor:
    return ops.transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


@derivative("MatMul")
def matmul(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor | Outer, ...]:
    if b.ndim == 2:
        ga = nn.gemm(g, b, trans_b=True) if a.ndim == 2 else g @ _swapped(b)
        return ga, Outer((nn.flatten(a, a.ndim - 1), nn.flatten(g, g.ndim - 1)))

    # A vector is a matrix of one row on the left, and of one column on the right.
    left = ops.unsqueeze(a, 0) if a.ndim == 1 else a
    right = ops.unsqueeze(b, 1) if b.ndim == 1 else b
    g = ops.unsqueeze(g, -1) if b.ndim == 1 else g
    g = ops.unsqueeze(g, -2) if a.ndim == 1 else g
    batch = y.dims[: g.ndim - 2]
    ga = summed_to(g @ _swapped(right), left, batch + left.dims[-2:])
    gb = summed_to(_swapped(left) @ g, right, batch + right.dims[-2:])
    return ops.squeeze(ga, 0) if a.ndim == 1 else ga, ops.squeeze(gb, 1) if b.ndim == 1 else gb


@derivative("DFT")
def dft(g: Tensor, y: Tensor, x: Tensor, inverse: int = 0) -> Tensor:
    if x.dims[-1] != 2:
        raise NotImplementedError("its operand is not complex")
    size = as_tensor(ops.length(x, 1), x.dtype)
    return ops.unary("DFT", g / size if inverse else g * size, inverse=1 - inverse)
