"""Link hooks compile from their source, but for the setting up that a first call does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import lazy_parameters, native_calls
from ch2o.interpreter.registry import intrinsic
from ch2o.pyvalue import PyValue

from chainer.link_hooks import SpectralNormalization

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@intrinsic(SpectralNormalization._prepare_parameters)
def prepare_spectral(vm: Interpreter, hook: PyValue, link: PyValue, x: PyValue = None) -> None:
    """Draw the singular vector now, as a lazy parameter, so that model and graph share it."""
    hook, link = vm.decide(hook), vm.decide(link)
    if max(vm.heap.age_of(id(hook)), vm.heap.age_of(id(link))) >= 0:
        raise Unsupported("this hook is set up anew on every call", "Add it in `__init__`.")
    if getattr(link, hook.weight_name).array is None:
        channels = vm.special("__getitem__", vm.get_attribute(x, "shape"), 1)
        vm.call_method(link, "_initialize_params", channels)
    lazy_parameters.remember(vm, hook, link)
    native_calls.run(hook._prepare_parameters, link)
    vm.plan.initialised.append(f"{vm.heap.names.get(id(link), '').rstrip('/')}/{hook.vector_name}")
    vm.plan.initialisations += 1
    vm.heap.forget_originals()
