"""Result dtypes, found by running the installed NumPy on tiny samples."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeGuard

from ch2o.libraries.numpy.arguments import VALUE_BASED, array, dtype_of, ensure, is_foreign
from ch2o.process import quiet
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, ArrayLike, Flag, Tensor, static
from ch2o.tensor.core import symbolic
from ch2o.tensor.static import example_size

import numpy as np

PlainNumber: TypeAlias = int | float
NativeFunction: TypeAlias = Callable[..., object]  # one of NumPy's own, to be called on samples

# The last value of each range within which NumPy 1 promotes a scalar in one way.
_INTEGER_LIMITS = [
    *(-(2**bits) - 1 for bits in (31, 15, 7)),
    -1,
    *(2**bits - 1 for bits in (7, 8, 15, 16, 31, 32, 63)),
]
_FLOAT_BOUNDS = [65000, 3.4e38]  # the first magnitude beyond each


def operand(value: ArrayLike) -> Tensor | int | float:
    """A number or a tensor. Python numbers stay such, as they promote weakly."""
    if isinstance(value, Tensor) and not is_foreign(value):
        return static(value) if value.const is not None and value.kind is PYTHON else value
    if isinstance(value, np.generic):
        return array(value).of_kind(SCALAR)
    return value if isinstance(value, int | float | complex) else array(value)


def sample(x: object, number: PlainNumber = 1) -> PyValue:
    """A tiny stand-in for an operand, of its kind, dtype and rank."""
    if not isinstance(x, Tensor):
        return x
    if x.ndim:
        return np.ones((1,) * x.ndim, x.dtype)
    value = np.array(number if x.const is None else x.const).astype(x.dtype)
    return value.item() if x.kind is PYTHON else value[()] if x.kind is SCALAR else value


def native(function: NativeFunction, *operands: object, **options: object) -> PyValue:
    """Call NumPy on samples. It raises here for the dtypes and options that it rejects."""
    with np.errstate(all="ignore"), quiet():
        samples = list(map(sample, operands))
        try:
            return function(*samples, **options)
        except (TypeError, OverflowError, np.linalg.LinAlgError) as error:
            if any(isinstance(option, Tensor) for option in options.values()):
                raise
            # These do not depend on sizes, so the rule raises them as its own.
            raise error.with_traceback(None) from None


def native_dtype(function: NativeFunction, *operands: object, **options: object) -> np.dtype:
    result = native(function, *operands, **options)
    return dtype_of(result if isinstance(result, np.dtype) else np.asarray(result).dtype)


def resolve(
    function: NativeFunction, values: Sequence[ArrayLike]
) -> tuple[np.dtype, list[Tensor | int | float]]:
    """The dtype of a function's result, and the operands.

    Under NumPy 1, a run-time scalar fails the run if its value would give another dtype.
    """
    operands = [operand(value) for value in values]
    if not VALUE_BASED or not any(getattr(x, "ndim", 0) for x in operands):
        return native_dtype(function, *operands), operands
    varying = {i: x for i, x in enumerate(operands) if _is_varying_scalar(x)}
    typical = {i: _example(x) for i, x in varying.items()}

    def dtype_at(numbers: Mapping[int, PlainNumber]) -> np.dtype | None:
        samples = [sample(x, numbers.get(i, 1)) for i, x in enumerate(operands)]
        try:
            return native_dtype(function, *samples)
        except (TypeError, ValueError):
            return None

    dtype = dtype_at(typical) or native_dtype(function, *operands)
    for i, x in varying.items():
        limits = _limits(x.dtype)
        holds = [dtype_at({**typical, i: limit}) == dtype for limit in limits]
        start = bisect.bisect_left(limits, typical[i])
        error = ValueError(f"NumPy 1 does not give {dtype} for a scalar of this value")
        operands[i] = ensure(x, _within(x, limits, holds, start), error)
    return dtype, operands


def _is_varying_scalar(x: object) -> TypeGuard[Tensor]:
    return isinstance(x, Tensor) and not x.ndim and x.const is None and x.dtype.kind not in "bc"


def _limits(dtype: np.dtype) -> list[PlainNumber]:
    if dtype.kind == "f":
        most = np.finfo(dtype).max
        inner = [np.nextafter(dtype.type(b), -most) for b in _FLOAT_BOUNDS if b < most]
        return list(map(float, [*inner, most]))
    info = np.iinfo(dtype)
    return [limit for limit in _INTEGER_LIMITS if info.min <= limit < info.max] + [info.max]


def _within(x: Tensor, limits: list[PlainNumber], holds: list[bool], start: int) -> Flag:
    """Whether `x` is in the run of ranges that hold, around the range `start`."""
    first = start - [*holds[:start][::-1], False].index(False)
    last = start + [*holds[start + 1 :], False].index(False)
    size = abs(x) if x.dtype.kind == "f" else x
    inside: Flag = True if first == 0 else size > limits[first - 1]
    if last < len(limits) - 1:
        beyond = size > limits[last]
        inside &= ~(beyond & (size < math.inf) if x.dtype.kind == "f" else beyond)
    return inside


def _example(x: Tensor) -> int:
    """An integer's value for the example inputs, if sizes and arguments give it, or else 1."""
    value = example_size(symbolic(x)) if x.dtype == np.int64 else None
    return 1 if value is None else value


def common(*values: ArrayLike) -> list[Tensor]:
    """The operands, in the dtype that `np.result_type` gives."""
    dtype, operands = resolve(np.result_type, values)
    return [array(x, dtype) for x in operands]


def inexact(x: Tensor) -> Tensor:
    return x if x.dtype.kind in "fc" else array(x, np.float64)
