"""Objects that convert themselves, by an `__index__`, `__array__` or `__getitem__` in Python.

Only a rule knows whether its function takes an argument as an int, as an array, or as neither. So
it gets a proxy. When it converts the proxy, the object's method is compiled, and the rule starts
again with the result in the object's place.
"""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, NoReturn

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import attributes, lists
from ch2o.interpreter.state.signals import Signal
from ch2o.interpreter.state.values import UNSET, Closure, type_of
from ch2o.pyvalue import PyValue

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

# With any of these, a class takes NumPy's functions over instead of being converted by them.
_OVERRIDES = ("__array_ufunc__", "__array_function__", "__array_wrap__", "__array_priority__")


class Wanted(Signal):
    """A rule needs what one of an object's methods gives."""

    def __init__(self, value: PyValue, method: str) -> None:
        self.value, self.method = value, method

    def evaluate(self, vm: Interpreter) -> PyValue:
        if self.method == "__index__":
            return lists.as_index(vm, vm.special(self.method, self.value))
        if hook := next((name for name in _OVERRIDES if hasattr(type(self.value), name)), None):
            raise Unsupported(f"a class with `{hook}` cannot be compiled", "Pass its array.")
        if attributes.class_member(vm, self.value, self.method) is UNSET:
            return vm.call(list, [self.value])
        array = vm.decide(vm.special(self.method, self.value))
        if type_of(array) is not np.ndarray:
            raise ValueError("object __array__ method not producing an array")
        return array


class Convertible:
    def __init__(self, value: PyValue) -> None:
        self.value = value


class _Integer(Convertible):
    def __index__(self) -> NoReturn:
        raise Wanted(self.value, "__index__")


class ArrayProxy(Convertible):
    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise Wanted(self.value, "__array__")


class _Either(_Integer, ArrayProxy):
    pass


def offered(vm: Interpreter, value: PyValue) -> PyValue:
    """What a rule gets for an object: a proxy if it can convert itself, and otherwise itself."""
    has_index, has_array, has_items = (
        isinstance(attributes.class_member(vm, value, name), types.FunctionType | Closure)
        for name in ("__index__", "__array__", "__getitem__")
    )
    # NumPy would read a sequence by running its methods, which would not see the heap.
    has_array |= has_items and hasattr(type(value), "__len__") and not callable(value)
    if has_index:
        return _Either(value) if has_array else _Integer(value)
    return ArrayProxy(value) if has_array else value
