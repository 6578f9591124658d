"""The one change that compiling makes to a model: what a first call does to set parameters up."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.state.values import UNSET
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def remember(vm: Interpreter, *objects: PyValue) -> None:
    """Note the attributes of real objects, to put them back if compiling fails."""
    for each in objects:
        fields: dict[str, PyValue] = each.__dict__
        saved = {name: v.copy() if type(v) in (list, set) else v for name, v in fields.items()}
        vm.plan.undo += [functools.partial(fields.update, saved), fields.clear]


def run_initialising(vm: Interpreter, block: Callable[[], None]) -> None:
    """Run a block that tests for a missing parameter. If it makes one, its writes are kept."""
    heap, before = vm.heap, vm.plan.initialisations
    heap.begin()
    try:
        block()
    finally:
        changes = heap.rollback()
        heap.apply(changes)
    if vm.plan.initialisations > before:
        vm.attempt(lambda: _keep(vm, [place for place in changes if heap.age_of(place[0]) < 0]))


def _keep(vm: Interpreter, places: list[PyValue]) -> None:
    for identity, name in places:
        owner, value = vm.heap.owners[identity], vm.heap.peek((identity, name))
        if not isinstance(name, str) or value is UNSET or not hasattr(owner, "__dict__"):
            raise Unsupported(
                "this initialises a parameter, and also changes an array or a container",
                "Call the model once before compiling it.",
            )
        real = native_calls.static_value(vm, value, "what is set beside a lazy parameter")
        remember(vm, owner)
        owner.__dict__[name] = real
