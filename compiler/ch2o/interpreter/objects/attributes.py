"""Python's attribute protocol, on the heap."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING, Any

from ch2o.errors import Unsupported
from ch2o.framework import framework_of
from ch2o.interpreter import registry
from ch2o.interpreter.state.heap import SLOTS
from ch2o.interpreter.state.signals import Raised
from ch2o.interpreter.state.values import (
    ATOMS,
    UNSET,
    Array,
    Bound,
    Choice,
    Closure,
    Defined,
    Namespace,
    Record,
    Series,
    Super,
    narrow,
    type_of,
)
from ch2o.tensor import Tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_METHODS = (types.FunctionType, Closure, types.MethodDescriptorType, types.WrapperDescriptorType)
_RECORD_FIELDS = {"__self__": "instance", "__func__": "function"}


class _Computed:
    """An attribute that a library defines."""

    def __init__(self, defined: Defined) -> None:
        self.defined = defined


def lookup(
    vm: Interpreter, cls: type, name: str, after: type | None = None, real: bool = False
) -> Any:
    """What a class has under a name, or UNSET. With `real`, rules for tensors are passed over."""
    order = cls.__mro__ if after is None else cls.__mro__[cls.__mro__.index(after) + 1 :]
    if issubclass(cls, np.generic) and hasattr(cls, name):
        order = (*(c for c in (*order, np.ndarray) if _serves_scalars(c, name)), *order)
    for owner in order:
        entry = registry.MEMBERS.get((owner, name))
        if entry is not None and not (real and entry[1].style == "rule"):
            defined = Defined(_native_member(cls, name), entry[1], name)
            return _Computed(defined) if entry[0].is_attribute else defined
        if name in vars(owner) or (id(owner), name) in vm.heap.entries:
            found = vm.heap.read(owner, name)
            if found is not UNSET:
                return found
    return UNSET


def _serves_scalars(owner: type, name: str) -> bool:
    return (owner is np.ndarray or issubclass(owner, np.generic)) and (
        owner,
        name,
    ) in registry.MEMBERS


def _native_member(cls: type, name: str) -> Any:
    return next((vars(owner)[name] for owner in cls.__mro__ if name in vars(owner)), None)


def class_member(vm: Interpreter, instance: Any, name: str) -> Any:
    """As `lookup`, for an instance's class."""
    cls = type_of(instance)
    unwrapped = type(instance) is cls and framework_of(cls) is not None
    return lookup(vm, cls, name, real=unwrapped)


def bind(vm: Interpreter, found: Any, instance: Any, cls: type) -> Any:
    """Apply the descriptor protocol. `instance` is UNSET for an attribute of the class itself."""
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, classmethod):
        return Bound(found.__func__, cls)
    if isinstance(found, types.ClassMethodDescriptorType):
        return Bound(found, cls)
    if isinstance(found, Defined) and isinstance(found.native, types.ClassMethodDescriptorType):
        return Bound(found, cls)
    if isinstance(found, Defined) and found.name == "__new__":
        return found
    if instance is UNSET:
        if isinstance(found, _Computed):
            return found.defined.native
        if not isinstance(getattr(type(found), "__get__", None), types.FunctionType):
            return found
    elif isinstance(found, (*_METHODS, Defined, functools._lru_cache_wrapper)):
        return Bound(found, instance)
    elif isinstance(found, _Computed):
        return vm.call(found.defined, [instance])
    elif isinstance(found, property):
        return vm.call(found.fget, [instance])
    elif isinstance(found, functools.cached_property):
        value = vm.call(found.func, [instance])
        vm.heap.write(instance, found.attrname, value)
        return value
    getter = getattr(type(found), "__get__", None)
    if isinstance(getter, types.FunctionType):
        return vm.call(getter, [found, None if instance is UNSET else instance, cls])
    if getter is not None and isinstance(instance, tuple):  # a named tuple's field
        return getter(found, instance)
    if getter is not None:
        raise Unsupported(f"the descriptor {found!r} cannot be compiled", "Use a property.")
    return found


def get(vm: Interpreter, instance: Any, name: str, default: Any) -> Any:
    if default is UNSET:
        return _get(vm, instance, name, UNSET)
    try:
        return _get(vm, instance, name, default)
    except Raised as raised:
        if not isinstance(raised.error, AttributeError) or raised.source == "rule":
            raise
        return default


def _get(vm: Interpreter, instance: Any, name: str, default: Any) -> Any:
    if isinstance(instance, types.ModuleType):
        value = vm.heap.read(vars(instance), name)
        if value is UNSET:
            value = vm.heap.wrap(getattr(instance, name, UNSET))
    else:
        hook = class_member(vm, instance, "__getattribute__")
        if isinstance(hook, types.FunctionType):
            return vm.call(hook, [instance, name])
        value = plain_get(vm, instance, name, default is not UNSET)
        if value is UNSET and (hook := class_member(vm, instance, "__getattr__")) is not UNSET:
            return vm.call(hook, [instance, name])
    if value is UNSET and default is not UNSET:
        return default
    return vm.present(value, lambda: _missing(instance, name))


def _missing(instance: Any, name: str) -> AttributeError:
    if isinstance(instance, types.ModuleType | type):
        sort = "type object" if isinstance(instance, type) else "module"
        return AttributeError(f"{sort} {instance.__name__!r} has no attribute {name!r}")
    return AttributeError(f"{type_of(instance).__name__!r} object has no attribute {name!r}")


def plain_get(vm: Interpreter, instance: Any, name: str, has_fallback: bool = False) -> Any:
    """What `object.__getattribute__` gives, or UNSET."""
    cls = type_of(instance)
    if name == "__class__":
        return cls
    if isinstance(instance, Super):
        subject = instance.instance
        of_class = isinstance(subject, type) and issubclass(subject, instance.after)
        cls = subject if of_class else type_of(subject)
        found = lookup(vm, cls, name, instance.after)
        return found if found is UNSET else bind(vm, found, UNSET if of_class else subject, cls)
    if isinstance(instance, type):
        return _of_class(vm, instance, name)
    found = class_member(vm, instance, name)
    if isinstance(instance, Tensor | Array | Series | Record):
        return _of_stand_in(vm, instance, name, found)
    if isinstance(found, _Computed) and isinstance(instance, ATOMS):
        return vm.heap.wrap(getattr(instance, name))
    if name == "__dict__" and found is not UNSET:
        return Namespace(instance)
    if isinstance(found, types.MemberDescriptorType) and isinstance(instance, tuple):
        return found.__get__(instance)  # a field of a struct sequence
    if isinstance(found, SLOTS):
        return vm.heap.read(instance, name)
    if not isinstance(found, _Computed) and not hasattr(type(found), "__set__"):
        own = narrow(vm.heap.read(instance, name)) if cls.__dictoffset__ else UNSET
        if isinstance(own, Choice) and any(option is UNSET for _, option in own.options):
            if has_fallback or found is not UNSET or hasattr(cls, "__getattr__"):
                own = vm.decide(own)
        if own is not UNSET:
            return own
    return found if found is UNSET else bind(vm, found, instance, cls)


def _of_class(vm: Interpreter, cls: type, name: str) -> Any:
    meta = lookup(vm, type(cls), name)
    if isinstance(meta, SLOTS):
        return vm.heap.wrap(getattr(cls, name))
    found = lookup(vm, cls, name)
    if found is not UNSET and not isinstance(meta, property):
        if isinstance(found, types.DynamicClassAttribute) or type(found).__module__ == "enum":
            return getattr(cls, name, UNSET)
        return bind(vm, found, UNSET, cls)
    return meta if meta is UNSET else bind(vm, meta, cls, type(cls))


def _of_stand_in(vm: Interpreter, instance: Any, name: str, found: Any) -> Any:
    if isinstance(instance, Record) and not isinstance(found, Defined | _Computed):
        if hasattr(instance, field := _RECORD_FIELDS.get(name, name)) and not callable(found):
            return getattr(instance, field)
        if isinstance(instance, Bound) and not callable(found):
            return vm.get_attribute(instance.function, name)
        if isinstance(instance, Closure) and name in ("__name__", "__qualname__"):
            return getattr(instance.node, "name", "<lambda>")
    if (id(instance), name) in vm.heap.entries:
        return vm.heap.read(instance, name)
    real = getattr(instance, "origin", None)
    if found is UNSET and real is not None and name in getattr(real, "__dict__", ()):
        if not name.startswith("_"):
            return vm.heap.read(real, name)
    private = isinstance(instance, Array) and name.startswith("_") and not name.endswith("__")
    if isinstance(found, SLOTS) or (found is UNSET and private):
        raise Unsupported(
            f"the attribute `{type_of(instance).__name__}.{name}` has no counterpart in a graph",
            "Compute it from the array's values, shape and dtype.",
        )
    return found if found is UNSET else bind(vm, found, instance, type_of(instance))


def assign(vm: Interpreter, instance: Any, name: str, value: Any) -> None:
    hook = class_member(vm, instance, "__delattr__" if value is UNSET else "__setattr__")
    if isinstance(hook, Defined | types.FunctionType | Closure):
        vm.call(hook, [instance, name] if value is UNSET else [instance, name, value])
    else:
        plain_assign(vm, instance, name, value)


def plain_assign(vm: Interpreter, instance: Any, name: str, value: Any) -> None:
    """What `object.__setattr__` does, or `object.__delattr__` for UNSET."""
    cls, operands = type_of(instance), [instance] if value is UNSET else [instance, value]
    found = lookup(vm, cls, name, real=True)
    found = found.defined.native if isinstance(found, _Computed) else found
    setter = getattr(type(found), "__delete__" if value is UNSET else "__set__", None)
    if isinstance(found, property):
        if (function := found.fdel if value is UNSET else found.fset) is None:
            raise AttributeError(f"property {name!r} of {cls.__name__!r} object cannot be changed")
        vm.call(function, operands)
    elif isinstance(setter, types.FunctionType):
        vm.call(setter, [found, *operands])
    elif isinstance(instance, Array | Record) and found is not UNSET or name == "__class__":
        raise Unsupported(f"assigning to `{cls.__name__}.{name}`", "Make a new object instead.")
    elif not (cls.__dictoffset__ or isinstance(found, types.MemberDescriptorType)):
        raise _missing(instance, name)
    else:
        owner = vars(instance) if isinstance(instance, types.ModuleType) else instance
        if value is UNSET:
            vm.present(vm.heap.read(owner, name), lambda: _missing(instance, name))
        vm.heap.write(owner, name, value)
