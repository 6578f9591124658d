"""Products of matrices, linear algebra, and distances."""

from __future__ import annotations

import math

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL
from ch2o.interpreter.registry import Memory
from ch2o.interpreter.state.signals import holds
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.torch.arranging import roll
from ch2o.libraries.torch.creation import eye, offsets
from ch2o.libraries.torch.elementwise import add, scaled
from ch2o.libraries.torch.reductions import p_norm
from ch2o.libraries.torch.rules import operator, python_operator, sampled
from ch2o.libraries.torch.shapes import broadcast_together
from ch2o.libraries.torch.values import (
    Number,
    expect,
    expect_floats,
    expect_rank,
    expect_same_dtype,
    expect_shape,
    is_known,
    promoted,
)
from ch2o.tensor import Int, Tensor, TensorList, contraction, control, linalg, nn, ops, static
from ch2o.tensor.arrangement import Parts, diagonal, swap_axes
from ch2o.tensor.assembly import broadcast_exactly
from ch2o.tensor.core import as_tensor
from ch2o.tensor.elementary import log, sqrt

import numpy as np

_ANY_LAYOUT = Memory.FRESH_ANY_LAYOUT


@operator("matmul", "linalg_matmul")
def matmul(x: Tensor, other: Tensor) -> Tensor:
    expect_same_dtype(x, other)
    expect(x.dtype != BOOL, "matrix products are not implemented for bools")
    return x @ other


python_operator("matmul", "matmul")


def _of_ranks(a: Tensor, b: Tensor, ranks: tuple[int, int]) -> Tensor:
    """Unlike `matmul`, these do not broadcast."""
    expect_rank(a, ranks[0])
    expect_rank(b, ranks[1])
    if a.ndim == 3:
        expect(ops.length(a, 0) == ops.length(b, 0), "the batches have different sizes")
    return matmul(a, b)


operator("mm")(lambda x, mat2: _of_ranks(x, mat2, (2, 2)))
operator("bmm")(lambda x, mat2: _of_ranks(x, mat2, (3, 3)))
operator("mv")(lambda x, vec: _of_ranks(x, vec, (2, 1)))
operator("dot")(lambda x, tensor: _of_ranks(x, tensor, (1, 1)))
operator("vdot")(lambda x, other: _of_ranks(x, other, (1, 1)))


@operator("outer", "ger")
def outer(x: Tensor, vec2: Tensor) -> Tensor:
    expect_rank(x, 1)
    expect_rank(vec2, 1)
    a, b = promoted(ops.unsqueeze(x, 1), vec2)
    return a & b if a.dtype == BOOL else a * b


def _added(x: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    """With a `beta` of 0, even a NaN in `x` is left out."""
    expect_same_dtype(x, product)
    term = scaled(broadcast_exactly(x, product.shape), beta)
    return add(
        ops.where(as_tensor(beta) == 0, as_tensor(0, x.dtype), term), product, as_tensor(alpha)
    )


@operator("addmm")
def addmm(x: Tensor, mat1: Tensor, mat2: Tensor, beta: Number, alpha: Number) -> Tensor:
    if x.dims == mat2.dims[1:] and x.dtype.kind == "f" and is_known(beta, 1) and is_known(alpha, 1):
        expect_same_dtype(x, mat1, mat2)
        return nn.gemm(mat1, mat2, x)
    return _added(x, _of_ranks(mat1, mat2, (2, 2)), beta, alpha)


@operator("addmv")
def addmv(x: Tensor, mat: Tensor, vec: Tensor, beta: Number, alpha: Number) -> Tensor:
    return _added(x, _of_ranks(mat, vec, (2, 1)), beta, alpha)


@operator("addr")
def addr(x: Tensor, vec1: Tensor, vec2: Tensor, beta: Number, alpha: Number) -> Tensor:
    x, product = promoted(x, outer(vec1, vec2))
    return _added(x, product, beta, alpha)


@operator("baddbmm")
def baddbmm(x: Tensor, batch1: Tensor, batch2: Tensor, beta: Number, alpha: Number) -> Tensor:
    return _added(x, _of_ranks(batch1, batch2, (3, 3)), beta, alpha)


@operator("addbmm")
def addbmm(x: Tensor, batch1: Tensor, batch2: Tensor, beta: Number, alpha: Number) -> Tensor:
    return _added(x, ops.reduce("Sum", _of_ranks(batch1, batch2, (3, 3)), 0), beta, alpha)


@operator("linear", memory=Memory.FRESH_CONTIGUOUS)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    expect_same_dtype(x, weight, bias)
    expect_rank(weight, 1, 2)
    is_usual = weight.ndim == 2 and (bias is None or bias.dims == weight.dims[:1])
    if x.ndim == 2 and is_usual and x.dtype.kind == "f":
        return nn.gemm(x, weight, bias, trans_b=True)
    y = matmul(x, ops.transpose(weight))
    return y if bias is None else y + (bias if is_usual else broadcast_exactly(bias, y.shape))


@operator("bilinear")
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    expect_same_dtype(input1, input2, weight, bias)
    expect_shape(input2, [*input1.shape[:-1], ops.length(weight, 2)])
    y = contraction.einsum("...i,oij,...j->...o", input1, weight, input2, stretches=False)
    return y if bias is None else y + bias


def _einsum_memory(equation: str, tensors: Parts) -> Memory:
    return Memory.MAYBE_SHARED_ANY_LAYOUT if len(tensors) == 1 else _ANY_LAYOUT


@operator("einsum", memory=_einsum_memory)
def einsum(equation: str, tensors: Parts) -> Tensor:
    """Unlike NumPy, PyTorch sums over an ellipsis that the output leaves out."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    operands = promoted(*tensors)
    if arrow and "..." in inputs and "..." not in output:
        y = contraction.einsum(f"{inputs}->...{output}", *operands)
        return ops.reduce("Sum", y, range(y.ndim - len(output)))
    y = contraction.einsum(equation, *operands)
    # A sum that is no product of matrices is taken as `sum` takes it.
    if y.dtype.kind not in "fc" and y.dtype != np.int64 or len({x.dtype for x in tensors}) > 1:
        raise Unsupported("`einsum` of mixed dtypes or narrow integers", "Convert the operands.")
    return y


@operator("tensordot")
def tensordot(x: Tensor, other: Tensor, dims_self: list[int], dims_other: list[int]) -> Tensor:
    expect_same_dtype(x, other)
    for a, b in zip(dims_self, dims_other, strict=True):  # an axis of size 1 is broadcast
        x, other = _stretched(x, a, ops.length(other, b)), _stretched(other, b, ops.length(x, a))
    return contraction.tensordot(x, other, (dims_self, dims_other))


def _stretched(x: Tensor, dim: int, size: Int) -> Tensor:
    return ops.broadcast_to(x, [size, *[1] * (x.ndim - ops.normalize_axis(dim, x.ndim) - 1)])


@operator("inner")
def inner(x: Tensor, other: Tensor) -> Tensor:
    if not x.ndim or not other.ndim:
        return ops.multiply(*promoted(x, other))
    expect_same_dtype(x, other)
    return contraction.tensordot(x, other, ([-1], [-1]))


@operator("linalg_vecdot")
def vecdot(x: Tensor, y: Tensor, dim: int) -> Tensor:
    expect_floats(x, y)
    return ops.reduce("Sum", x * y, dim)


@operator("linalg_multi_dot", "chain_matmul")
def multi_dot(tensors: Parts) -> Tensor:
    first, *others = tensors
    for each in others:
        first = matmul(first, each)
    return first


@operator("cross", "linalg_cross")
def cross(x: Tensor, other: Tensor, dim: int | None) -> Tensor:
    expect_same_dtype(x, other)
    expect_rank(other, x.ndim)
    if dim is None:
        dim = next((axis for axis, size in enumerate(x.shape) if holds(size == 3)), 0)
    expect(
        (as_tensor(ops.length(x, dim)) == 3) & (ops.length(other, dim) == 3), "expected length 3"
    )
    return roll(x * roll(other, [-1], [dim]) - roll(x, [-1], [dim]) * other, [-1], [dim])


@sampled("trace")
def trace(x: Tensor, result: np.dtype) -> Tensor:
    return ops.reduce("Sum", ops.cast(diagonal(x), result))


@operator("_grouped_mm")
def grouped_mm(x: Tensor, mat2: Tensor, offs: Tensor | None) -> Tensor:
    """Each run of rows, up to its offset, times its own matrix. Rows past the last are zeros."""
    expect_floats(x, mat2)
    if offs is None or (x.ndim, mat2.ndim) != (2, 3):
        raise Unsupported("this form of `grouped_mm`", "Give it rows, offsets and a stack.")
    ends = ops.cast(offs, np.int64)
    starts = ops.pad(ends, [(1, 0)])

    def group(i: Tensor) -> Tensor:
        rows = ops.slice_axis(x, 0, starts[i], ends[i])
        shape = [0, ops.length(mat2, 2)]
        (y,) = control.cond(
            ends[i] > starts[i], lambda: [rows @ mat2[i]], lambda: [ops.full(shape, 0, x.dtype)]
        )
        return y

    y = TensorList.generate(ops.length(mat2, 0), group).concat()
    y = ops.pad(y, [(0, ops.length(x, 0) - ops.length(y, 0)), (0, 0)])
    return ops.reshape(y, [ops.length(x, 0), ops.length(mat2, 2)])


# Linear algebra


@operator("linalg_inv", "inverse", memory=_ANY_LAYOUT)
def inverse(x: Tensor) -> Tensor:
    expect_floats(x)
    return linalg.inv(x)


@operator("linalg_det", "det")
def determinant(x: Tensor) -> Tensor:
    expect_floats(x)
    return linalg.det(x)


@operator("logdet")
def log_determinant(x: Tensor) -> Tensor:
    expect_floats(x)
    return ops.cast(log(linalg.det(ops.cast(x, np.float64))), x.dtype)


@operator("linalg_solve", memory=_ANY_LAYOUT)
def solve(a: Tensor, B: Tensor, left: bool) -> Tensor:  # noqa: N803
    expect_floats(a, B)
    if not left:
        return swap_axes(solve(swap_axes(a, -1, -2), swap_axes(B, -1, -2), True), -1, -2)
    same = B.ndim == a.ndim - 1 and all(holds(as_tensor(m) == n) for m, n in zip(a.shape, B.shape))
    if B.ndim == 1 or same:
        return ops.squeeze(linalg.solve(a, ops.unsqueeze(B, -1)), -1)
    return linalg.solve(a, B)


@operator("linalg_solve_triangular", memory=_ANY_LAYOUT)
def solve_triangular(x: Tensor, B: Tensor, upper: bool, left: bool, unitriangular: bool) -> Tensor:  # noqa: N803
    expect_floats(x, B)
    expect(min(x.ndim, B.ndim) >= 2, "expected matrices")
    if not left:
        a, b = swap_axes(x, -1, -2), swap_axes(B, -1, -2)
        return swap_axes(solve_triangular(a, b, not upper, True, unitriangular), -1, -2)
    return linalg.solve_triangular(x, B, upper, unitriangular)


@operator("linalg_cholesky", "cholesky", memory=_ANY_LAYOUT)
def cholesky(x: Tensor, upper: bool) -> Tensor:
    expect_floats(x)
    lower = linalg.cholesky(swap_axes(x, -1, -2) if upper else x)
    expect(ops.reduce("Min", diagonal(lower, 0, -2, -1) > 0), "the input is not positive-definite")
    return swap_axes(lower, -1, -2) if upper else lower


@operator("linalg_matrix_power", "matrix_power", memory=_ANY_LAYOUT)
def matrix_power(x: Tensor, n: Int) -> Tensor:
    order, count = ops.length(x, -1), static(n, "the power")
    expect(ops.length(x, -2) == order, "expected square matrices")
    square, y = inverse(x) if count < 0 else x, None
    for bit in reversed(f"{abs(count):b}"):
        if bit == "1":
            y = square if y is None else y @ square
        square = square @ square
    return ops.broadcast_to(eye(order, order, x.dtype), x.shape) if y is None else y


# Distances


@operator("dist")
def dist(x: Tensor, other: Tensor, p: Number) -> Tensor:
    expect_floats(difference := ops.subtract(*promoted(x, other)))
    return p_norm(difference, p)


@operator("cdist")
def cdist(x1: Tensor, x2: Tensor, p: Number, compute_mode: int | None) -> Tensor:
    expect_floats(x1, x2)
    expect(ops.length(x1, -1) == ops.length(x2, -1), "X1 and X2 must have the same columns")

    def by_differences() -> list[Tensor]:
        differences = ops.unsqueeze(x1, -2) - ops.unsqueeze(x2, -3)
        if holds(p == math.inf):  # unlike a norm, this passes over NaN
            differences = ops.where(is_nan(differences), 0, differences)
        return [p_norm(differences, p, -1)]

    def by_product() -> list[Tensor]:
        a, b = x1, swap_axes(x2, -1, -2)
        squares = ops.reduce("Sum", a * a, -1, True) + ops.reduce("Sum", b * b, -2, True)
        return [sqrt(ops.maximum(squares - (a * 2) @ b, 0))]

    # PyTorch gives up the digits of small distances at the same size, unless it is told (1 or 2).
    are_many = ops.maximum(ops.length(x1, -2), ops.length(x2, -2)) > 25
    multiplies = compute_mode == 1 if compute_mode else are_many
    return control.cond(as_tensor(multiplies) & is_known(p, 2), by_product, by_differences)[0]


@operator("pdist")
def pdist(x: Tensor, p: Number) -> Tensor:
    expect_floats(x)
    expect_rank(x, 2)
    first, second = ops.nonzero(offsets(x.shape[0], x.shape[0]) > 0)
    return p_norm(ops.take(x, first, 0) - ops.take(x, second, 0), p, -1)


@operator("pairwise_distance")
def pairwise_distance(x1: Tensor, x2: Tensor, p: Number, eps: Number, keepdim: bool) -> Tensor:
    return p_norm(ops.add(*promoted(ops.subtract(*promoted(x1, x2)), eps)), p, -1, keepdim)


@operator("cosine_similarity")
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int, eps: Number) -> Tensor:
    pair = broadcast_together(promoted(x1, x2))
    expect_floats(*pair)
    a, b = (x / ops.maximum(p_norm(x, 2, dim, True), eps) for x in pair)
    return ops.reduce("Sum", a * b, dim if a.ndim else None)


@operator("renorm")
def renorm(x: Tensor, p: Number, dim: int, maxnorm: Number) -> Tensor:
    expect_floats(x)
    expect(x.ndim > 1, "input needs at least 2 dimensions")
    others = [axis for axis in range(x.ndim) if axis != ops.normalize_axis(dim, x.ndim)]
    size = p_norm(x, p, others, True)
    return x * ops.where(size > maxnorm, maxnorm / (size + 1e-7), 1)
