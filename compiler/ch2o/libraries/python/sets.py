"""Sets. One that holds run-time numbers is kept as a list of distinct items, with fewer methods."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import iteration, lists, native_calls
from ch2o.interpreter.registry import intrinsic, member
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.values import Choice, Items, Label, Series, narrow, type_of
from ch2o.libraries.python.mappings import KEYS, TAKING_ANY
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_KEYED = ("add", "discard", "remove", "__contains__")
_TESTS = ("issubset", "issuperset", "isdisjoint")
_OPERATORS = "and or sub xor rand ror rsub rxor eq ne lt le gt ge".split()


class _InOrder(frozenset[PyValue]):
    """The contents of a set, with their order in a real one, which a copy may not keep."""

    order: tuple[PyValue, ...]

    @staticmethod
    def of(real: set[PyValue]) -> _InOrder:
        made = _InOrder(real)
        made.order = tuple(real)
        return made


def members(own: PyValue) -> list[PyValue]:
    """The items, in an order that need not be Python's."""
    return list(own)


@intrinsic(members)
def _members(vm: Interpreter, own: PyValue) -> PyValue:
    held = lists.run_of(vm, own)
    return vm.heap.new(list, Items(held) if isinstance(held, frozenset) else held)


def _is_dynamic(value: PyValue) -> bool:
    value = narrow(value)
    if isinstance(value, Choice):
        return any(_is_dynamic(option) for _, option in value.options)
    return (
        any(map(_is_dynamic, value))
        if isinstance(value, tuple)
        else isinstance(value, Tensor | Series | Label)
    )


def _edit(items: list[PyValue], name: str, *args: PyValue) -> PyValue:
    """A set's method, on the list of its items."""
    if name == "__len__":
        return len(items)
    if name == "__contains__":
        return args[0] in items
    if name in _TESTS:
        (other,) = [set(each) for each in args]
        if name == "issuperset":
            return all(item in items for item in members(other))
        if name == "issubset":
            return all(item in other for item in items)
        return not any(item in other for item in items)
    if name in ("add", "update"):
        listed = [members(each) if isinstance(each, set) else each for each in args]
        for item in args if name == "add" else [item for each in listed for item in each]:
            if item not in items:
                items.append(item)
    elif args[0] in items:
        items.remove(args[0])
    elif name == "remove":
        raise KeyError(args[0])
    return None


def _real_set(vm: Interpreter, value: PyValue) -> set[PyValue]:
    value = vm.decide(value)
    if isinstance(value, set | frozenset):
        if not isinstance(held := lists.run_of(vm, value), frozenset):
            raise Unsupported(
                "a set of run-time values has only `in`, `len`, `sorted`, adding and removing",
                "Its order cannot be known: use `sorted(...)`, or a list.",
            )
        return set(held)
    items = lists.static_items(vm, vm.decide(iteration.collect(vm, value)))
    return {native_calls.key_of(vm, item) for item in items}


@intrinsic(set)
def make_set(vm: Interpreter, iterable: PyValue = ()) -> PyValue:
    made = vm.heap.new(set, _InOrder.of(set()))
    vm.call_method(
        made, "update", iterable if type(iterable) is set else vm.call(tuple, [iterable])
    )
    return made


def _add_each(own: set[PyValue], iterables: tuple[PyValue, ...]) -> None:
    for iterable in iterables:
        for item in iterable:
            own.add(item)


def _over_set(vm: Interpreter, own: PyValue, order: tuple[PyValue, ...]) -> iteration.Indexed:
    def check() -> None:
        changed = vm.binary("ne", vm.call(len, [own]), len(order))
        vm.fail_if(changed, RuntimeError("Set changed size during iteration"))

    return iteration.checked(iteration.over_items(vm, order), check)


def _set_method(name: str, vm: Interpreter, own: PyValue, *args: PyValue) -> PyValue:
    own = vm.decide(own)
    if name == "update" and any(isinstance(arg, iteration.Generator) for arg in args):
        return vm.call(_add_each, [own, args])  # it may look at the set as it grows
    if name == "update":
        args = tuple(arg if type(arg) is set else vm.call(tuple, [arg]) for arg in args)
    return vm.attempt(lambda: _apply(name, vm, own, *args))


def _operand(vm: Interpreter, name: str, arg: PyValue) -> PyValue:
    if name in _KEYED:
        return native_calls.key_of(vm, arg)
    if name == "update" and isinstance(arg, tuple):  # the order of adding decides that of the set
        return [native_calls.key_of(vm, item) for item in arg]
    return _real_set(vm, arg)


def _apply(name: str, vm: Interpreter, own: PyValue, *args: PyValue) -> PyValue:
    listed = isinstance(lists.run_of(vm, own), Items | Series) or _is_dynamic(args)
    for arg in args if name in (*_TESTS, "update") else ():
        listed |= isinstance(vm.decide(arg), set | list) and _is_dynamic(lists.run_of(vm, arg))
    if listed and name in (*_KEYED, *_TESTS, "update", "__len__"):
        items = _members(vm, own)
        result = vm.call(_edit, [items, name, *args])
        if not name.startswith(("__", "is")):
            vm.heap.write(own, CONTENTS, vm.heap.read(items, CONTENTS))
        return result
    takes_any = type_of(own) is KEYS and name in TAKING_ANY
    if name.startswith("__") and name not in _KEYED and not takes_any:
        if not all(type_of(vm.decide(arg)) in (set, frozenset, KEYS) for arg in args):
            return NotImplemented
    real = _real_set(vm, own)
    before = frozenset(real)
    operands = [_operand(vm, name, arg) for arg in args]
    result = native_calls.run(operator.methodcaller(name, *operands), real)
    if real != before:
        vm.heap.write(own, CONTENTS, _InOrder.of(real))
    if name == "__iter__":
        untouched = isinstance(own, set) and (id(own), CONTENTS) not in vm.heap.entries
        order = getattr(lists.run_of(vm, own), "order", tuple(own if untouched else result))
        return iteration.cursor(vm, _over_set, own, vm.heap.wrap(order))
    if result is real:
        return own
    return vm.heap.new(set, _InOrder.of(result)) if isinstance(result, set) else result


for _name in (
    *(name for name in vars(set) if not name.startswith("_")),
    *(f"__{n}__" for n in (*_OPERATORS, *"iand ior isub ixor contains iter len".split())),
):
    intrinsic(member(set, _name))(functools.partial(_set_method, _name))
for _name in _OPERATORS:
    intrinsic(member(KEYS, f"__{_name}__"))(functools.partial(_set_method, f"__{_name}__"))
intrinsic(member(frozenset, "__contains__"))(functools.partial(_set_method, "__contains__"))
