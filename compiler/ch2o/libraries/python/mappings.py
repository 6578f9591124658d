"""Dicts. Their keys are static; a run-time number may still look one up."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ch2o.interpreter.objects import attributes, iteration, lists, native_calls
from ch2o.interpreter.objects.iteration import Indexed
from ch2o.interpreter.registry import Member, intrinsic, member, replacement
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.signals import holds
from ch2o.interpreter.state.values import UNSET, Entries, Namespace, Record, type_of
from ch2o.tensor import Tensor

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_DICTS = (dict, collections.OrderedDict, collections.defaultdict)
KEYS: type = type({}.keys())


def _methods(*names: str) -> list[Member]:
    return [member(cls, name) for cls in _DICTS for name in names if name in vars(cls)]


def entries_of(vm: Interpreter, mapping: Any) -> Entries:
    mapping = vm.decide(mapping)
    if not isinstance(mapping, Namespace):
        return lists.run_of(vm, mapping)
    owner = mapping.owner
    names = [
        n for n in vm.heap.attribute_names(owner) if not hasattr(type(owner), n) or n in vars(owner)
    ]
    held = ((name, vm.heap.read(owner, name)) for name in names)
    return Entries(pair for pair in held if not holds(vm.any_option(pair[1], lambda v: v is UNSET)))


def _look_up(vm: Interpreter, mapping: Any, key: Any) -> Any:
    """The item, or UNSET."""
    mapping, key = vm.decide(mapping), vm.decide(key)
    if isinstance(mapping, Namespace):
        return vm.decide(vm.heap.read(mapping.owner, native_calls.key_of(vm, key)))
    entries = entries_of(vm, mapping)
    if not isinstance(key, Tensor):
        return entries.get(native_calls.key_of(vm, key), UNSET)
    position: Any = 0  # the caller has found that the key is there
    for i, candidate in enumerate(entries):
        same = vm.truth(vm.binary("eq", key, candidate))
        position = vm.branch(same, lambda i=i: i, lambda p=position: p)  # type: ignore[misc]
    return lists.item(vm, tuple(entries.values()), position)


def _item_or(vm: Interpreter, mapping: Any, key: Any, fallback: Any) -> Any:
    return vm.branch(contains(vm, mapping, key), lambda: _look_up(vm, mapping, key), fallback)


def _put(vm: Interpreter, mapping: Any, key: Any, value: Any) -> None:
    """UNSET deletes."""
    mapping = vm.decide(mapping)
    if isinstance(key := vm.decide(key), Tensor) and contains(vm, mapping, key) is True:
        updated = (
            (old, vm.branch(vm.truth(vm.binary("eq", key, old)), lambda: value, lambda v=item: v))  # type: ignore[misc]
            for old, item in entries_of(vm, mapping).items()
        )
        return vm.heap.write(mapping, CONTENTS, Entries(updated))
    key = native_calls.key_of(vm, key)
    if isinstance(mapping, Namespace):
        return vm.heap.write(mapping.owner, key, value)
    entries = Entries({**entries_of(vm, mapping), key: value})
    if value is UNSET:
        del entries[key]
    vm.heap.write(mapping, CONTENTS, entries)


@intrinsic(*_methods("__new__"))
def new(vm: Interpreter, cls: Any, *args: Any, **keywords: Any) -> Any:
    return vm.heap.new(cls, Entries())


@intrinsic(*_methods("__getitem__"))
def get_item(vm: Interpreter, mapping: Any, key: Any) -> Any:
    def missing() -> Any:
        if attributes.class_member(vm, mapping, "__missing__") is not UNSET:
            return vm.special("__missing__", mapping, key)
        return vm.present(
            UNSET, lambda: KeyError("a run-time key" if isinstance(key, Tensor) else key)
        )

    return _item_or(vm, mapping, key, missing)


@intrinsic(*_methods("get"))
def get(vm: Interpreter, mapping: Any, key: Any, default: Any = None) -> Any:
    return _item_or(vm, mapping, key, lambda: default)


@intrinsic(*_methods("__contains__"))
def contains(vm: Interpreter, mapping: Any, key: Any) -> Any:
    if isinstance(vm.decide(key), Tensor):
        return vm.truth(vm.special("__contains__", tuple(entries_of(vm, mapping)), key))
    return _look_up(vm, mapping, key) is not UNSET


intrinsic(*_methods("__setitem__"))(_put)


@intrinsic(*_methods("pop"))
def pop(vm: Interpreter, mapping: Any, key: Any, default: Any = UNSET) -> Any:
    found = _look_up(vm, mapping, key := native_calls.key_of(vm, key))
    if found is UNSET:
        return vm.present(default, lambda: KeyError(key))
    _put(vm, mapping, key, UNSET)
    return found


@intrinsic(*_methods("__delitem__"))
def delete_item(vm: Interpreter, mapping: Any, key: Any) -> None:
    pop(vm, mapping, key)


@intrinsic(*_methods("__len__"))
def length(vm: Interpreter, mapping: Any) -> int:
    return len(entries_of(vm, mapping))


@intrinsic(*_methods("clear"))
def clear(vm: Interpreter, mapping: Any) -> None:
    for key in entries_of(vm, mapping):
        _put(vm, mapping, key, UNSET)


@intrinsic(*(m for m in _methods("update", "__init__") if m.owner is not collections.defaultdict))
def update(vm: Interpreter, mapping: Any, other: Any = (), /, **keywords: Any) -> None:
    mapping, other = vm.decide(mapping), vm.decide(other)
    if type_of(other) in _DICTS:
        vm.order_matters.add(id(other))
        keywords = {**entries_of(vm, other), **keywords}
    elif type(other) is not tuple or other:
        vm.call(_update_from, [mapping, other])
    for key, value in keywords.items():
        _put(vm, mapping, key, value)


def _update_from(mapping: dict[Any, Any], other: Any) -> None:
    pairs = [(key, other[key]) for key in other.keys()] if hasattr(other, "keys") else other
    for key, value in pairs:
        dict.__setitem__(mapping, key, value)


@replacement(member(collections.defaultdict, "__init__"))
def initialise_default(mapping: Any, factory: Any = None, /, *args: Any, **keywords: Any) -> None:
    mapping.default_factory = factory
    mapping.update(*args, **keywords)


@replacement(member(collections.defaultdict, "__missing__"))
def make_default(mapping: Any, key: Any) -> Any:
    if mapping.default_factory is None:
        raise KeyError(key)
    mapping[key] = value = mapping.default_factory()
    return value


def _ensure(vm: Interpreter, mapping: Any, key: Any, add: Callable[[], Any]) -> Any:
    """An item, added first if need be. Read once the paths have met, it is the stored object."""
    vm.attempt(lambda: vm.branch(contains(vm, mapping, key), lambda: None, add))
    return vm.attempt(lambda: get_item(vm, mapping, key))


@intrinsic(member(collections.defaultdict, "__getitem__"))
def get_or_make(vm: Interpreter, mapping: Any, key: Any) -> Any:
    def add() -> None:
        vm.special("__missing__", mapping, key)

    if type(vm.decide(mapping)) is not collections.defaultdict:
        return get_item(vm, mapping, key)  # its `__missing__` may store nothing
    return _ensure(vm, mapping, key, add)


@intrinsic(*_methods("setdefault"))
def set_default(vm: Interpreter, mapping: Any, key: Any, default: Any = None) -> Any:
    return _ensure(vm, mapping, key, lambda: _put(vm, mapping, key, default))


@replacement(*_methods("popitem"))
def pop_item(mapping: dict[Any, Any], last: bool = True) -> tuple[Any, Any]:
    if not mapping:
        raise KeyError("the dictionary is empty")
    key = list(mapping)[-1 if last else 0]
    return key, mapping.pop(key)


@replacement(*_methods("copy"))
def copy(mapping: Any) -> Any:
    if isinstance(mapping, collections.defaultdict):
        return type(mapping)(mapping.default_factory, mapping)
    return type(mapping)(mapping) if isinstance(mapping, collections.OrderedDict) else dict(mapping)


@replacement(*_methods("fromkeys"))
def from_keys(cls: Any, iterable: Any, value: Any = None) -> Any:
    return cls([(key, value) for key in iterable])


@replacement(*_methods("__ior__"))
def merge_in_place(mapping: dict[Any, Any], other: Any) -> Any:
    mapping.update(other)
    return mapping


@replacement(*_methods("__or__"))
def merge(mapping: dict[Any, Any], other: Any) -> Any:
    return merge_in_place(mapping.copy(), other) if isinstance(other, dict) else NotImplemented


@replacement(member(dict, "__eq__"))
def equal(a: dict[Any, Any], b: Any) -> Any:
    if not isinstance(b, dict):
        return NotImplemented
    return len(a) == len(b) and all([key in b and [a[key]] == [b[key]] for key in a])


@replacement(member(dict, "__ne__"))
def unequal(a: dict[Any, Any], b: Any) -> bool:
    return not a == b


@dataclasses.dataclass(frozen=True, eq=False)
class _View(Record):
    python_type = KEYS
    mapping: Any
    part: str


def _listed(vm: Interpreter, view: Any) -> tuple[Any, ...]:
    view = vm.decide(view)
    vm.order_matters.add(id(view.mapping))
    return tuple(getattr(entries_of(vm, view.mapping), view.part)())


def _over_view(vm: Interpreter, view: Any) -> Indexed:
    count = len(_listed(vm, view))

    def at(i: Any) -> Any:
        items = _listed(vm, view)
        if len(items) != count:
            raise RuntimeError("dictionary changed size during iteration")
        return lists.item(vm, items, i)

    return Indexed(lambda: count, lambda i: vm.attempt(lambda: at(i)), True)


for _part in ("keys", "values", "items"):
    intrinsic(*_methods(_part))(lambda vm, mapping, part=_part: _View(mapping, part))
intrinsic(*_methods("__iter__"))(lambda vm, d: iteration.cursor(vm, _over_view, _View(d, "keys")))
intrinsic(member(KEYS, "__iter__"))(lambda vm, view: iteration.cursor(vm, _over_view, view))
intrinsic(member(KEYS, "__len__"))(lambda vm, view: len(_listed(vm, view)))
intrinsic(member(KEYS, "__contains__"))(
    lambda vm, v, x: vm.special("__contains__", _listed(vm, v), x)
)


@replacement(*_methods("__reversed__"), member(KEYS, "__reversed__"))
def backwards(items: Any) -> Any:
    return reversed(list(items))
