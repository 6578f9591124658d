"""Decides how a call is compiled: by a definition, natively, or from the function's source."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter import registry
from ch2o.interpreter.calls import mixtures, rule_calls, source_calls
from ch2o.interpreter.objects import attributes, instances, native_calls
from ch2o.interpreter.objects.keywords import settle
from ch2o.interpreter.registry import Definition
from ch2o.interpreter.state.signals import Abandoned
from ch2o.interpreter.state.values import UNKNOWN, UNSET, Bound, Closure, Defined, type_of
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor
from ch2o.tensor.core import as_tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_WAY_OUT = (
    "Rewrite it with supported functions, or swap it for code that compiles with "
    "`overrides={function: replacement}`."
)
_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)

# By package, what sees each call of its functions first, to compile conventions that they share,
# such as `out=`. It gets `(vm, function, args, keywords)`, and gives UNSET to pass the call on.
ADAPTERS: dict[
    str, Callable[[Interpreter, PyValue, list[PyValue], dict[str, PyValue]], PyValue]
] = {}
# Packages whose Python is refused where it has no definition, because its source would mislead.
NEVER_FROM_SOURCE: set[str] = set()


def call(
    vm: Interpreter, function: PyValue, args: list[PyValue], keywords: dict[str, PyValue]
) -> PyValue:
    function = vm.decide(function)
    if vm.overrides and (key := _overridden(vm, function)) is not None:
        replacement = vm.overrides.pop(key)  # so that it may call the original
        try:
            return vm.call(replacement, args, keywords)
        finally:
            vm.overrides[key] = replacement
    if isinstance(function, Bound):
        return call(vm, function.function, [function.instance, *args], keywords)
    if isinstance(function, Closure):
        return source_calls.call(vm, function, args, keywords)

    definition: registry.Definition | None
    if isinstance(function, Defined):
        native, definition, name = vm.decide(function.native), function.definition, function.name
    else:
        native, definition, name = function, registry.definition_of(function), ""
    if definition is not None and not definition.relays:
        settle(keywords)
    if definition is not None and definition.style is registry.Style.INTRINSIC:
        return definition.function(vm, *args, **keywords)
    if (adapt := ADAPTERS.get(package_of(native))) is not None:
        settle(keywords)
        if (result := adapt(vm, function, args, keywords)) is not UNSET:
            return result

    def proceed(given: list[PyValue]) -> PyValue:
        return _call_directly(vm, function, native, definition, name, given, keywords)

    if definition is None or definition.style is not registry.Style.RULE:
        return proceed(args)
    return mixtures.call(vm, native, package_of(native), args, keywords, proceed)


def _call_directly(
    vm: Interpreter,
    function: PyValue,
    native: PyValue,
    definition: Definition | None,
    name: str,
    args: list[PyValue],
    keywords: dict[str, PyValue],
) -> PyValue:
    not_static = None
    if native is not None and registry.is_pure(native):
        settle(keywords)
        try:
            return rule_calls.call_natively(vm, native, definition, name, args, keywords)
        except native_calls.NotStatic as failure:
            not_static = failure
    if definition is not None:
        return _apply(vm, definition, name, args, keywords)
    return _call_undefined(vm, function, args, keywords, not_static)


def _overridden(vm: Interpreter, function: PyValue) -> PyValue:
    if isinstance(function, Defined):
        function = function.native
    for key in vm.overrides:
        if key is function:
            return key
        if isinstance(key, types.MethodType) and isinstance(function, Bound | types.MethodType):
            pair = (
                (function.function, function.instance)
                if isinstance(function, Bound)
                else (function.__func__, function.__self__)
            )
            if pair[0] is key.__func__ and pair[1] is key.__self__:
                return key
    return None


def _apply(
    vm: Interpreter,
    definition: Definition,
    name: str,
    args: list[PyValue],
    keywords: dict[str, PyValue],
) -> PyValue:
    if definition.style is registry.Style.REPLACEMENT:
        return source_calls.call(vm, definition.function, args, keywords)
    if name and args and isinstance(args[0], np.generic):
        args = [as_tensor(args[0]), *args[1:]]
    return rule_calls.apply(vm, definition, name, args, keywords)


def package_of(function: PyValue) -> str:
    """The top-level package that a function, class or method comes from."""
    owner = function.__objclass__ if isinstance(function, _DESCRIPTORS) else function
    module = type(owner).__module__  # that of a callable object, such as a ufunc
    if module == "builtins" or isinstance(owner, type):
        module = getattr(owner, "__module__", None) or ""
    return module.partition(".")[0]


def _call_undefined(
    vm: Interpreter,
    function: PyValue,
    args: list[PyValue],
    keywords: dict[str, PyValue],
    failure: native_calls.NotStatic | None,
) -> PyValue:
    if isinstance(function, types.MethodType):
        return call(vm, function.__func__, [vm.heap.wrap(function.__self__), *args], keywords)
    if isinstance(function, types.BuiltinMethodType | types.MethodWrapperType):
        owner = function.__self__
        if owner is not None and not isinstance(owner, types.ModuleType):
            return vm.call(_method_of(vm, function), args, keywords)
    if isinstance(function, _DESCRIPTORS):  # as in `__getattr__ = dict.get`
        found = attributes.lookup(vm, function.__objclass__, function.__name__)
        if isinstance(found, Defined) and found.native is function:
            return call(vm, found, args, keywords)
    if _may_use_source(function):
        if isinstance(function, types.FunctionType):
            if function.__code__.co_qualname == "singledispatch.<locals>.wrapper" and args:
                function = vars(function)["dispatch"](type_of(vm.decide(args[0])))
                return call(vm, function, args, keywords)
            return source_calls.call(vm, function, args, keywords)
        if isinstance(function, type) and instances.can_make(vm, function):
            settle(keywords)
            return instances.make(vm, function, args, keywords)
        method = attributes.class_member(vm, function, "__call__")
        if method is UNSET:
            raise TypeError(f"{type_of(function).__name__!r} object is not callable")
        if not isinstance(method, types.WrapperDescriptorType):
            return call(vm, attributes.bind(vm, method, function, type(function)), args, keywords)
    raise _refusal(vm, function, args, failure)


def _may_use_source(function: PyValue) -> bool:
    """A class may claim another package's name, as array-api-compat's do. Its methods do not."""
    if isinstance(function, type) and issubclass(function, BaseException):
        return True
    members = vars(function).values() if isinstance(function, type) else ()
    parts = [function, *(each for each in members if isinstance(each, types.FunctionType))]
    return any(package_of(part) not in NEVER_FROM_SOURCE for part in parts)


def _method_of(vm: Interpreter, function: PyValue) -> PyValue:
    owner = vm.heap.wrap(function.__self__)
    method = attributes.plain_get(vm, owner, function.__name__)
    if not isinstance(method, Bound | Defined):
        raise _refusal(vm, function, [], None)
    return method


def _refusal(
    vm: Interpreter, function: PyValue, args: list[PyValue], failure: native_calls.NotStatic | None
) -> Exception:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", repr(function))
    module, package = getattr(function, "__module__", None), package_of(function)
    if package in sys.modules and vars(sys.modules[package]).get(name) is function:
        module = package  # its public name
    if module and module != "builtins":
        name = f"{module}.{name}"
    if failure is None:
        return Unsupported(
            f"`{name}` cannot be compiled: it has no rule or Python source", _WAY_OUT
        )
    if failure.value is UNKNOWN:
        return Abandoned()
    if isinstance(failure.value, Tensor):  # perhaps only because a long loop was not unrolled
        vm.plan.unroll(vm.open_loops)
    given = type_of(failure.value).__name__
    return Unsupported(f"`{name}` has no rule for a run-time {given}", _WAY_OUT)
