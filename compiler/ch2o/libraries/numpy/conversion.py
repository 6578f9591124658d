"""The attributes of arrays, and conversions between arrays, scalars and lists."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import TypeGuard

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, FLOAT64
from ch2o.interpreter.objects import prelude
from ch2o.interpreter.registry import Memory, attribute, replacement
from ch2o.interpreter.state.signals import Instead
from ch2o.libraries.numpy.arguments import (
    array,
    converted,
    dtype_of,
    expect_option,
    integers,
    to_rank,
    typed_by_items,
)
from ch2o.libraries.numpy.promotion import native, resolve
from ch2o.libraries.numpy.rules import (
    array_rule,
    both,
    method,
    plain_rule,
    preserving_rule,
    rule,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import (
    PYTHON,
    SCALAR,
    ArrayLike,
    Axis,
    DType,
    Flag,
    Int,
    Shape,
    Tensor,
    TensorList,
    complexes,
    ops,
)
from ch2o.tensor.arrangement import MOST_STATIC_PARTS, flatten
from ch2o.tensor.assembly import python_ints

import numpy as np

_ORDERS = (*"CKAFckaf", None)  # of the layout in memory, where it does not change the values
_SCALAR_TYPES = {np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}


def _any_array(a: ArrayLike) -> Tensor:
    """For the functions that read an attribute, which a Variable has too."""
    return a if isinstance(a, Tensor) else array(a)


@plain_rule(np.shape, attribute(np.ndarray, "shape"))
def shape(a: ArrayLike) -> tuple[Int, ...]:
    return _any_array(a).shape


@plain_rule(np.ndim, attribute(np.ndarray, "ndim"))
def ndim(a: ArrayLike) -> int:
    return _any_array(a).ndim


@plain_rule(np.size, attribute(np.ndarray, "size"))
def size(a: ArrayLike, axis: Axis | None = None) -> Int:
    return _any_array(a).size if axis is None else ops.length(_any_array(a), axis)


_PROPERTIES: dict[str, Callable[[Tensor], np.dtype | Int]] = {
    "dtype": lambda x: x.dtype,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.size * x.dtype.itemsize,
}
for _name, _read in _PROPERTIES.items():
    plain_rule(attribute(np.ndarray, _name))(_read)

# Their properties are constants, though they write to a cache.
for _limits in (np.finfo, np.iinfo):
    for _name, _member in vars(_limits).items():
        if isinstance(_member, property | functools.cached_property):
            plain_rule(attribute(_limits, _name))(lambda self, name=_name: getattr(self, name))


def _unless_complex(memory: Memory, otherwise: Memory) -> Callable[..., Memory]:
    return lambda val: otherwise if complexes.is_complex(val) else memory


_PART = Memory.MAYBE_SHARED_ANY_LAYOUT  # of a complex array


@preserving_rule(np.real, attribute(np.ndarray, "real"), memory=_unless_complex(Memory.VIEW, _PART))
def real(val: ArrayLike) -> Tensor:
    return complexes.real(array(val))


@preserving_rule(
    method("conj"), method("conjugate"), memory=_unless_complex(Memory.VIEW, Memory.FRESH)
)
def conjugate(val: ArrayLike) -> Tensor:
    return complexes.conjugate(array(val))


@preserving_rule(
    np.imag, attribute(np.ndarray, "imag"), memory=_unless_complex(Memory.FRESH_READ_ONLY, _PART)
)
def imag(val: ArrayLike) -> Tensor:
    return complexes.imag(array(val))


@plain_rule(np.isscalar)
def isscalar(element: object) -> bool:
    return element.kind in (PYTHON, SCALAR) if isinstance(element, Tensor) else np.isscalar(element)


@plain_rule(np.iterable)
def iterable(y: object) -> bool:
    return y.ndim > 0 if isinstance(y, Tensor) else isinstance(y, TensorList) or np.iterable(y)


@plain_rule(np.iscomplexobj)
def iscomplexobj(x: ArrayLike) -> bool:
    return array(x).dtype.kind == "c"


@plain_rule(np.result_type)
def result_type(*arrays_and_dtypes: Tensor | DType) -> np.dtype:
    tensors = [each for each in arrays_and_dtypes if isinstance(each, Tensor)]
    others = [each for each in arrays_and_dtypes if not isinstance(each, Tensor)]
    return resolve(lambda *samples: np.result_type(*samples, *others), tensors)[0]


def _is_kept(a: ArrayLike, dtype: DType | None) -> TypeGuard[Tensor]:
    return isinstance(a, Tensor) and a.kind is np.ndarray and dtype_of(dtype, a.dtype) == a.dtype


def _asarray_memory(
    a: ArrayLike = (), dtype: DType | None = None, order: object = None, **options: object
) -> Memory:
    copy = options.get("copy")
    copies = copy.name == "ALWAYS" if isinstance(copy, enum.Enum) else copy  # `np._CopyMode`
    if copies or not _is_kept(converted(a), dtype):
        return Memory.FRESH_ANY_LAYOUT if order in ("F", "f") else Memory.FRESH
    if order in ("F", "f"):
        return Memory.MAYBE_SHARED_ANY_LAYOUT
    return Memory.VIEW_IF_CONTIGUOUS if order in ("C", "c") else Memory.VIEW


@plain_rule(np.asarray, np.asanyarray, memory=_asarray_memory)
def asarray(
    a: ArrayLike, dtype: DType | None = None, order: str | None = None, *, copy: Flag | None = None
) -> Tensor:
    expect_option("order", order, *_ORDERS)
    return a if _is_kept(a, dtype) else array(typed_by_items(converted(a), dtype), dtype)


def _array_memory(object: ArrayLike = (), dtype: DType | None = None, **options: object) -> Memory:
    return _asarray_memory(object, dtype, **{"copy": True, **options})


@array_rule(np.array, memory=_array_memory)
def new_array(
    object: ArrayLike,
    dtype: DType | None = None,
    *,
    copy: Flag = True,
    order: str = "K",
    ndmin: int = 0,
) -> Tensor:
    return to_rank(asarray(object, dtype, order), ndmin)


@array_rule(np.ascontiguousarray, memory=lambda a, dtype=None, **_: _asarray_memory(a, dtype, "C"))
def ascontiguousarray(a: ArrayLike, dtype: DType | None = None) -> Tensor:
    return to_rank(array(converted(a), dtype), 1)


@array_rule(np.asfortranarray, memory=lambda a, dtype=None, **_: _asarray_memory(a, dtype, "F"))
def asfortranarray(a: ArrayLike, dtype: DType | None = None) -> Tensor:
    return ascontiguousarray(a, dtype)


@replacement(np.asarray_chkfinite)
def asarray_chkfinite(a: PyValue, dtype: PyValue = None, order: PyValue = None) -> PyValue:
    x = np.asarray(a, dtype, order)
    if x.dtype.kind in "fc" and not np.isfinite(x).all():
        raise ValueError("array must not contain infs or NaNs")
    return x


@array_rule(np.copy, memory=lambda a, order="K", **_: _copy_memory(a, order))
def copy(a: ArrayLike, order: str = "K") -> Tensor:
    return asarray(a, order=order)


def _copy_memory(a: Tensor, order: str = "C") -> Memory:
    if order in ("F", "f"):
        return Memory.FRESH_ANY_LAYOUT
    return Memory.FRESH_CONTIGUOUS if order in ("C", "c") else Memory.FRESH


preserving_rule(method("copy"), memory=_copy_memory)(copy)
preserving_rule(method("__copy__"))(copy)


@preserving_rule(method("__deepcopy__"))
def deep_copy(self: Tensor, memo: object) -> Tensor:
    return self


def _astype_memory(
    a: ArrayLike,
    dtype: DType | None = None,
    order: str = "K",
    *_: object,
    copy: Flag = True,
    **options: object,
) -> Memory:
    return _asarray_memory(a, dtype_of(dtype), order, copy=copy)


@preserving_rule(*both("astype"), memory=_astype_memory)
def astype(
    a: Tensor, dtype: DType, order: str = "K", casting: str = "unsafe", *, copy: Flag = True
) -> Tensor:
    expect_option("casting", casting, "no", "equiv", "safe", "same_kind", "unsafe")
    native(lambda x: x.astype(dtype, casting=casting), array(a))
    return asarray(a, dtype_of(dtype), order)


@preserving_rule(method("view"), memory=Memory.MAYBE_SHARED)
def view(self: Tensor, dtype: DType | None = None) -> Tensor:
    wanted = self.dtype if dtype is np.ndarray else dtype_of(dtype, self.dtype)
    same_bits = wanted.kind in "iu" and self.dtype.kind in "biu"
    if wanted != self.dtype and not (same_bits and wanted.itemsize == self.dtype.itemsize):
        raise Unsupported(f"{self.dtype} cannot be viewed as {wanted}", "Convert with `astype`.")
    return ops.cast(self, wanted)


def _define_scalar_type(scalar_type: type) -> None:
    def memory(value: ArrayLike = 0) -> Memory:
        return _asarray_memory(value, scalar_type) if getattr(value, "ndim", 0) else Memory.FRESH

    @rule(scalar_type, memory=memory)
    def convert(value: ArrayLike = 0, /) -> Tensor:
        return array(value, scalar_type)


for _scalar_type in _SCALAR_TYPES:
    _define_scalar_type(_scalar_type)


def _as_python(x: Tensor) -> Tensor:
    if x.dtype.kind in "iu":
        return python_ints(x).of_kind(PYTHON)
    return ops.cast(x, BOOL if x.dtype == BOOL else FLOAT64).of_kind(PYTHON)


@plain_rule(method("item"))
def item(self: Tensor, *args: Shape) -> Tensor:
    if not args:
        return _as_python(ops.reshape(self, []))
    index = integers(args[0] if len(args) == 1 else args)
    if len(index) not in (1, self.ndim):
        raise ValueError("incorrect number of indices for array")
    return _as_python((flatten(self) if len(index) == 1 else self)[tuple(index)])


def nested_lists(
    x: Tensor, as_number: Callable[[Tensor], PyValue], as_numbers: Callable[[Tensor], Tensor]
) -> PyValue:
    """Any library's `tolist`, given how it makes Python numbers of one element and of a vector."""
    if not x.ndim:
        return as_number(x)
    count = x.dims[0]
    if not all(isinstance(dim, int) for dim in x.dims[:-1]):
        raise Instead(prelude.row_by_row)
    if x.ndim > 1 or (isinstance(count, int) and count <= MOST_STATIC_PARTS):
        return [nested_lists(row, as_number, as_numbers) for row in x]
    return dataclasses.replace(TensorList.unstack(as_numbers(x)), kind=PYTHON)


@plain_rule(method("tolist"))
def tolist(self: Tensor) -> PyValue:
    return nested_lists(self, _as_python, _as_python)
