"""Methods that `dataclass` and `namedtuple` generate, which have no source."""

from __future__ import annotations

import dataclasses
import inspect
import operator
import types
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import attributes, native_calls
from ch2o.interpreter.state.values import UNSET, type_of
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def stand_in(function: types.FunctionType) -> Callable[..., PyValue] | None:
    code = function.__code__
    if code.co_filename != "<string>":
        return None
    if "_tuple_new" in code.co_names:
        return _new_tuple
    made_by_dataclass = code.co_qualname.startswith("__create_fn__.")
    return _DATACLASS_METHODS.get(code.co_name) if made_by_dataclass else None


def _arguments(
    vm: Interpreter, function: types.FunctionType, args: list[PyValue], keywords: dict[str, PyValue]
) -> dict[str, PyValue]:
    signature = inspect.signature(function)
    given = native_calls.run(signature.bind, *args, **keywords).arguments
    return {
        name: given[name] if name in given else vm.heap.wrap(parameter.default)
        for name, parameter in signature.parameters.items()
    }


def _new_tuple(
    vm: Interpreter, function: types.FunctionType, args: list[PyValue], keywords: dict[str, PyValue]
) -> PyValue:
    cls, *items = _arguments(vm, function, args, keywords).values()
    return tuple.__new__(cls, items)


def _owner(instance: PyValue, function: types.FunctionType) -> PyValue:
    """The dataclass that a method was generated for. The class may hold a wrapper of it by now."""
    classes = [cls for cls in type(instance).__mro__ if "__dataclass_fields__" in vars(cls)]
    holders = [c for c in classes if inspect.unwrap(vars(c).get(function.__name__, c)) is function]
    name = function.__qualname__.rpartition(".")[0]
    owners = holders or [cls for cls in classes if cls.__qualname__ == name]
    if not owners:
        raise Unsupported(f"`{function.__qualname__}` is called on an object of another class")
    return owners[0]


def _initialise(
    vm: Interpreter, function: types.FunctionType, args: list[PyValue], keywords: dict[str, PyValue]
) -> None:
    instance, given = args[0], _arguments(vm, function, args, keywords)
    cls = _owner(instance, function)
    fields = dataclasses.fields(cls)
    mentioned = (*function.__code__.co_names, *function.__code__.co_consts)
    for field in fields:
        value = given.get(field.name, dataclasses.MISSING)
        omitted = (
            value is dataclasses.MISSING or type(value).__name__ == "_HAS_DEFAULT_FACTORY_CLASS"
        )
        if omitted and field.default_factory is not dataclasses.MISSING:
            value = vm.call(field.default_factory)
        elif omitted:  # the default stays on the class, unless a slot has taken its place
            value = vm.heap.wrap(field.default)
            if value is dataclasses.MISSING or field.name not in mentioned:
                continue
        if cls.__dataclass_params__.frozen:
            attributes.plain_assign(vm, instance, field.name, value)
        else:
            vm.set_attribute(instance, field.name, value)
    if "__post_init__" in mentioned:
        names = [
            n for n in cls.__dataclass_fields__ if n in given and n not in {f.name for f in fields}
        ]
        vm.call_method(instance, "__post_init__", *(given[name] for name in names))


def _compare(
    vm: Interpreter, function: types.FunctionType, args: list[PyValue], keywords: dict[str, PyValue]
) -> PyValue:
    a, b = map(vm.decide, args)
    if type_of(a) is not type_of(b):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(_owner(a, function)) if field.compare]
    rows = [tuple(vm.get_attribute(each, name) for name in names) for each in (a, b)]
    return vm.call(getattr(operator, function.__name__), rows)


def _assign_frozen(
    vm: Interpreter, function: types.FunctionType, args: list[PyValue], keywords: dict[str, PyValue]
) -> None:
    instance, name, value = args[0], args[1], args[2] if args[2:] else UNSET
    cls = _owner(instance, function)
    if type(instance) is cls or name in cls.__dataclass_fields__:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
    attributes.plain_assign(vm, instance, name, value)


_DATACLASS_METHODS: dict[str, Callable[..., PyValue]] = {
    "__init__": _initialise,
    **dict.fromkeys(["__setattr__", "__delattr__"], _assign_frozen),
    **dict.fromkeys(["__eq__", "__lt__", "__le__", "__gt__", "__ge__"], _compare),
}
