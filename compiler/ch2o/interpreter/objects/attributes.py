"""Python's attribute protocol, on the heap.

`obj.name` is the first of these that exists, unless the class has its own `__getattribute__`:

1. a data descriptor of the class, such as a property or a slot;
2. the object's own attribute;
3. any other member of the class, bound to the object;
4. what `__getattr__` gives. It is also asked when one of the others raises AttributeError.

A library's definition of a member takes the place of the real one.
"""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.framework import framework_of
from ch2o.interpreter import registry
from ch2o.interpreter.objects import namespaces
from ch2o.interpreter.state.real_objects import SLOTS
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
    Text,
    narrow,
    type_of,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor

import gast
import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

CODE = (types.FunctionType, Closure, Defined)  # members that can be compiled
_METHODS = (*CODE, types.MethodDescriptorType, types.WrapperDescriptorType)
_RECORD_FIELDS = {"__self__": "instance", "__func__": "function"}
_BIND_NOTHING = (types.MethodType, functools.partial)  # they have `__get__` from Python 3.13
_OF_A_CALL = ("__code__", "__defaults__", "__kwdefaults__")


class _Computed:
    """An attribute that a library defines."""

    def __init__(self, defined: Defined) -> None:
        self.defined = defined


def lookup(
    vm: Interpreter, cls: type, name: str, after: type | None = None, real: bool = False
) -> PyValue:
    """What a class has under a name, or UNSET. With `real`, rules for tensors are passed over."""
    order = cls.__mro__ if after is None else cls.__mro__[cls.__mro__.index(after) + 1 :]
    if issubclass(cls, np.generic) and hasattr(cls, name):
        order = (*(c for c in (*order, np.ndarray) if _serves_scalars(c, name)), *order)
    vm.heap.sought[name].add(cls)
    for owner in order:
        entry = registry.MEMBERS.get((owner, name))
        if entry is not None and not (real and entry[1].style is registry.Style.RULE):
            defined = Defined(_native_member(cls, name), entry[1], name)
            return _Computed(defined) if entry[0].is_attribute else defined
        if name in vars(owner) or (id(owner), name) in vm.heap.entries:
            found = narrow(vm.heap.read(owner, name))
            if isinstance(found, Choice) and not all(_is_data(o) for _, o in found.options):
                found = vm.decide(found)
            if found is not UNSET:
                return found
    return UNSET


def _is_data(value: PyValue) -> bool:
    return value is not UNSET and not hasattr(type_of(value), "__get__")


def _serves_scalars(owner: type, name: str) -> bool:
    is_numpys = owner is np.ndarray or issubclass(owner, np.generic)
    return is_numpys and (owner, name) in registry.MEMBERS


def _native_member(cls: type, name: str) -> PyValue:
    return next((vars(owner)[name] for owner in cls.__mro__ if name in vars(owner)), None)


def class_member(vm: Interpreter, instance: PyValue, name: str) -> PyValue:
    """As `lookup`, for an instance's class."""
    cls = type_of(instance)
    unwrapped = type(instance) is cls and framework_of(cls) is not None
    return lookup(vm, cls, name, real=unwrapped)


def _descriptor_method(vm: Interpreter, member: PyValue, name: str) -> PyValue:
    cls = type_of(member)
    return lookup(vm, cls, name) if hasattr(cls, name) else UNSET


def bind(vm: Interpreter, found: PyValue, instance: PyValue, cls: type) -> PyValue:
    """Apply the descriptor protocol. `instance` is UNSET for an attribute of the class itself."""
    native = found.native if isinstance(found, Defined) else found
    if isinstance(native, types.ClassMethodDescriptorType):
        return Bound(found, cls)
    if isinstance(found, Defined) and found.name == "__new__":
        return found
    if isinstance(found, _METHODS) or type_of(found) is functools._lru_cache_wrapper:
        return found if instance is UNSET else Bound(found, instance)
    if isinstance(found, _Computed):
        return found.defined.native if instance is UNSET else vm.call(found.defined, [instance])
    getter = _descriptor_method(vm, found, "__get__")
    if isinstance(getter, CODE):
        return vm.call(getter, [found, None if instance is UNSET else instance, cls])
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, classmethod):
        is_property = isinstance(found.__func__, property)
        return bind(vm, found.__func__, cls, cls) if is_property else Bound(found.__func__, cls)
    if getter is UNSET or instance is UNSET or type_of(found) in _BIND_NOTHING:
        return found
    if isinstance(found, property):
        if found.fget is None:
            raise AttributeError(f"this property of {cls.__name__!r} object has no getter")
        return vm.call(found.fget, [instance])
    if isinstance(instance, tuple):  # a field of a named tuple or of a struct sequence
        return getter(found, instance)
    if callable(found) and hasattr(found, "__qualname__"):
        raise Unsupported(f"`{found.__qualname__}` cannot be compiled: it has no Python source")
    raise Unsupported(f"the descriptor {found!r} cannot be compiled", "Use a property.")


def get(vm: Interpreter, instance: PyValue, name: str, default: PyValue) -> PyValue:
    """What `getattr` gives. `default` is UNSET if there is none."""
    if isinstance(instance, types.MethodType):
        instance = Bound(instance.__func__, vm.heap.wrap(instance.__self__))
    if isinstance(instance, types.ModuleType):
        return _of_module(vm, instance, name, default)
    cls = type_of(instance)
    hook, fallback = class_member(vm, instance, "__getattribute__"), UNSET
    if hasattr(cls, "__getattr__"):
        fallback = class_member(vm, instance, "__getattr__")
    catches = default is not UNSET or fallback is not UNSET
    if isinstance(hook, CODE) or (catches and _runs_code(vm, instance, name)):
        hook = hook if isinstance(hook, CODE) else object.__getattribute__
        action = _applied(hook, instance, name)
        if fallback is not UNSET:
            action = _applied(_or_else, action, _applied(bind(vm, fallback, instance, cls), name))
    else:
        value = plain_get(vm, instance, name, catches)
        if value is UNSET and fallback is UNSET and _is_hidden(vm, instance, name):
            raise Unsupported(f"`{cls.__name__}.{name}` is given by compiled code")
        if value is not UNSET or fallback is UNSET:
            return _present(vm, value, instance, name, default)
        action = _applied(bind(vm, fallback, instance, cls), name)
    return vm.call(action) if default is UNSET else vm.call(_or_default, [action, default])


def _is_hidden(vm: Interpreter, instance: PyValue, name: str) -> bool:
    """Whether an extension's object has this attribute with no `__dict__` or class to show it."""
    cls = type_of(instance)
    is_opaque = cls is type(instance) and not namespaces.has_one(cls) and not hasattr(cls, name)
    return is_opaque and hasattr(instance, name)


def _applied(function: PyValue, *args: PyValue) -> PyValue:
    return functools.reduce(Bound, args, function)


def _runs_code(vm: Interpreter, instance: PyValue, name: str) -> bool:
    """Whether reading an attribute calls a descriptor, which may raise AttributeError."""
    members = [class_member(vm, instance, name)]
    if isinstance(instance, type):
        members.append(lookup(vm, instance, name))
    elif isinstance(instance, Super):
        members.append(lookup(vm, _class_behind(instance), name, instance.after))
    return any(
        isinstance(each, property) or isinstance(_descriptor_method(vm, each, "__get__"), CODE)
        for each in members
        if not isinstance(each, CODE)
    )


# These two are compiled, so that a failure at run time is treated as in any other `try`.
def _or_else(first: Callable[[], PyValue], second: Callable[[], PyValue]) -> PyValue:
    try:
        return first()
    except AttributeError:
        return second()


def _or_default(action: Callable[[], PyValue], default: PyValue) -> PyValue:
    try:
        return action()
    except AttributeError:
        return default


def _present(
    vm: Interpreter, value: PyValue, instance: PyValue, name: str, default: PyValue
) -> PyValue:
    if value is UNSET and default is not UNSET:
        return default
    return vm.present(value, lambda: missing(instance, name))


def missing(instance: PyValue, name: str) -> AttributeError:
    if isinstance(instance, types.ModuleType | type):
        sort = "type object" if isinstance(instance, type) else "module"
        return AttributeError(f"{sort} {instance.__name__!r} has no attribute {name!r}")
    return AttributeError(f"{type_of(instance).__name__!r} object has no attribute {name!r}")


def _settled(vm: Interpreter, value: PyValue, is_needed: bool) -> PyValue:
    """Decide whether a place is set, if something else is to be done where it is not."""
    value = narrow(value)
    return vm.decide(value) if is_needed and namespaces.may_be_unset(value) else value


def _of_module(vm: Interpreter, module: types.ModuleType, name: str, default: PyValue) -> PyValue:
    if name == "__dict__":
        return namespaces.of(vm, module)
    value = _settled(vm, vm.heap.read(vars(module), name), default is not UNSET)
    if value is UNSET and name not in vars(module):  # it may be imported on first use
        value = vm.heap.wrap(getattr(module, name, UNSET))
    return _present(vm, value, module, name, default)


def _class_behind(proxy: Super) -> type:
    subject = proxy.instance
    if isinstance(subject, type) and issubclass(subject, proxy.after):
        return subject
    return type_of(subject)


def plain_get(vm: Interpreter, instance: PyValue, name: str, has_fallback: bool = False) -> PyValue:
    """What `object.__getattribute__` gives, or UNSET."""
    cls = type_of(instance)
    if isinstance(instance, Super) and name != "__class__":
        instance = dataclasses.replace(instance, instance=vm.decide(instance.instance))
        cls, subject = _class_behind(instance), instance.instance
        found = lookup(vm, cls, name, instance.after)
        return bind(vm, found, UNSET if cls is subject else subject, cls)
    found = class_member(vm, instance, name)
    if name == "__class__" and not isinstance(found, property):
        return cls
    if isinstance(instance, type):
        return _of_class(vm, instance, name, found)
    if isinstance(instance, Tensor | Array | Series | Record):
        return _of_stand_in(vm, instance, name, found, has_fallback)
    if isinstance(found, _Computed) and isinstance(instance, (*ATOMS, np.ndarray)):
        return vm.heap.wrap(getattr(instance, name))
    if name == "__dict__" and namespaces.has_one(cls) and not isinstance(found, property):
        return namespaces.of(vm, instance)
    if isinstance(found, SLOTS) and not isinstance(instance, tuple):
        return _settled(vm, vm.heap.read(instance, name), has_fallback)
    if namespaces.has_one(cls) and not _comes_first(found):
        own = namespaces.read(vm, namespaces.of(vm, instance), name)
        if (own := _settled(vm, own, has_fallback or found is not UNSET)) is not UNSET:
            return own
    return bind(vm, found, instance, cls)


def _sets(member: PyValue) -> bool:
    return hasattr(type_of(member), "__set__") or hasattr(type_of(member), "__delete__")


def _comes_first(member: PyValue) -> bool:
    """Whether it is a data descriptor, which hides the object's own attribute."""
    return type(member) is _Computed or (_sets(member) and hasattr(type_of(member), "__get__"))


def _of_class(vm: Interpreter, cls: type, name: str, of_metaclass: PyValue) -> PyValue:
    if name == "__dict__":
        return vm.call(types.MappingProxyType, [Namespace(cls)])
    if isinstance(of_metaclass, SLOTS):
        written = vm.heap.entries.get((id(cls), name), UNSET)
        return vm.heap.wrap(getattr(cls, name, UNSET)) if written is UNSET else written
    found = lookup(vm, cls, name)
    if found is UNSET or _comes_first(of_metaclass):
        return bind(vm, of_metaclass, cls, type(cls))
    if isinstance(found, types.DynamicClassAttribute) or type(found).__module__ == "enum":
        return getattr(cls, name, UNSET)
    return bind(vm, found, UNSET, cls)


def _of_stand_in(
    vm: Interpreter, instance: PyValue, name: str, found: PyValue, has_fallback: bool
) -> PyValue:
    cls = type_of(instance)
    if isinstance(instance, Record) and not isinstance(found, Defined | _Computed):
        if (value := _of_record(vm, instance, name, found, has_fallback)) is not UNSET:
            return value
    is_array = isinstance(instance, Array)
    private = is_array and name.startswith("_") and not name.endswith("__")
    if is_array and (vm.heap.knows(instance, name) or (found is UNSET and not private)):
        if (own := _settled(vm, vm.heap.read(instance, name), has_fallback)) is not UNSET:
            return own
    if isinstance(found, SLOTS) or (found is UNSET and private):
        raise Unsupported(
            f"the attribute `{cls.__name__}.{name}` has no counterpart in a graph",
            "Compute it from the array's values, shape and dtype." if is_array else "",
        )
    return bind(vm, found, instance, cls)


def _of_record(
    vm: Interpreter, record: Record, name: str, found: PyValue, has_fallback: bool
) -> PyValue:
    if isinstance(found, SLOTS) and (field := _RECORD_FIELDS.get(name, name)) in vars(record):
        return vars(record)[field]
    if isinstance(record, Bound | Defined) and not callable(found):
        function = record.function if isinstance(record, Bound) else record.native
        return plain_get(vm, vm.decide(function), name, has_fallback)
    if "own" not in vars(record):
        return UNSET
    if name == "__dict__":
        return namespaces.of(vm, record)
    defined = _of_definition(vm, record, name) if isinstance(record, Closure) else UNSET
    own = namespaces.read(vm, namespaces.of(vm, record), name)
    own = _settled(vm, own, has_fallback or defined is not UNSET)
    return defined if own is UNSET else own


def _of_definition(vm: Interpreter, function: Closure, name: str) -> PyValue:
    title = getattr(function.node, "name", "<lambda>")
    if name == "__name__":
        return title
    if name == "__qualname__":
        return Text(title, str, (UNSET,))  # it serves only in messages
    if name == "__module__":
        return vm.decide(function.frame).home.globals.get("__name__")
    if name == "__doc__":
        return None if title == "<lambda>" else gast.get_docstring(function.node, clean=False)
    return UNSET


def assign(vm: Interpreter, instance: PyValue, name: str, value: PyValue) -> None:
    """UNSET deletes."""
    hook = class_member(vm, instance, "__delattr__" if value is UNSET else "__setattr__")
    is_builtin = isinstance(hook, types.WrapperDescriptorType) and hook.__name__.endswith("attr__")
    if not is_builtin:  # it may be another built-in method, as in `__setattr__ = dict.__setitem__`
        vm.call(hook, [instance, name] if value is UNSET else [instance, name, value])
    else:
        plain_assign(vm, instance, name, value)


def plain_assign(vm: Interpreter, instance: PyValue, name: str, value: PyValue) -> None:
    """What `object.__setattr__` does, or `object.__delattr__` for UNSET."""
    cls, operands = type_of(instance), [instance] if value is UNSET else [instance, value]
    found = lookup(vm, cls, name, real=True)
    found = found.defined.native if isinstance(found, _Computed) else found
    setter = _descriptor_method(vm, found, "__delete__" if value is UNSET else "__set__")
    if isinstance(setter, CODE):
        vm.call(setter, [found, *operands])
    elif isinstance(found, property):
        if (function := found.fdel if value is UNSET else found.fset) is None:
            raise AttributeError(f"property {name!r} of {cls.__name__!r} object cannot be changed")
        vm.call(function, operands)
    elif name == "__dict__" and namespaces.has_one(cls):
        namespaces.replace(vm, instance, value)
    elif name == "__class__" or _is_fixed(instance, name, found):
        raise Unsupported(f"assigning to `{cls.__name__}.{name}`", "Make a new object instead.")
    elif isinstance(found, SLOTS) and not isinstance(instance, (tuple, Record, *ATOMS)):
        if value is UNSET:
            vm.present(vm.heap.read(instance, name), lambda: missing(instance, name))
        vm.heap.write(instance, name, value)
    elif namespaces.has_one(cls) and (isinstance(instance, Record) or not _sets(found)):
        own = namespaces.of(vm, instance)
        if value is UNSET:
            vm.present(namespaces.read(vm, own, name), lambda: missing(instance, name))
        namespaces.write(vm, own, name, value)
    else:
        raise AttributeError(f"{cls.__name__!r} object cannot have its attribute {name!r} set")


def _is_fixed(instance: PyValue, name: str, member: PyValue) -> bool:
    """Whether the compiler would not notice a change to this member."""
    if type_of(instance) is types.FunctionType:
        return name in _OF_A_CALL
    if isinstance(instance, Record):
        return _sets(member)
    return isinstance(instance, Array) and member is not UNSET
