"""`inspect.signature`. It is taken natively, of the real function or of a likeness of it."""

from __future__ import annotations

import functools
import inspect
import types
from inspect import Parameter
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import attributes, lists, native_calls
from ch2o.interpreter.registry import intrinsic
from ch2o.interpreter.state.values import UNSET, Bound, Closure, Defined, Poison, type_of
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_NOT_KEPT = Poison("this part of a signature is not known at compile time", "Pass it explicitly.")


@intrinsic(inspect.signature)
def signature(vm: Interpreter, function: PyValue, *, follow_wrapped: PyValue = True) -> PyValue:
    follows = native_calls.static_value(vm, follow_wrapped, "`follow_wrapped`")
    likeness = _likeness(vm, function, follows)
    return native_calls.run(inspect.signature, likeness, follow_wrapped=follows)


def _likeness(vm: Interpreter, function: PyValue, follows: bool) -> PyValue:
    """A real callable with the same signature."""
    function = vm.decide(function)
    if isinstance(function, Bound):
        return types.MethodType(_likeness(vm, function.function, follows), object())
    if isinstance(function, Defined):
        return function.native
    is_real = type_of(function) is type(function)
    for name in ("__signature__", *(["__wrapped__"] if follows else ())):
        if not is_real or vm.heap.knows(function, name):
            if (given := attributes.plain_get(vm, function, name, has_fallback=True)) is not UNSET:
                return _likeness(vm, given, follows)
    if isinstance(function, inspect.Signature) and vm.heap.age_of(id(function)) < 0:
        return _with_signature(function)
    if isinstance(function, Closure):
        return _with_signature(_of_closure(function))
    if not is_real and type_of(function) is functools.partial:
        named = {key: _kept(value) for key, value in lists.run_of(vm, function.keywords).items()}
        return functools.partial(_likeness(vm, function.func, follows), *function.args, **named)
    is_young = vm.heap.age_of(id(function)) >= 0
    if is_young and not isinstance(function, type):
        if (method := attributes.class_member(vm, function, "__call__")) is not UNSET:
            return _likeness(vm, Bound(method, function), follows)
    if is_young or not is_real:
        raise Unsupported(f"the signature of this {type_of(function).__name__} is not known")
    return function


def _with_signature(signature: inspect.Signature) -> PyValue:
    def likeness() -> None: ...

    vars(likeness)["__signature__"] = signature
    return likeness


def _kept(default: PyValue) -> PyValue:
    """A real signature must not hold a value that exists on one path only."""
    return default if native_calls.is_inert(default) else _NOT_KEPT


def _of_closure(closure: Closure) -> inspect.Signature:
    spec = closure.node.args
    positional = [*spec.posonlyargs, *spec.args]
    defaults = dict(zip((each.id for each in positional[::-1]), closure.defaults[::-1]))
    defaults |= closure.keyword_defaults
    groups = {
        Parameter.POSITIONAL_ONLY: spec.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: spec.args,
        Parameter.VAR_POSITIONAL: [spec.vararg],
        Parameter.KEYWORD_ONLY: spec.kwonlyargs,
        Parameter.VAR_KEYWORD: [spec.kwarg],
    }
    parameters = [
        Parameter(
            each.id,
            kind,
            default=_kept(defaults.get(each.id, Parameter.empty)),
            annotation=_NOT_KEPT if each.annotation else Parameter.empty,
        )
        for kind, group in groups.items()
        for each in filter(None, group)
    ]
    result = _NOT_KEPT if getattr(closure.node, "returns", None) else Parameter.empty
    return inspect.Signature(parameters, return_annotation=result)
