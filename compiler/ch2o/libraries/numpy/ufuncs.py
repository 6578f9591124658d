"""Calls of ufuncs: promotion, and then the function itself."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TypeAlias

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, FLOAT32, FLOAT64, INT64
from ch2o.libraries.numpy import arithmetic, transcendental
from ch2o.libraries.numpy.arguments import array, dtype_of
from ch2o.libraries.numpy.promotion import NativeFunction, native_dtype, operand, resolve
from ch2o.libraries.numpy.rules import rule
from ch2o.tensor import ArrayLike, DType, Tensor, complexes, ops
from ch2o.tensor.core import as_tensor

import numpy as np

Comparer: TypeAlias = Callable[[Tensor, Tensor], Tensor]
COMPARISONS: dict[np.ufunc, Comparer] = {
    np.equal: operator.eq,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.not_equal: operator.ne,
}
_IN_FLOAT32 = {*transcendental.FUNCTIONS, np.floor_divide, np.remainder}  # when given float16
_FUNCTIONS = {**arithmetic.FUNCTIONS, **transcendental.FUNCTIONS}
ON_COMPLEX: dict[np.ufunc, Callable[..., Tensor]] = {
    **{
        vars(np)[name]: _FUNCTIONS[vars(np)[name]]
        for name in """add subtract multiply divide negative positive square reciprocal power exp
        log sqrt sin cos""".split()
    },
    np.absolute: complexes.magnitude,
    np.conjugate: complexes.conjugate,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.isfinite: complexes.is_finite,
    np.isinf: complexes.is_inf,
    np.isnan: complexes.is_nan,
}


def apply(ufunc: np.ufunc, *values: ArrayLike, typed_as: NativeFunction | None = None) -> Tensor:
    """`ufunc(*values)`, in the dtype of `typed_as(*values)` if that is given."""
    if any(complexes.is_complex(operand(value)) for value in values):
        return _of_complex(ufunc, values, typed_as)
    if ufunc in COMPARISONS:
        return _compare(COMPARISONS[ufunc], *map(operand, values))
    if ufunc in transcendental.PREDICATES:
        return transcendental.PREDICATES[ufunc](*map(array, values))
    if ufunc not in _FUNCTIONS:
        raise Unsupported(f"the ufunc `{ufunc.__name__}` is not supported here")
    typed = typed_as or ufunc
    if ufunc is np.power:  # a negative power of integers raises only if there are any
        typed = functools.partial(_without_elements, typed)
    dtype, operands = resolve(typed, values)
    tensors = [array(x, dtype) for x in operands]
    if dtype == np.float16 and ufunc in _IN_FLOAT32:
        tensors = [ops.cast(x, FLOAT32) for x in tensors]
    return ops.cast(_FUNCTIONS[ufunc](*tensors), dtype)


def _without_elements(function: NativeFunction, *samples: object) -> object:
    return function(*(x[:0] if isinstance(x, np.ndarray) and x.ndim else x for x in samples))


def _of_complex(
    ufunc: np.ufunc, values: tuple[ArrayLike, ...], typed_as: NativeFunction | None
) -> Tensor:
    if ufunc not in ON_COMPLEX:
        raise Unsupported(f"`{ufunc.__name__}` cannot be compiled for complex numbers")
    dtype, operands = resolve(typed_as or ufunc, values)
    working = dtype if dtype.kind == "c" else resolve(np.result_type, values)[0]
    return ops.cast(ON_COMPLEX[ufunc](*(array(x, working) for x in operands)), dtype)


def _compare(compare: Comparer, a: Tensor | float, b: Tensor | float) -> Tensor:
    if any(isinstance(x, float) or isinstance(x, Tensor) and x.dtype.kind == "f" for x in (a, b)):
        dtype = native_dtype(np.result_type, a, b)
        return compare(array(a, dtype), array(b, dtype))

    # Integers compare by value, whatever their dtypes.
    x, y = _integers(a, b), _integers(b, a)
    if np.result_type(x.dtype, y.dtype) != FLOAT64:
        return compare(x, y)
    negative = (x if x.dtype.kind == "i" else y) < 0
    if_negative = compare(*(as_tensor(-(each.dtype.kind == "i")) for each in (x, y)))
    return ops.where(negative, if_negative, compare(array(x, np.uint64), array(y, np.uint64)))


def _integers(x: Tensor | float, other: Tensor | float) -> Tensor:
    if isinstance(x, Tensor):
        return array(x)
    if isinstance(other, Tensor) and other.dtype != BOOL:
        if np.iinfo(other.dtype).min <= x <= np.iinfo(other.dtype).max:
            return array(x, other.dtype)
    return array(x)


def _define(ufunc: np.ufunc) -> None:
    @rule(ufunc)
    def call(*values: ArrayLike, dtype: DType | None = None, casting: str = "same_kind") -> Tensor:
        if len(values) != ufunc.nin:
            raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands")
        options = {} if dtype is None else {"dtype": dtype_of(dtype)}
        typed_as = functools.partial(ufunc, casting=casting, **options)
        return apply(ufunc, *values, typed_as=typed_as)


for _ufunc in (*_FUNCTIONS, *COMPARISONS, *transcendental.PREDICATES):
    _define(_ufunc)


@rule(np.divmod)
def divide_with_remainder(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Tensor, Tensor]:
    return apply(np.floor_divide, x1, x2), apply(np.remainder, x1, x2)


@rule(np.modf)
def modf(x: ArrayLike, /) -> tuple[Tensor, Tensor]:
    value = array(x, native_dtype(np.rint, operand(x)))
    whole = apply(np.trunc, value)
    return ops.where(transcendental.is_inf(value), 0, value - whole), whole


@rule(np.ldexp)
def ldexp(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    dtype, (x, exponent) = resolve(np.ldexp, [x1, x2])
    bits = ops.clip(array(exponent, INT64), -3000, 3000)
    third = bits // 3  # so that no factor overflows
    result = array(array(x, dtype), FLOAT64)
    for part in (third, third, bits - 2 * third):
        result = result * 2 ** ops.cast(part, FLOAT64)
    return ops.cast(result, dtype)


@rule(np.matmul)
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    return array(x1) @ array(x2)
