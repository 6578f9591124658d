"""Dicts and sets. Their keys are static; a run-time number may still look one up."""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator
from typing import TYPE_CHECKING, Any

from ch2o.interpreter import attributes, iteration, natives, series
from ch2o.interpreter.heap import CONTENTS
from ch2o.interpreter.iteration import Indexed
from ch2o.interpreter.registry import Member, intrinsic, member, replacement
from ch2o.interpreter.values import UNSET, Entries, Namespace, Record, narrow, type_of
from ch2o.tensor import Tensor

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_DICTS = (dict, collections.OrderedDict, collections.defaultdict)
_KEYS = type({}.keys())


def _methods(*names: str) -> list[Member]:
    return [member(cls, name) for cls in _DICTS for name in names if name in vars(cls)]


def entries_of(vm: Interpreter, mapping: Any) -> Entries:
    mapping = vm.decide(mapping)
    if not isinstance(mapping, Namespace):
        return series.run_of(vm, mapping)
    owner = mapping.owner
    names = [
        n for n in vm.heap.attribute_names(owner) if not hasattr(type(owner), n) or n in vars(owner)
    ]
    held = ((name, vm.heap.read(owner, name)) for name in names)
    return Entries(
        pair for pair in held if not vm.holds(vm.any_option(pair[1], lambda v: v is UNSET))
    )


def _look_up(vm: Interpreter, mapping: Any, key: Any) -> Any:
    """The item, or UNSET."""
    mapping, key = vm.decide(mapping), vm.decide(key)
    if isinstance(mapping, Namespace):
        return vm.decide(vm.heap.read(mapping.owner, natives.key_of(vm, key)))
    entries = entries_of(vm, mapping)
    if not isinstance(key, Tensor):
        return entries.get(natives.key_of(vm, key), UNSET)
    position: Any = len(entries)
    for i, candidate in enumerate(entries):
        same = vm.truth(vm.binary("eq", key, candidate))
        position = vm.branch(same, lambda i=i: i, lambda p=position: p)  # type: ignore[misc]
    return series.item(vm, (*entries.values(), UNSET), position)


def _otherwise(vm: Interpreter, found: Any, fallback: Any) -> Any:
    return vm.branch(vm.any_option(found, lambda v: v is UNSET), fallback, lambda: narrow(found))


def _put(vm: Interpreter, mapping: Any, key: Any, value: Any) -> None:
    """UNSET deletes."""
    mapping, key = vm.decide(mapping), natives.key_of(vm, key)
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

    return _otherwise(vm, _look_up(vm, mapping, key), missing)


@intrinsic(*_methods("get"))
def get(vm: Interpreter, mapping: Any, key: Any, default: Any = None) -> Any:
    return _otherwise(vm, _look_up(vm, mapping, key), lambda: default)


@intrinsic(*_methods("__contains__"))
def contains(vm: Interpreter, mapping: Any, key: Any) -> Any:
    if isinstance(vm.decide(key), Tensor):
        return vm.special("__contains__", tuple(entries_of(vm, mapping)), key)
    return _look_up(vm, mapping, key) is not UNSET


intrinsic(*_methods("__setitem__"))(_put)


@intrinsic(*_methods("pop"))
def pop(vm: Interpreter, mapping: Any, key: Any, default: Any = UNSET) -> Any:
    found = _look_up(vm, mapping, key := natives.key_of(vm, key))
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


@replacement(*_methods("setdefault"))
def set_default(mapping: dict[Any, Any], key: Any, default: Any = None) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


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
    python_type = _KEYS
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
        return series.item(vm, items, i)

    return Indexed(lambda: count, lambda i: vm.attempt(lambda: at(i)), True)


for _part in ("keys", "values", "items"):
    intrinsic(*_methods(_part))(lambda vm, mapping, part=_part: _View(mapping, part))
intrinsic(*_methods("__iter__"))(lambda vm, d: iteration.cursor(vm, _over_view, _View(d, "keys")))
intrinsic(member(_KEYS, "__iter__"))(lambda vm, view: iteration.cursor(vm, _over_view, view))
intrinsic(member(_KEYS, "__len__"))(lambda vm, view: len(_listed(vm, view)))
intrinsic(member(_KEYS, "__contains__"))(
    lambda vm, v, x: vm.special("__contains__", _listed(vm, v), x)
)


@replacement(*_methods("__reversed__"), member(_KEYS, "__reversed__"))
def backwards(items: Any) -> Any:
    return reversed(list(items))


def _real_set(vm: Interpreter, value: Any) -> set[Any]:
    value = vm.decide(value)
    if isinstance(value, set | frozenset):
        return set(series.run_of(vm, value))
    items = series.static_items(vm, vm.decide(iteration.collect(vm, value)))
    return {natives.key_of(vm, item) for item in items}


@intrinsic(set)
def make_set(vm: Interpreter, iterable: Any = ()) -> Any:
    items = vm.call(tuple, [iterable])
    return vm.attempt(lambda: vm.heap.new(set, frozenset(_real_set(vm, items))))


def _set_method(name: str, vm: Interpreter, own: Any, *args: Any) -> Any:
    """Run the real method on a copy."""
    own, real = vm.decide(own), _real_set(vm, own)
    if name == "__contains__" and isinstance(vm.decide(args[0]), Tensor):
        return vm.special(name, tuple(real), *args)
    takes_key = name in ("add", "discard", "remove", "__contains__")
    if name.startswith("__") and not takes_key:
        if not all(type_of(vm.decide(arg)) in (set, frozenset, _KEYS) for arg in args):
            return NotImplemented
    before = frozenset(real)
    operands = [natives.key_of(vm, arg) if takes_key else _real_set(vm, arg) for arg in args]
    result = natives.run(operator.methodcaller(name, *operands), real)
    if real != before:
        vm.heap.write(own, CONTENTS, frozenset(real))
    if name == "__iter__":
        return vm.call(iter, [tuple(result)])
    if result is real:
        return own
    return vm.heap.new(set, frozenset(result)) if isinstance(result, set) else result


_SET_OPERATORS = "and or sub xor rand ror rsub rxor eq ne lt le gt ge".split()
for _name in (
    *(name for name in vars(set) if not name.startswith("_")),
    *(f"__{n}__" for n in (*_SET_OPERATORS, *"iand ior isub ixor contains iter len".split())),
):
    intrinsic(member(set, _name))(functools.partial(_set_method, _name))
for _name in _SET_OPERATORS:
    intrinsic(member(_KEYS, f"__{_name}__"))(functools.partial(_set_method, f"__{_name}__"))
intrinsic(member(frozenset, "__contains__"))(functools.partial(_set_method, "__contains__"))
