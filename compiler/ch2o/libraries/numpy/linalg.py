"""Products of arrays, norms and `np.linalg`."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.numpy.arguments import VALUE_BASED, array, axes_of, ensure, to_rank
from ch2o.libraries.numpy.creation import diagonal, eye
from ch2o.libraries.numpy.promotion import inexact, native, native_dtype
from ch2o.libraries.numpy.reductions import amax, amin, sum_
from ch2o.libraries.numpy.rules import array_rule, available, both, rule
from ch2o.libraries.numpy.ufuncs import apply
from ch2o.pyvalue import PyValue
from ch2o.tensor import (
    ArrayLike,
    Axes,
    Axis,
    DType,
    Flag,
    Int,
    Tensor,
    complexes,
    contraction,
    decompositions,
    linalg,
    ops,
    static,
)
from ch2o.tensor.arrangement import flatten, move_axis
from ch2o.tensor.elementary import sqrt

import numpy as np

_EMPTY_HAS_NORM = np.lib.NumpyVersion(np.__version__) >= "2.3.0"


@rule(*both("dot"))
def dot(a: ArrayLike, b: ArrayLike) -> Tensor:
    x, y = array(a), array(b)
    if not x.ndim or not y.ndim:
        return apply(np.multiply, x, y, typed_as=np.dot)
    return x @ y if y.ndim <= 2 else contraction.tensordot(x, y, (-1, -2))


@rule(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    return complexes.conjugate(flatten(array(a))) @ flatten(array(b))


@rule(np.inner)
def inner(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    x, y = array(a), array(b)
    return contraction.tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else dot(x, y)


@rule(np.outer)
def outer(a: ArrayLike, b: ArrayLike) -> Tensor:
    return apply(np.multiply, ops.unsqueeze(flatten(array(a)), 1), flatten(array(b)))


@rule(*available("vecdot"))
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    x, y = move_axis(array(x1), axis, -1), move_axis(array(x2), axis, -1)
    return ops.squeeze(ops.unsqueeze(x, -2) @ ops.unsqueeze(y, -1), (-2, -1))


@rule(*available("matvec"))
def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    matrix, vector = array(x1), array(x2)
    native(np.matvec, matrix, vector)  # raises if either has too few axes
    return ops.squeeze(matrix @ ops.unsqueeze(vector, -1), -1)


@array_rule(np.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, axes: Axis | Sequence[Axes] = 2) -> Tensor:
    return contraction.tensordot(array(a), array(b), axes)


def _einsum_memory(*operands: ArrayLike, **options: object) -> Memory:
    return Memory.MAYBE_SHARED_ANY_LAYOUT if len(operands) < 3 else Memory.FRESH_ANY_LAYOUT


@rule(np.einsum, memory=_einsum_memory)
def einsum(*operands: PyValue, dtype: DType | None = None, optimize: object = False) -> Tensor:
    is_array = [i > 0 for i in range(len(operands))]
    if not isinstance(operands[0], str):
        is_array = [i % 2 == 0 and i + 1 < len(operands) for i in range(len(operands))]
    return contraction.einsum(*(array(x, dtype) if a else x for x, a in zip(operands, is_array)))


@rule(np.kron)
def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    ndim = max(array(a).ndim, array(b).ndim)
    x, y = to_rank(array(a), ndim), to_rank(array(b), ndim)
    spread = ops.unsqueeze(x, range(1, 2 * ndim, 2)), ops.unsqueeze(y, range(0, 2 * ndim, 2))
    return ops.reshape(apply(np.multiply, *spread), [m * n for m, n in zip(x.shape, y.shape)])


@array_rule(np.cross)
def cross(a: ArrayLike, b: ArrayLike, *, axis: int = -1) -> Tensor:
    x, y = (move_axis(each, axis, -1) for each in ops.promote(array(a), array(b)))
    sizes = [static(ops.length(each, -1), "the length of a vector to cross") for each in (x, y)]
    native(np.cross, *(np.ones(size, x.dtype) for size in sizes))
    x, y = (ops.pad(v, [(0, 0)] * (v.ndim - 1) + [(0, 3 - n)]) for v, n in zip((x, y), sizes))
    product = x[..., [1, 2, 0]] * y[..., [2, 0, 1]] - x[..., [2, 0, 1]] * y[..., [1, 2, 0]]
    return product[..., 2] if sizes == [2, 2] else move_axis(product, -1, axis)


@rule(*both("trace"))
def trace(
    a: ArrayLike, offset: Int = 0, axis1: int = 0, axis2: int = 1, dtype: DType | None = None
) -> Tensor:
    return sum_(diagonal(a, offset, axis1, axis2), -1, dtype)


@rule(np.linalg.norm)
def norm(
    x: ArrayLike, ord: float | str | Tensor | None = None, axis: Axes = None, keepdims: Flag = False
) -> Tensor:
    y, order = inexact(array(x)), static(ord, "the order of a norm")
    y = complexes.magnitude(y) if complexes.is_complex(y) else y
    native(np.linalg.norm, ops.cast(y, FLOAT64), ord=order, axis=axis)
    axes = axes_of(axis, y.ndim)
    if order in (None, "fro", "f") or (order == 2 and len(axes) == 1):
        return sqrt(sum_(y * y, axes, keepdims=keepdims))
    if len(axes) == 1:
        return _vector_norm(abs(y), order, axes[0], keepdims)
    if order in (2, -2, "nuc"):
        if complexes.is_complex(array(x)):
            raise Unsupported("this norm of a complex matrix", "Use the Frobenius norm.")
        result = decompositions.spectral_norm(move_axis(matrices(x), axes, (-2, -1)), order)
        return ops.unsqueeze(result, axes) if keepdims else result
    summed, compared = axes if abs(order) == 1 else axes[::-1]
    sums = sum_(abs(y), summed, keepdims=True)
    result = _vector_norm(sums, math.copysign(math.inf, order), compared, True)
    return result if keepdims else ops.squeeze(result, axes)


def _vector_norm(sizes: Tensor, order: float, axis: Axes, keepdims: Flag) -> Tensor:
    if order == math.inf:
        return amax(sizes, axis, keepdims=keepdims, initial=0 if _EMPTY_HAS_NORM else None)
    if order == -math.inf:
        return amin(sizes, axis, keepdims=keepdims)
    if order == 0:
        return sum_(sizes != 0, axis, sizes.dtype, keepdims=keepdims)
    if order == 1:
        return sum_(sizes, axis, keepdims=keepdims)
    return sum_(sizes ** float(order), axis, keepdims=keepdims) ** (1 / float(order))


@rule(*available("vector_norm", module=np.linalg))
def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: Flag = False, ord: float | Tensor = 2
) -> Tensor:
    y = inexact(array(x))
    return _vector_norm(abs(y), static(ord), axis, keepdims)


def matrices(a: ArrayLike) -> Tensor:
    x = array(a)
    return ops.cast(x, native_dtype(np.linalg.inv, x))


rule(np.linalg.inv)(lambda a: linalg.inv(matrices(a)))
rule(np.linalg.det)(lambda a: linalg.det(matrices(a)))
rule(np.linalg.cholesky)(lambda a: linalg.cholesky(matrices(a)))


@rule(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    x, y = array(a), array(b)
    dtype = native_dtype(np.linalg.solve, x, y)
    x, y = ops.cast(x, dtype), ops.cast(y, dtype)
    if y.ndim == (x.ndim - 1 if VALUE_BASED else 1):  # NumPy 1 takes a stack of vectors
        return ops.squeeze(linalg.solve(x, ops.unsqueeze(y, -1)), -1)
    return linalg.solve(x, y)


@rule(np.linalg.matrix_power, memory=Memory.MAYBE_SHARED)
def matrix_power(a: ArrayLike, n: Int) -> Tensor:
    x, power = array(a), static(n, "the power of a matrix")
    native(np.linalg.matrix_power, x, n=power)
    square = x.shape[-2] == x.shape[-1]
    if power == 0:
        x = ops.broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape)
    x = ensure(x, square, np.linalg.LinAlgError("the matrix must be square"))
    x = result = linalg.inv(matrices(x)) if power < 0 else x
    for bit in bin(abs(power))[3:]:
        result = result @ result @ x if bit == "1" else result @ result
    return result


@rule(np.linalg.multi_dot)
def multi_dot(arrays: Iterable[ArrayLike]) -> Tensor:
    factors = [array(each) for each in arrays]
    native(lambda *samples: np.linalg.multi_dot(samples), *factors)
    dtype = np.result_type(*(x.dtype for x in factors))
    narrow = [x.dtype.kind != "f" and x.dtype != dtype for x in factors]
    if len(factors) > 2 and any(map(all, itertools.pairwise(narrow))):
        raise Unsupported(
            "whether these integers wrap depends on the order in which NumPy multiplies them",
            "Give the factors one dtype.",
        )
    return functools.reduce(dot, factors)
