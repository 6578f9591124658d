"""Links, parameters and their lazy initialisation."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.interpreter.calls import source_calls
from ch2o.interpreter.objects import attributes, lazy_parameters, native_calls
from ch2o.interpreter.registry import intrinsic, member
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.values import UNSET, Array
from ch2o.libraries.chainer.gradient_arrays import has_gradient, set_gradient
from ch2o.libraries.chainer.inner_gradients import clear_gradient, set_seed
from ch2o.pyvalue import PyValue

import chainer
import chainer.links
import numpy as np
from chainer import Link, Parameter, Variable

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@intrinsic(Link.__call__)
def call_link(vm: Interpreter, link: PyValue, /, *args: PyValue, **keywords: PyValue) -> PyValue:
    link, hooks = vm.decide(link), chainer._get_link_hooks()
    plain = (
        vm.heap.age_of(id(link)) < 0
        and (id(link), "_local_link_hooks") not in vm.heap.entries
        and not link._n_local_link_hooks
        and vm.heap.read(hooks, CONTENTS) == {}
        and attributes.lookup(vm, type(link), "__call__", after=Link) is UNSET
    )
    if plain:
        return vm.call(vm.get_attribute(link, "forward"), args, keywords)
    return source_calls.call(vm, Link.__call__, [link, *args], keywords)


intrinsic(chainer._get_link_hooks)(lambda vm: chainer._get_link_hooks())


@intrinsic(member(Variable, "__setattr__"))
def assign(vm: Interpreter, variable: PyValue, name: str, value: PyValue) -> None:
    variable = vm.decide(variable)
    if has_gradient(vm, variable) and name == "grad":
        return set_gradient(vm, variable, value)
    if has_gradient(vm, variable) and name in ("name", "grad_var", "update_rule"):
        raise Unsupported(f"the optimizer replaces a parameter's `{name}`")
    if name == "grad" and value is not None:
        return set_seed(vm, variable, value)
    if name in ("grad", "grad_var") and isinstance(variable, Array):
        clear_gradient(variable.tensor)
    if name in ("name", "grad", "grad_var") and (name == "name" or value is None):
        return  # there is nothing that a graph could read
    if name == "update_rule" and current().differentiable:
        raise Unsupported("a parameter's update rule is replaced", "Set it before compiling.")
    if name not in ("array", "data") or not isinstance(variable, Array):
        return attributes.plain_assign(vm, variable, name, value)
    value, old = vm.decide(value), variable.tensor
    if not isinstance(value, Array) or value.tensor.kind is not np.ndarray:
        raise Unsupported("a Variable's array can only be replaced by an ndarray")
    if views.is_whole_of(value, views.storage(vm.heap, variable)):
        return  # the last step of `x.array += y`
    if (value.tensor.dtype, value.tensor.ndim) != (old.dtype, old.ndim) or current().differentiable:
        raise Unsupported(
            "replacing a Variable's array by one of another type, or where gradients are taken",
            "Make a new Variable instead.",
        )
    vm.heap.write(variable, views.REBOUND, value)


def _initialise(method: PyValue, vm: Interpreter, owner: PyValue, *args: PyValue) -> None:
    owner = vm.decide(owner)
    if isinstance(owner, Array) or vm.heap.age_of(id(owner)) >= 0:
        raise Unsupported(
            "a parameter cannot be made or initialised anew on every call",
            "Make links and parameters in `__init__`.",
        )
    sizes = native_calls.static_value(vm, args, "the size of a lazy parameter")
    parameters = list(owner.params()) if isinstance(owner, Link) else [owner]
    links = list(owner.links()) if isinstance(owner, Link) else []
    missing = [parameter for parameter in parameters if parameter.array is None]
    for each in (*links, *parameters, *(parameter.node for parameter in parameters)):
        lazy_parameters.remember(vm, each)
    native_calls.run(method, owner, *sizes)
    made = [parameter for parameter in missing if parameter.array is not None]
    vm.plan.initialised += [vm.heap.names.get(id(each), each.name) for each in made]
    vm.plan.initialisations += 1
    vm.heap.forget_originals()


def _lazy_methods(cls: type) -> Iterator[PyValue]:
    if cls.__module__.startswith("chainer.") and "_initialize_params" in vars(cls):
        yield vars(cls)["_initialize_params"]
    subclass: type
    for subclass in cls.__subclasses__():
        yield from _lazy_methods(subclass)


for _method in (Parameter.initialize, *_lazy_methods(Link)):
    intrinsic(_method)(functools.partial(_initialise, _method))
