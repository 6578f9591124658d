"""How an array lies in memory: its strides, flags and buffer, and `as_strided`.

A graph has no addresses. It knows the strides of a contiguous array and of its views, and refuses
to tell any others. `as_strided` is a gather from the contiguous array that owns the memory:

    x is float32[6]                    as_strided(x[1:], (2, 3), (8, 4))
    x[1:] starts at element 1          takes x at [[1, 2, 3], [3, 4, 5]]
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import lists, native_calls
from ch2o.interpreter.registry import attribute, intrinsic, member, replacement
from ch2o.interpreter.state import views
from ch2o.interpreter.state.values import Array, Poison, Record, from_tensor
from ch2o.libraries.numpy.arguments import integer, on_axis, shape_of
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Int, Tensor, ops
from ch2o.tensor.arrangement import flatten
from ch2o.tensor.core import as_tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_UNKNOWN = Poison(
    "how this array lies in memory is not known", "Call `np.ascontiguousarray` on it first."
)
_OF_ONE_ELEMENT = Poison(
    "the stride of a view's axis with one element is not known", "Take the strides of a `.copy()`."
)
_FLAGS: type = type(np.zeros(0).flags)
_LETTERS = {"A": "ALIGNED", "C": "C_CONTIGUOUS", "F": "F_CONTIGUOUS", "W": "WRITEABLE"}


@dataclasses.dataclass(frozen=True, eq=False)
class _Buffer(Record):
    """An array's `data`. It tells of the array, and gives no elements."""

    python_type = memoryview
    shape: PyValue
    ndim: int
    itemsize: int
    nbytes: PyValue
    c_contiguous: PyValue
    contiguous: PyValue


@dataclasses.dataclass(frozen=True, eq=False)
class _Flags(Record):
    python_type = _FLAGS
    c_contiguous: PyValue
    contiguous: PyValue
    f_contiguous: PyValue
    fortran: PyValue
    writeable: PyValue
    aligned: bool = True


def _array(vm: Interpreter, value: PyValue) -> Array:
    array = vm.decide(value)
    if not isinstance(array, Array) or array.tensor.kind is not np.ndarray:
        raise Unsupported("only an ndarray has memory in a graph", "Convert it with `np.asarray`.")
    return array


def _plain(number: Int | None) -> PyValue:
    return _UNKNOWN if number is None else from_tensor(as_tensor(number).of_kind(PYTHON))


def _strides(vm: Interpreter, array: Array) -> list[Int]:
    """In bytes."""
    if (found := views.strides(vm.heap, array)) is None:
        raise Unsupported(_UNKNOWN.cause, _UNKNOWN.way_out)
    return [each * array.tensor.dtype.itemsize for each in found]


@intrinsic(attribute(np.ndarray, "strides"))
def strides_of(vm: Interpreter, value: PyValue) -> PyValue:
    array = _array(vm, value)
    # A new axis has the stride 0 after `x[None]` and another after `expand_dims`.
    return tuple(
        _OF_ONE_ELEMENT if array.parent is not None and size == 1 else _plain(stride)
        for size, stride in zip(vm.contents(array).dims, _strides(vm, array), strict=True)
    )


@intrinsic(attribute(np.ndarray, "flags"))
def flags_of(vm: Interpreter, value: PyValue) -> _Flags:
    array = _array(vm, value)
    by_rows, by_columns = (_plain(views.is_contiguous(vm.heap, array, each)) for each in "CF")
    return _Flags(by_rows, by_rows, by_columns, by_columns, _plain(array.writeable))


@intrinsic(member(np.ndarray, "setflags"))
def set_flags(vm: Interpreter, value: PyValue, write: PyValue = None) -> None:
    """The heap cannot undo this on other paths, so later writes are refused instead of failing."""
    array, wanted = _array(vm, value), native_calls.static_value(vm, write, "`write`")
    if wanted is None or bool(wanted) is array.writeable:
        return
    is_new = vm.heap.age_of(id(array)) >= (vm.open_loops[-1].since if vm.open_loops else 0)
    if wanted or not is_new or len(vm.heap.aliases(array)) > 1:
        raise Unsupported("this array's flags cannot be changed", "Change those of a copy.")
    array.writeable = None


@replacement(member(_FLAGS, "__getitem__"))
def flag_by_name(flags: PyValue, key: str) -> PyValue:
    name = _LETTERS.get(key, key)
    if not name.isupper() or not hasattr(_FLAGS, name.lower()):
        raise KeyError("Unknown flag")
    return getattr(flags, name.lower())


@intrinsic(attribute(np.ndarray, "data"))
def buffer_of(vm: Interpreter, value: PyValue) -> _Buffer:
    array = _array(vm, value)
    x, by_rows = vm.contents(array), _plain(views.is_contiguous(vm.heap, array))
    shape, itemsize = tuple(map(_plain, x.shape)), x.dtype.itemsize
    either = True if by_rows is True else _UNKNOWN
    return _Buffer(shape, x.ndim, itemsize, _plain(x.size * itemsize), by_rows, either)


@intrinsic(attribute(np.ndarray, "base"))
def base_of(vm: Interpreter, value: PyValue) -> None:
    array = _array(vm, value)
    is_shared = array.parent is not None or len(vm.heap.aliases(array)) > 1
    if is_shared or getattr(array.origin, "base", None) is not None:
        raise Unsupported("which array owns this one's memory is not known", "Take a `.copy()`.")


@intrinsic(np.may_share_memory, np.shares_memory)
def shares_memory(vm: Interpreter, a: PyValue, b: PyValue, /) -> PyValue:
    first, second = _array(vm, a), _array(vm, b)
    if first is second:
        return _plain(vm.contents(first).size > 0)
    are_old = first.root.origin is not None and second.root.origin is not None
    if are_old or not vm.heap.aliases(first.root).keys().isdisjoint(vm.heap.aliases(second.root)):
        raise Unsupported("whether these arrays share memory is not known", "Copy one of them.")
    return False


@intrinsic(np.lib.stride_tricks.as_strided)
def as_strided(
    vm: Interpreter,
    x: PyValue,
    shape: PyValue = None,
    strides: PyValue = None,
    subok: PyValue = False,
    writeable: PyValue = True,
) -> Array:
    array, heap = _array(vm, x), vm.heap
    if (start := views.offset(heap, array)) is None:
        raise Unsupported(_UNKNOWN.cause, _UNKNOWN.way_out)
    sizes = vm.contents(array).shape if vm.decide(shape) is None else shape_of(_numbers(vm, shape))
    if vm.decide(strides) is not None:
        given = _items(vm, strides)
        is_unused = {axis for axis, size in enumerate(sizes) if isinstance(size, int) and size == 1}
        steps = [0 if i in is_unused else integer(vm.decide(x)) for i, x in enumerate(given)]
    elif vm.decide(shape) is None:
        steps = _strides(vm, array)
    else:  # NumPy then looks at whether the array is contiguous
        raise Unsupported("`as_strided` with a shape and no strides", "Give the strides too.")
    whole = vm.contents(array.root)
    places = _places(whole, start, sizes, steps)

    def read(contents: Tensor) -> Tensor:
        return ops.take(flatten(contents), places, 0).of_kind(np.ndarray)

    view = views.view(heap, array.root, read(whole), read)
    may_write = native_calls.static_value(vm, writeable, "`writeable`") and array.writeable
    view.dense, view.writeable = False, False if may_write is False else None
    return view


def _items(vm: Interpreter, sequence: PyValue) -> Sequence[PyValue]:
    return lists.static_items(vm, vm.decide(vm.call(tuple, [sequence])))


def _numbers(vm: Interpreter, sequence: PyValue) -> PyValue:
    return [integer(vm.decide(item)) for item in _items(vm, sequence)]


def _places(whole: Tensor, start: Int, sizes: Sequence[Int], strides: Sequence[Int]) -> Tensor:
    """Where each element lies in the flattened `whole`. Its ends alone need to be checked."""
    if len(sizes) != len(strides):
        raise ValueError("mismatch in length of strides and shape")
    itemsize, error = whole.dtype.itemsize, ValueError("these strides lead outside the elements")
    first = last = as_tensor(start)
    is_empty, is_aligned = as_tensor(False), as_tensor(True)
    for size, stride in zip(sizes, strides, strict=True):
        reach = (size - 1) * (stride // itemsize)
        first, last = first + ops.minimum(reach, 0), last + ops.maximum(reach, 0)
        is_empty |= size == 0
        is_aligned &= as_tensor(stride % itemsize == 0) | (size == 1)
    fits = is_empty | (is_aligned & (first >= 0) & (last < whole.size))
    if fits.const is not None and not fits.const:  # NumPy would not raise
        raise Unsupported(str(error), "Check the shape and the strides.")
    places = ops.checked(start, fits, error)
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        places = places + on_axis(ops.arange(0, size) * (stride // itemsize), axis, len(sizes))
    return places
