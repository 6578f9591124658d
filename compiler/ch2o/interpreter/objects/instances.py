"""Making instances of Python classes."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING

from ch2o.framework import framework_of
from ch2o.interpreter.objects import attributes
from ch2o.interpreter.state.values import Closure, Defined, type_of
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_COMPILED = (Defined, Closure, types.FunctionType, staticmethod)


def can_make(vm: Interpreter, cls: type) -> bool:
    if isinstance(attributes.lookup(vm, type(cls), "__call__"), _COMPILED):
        return False  # the metaclass decides
    return not framework_of(cls) and isinstance(attributes.lookup(vm, cls, "__new__"), _COMPILED)


def make(vm: Interpreter, cls: type, args: list[PyValue], keywords: dict[str, PyValue]) -> PyValue:
    new = attributes.bind(vm, attributes.lookup(vm, cls, "__new__"), cls, cls)
    instance = vm.call(new, [cls, *args], keywords)
    initialise = attributes.lookup(vm, cls, "__init__")
    if isinstance(initialise, _COMPILED) and issubclass(type_of(instance), cls):
        vm.call(initialise, [instance, *args], keywords)
    return instance
