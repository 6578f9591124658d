"""Types, attributes and copies."""

from __future__ import annotations

import copy
import dataclasses
import types
import typing
from typing import TYPE_CHECKING, Any

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import attributes, instances, native_calls, operators
from ch2o.interpreter.objects.iteration import Cursor, Generator
from ch2o.interpreter.registry import intrinsic, member, replacement
from ch2o.interpreter.state.heap import CONTENTS, OVERLAP
from ch2o.interpreter.state.values import (
    ATOMS,
    CONTAINERS,
    UNSET,
    Array,
    Entries,
    Marker,
    Record,
    Series,
    Super,
    retuple,
    type_of,
)
from ch2o.tensor import Tensor, ops

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_ABSENT = Marker("absent")
_STANDS_FOR: dict[type, type] = {Cursor: type(iter([])), Generator: types.GeneratorType}


@intrinsic(type)
def class_of(vm: Interpreter, value: Any) -> type:
    cls = type_of(vm.decide(value))
    return _STANDS_FOR.get(cls, cls)


@intrinsic(isinstance)
def is_instance(vm: Interpreter, value: Any, classes: Any) -> Any:
    classes = vm.decide(classes)

    def test(option: Any) -> bool:
        cls = class_of(vm, option)
        return native_calls.run(
            *((isinstance, option) if cls is type(option) else (issubclass, cls)), classes
        )

    return vm.any_option(value, test)


@intrinsic(callable)
def is_callable(vm: Interpreter, value: Any) -> Any:
    return vm.any_option(value, lambda v: any("__call__" in vars(c) for c in type_of(v).__mro__))


def _name(vm: Interpreter, name: Any) -> str:
    name = native_calls.static_value(vm, name, "an attribute's name")
    if not isinstance(name, str):
        raise TypeError("an attribute's name must be a string")
    return name


@intrinsic(getattr)
def get_attribute(vm: Interpreter, instance: Any, name: Any, default: Any = UNSET) -> Any:
    return vm.get_attribute(instance, _name(vm, name), default)


@intrinsic(hasattr)
def has_attribute(vm: Interpreter, instance: Any, name: Any) -> Any:
    instance, name = vm.decide(instance), _name(vm, name)
    if isinstance(instance, Array | Tensor) and hasattr(type_of(instance), name):
        return True
    found = vm.get_attribute(instance, name, _ABSENT)
    return operators.negation(vm, operators.is_same(vm, found, _ABSENT))


@intrinsic(setattr)
def set_attribute(vm: Interpreter, instance: Any, name: Any, value: Any) -> None:
    vm.set_attribute(instance, _name(vm, name), value)


@intrinsic(delattr)
def delete_attribute(vm: Interpreter, instance: Any, name: Any) -> None:
    vm.set_attribute(instance, _name(vm, name), UNSET)


@intrinsic(member(object, "__setattr__"), member(object, "__delattr__"))
def assign_plainly(vm: Interpreter, instance: Any, name: Any, value: Any = UNSET) -> None:
    attributes.plain_assign(vm, vm.decide(instance), _name(vm, name), value)


@intrinsic(object.__getattribute__)
def get_plainly(vm: Interpreter, instance: Any, name: Any) -> Any:
    found = attributes.plain_get(vm, vm.decide(instance), name := _name(vm, name))
    return vm.present(found, lambda: AttributeError(name))


@replacement(vars)
def namespace(instance: Any) -> Any:
    return instance.__dict__


@intrinsic(super)
def make_super(vm: Interpreter, after: Any, instance: Any) -> Super:
    return Super(vm.decide(after), vm.decide(instance))


@intrinsic(member(object, "__new__"), member(types.SimpleNamespace, "__new__"))
def new(vm: Interpreter, cls: Any, *args: Any, **keywords: Any) -> Any:
    return vm.heap.new(cls)


@intrinsic(member(object, "__init__"))
def initialise(vm: Interpreter, instance: Any, *args: Any, **keywords: Any) -> None:
    pass


@intrinsic(member(types.SimpleNamespace, "__init__"))
def initialise_namespace(vm: Interpreter, instance: Any, **keywords: Any) -> None:
    for name, value in keywords.items():
        vm.heap.write(instance, name, value)


@intrinsic(
    member(Exception, "__init__"),
    *(member(c, "__init__") for c in Exception.__subclasses__() if c.__module__ == "builtins"),
)
def initialise_exception(vm: Interpreter, error: Any, *args: Any) -> None:
    error.args = instances.messages(vm, args)


@intrinsic(typing.cast)
def cast(vm: Interpreter, cls: Any, value: Any) -> Any:
    return value


def _describe(maker: Any) -> Any:
    """Descriptors and class decorators only hold the functions that they are given."""
    return lambda vm, *args, **keywords: native_calls.run(maker, *map(vm.decide, args), **keywords)


for _maker in (
    property,
    staticmethod,
    classmethod,
    property.setter,
    dataclasses.field,
    dataclasses.fields,
):
    intrinsic(_maker)(_describe(_maker))


@intrinsic(dataclasses.dataclass)
def make_dataclass(vm: Interpreter, cls: Any = None, **options: Any) -> Any:
    if cls is None:
        return vm.call(_dataclass_with, [], options)
    if vm.heap.age_of(id(cls)) < 0 or options.get("slots"):
        raise Unsupported("this dataclass cannot be made here", "Define it outside the function.")
    return native_calls.run(dataclasses.dataclass, cls, **options)


def _dataclass_with(**options: Any) -> Any:
    return lambda cls: dataclasses.dataclass(cls, **options)


@replacement(dataclasses.replace)
def replace(instance: Any, /, **changes: Any) -> Any:
    kept = {name: getattr(instance, name) for name in _initialised_fields(type(instance))}
    return type(instance)(**(kept | changes))


def _initialised_fields(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls) if field.init)


intrinsic(_initialised_fields)(_describe(_initialised_fields))


def _duplicate(vm: Interpreter, value: Any, hook: str, inner: Any, made: dict[int, Any]) -> Any:
    heap, value = vm.heap, vm.decide(value)
    if id(value) in made:
        return made[id(value)]
    if isinstance(value, (*ATOMS, Tensor, Record, type, types.FunctionType, types.ModuleType)):
        return value
    if isinstance(value, Array):
        if hook == "__copy__" and value.tensor.kind is not np.ndarray:
            return vm.special(hook, value)
        copied = ops.stop_gradient(vm.contents(value))
        return made.setdefault(id(value), heap.born(Array(copied, value.dense)))
    if isinstance(value, tuple):
        return retuple(type(value), [inner(item) for item in value])
    if isinstance(value, Entries):
        return Entries((key, inner(item)) for key, item in value.items())
    if isinstance(value, Series):
        cell = value.cell if hook == "__copy__" else heap.born(object())
        heap.expect_current(value.cell)
        heap.link(cell, [OVERLAP] if id(OVERLAP) in heap.aliases(value.cell) else [])
        return dataclasses.replace(value, cell=cell, tail=tuple(map(inner, value.tail)))
    if isinstance(getattr(type(value), hook, None), types.FunctionType):
        return vm.special(hook, value, *([] if hook == "__copy__" else [heap.new_dict()]))
    if isinstance(value, frozenset) or native_calls.is_inert(value):
        return value
    if not instances.can_make(vm, type(value)) and type(value) is not set:
        raise Unsupported(f"a {type(value).__name__} cannot be copied here")
    result = made[id(value)] = heap.new(type(value))
    if isinstance(value, CONTAINERS):
        heap.write(result, CONTENTS, _duplicate(vm, heap.read(value, CONTENTS), hook, inner, made))
    for name in heap.attribute_names(value):
        held = heap.read(value, name)
        heap.write(result, name, held if held is UNSET else inner(held))
    return result


@intrinsic(copy.copy)
def shallow_copy(vm: Interpreter, value: Any) -> Any:
    return _duplicate(vm, value, "__copy__", lambda item: item, {})


@intrinsic(copy.deepcopy)
def deep_copy(vm: Interpreter, value: Any, memo: Any = None) -> Any:
    made: dict[int, Any] = {}

    def inner(item: Any) -> Any:
        return _duplicate(vm, item, "__deepcopy__", inner, made)

    return inner(value)


@intrinsic(id)
def identity(vm: Interpreter, value: Any) -> int:
    value = vm.decide(value)
    copied = isinstance(value, Tensor | Series | Record | tuple) or len(vm.heap.aliases(value)) > 1
    if copied or (vm.open_loops and vm.heap.age_of(id(value)) >= vm.open_loops[0].since):
        raise Unsupported("the identity of this value is known only at run time", "Use an index.")
    return id(value.origin if isinstance(value, Array) and value.origin is not None else value)
