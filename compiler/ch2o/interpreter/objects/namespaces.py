"""The attributes that an object holds itself: what Python keeps in its `__dict__`.

Each is a place of its own in the heap, so that a branch or a loop carries only those that it
changes. `obj.__dict__` is a `Namespace`, through which the methods of dicts reach these places. An
object that has been given a dict, as in `self.__dict__ = self`, keeps its attributes in that.
"""

from __future__ import annotations

import threading
import types
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.state.heap import CONTENTS, MOVED, refuse
from ch2o.interpreter.state.real_objects import slot_names
from ch2o.interpreter.state.values import (
    UNSET,
    Choice,
    Entries,
    Namespace,
    Poison,
    Record,
    Series,
    holder_of,
    narrow,
    type_of,
)
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_UNORDERED = Poison(
    "the order of this object's attributes depends on the run",
    "Set them all in `__init__`, and do not delete them.",
)


def has_one(cls: type) -> bool:
    return bool(cls.__dictoffset__) or issubclass(cls, threading.local)


def of(vm: Interpreter, instance: PyValue) -> PyValue:
    """The object's `__dict__`."""
    if isinstance(instance, types.ModuleType):
        return Namespace(vars(instance))
    if isinstance(instance, Record):
        return Namespace(vm.decide(holder_of(instance)))
    if (given := vm.heap.entries.get((id(instance), "__dict__"), UNSET)) is not UNSET:
        if (given := vm.decide(given)) is not UNSET:
            return given
    if isinstance(instance, dict) and object.__getattribute__(instance, "__dict__") is instance:
        return instance
    return Namespace(instance)


def replace(vm: Interpreter, instance: PyValue, mapping: PyValue) -> None:
    """`instance.__dict__ = mapping`."""
    if vm.heap.age_of(id(instance)) < 0 or not issubclass(type_of(vm.decide(mapping)), dict):
        raise Unsupported("this `__dict__` cannot be replaced", "Update it instead.")
    vm.heap.write(instance, "__dict__", mapping)


def static_entries(vm: Interpreter, mapping: PyValue) -> Entries:
    """The contents of a dict, for a use that needs to know its keys."""
    held: Entries | Series = vm.decide(vm.heap.read(mapping, CONTENTS))
    if isinstance(held, Series):
        raise Unsupported(
            "this needs to know a dict's keys at compile time, but they depend on the run",
            "Use its `values()` or `items()`.",
        )
    return held


def read(vm: Interpreter, mapping: PyValue, name: str) -> PyValue:
    """An item of an object's `__dict__`, or UNSET. On some runs it may be either."""
    if isinstance(mapping, Namespace):
        return narrow(vm.heap.read(vm.decide(mapping.owner), name))
    return narrow(static_entries(vm, mapping).get(name, UNSET))


def write(vm: Interpreter, mapping: PyValue, name: PyValue, value: PyValue) -> None:
    """UNSET deletes. It serves for any dict too."""
    if not isinstance(mapping, Namespace):
        changed = Entries(static_entries(vm, mapping))
        changed[name] = value
        if value is UNSET:
            del changed[name]
        return vm.heap.write(mapping, CONTENTS, changed)
    if not isinstance(name, str):
        raise Unsupported("the keys of an object's `__dict__` must be strings")
    owner = vm.decide(mapping.owner)
    if value is not UNSET:
        put_last_if_new(vm, owner, name)
    vm.heap.write(owner, name, value)


def may_be_unset(value: PyValue) -> bool:
    if isinstance(value, Choice):
        return any(may_be_unset(option) for _, option in value.options)
    return value is UNSET


def put_last_if_new(vm: Interpreter, owner: PyValue, name: str) -> None:
    """A name that the heap knows from another path, or from before a `del`, still goes last."""
    heap = vm.heap
    moved = narrow(heap.peek((id(owner), MOVED)))
    if moved == () and not heap.knows(owner, name):
        return
    heap.owners[id(owner)] = owner
    before = narrow(heap.peek((id(owner), name)))
    if not may_be_unset(before):
        return
    names = heap.names_in_order(owner)
    later = names[names.index(name) + 1 :] if name in names else names
    if all(narrow(heap.peek((id(owner), each))) is UNSET for each in later):
        return
    is_sure = before is UNSET and type(moved) is tuple and heap.age_of(id(owner)) >= 0
    heap.put((id(owner), MOVED), (*moved, name) if is_sure else _UNORDERED)


def _expect_no_other_order(vm: Interpreter, owner: PyValue) -> None:
    """The object may stand for any of its class that a join met before it was made."""
    heap = vm.heap
    names = heap.names_in_order(owner)
    for order, when in heap.joined_orders[type(owner)].items():
        places = [names.index(name) for name in order or () if name in names]
        if when <= heap.age_of(id(owner)) and (order is None or places != sorted(places)):
            raise refuse(_UNORDERED)


def entries(vm: Interpreter, namespace: Namespace, in_order: bool = True) -> Entries:
    heap, owner = vm.heap, vm.decide(namespace.owner)
    if in_order:
        vm.decide(heap.read(owner, MOVED))
        _expect_no_other_order(vm, owner)
    heap.listed.add(id(owner))
    hidden = ("__dict__", *slot_names(type(owner)))
    held = {n: narrow(heap.read(owner, n)) for n in heap.names_in_order(owner) if n not in hidden}
    held = {n: vm.decide(value) if may_be_unset(value) else value for n, value in held.items()}
    return Entries(pair for pair in held.items() if pair[1] is not UNSET)
