"""The operators of arrays and NumPy scalars, indexing included."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from ch2o.errors import Unsupported
from ch2o.graph import sizes
from ch2o.graph.ir import BOOL, INT64
from ch2o.interpreter.calls.conversions import ArrayProxy
from ch2o.interpreter.registry import Memory
from ch2o.interpreter.state.signals import holds
from ch2o.libraries.numpy import ufuncs
from ch2o.libraries.numpy.arguments import (
    array,
    converted,
    element,
    has_array_method,
    is_foreign,
    refuse_foreign,
)
from ch2o.libraries.numpy.promotion import native, operand
from ch2o.libraries.numpy.rules import array_rule, method, plain_rule, rule, with_kinds
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, ArrayLike, Index, Tensor, TensorList, ops
from ch2o.tensor.aliases import IndexPart
from ch2o.tensor.assembly import broadcast_exactly, leaves
from ch2o.tensor.indexing import get_item, is_basic, parts_of, set_item

import numpy as np

_BINARY: dict[str, np.ufunc] = {
    "add": np.add,
    "and": np.bitwise_and,
    "floordiv": np.floor_divide,
    "lshift": np.left_shift,
    "mod": np.remainder,
    "mul": np.multiply,
    "or": np.bitwise_or,
    "pow": np.power,
    "rshift": np.right_shift,
    "sub": np.subtract,
    "truediv": np.divide,
    "xor": np.bitwise_xor,
}
_UNARY: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "invert": np.invert,
    "neg": np.negative,
    "pos": np.positive,
}
_NUMBERS = (int, float, complex, np.generic)
_ARRAY_LIKE = (*_NUMBERS, Tensor, TensorList, ArrayProxy, list, tuple, range)


def _defers(other: object) -> bool:
    if has_array_method(other):
        refuse_foreign(other)
    if isinstance(other, ArrayProxy) and not hasattr(cls := type(other.value), "__array_ufunc__"):
        priority = getattr(cls, "__array_priority__", 0)  # as a sparse matrix has
        return isinstance(priority, int | float) and priority > 0
    return not isinstance(other, _ARRAY_LIKE) or isinstance(other, Tensor) and is_foreign(other)


def _define_pair(name: str, function: Callable[[ArrayLike, ArrayLike], object]) -> None:
    def declines(self: Tensor, other: ArrayLike) -> bool:
        if self.kind is SCALAR and is_foreign(other):  # a framework takes it for a number
            return True
        repeats = name == "mul" and isinstance(other, list | tuple | TensorList)
        return _defers(other) or repeats and self.kind is SCALAR

    @rule(method(f"__{name}__"))
    def forward(self: Tensor, other: PyValue) -> object:
        return NotImplemented if declines(self, other) else function(self, other)

    @rule(method(f"__r{name}__"))
    def reflected(self: Tensor, other: PyValue) -> object:
        return NotImplemented if declines(self, other) else function(other, self)


def _define_in_place(name: str, ufunc: np.ufunc) -> None:
    @array_rule(method(f"__i{name}__"), memory=Memory.UPDATES_AND_RETURNS)
    def in_place(self: Tensor, other: PyValue) -> object:
        if _defers(other):
            return NotImplemented
        other = operand(other)
        if isinstance(other, Tensor) and sizes.broadcast(self.dims, other.dims) != self.dims:
            other = broadcast_exactly(other, self.shape)
        native(getattr(operator, f"__i{name}__"), self, other)
        return ops.cast(ufuncs.apply(ufunc, self, other), self.dtype)


def _define_comparison(ufunc: np.ufunc, name: str) -> None:
    @rule(method(f"__{name}__"))
    def comparison(self: Tensor, other: PyValue) -> object:
        if name in ("eq", "ne") and (other is None or isinstance(other, str)):
            return ops.full_like(self, name == "ne", BOOL)
        return NotImplemented if _defers(other) else ufuncs.apply(ufunc, self, other)


for _name, _ufunc in _BINARY.items():
    _typed_as = getattr(operator, f"__{_name}__")
    _define_pair(_name, functools.partial(ufuncs.apply, _ufunc, typed_as=_typed_as))
    _define_in_place(_name, _ufunc)
for _name, _ufunc in _UNARY.items():
    rule(method(f"__{_name}__"))(functools.partial(ufuncs.apply, _ufunc))
for _ufunc, _compare in ufuncs.COMPARISONS.items():
    _define_comparison(_ufunc, _compare.__name__)
_define_pair("divmod", ufuncs.divide_with_remainder)
_define_pair("matmul", ufuncs.matmul)


@array_rule(method("__imatmul__"), memory=Memory.UPDATES_AND_RETURNS)
def matmul_in_place(self: Tensor, other: PyValue) -> object:
    if _defers(other):
        return NotImplemented
    native(operator.imatmul, self, array(other))
    product = ops.cast(ufuncs.matmul(self, other), self.dtype)
    return ops.reshape(product, self.shape)


@plain_rule(method("__contains__"))
def contains(self: Tensor, item: ArrayLike) -> Tensor:
    return ops.reduce("Max", ufuncs.apply(np.equal, self, item)).of_kind(PYTHON)


def _names_one_element(x: Tensor, index: Index) -> bool:
    parts = parts_of(index)
    has_axes = any(part is None or part is Ellipsis or isinstance(part, slice) for part in parts)
    return is_basic(index) and len(parts) == x.ndim and not has_axes


def _item_memory(self: Tensor, index: Index) -> Memory:
    index = _as_index(index)
    is_view = self.kind is not SCALAR and is_basic(index) and not _names_one_element(self, index)
    return Memory.VIEW if is_view else Memory.FRESH


def _as_index(index: Index) -> Index:
    """With a framework's tensors as NumPy takes them."""
    if isinstance(index, tuple):
        return tuple(map(_as_part, index))
    return _as_part(index)


def _as_part(part: PyValue) -> IndexPart:
    if any(is_foreign(leaf) and not has_array_method(leaf) for leaf in leaves(part)):
        raise IndexError("an array cannot be indexed by a Variable: use its `.array`")
    if is_foreign(part) and isinstance(part, Tensor) and part.dtype.kind != "f":
        error = ValueError("an index has one element, since NumPy would take it for an int")
        if not holds(part.size != 1, error):
            return ops.cast(ops.reshape(part, []), INT64).of_kind(PYTHON)
    return converted(part)


@plain_rule(method("__getitem__"), memory=_item_memory)
def item(self: Tensor, index: Index) -> Tensor:
    index = _as_index(index)
    stays_array = any(part is Ellipsis for part in parts_of(index))
    return with_kinds(get_item(self, index), np.ndarray if stays_array else SCALAR)


@array_rule(method("__setitem__"), memory=Memory.UPDATES)
def with_item(self: Tensor, index: Index, value: ArrayLike) -> Tensor:
    if self.kind is SCALAR:
        raise TypeError("a NumPy scalar does not support item assignment")
    index, value = _as_index(index), converted(value)
    if _names_one_element(self, index):
        if isinstance(value, list | tuple | TensorList):
            raise Unsupported(
                "a list is assigned to one element, which NumPy rejects, or takes for its truth",
                "Assign the list's item.",
            )
        if isinstance(value, Tensor) and value.ndim:  # only older NumPy takes an array here
            native(operator.setitem, np.zeros(1, self.dtype), 0, value)
    return set_item(self, index, (element if is_basic(index) else array)(value, self.dtype))
