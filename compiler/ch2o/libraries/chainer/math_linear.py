"""Matrix products, decompositions and Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.errors import ShapeMismatch
from ch2o.graph.ir import INT64
from ch2o.interpreter.registry import Memory, replacement
from ch2o.libraries.chainer.arguments import (
    expect_floats,
    expect_one_shape,
    expect_rank,
    float_rule,
)
from ch2o.libraries.chainer.rules import rule
from ch2o.pyvalue import PyValue
from ch2o.tensor import (
    Int,
    Tensor,
    contraction,
    fourier,
    linalg,
    ops,
)
from ch2o.tensor.arrangement import Parts, swap_axes
from ch2o.tensor.statistics import unless_empty

import chainer.functions as F
from chainer.utils import CooMatrix


def _transposed(x: Tensor, wanted: bool = True) -> Tensor:
    return swap_axes(x, -1, -2) if x.ndim > 1 and wanted else x


@rule(F.matmul)
def matmul(a: Tensor, b: Tensor, transa: bool = False, transb: bool = False) -> Tensor:
    expect_floats(a)
    expect_floats(b)
    return _transposed(a, transa) @ _transposed(b, transb)


@float_rule(F.batch_matmul, operands=2)
def batch_matmul(a: Tensor, b: Tensor, transa: bool = False, transb: bool = False) -> Tensor:
    if not {a.ndim, b.ndim} <= {2, 3}:
        raise ShapeMismatch(f"{a.value.type} and {b.value.type} must have rank 2 or 3")
    a, b = (ops.unsqueeze(x, range(x.ndim, 3)) for x in (a, b))
    error = ValueError("F.batch_matmul cannot take an empty batch")
    return matmul(a, unless_empty(b, a, 0, error), transa, transb)


@rule(F.tensordot)
def tensordot(a: Tensor, b: Tensor, axes: Int | Sequence[Int | Sequence[Int]] = 2) -> Tensor:
    expect_floats(a)
    expect_floats(b)
    return contraction.tensordot(a, b, axes)


def _einsum_memory(*operands: object) -> Memory:
    alone = sum(isinstance(operand, Tensor) for operand in operands) == 1
    return Memory.MAYBE_SHARED if alone else Memory.FRESH


@rule(F.einsum, memory=_einsum_memory)
def einsum(*operands: object) -> Tensor:
    return contraction.einsum(*operands, stretches=False)


@float_rule(F.det)
def det(a: Tensor) -> Tensor:
    expect_rank(a, 2)
    return linalg.det(a)


@float_rule(F.batch_det)
def batch_det(a: Tensor) -> Tensor:
    expect_rank(a, 3)
    return linalg.det(a)


@float_rule(F.inv)
def inv(a: Tensor) -> Tensor:
    expect_rank(a, 2)
    return linalg.inv(a)


@float_rule(F.batch_inv)
def batch_inv(a: Tensor) -> Tensor:
    expect_rank(a, 3)
    return linalg.inv(a)


@float_rule(F.cholesky)
def cholesky(a: Tensor) -> Tensor:
    expect_rank(a, 2)
    return linalg.cholesky(a)


def _complex(x: Parts) -> tuple[Tensor, Tensor]:
    real, imag = x
    expect_floats(real, imag)
    expect_one_shape(real, imag)
    return real, imag


@rule(F.fft)
def fft(x: Parts) -> tuple[Tensor, Tensor]:
    return fourier.dft(*_complex(x))


@rule(F.ifft)
def ifft(x: Parts) -> tuple[Tensor, Tensor]:
    return fourier.dft(*_complex(x), inverse=True)


@replacement(F.sparse_matmul)
def sparse_matmul(a: PyValue, b: PyValue, transa: bool = False, transb: bool = False) -> PyValue:
    if isinstance(a, CooMatrix) == isinstance(b, CooMatrix):
        raise ValueError("F.sparse_matmul takes one CooMatrix and one dense array")
    if isinstance(a, CooMatrix):
        return _coo_product(a.data, a.row, a.col, a.shape, b, transa, transb)
    product = _coo_product(b.data, b.row, b.col, b.shape, a, not transb, not transa)
    return F.swapaxes(product, -1, -2)


def _coo_product(
    data: Tensor,
    row: Tensor,
    col: Tensor,
    shape: tuple[Int, Int],
    dense: Tensor,
    transpose_sparse: bool,
    transpose_dense: bool,
) -> Tensor:
    """Each entry adds a multiple of a row of `dense` to a row of the result."""
    expect_rank(dense, data.ndim + 1)
    data, dense = ops.promote(data, _transposed(dense, transpose_dense))
    height, inner = shape[::-1] if transpose_sparse else shape
    if transpose_sparse:
        row, col = col, row
    *batch, _, width = dense.shape
    dense = ops.reshape(dense, [*batch, inner, width])
    if batch:  # its members are padded with entries at -1
        entries = ops.transpose(ops.nonzero(row >= 0))
        members = ops.take(entries, 0, 1)
        data, row, col = (ops.gather_nd(each, entries) for each in (data, row, col))
        targets, sources = (ops.stack([members, ops.cast(i, INT64)], 1) for i in (row, col))
    else:
        targets, sources = (
            ops.unsqueeze(ops.where(i < 0, n, i), 1) for i, n in ((row, height), (col, inner))
        )
    terms = ops.unsqueeze(data, 1) * ops.gather_nd(dense, sources)
    return ops.scatter_nd(ops.full([*batch, height, width], 0, data.dtype), targets, terms, "add")


rule(_coo_product)(_coo_product)
