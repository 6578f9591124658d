"""Types, attributes and copies."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import threading
import types
import typing
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.framework import FRAMEWORKS
from ch2o.interpreter.objects import attributes, native_calls, operators
from ch2o.interpreter.objects.iteration import Cursor, Generator
from ch2o.interpreter.registry import definition_of, intrinsic, member, replacement
from ch2o.interpreter.state.values import (
    CONTAINERS,
    UNSET,
    Array,
    Bound,
    Flag,
    Marker,
    Record,
    Series,
    Super,
    WeakProxy,
    holder_of,
    real_of,
    type_of,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_ABSENT = Marker("absent")
_BUILT_IN = (
    *CONTAINERS,
    object,
    type,
    tuple,
    types.SimpleNamespace,
    threading.local,
    BaseException,
)
_STANDS_FOR: dict[type, type] = {Cursor: type(iter([])), Generator: types.GeneratorType}


@intrinsic(type)
def class_of(vm: Interpreter, value: PyValue) -> type:
    cls = type_of(vm.decide(value))
    return _STANDS_FOR.get(cls, cls)


@intrinsic(isinstance)
def is_instance(vm: Interpreter, value: PyValue, classes: PyValue) -> PyValue:
    classes = vm.decide(classes)

    classes = typing.get_args(classes) if isinstance(classes, types.UnionType) else classes
    if isinstance(classes, tuple):
        flags = [is_instance(vm, value, each) for each in classes]
        if any(flag is True for flag in flags):
            return True
        return functools.reduce(lambda a, b: vm.binary("or", a, b), flags, False)
    check = getattr(type(classes), "__instancecheck__", None)
    return vm.any_option(value, lambda option: _is_instance(vm, option, classes, check))


def _is_instance(vm: Interpreter, value: PyValue, wanted: PyValue, check: PyValue) -> Flag:
    if isinstance(value, WeakProxy):
        value = vm.call(value.reference)
    cls = class_of(vm, value)
    package = getattr(check, "__module__", "abc").partition(".")[0]
    is_plain = package in ("abc", "typing") or any(package == each.package for each in FRAMEWORKS)
    if not is_plain or definition_of(check):
        return cls is wanted or vm.truth(vm.call(check, [wanted, value]))
    if cls is not type(value):
        return bool(native_calls.run(issubclass, cls, wanted))
    if getattr(wanted, "_is_protocol", False):  # native code does not see the heap's attributes
        asked = [name for base in wanted.__mro__ for name in inspect.get_annotations(base)]
        if any(vm.heap.knows(value, name) for name in asked):
            raise Unsupported("this protocol cannot be checked", "Use `hasattr`.")
    return bool(native_calls.run(isinstance, value, wanted))


@intrinsic(type.__instancecheck__)
def is_of_class(vm: Interpreter, cls: PyValue, value: PyValue) -> Flag:
    return vm.any_option(value, lambda option: cls in class_of(vm, option).__mro__)


@intrinsic(callable)
def is_callable(vm: Interpreter, value: PyValue) -> PyValue:
    return vm.any_option(value, lambda v: any("__call__" in vars(c) for c in type_of(v).__mro__))


def _name(vm: Interpreter, name: PyValue) -> str:
    vm.pin_options(name)
    name = native_calls.static_value(vm, name, "an attribute's name")
    if not isinstance(name, str):
        raise TypeError("an attribute's name must be a string")
    return name


@intrinsic(getattr)
def get_attribute(
    vm: Interpreter, instance: PyValue, name: PyValue, default: PyValue = UNSET
) -> PyValue:
    return vm.get_attribute(instance, _name(vm, name), default)


@intrinsic(hasattr)
def has_attribute(vm: Interpreter, instance: PyValue, name: PyValue) -> PyValue:
    instance, name = vm.decide(instance), _name(vm, name)
    if isinstance(instance, Array | Tensor) and hasattr(type_of(instance), name):
        return True
    found = vm.get_attribute(instance, name, _ABSENT)
    return operators.negation(vm, operators.is_same(vm, found, _ABSENT))


@intrinsic(inspect.getattr_static)
def get_statically(
    vm: Interpreter, obj: PyValue, attr: PyValue, default: PyValue = UNSET
) -> PyValue:
    instance, name = vm.decide(obj), _name(vm, attr)
    cls = type_of(instance)
    holders = instance.__mro__ if isinstance(instance, type) else [holder_of(instance)]
    if any(vm.heap.knows(holder, name) for holder in (*holders, *cls.__mro__)):
        raise Unsupported(f"`getattr_static` of `{name}`, which this call sets", "Use `getattr`.")
    real = real_of(instance)
    owner = real if type(real) is cls else cls
    found = inspect.getattr_static(owner, name, _ABSENT)
    if owner is cls and not any(name in vars(base) for base in cls.__mro__):
        found = _ABSENT  # it may have come from the metaclass
    # If the call sets it later, it has been read first, and so it is state.
    vm.heap.sought[name].add(cls)
    if owner is instance:
        vm.heap.read(instance, name)
    return vm.present(
        default if found is _ABSENT else vm.heap.wrap(found), lambda: AttributeError(name)
    )


@intrinsic(setattr)
def set_attribute(vm: Interpreter, instance: PyValue, name: PyValue, value: PyValue) -> None:
    vm.set_attribute(instance, _name(vm, name), value)


@intrinsic(delattr)
def delete_attribute(vm: Interpreter, instance: PyValue, name: PyValue) -> None:
    vm.set_attribute(instance, _name(vm, name), UNSET)


@intrinsic(*(vars(c)[n] for c in _BUILT_IN for n in ("__setattr__", "__delattr__") if n in vars(c)))
def assign_plainly(
    vm: Interpreter, instance: PyValue, name: PyValue, value: PyValue = UNSET
) -> None:
    attributes.plain_assign(vm, vm.decide(instance), _name(vm, name), value)


@intrinsic(*(cls.__getattribute__ for cls in _BUILT_IN))
def get_plainly(vm: Interpreter, instance: PyValue, name: PyValue) -> PyValue:
    instance, name = vm.decide(instance), _name(vm, name)
    found = attributes.plain_get(vm, instance, name, has_fallback=True)
    return vm.present(found, lambda: attributes.missing(instance, name))


@replacement(vars)
def namespace(instance: PyValue) -> PyValue:
    if not hasattr(instance, "__dict__"):
        raise TypeError("vars() argument must have __dict__ attribute")
    return instance.__dict__


@intrinsic(object.__eq__)
def is_itself(vm: Interpreter, a: PyValue, b: PyValue) -> PyValue:
    return vm.branch(vm.truth(operators.is_same(vm, a, b)), lambda: True, lambda: NotImplemented)


@replacement(object.__ne__)
def is_unequal(a: PyValue, b: PyValue) -> PyValue:
    cls: PyValue = type(a)
    equal = cls.__eq__(a, b)
    return equal if equal is NotImplemented else not equal


@replacement(member(types.MethodType, "__eq__"))
def is_same_method(a: PyValue, b: PyValue) -> PyValue:
    if not isinstance(b, types.MethodType):
        return NotImplemented
    return a.__self__ is b.__self__ and a.__func__ is b.__func__


replacement(member(types.MethodType, "__ne__"))(is_unequal)
intrinsic(types.MethodType)(lambda vm, function, instance: Bound(function, instance))


@intrinsic(member(types.FunctionType, "__get__"))
def bind_function(vm: Interpreter, function: PyValue, to: PyValue, cls: PyValue = None) -> PyValue:
    return function if vm.decide(to) is None else Bound(function, to)


@intrinsic(super)
def make_super(vm: Interpreter, after: PyValue, instance: PyValue) -> Super:
    return Super(vm.decide(after), vm.decide(instance))


@intrinsic(*(member(cls, "__new__") for cls in (object, types.SimpleNamespace, threading.local)))
def new(vm: Interpreter, cls: PyValue, *args: PyValue, **keywords: PyValue) -> PyValue:
    cls = vm.decide(cls)
    if (args or keywords) and not _overrides(cls, "__init__") and not _overrides(cls, "__new__"):
        raise TypeError(f"{cls.__name__}() takes no arguments")
    if isinstance(attributes.lookup(vm, cls, "__del__"), attributes.CODE):
        raise Unsupported("a graph cannot run `__del__`", "Clean up by a method, or by `with`.")
    return vm.heap.new(cls)


def _overrides(cls: type, name: str) -> bool:
    return any(name in vars(base) for base in cls.__mro__[:-1])


@intrinsic(member(object, "__init__"))
def initialise(vm: Interpreter, instance: PyValue, *args: PyValue, **keywords: PyValue) -> None:
    if (args or keywords) and _overrides(type_of(vm.decide(instance)), "__init__"):
        raise TypeError("object.__init__() takes exactly one argument")


@intrinsic(member(types.SimpleNamespace, "__init__"))
def initialise_namespace(vm: Interpreter, instance: PyValue, **keywords: PyValue) -> None:
    for name, value in keywords.items():
        vm.heap.write(instance, name, value)


@replacement(member(types.SimpleNamespace, "__eq__"))
def has_same_attributes(a: PyValue, b: PyValue) -> PyValue:
    return vars(a) == vars(b) if isinstance(b, types.SimpleNamespace) else NotImplemented


replacement(member(types.SimpleNamespace, "__ne__"))(is_unequal)


@intrinsic(typing.cast)
def cast(vm: Interpreter, cls: PyValue, value: PyValue) -> PyValue:
    return value


def _describe(maker: PyValue) -> PyValue:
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
def make_dataclass(vm: Interpreter, cls: PyValue = None, **options: PyValue) -> PyValue:
    if cls is None:
        return vm.call(_dataclass_with, [], options)
    if vm.heap.age_of(id(cls)) < 0 or options.get("slots"):
        raise Unsupported("this dataclass cannot be made here", "Define it outside the function.")
    return native_calls.run(dataclasses.dataclass, cls, **options)


def _dataclass_with(**options: PyValue) -> PyValue:
    return lambda cls: dataclasses.dataclass(cls, **options)


@intrinsic(id)
def identity(vm: Interpreter, value: PyValue) -> int:
    value = vm.decide(value)
    heap = vm.heap
    is_remade = isinstance(value, Tensor | Series | Record | tuple) or len(heap.aliases(value)) > 1
    varies = vm.open_loops and heap.age_of(id(value)) >= vm.open_loops[0].since
    # The memo of a deep copy lasts for that copy only, and `copies` allows for aliases.
    is_for_memo = any(frame.home.globals is vars(copy) for frame in vm.frames)
    if (is_remade or varies) and not is_for_memo:
        raise Unsupported("the identity of this value is known only at run time", "Use an index.")
    heap.owners[id(value)] = value  # so that no other object gets its address
    return id(real_of(value))
