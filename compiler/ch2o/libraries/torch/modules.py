"""`nn.Module` and `autograd.Function`.

A module's own source compiles. But a third of all the calls in a model are `__call__` and
`__getattr__`, so their usual cases are answered here at once.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ch2o.interpreter.calls import source_calls
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import attribute, intrinsic, replacement
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.values import UNSET, Array, Entries
from ch2o.libraries.torch import private
from ch2o.pyvalue import PyValue

import torch
from torch.nn import Module

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_GLOBAL_HOOKS = private.global_hooks()


def _entries(vm: Interpreter, table: PyValue) -> Entries | None:
    """The contents of a dict, if its keys are the same on every run."""
    held = vm.heap.read(table, CONTENTS) if isinstance(table, dict) else None
    return held if isinstance(held, Entries) else None


@intrinsic(Module.__call__, relays=True)
def call_module(
    vm: Interpreter, module: PyValue, /, *args: PyValue, **keywords: PyValue
) -> PyValue:
    module = vm.decide(module)
    hooks = [*(vm.heap.read(module, name) for name in private.MODULE_HOOKS), *_GLOBAL_HOOKS]
    has_hooks = any(_entries(vm, table) != {} for table in hooks)
    return vm.call(
        vm.get_attribute(module, "_call_impl" if has_hooks else "forward"), args, keywords
    )


@intrinsic(Module.__getattr__)
def module_attribute(vm: Interpreter, module: PyValue, name: PyValue) -> PyValue:
    module = vm.decide(module)
    for table in private.MODULE_TABLES if isinstance(name, str) else ():
        entries = _entries(vm, vm.heap.read(module, table))
        if entries is None:
            break
        if entries.get(name, UNSET) is not UNSET:
            return entries[name]
    return source_calls.call(vm, Module.__getattr__, [module, name], {})


def parse_conversion(vm: Interpreter, *args: PyValue, **keywords: PyValue) -> PyValue:
    """What `Module.to` is asked for. Of a tensor, only the dtype matters."""

    def real(value: PyValue) -> PyValue:
        if isinstance(vm.decide(value), Array):
            return torch.empty(0, dtype=vm.decide(vm.get_attribute(value, "dtype")))
        return native_calls.static_value(vm, value, "a module's conversion")

    named = {name: real(value) for name, value in keywords.items()}
    return native_calls.run(_PARSERS[0], *map(real, args), **named)


_PARSERS = private.available("_C._nn._parse_to")
intrinsic(*_PARSERS)(parse_conversion)


@replacement(Module._apply)
def apply_to_tensors(module: PyValue, fn: PyValue, recurse: bool = True) -> PyValue:
    """What does not change is not assigned, or every weight would become state."""
    for child in module.children() if recurse else ():
        child._apply(fn)
    for parameter in module._parameters.values():
        with torch.no_grad():
            if parameter is not None and (converted := fn(parameter)) is not parameter:
                parameter.data = converted
    for name, buffer in module._buffers.items():
        if buffer is not None and (converted := fn(buffer)) is not buffer:
            module._buffers[name] = converted
    return module


intrinsic(attribute(torch.nn.Parameter, "grad_fn"))(lambda vm, parameter: None)  # it is a leaf


class _Context:
    """What `forward` of an `autograd.Function` leaves its notes for `backward` in."""

    def __init__(self, arguments: int) -> None:
        self.needs_input_grad = (False,) * arguments

    def _ignore(self, *notes: PyValue) -> None:
        pass

    save_for_backward = save_for_forward = mark_dirty = _ignore
    mark_non_differentiable = set_materialize_grads = _ignore


_APPLY = vars(torch.autograd.Function)["apply"]  # a class method, in Python or in C++ by release


@replacement(getattr(_APPLY, "__func__", _APPLY))
def apply_function(cls: PyValue, *args: PyValue, **keywords: PyValue) -> PyValue:
    with torch.no_grad():
        if cls.setup_context is not torch.autograd.Function.setup_context:
            return cls.forward(*args, **keywords)
        return cls.forward(_Context(len(args)), *args, **keywords)


@replacement(*private.available("utils.checkpoint.checkpoint"))
def checkpoint(
    function: PyValue,
    *args: PyValue,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **keywords: PyValue,
) -> PyValue:
    return function(*args, **keywords)


@replacement(*private.available("distributions.utils.lazy_property.__get__"))
def lazy_property(descriptor: PyValue, instance: PyValue, owner: PyValue = None) -> PyValue:
    """The original gives the class a subclass of `property`, for the sake of its documentation."""
    if instance is None:
        return descriptor
    value = descriptor.wrapped(instance)
    setattr(instance, descriptor.wrapped.__name__, value)
    return value
