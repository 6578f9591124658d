"""Reads arguments as NumPy does: arrays, dtypes, shapes and axes."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterable, Sequence
from typing import Literal, NoReturn, TypeAlias, TypeGuard

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.state.signals import holds
from ch2o.tensor import (
    PYTHON,
    SCALAR,
    ArrayLike,
    Axes,
    Axis,
    DType,
    Int,
    Operand,
    Shape,
    Tensor,
    TensorList,
    ops,
    static,
)
from ch2o.tensor.arrangement import flatten
from ch2o.tensor.assembly import assemble
from ch2o.tensor.core import as_tensor, is_weak, listed
from ch2o.tensor.elementary import trunc

import numpy as np

# Before NumPy 2, a scalar's value decides how it promotes, and a Python int may wrap around.
VALUE_BASED = np.lib.NumpyVersion(np.__version__) < "2.0.0"
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def several(arrays: Iterable[Tensor]) -> Sequence[Tensor]:
    """The container in which a function gives several arrays."""
    return list(arrays) if VALUE_BASED else tuple(arrays)


def is_foreign(value: object) -> TypeGuard[Tensor | TensorList]:
    """Whether it holds a framework's tensors, which NumPy takes for Python objects."""
    return isinstance(value, Tensor | TensorList) and value.kind not in (PYTHON, SCALAR, np.ndarray)


def has_array_method(value: object) -> TypeGuard[Tensor | TensorList]:
    """Whether it holds tensors that have `__array__`, as PyTorch's do and Chainer's do not."""
    return is_foreign(value) and hasattr(value.kind, "__array__")


def converted(value: ArrayLike) -> ArrayLike:
    """With such tensors as arrays, for the few functions that do no more than convert them."""
    if isinstance(value, list | tuple):
        return [converted(item) for item in value]
    if not has_array_method(value):
        return value
    if isinstance(value, TensorList):
        return dataclasses.replace(value, kind=np.ndarray)
    return ops.stop_gradient(value).of_kind(np.ndarray)


def refuse_foreign(value: Tensor | TensorList) -> NoReturn:
    name = value.kind.__name__
    if hasattr(value.kind, "__array__"):
        raise Unsupported(
            f"a {name} cannot be compiled as an operand of NumPy", "Call `.numpy()` first."
        )
    raise Unsupported(
        f"NumPy takes a {name} for a Python object, not for an array",
        "Pass its `.array`, or use the framework's own function.",
    )


def dtype_of(spec: DType | None, default: DType = np.float64) -> np.dtype:
    if isinstance(spec, Tensor):
        raise TypeError("Cannot construct a dtype from an array")
    dtype = np.dtype(default if spec is None else spec)
    if dtype.char not in "?bBhHiIlLqQefdFD" or not dtype.isnative:
        raise Unsupported(f"{dtype} data cannot be in a graph", "Use bools, integers or floats.")
    return dtype


def array(value: ArrayLike, dtype: DType | None = None) -> Tensor:
    """What `np.asarray` gives."""
    dtype = None if dtype is None else dtype_of(dtype)
    return assemble(_convertible(value, dtype), dtype).of_kind(np.ndarray)


def element(value: ArrayLike, dtype: np.dtype) -> Tensor:
    """What is stored by `x[0] = value`. A NumPy scalar is checked here, as it is in a list."""
    return assemble(_convertible(value, dtype, is_item=True), dtype).of_kind(np.ndarray)


def cast_unsafely(value: ArrayLike, dtype: DType | None) -> Tensor:
    """What is stored by `np.copyto`, which checks only that a Python int is in range."""
    x = array(value)
    return array(value if is_weak(value) and x.dtype.kind != "f" else x, dtype)


def typed_by_items(value: ArrayLike, dtype: DType | None = None) -> ArrayLike:
    """A list of run-time length, or `[]` if it has no items to take a dtype and a shape from."""
    if not isinstance(value, TensorList) or is_foreign(value):
        return value
    is_alike = not value.element.shape and (dtype is not None or value.dtype == FLOAT64)
    error = ValueError("this list is empty, since the graph takes the array's type from its items")
    return value if is_alike or holds(value.length > 0, error) else []


def _convertible(value: ArrayLike, dtype: np.dtype | None, is_item: bool = False) -> ArrayLike:
    if isinstance(value, list | tuple):
        return [_convertible(item, dtype, is_item=True) for item in value]
    if is_foreign(value):
        refuse_foreign(value)
    # For a signed dtype, NumPy makes a Python int of a scalar of its own that is an item.
    as_python = (
        dtype is not None and dtype.kind == "i" and (is_item or isinstance(value, TensorList))
    )
    if isinstance(value, np.generic) and as_python:
        return float(value) if isinstance(value, np.floating) else int(value.item())
    if not isinstance(value, Tensor | TensorList) or dtype is None:
        return value
    if value.kind is not PYTHON and not (value.kind is SCALAR and as_python):
        return value
    if isinstance(value, TensorList):
        return _in_range(value.as_vector(), dtype)
    return _in_range(value, dtype) if value.const is None else value.const.item()


def _in_range(number: Tensor, dtype: np.dtype) -> Tensor:
    """Python numbers, which fail where NumPy will not make integers of them."""
    if dtype.kind not in "iu" or np.can_cast(number.dtype, dtype):
        return number
    limits = np.iinfo(INT64 if VALUE_BASED and dtype.itemsize < 8 else dtype)
    if number.dtype.kind == "f":
        wide = ops.cast(number, FLOAT64)
        fits = (trunc(wide) >= limits.min) & (wide < float(limits.max + 1))
    elif VALUE_BASED:
        return number
    else:
        own = np.iinfo(number.dtype)
        fits = (number >= max(limits.min, own.min)) & (number <= min(limits.max, own.max))
    return ensure(number, fits, OverflowError(f"a Python number is out of bounds for {dtype}"))


def ensure(x: Operand, condition: Operand, error: Exception) -> Tensor:
    """`x`, whose uses fail unless every element of `condition` is true."""
    return ops.checked(x, ops.reduce("Min", as_tensor(condition)), error)


def ensure_size(size: Int, condition: Operand, error: Exception) -> Int:
    """The same for a size, of which as much stays proven."""
    return ops.checked_size(size, ops.reduce("Min", as_tensor(condition)), error)


def integer(value: object) -> Int:
    """What `operator.index` gives."""
    if not isinstance(value, Tensor) or value.const is not None:
        return operator.index(static(value))
    if value.ndim or value.dtype.kind == "f":
        raise TypeError(f"{value!r} cannot be interpreted as an integer")
    return as_tensor(value, INT64).of_kind(PYTHON)


def natural(value: object, what: str) -> Int:
    """An integer that must not be negative, even if only the size that it gives is read."""
    count = integer(value)
    ops.require(count >= 0, ValueError(f"{what} must not be negative"))
    return count


def integers(value: object) -> list[Int]:
    """One integer or several, as in a shape."""
    return [integer(each) for each in listed(value)]


def shape_of(value: Shape) -> list[Int]:
    """The sizes of a new array."""
    return [natural(size, "a size") for size in integers(value)]


def axes_of(axis: Axes, ndim: int) -> list[int]:
    axis = static(axis, "an axis")
    if not ndim and isinstance(axis, int) and axis in (0, -1):
        return []
    return ops.normalize_axes(axis, ndim)


def along(a: ArrayLike, axis: Axis | None) -> tuple[Tensor, int]:
    """An array and one of its axes. No axis means the flattened array."""
    x = array(a)
    if axis is None or not x.ndim:
        x, axis = flatten(x), 0 if axis is None else axis
    return x, ops.normalize_axis(static(axis, "an axis"), x.ndim)


def to_rank(x: Tensor, ndim: int) -> Tensor:
    """With leading axes added, to have at least `ndim`."""
    return ops.unsqueeze(x, range(ndim - x.ndim))


def on_axis(vector: Tensor, axis: int, ndim: int) -> Tensor:
    """A vector that broadcasts along one axis of `ndim`."""
    return ops.unsqueeze(vector, [each for each in range(ndim) if each != axis])


def resized(x: Tensor, axis: int, *lengths: Int) -> list[Int]:
    """The shape of `x` with one axis replaced."""
    return [*x.shape[:axis], *lengths, *x.shape[axis + 1 :]]


def expect_option(name: str, value: object, *supported: object) -> None:
    if static(value, f"`{name}`") not in supported:
        choices = " or ".join(map(repr, supported))
        raise Unsupported(f"{name}={value!r} is not supported here", f"Use {choices}.")
