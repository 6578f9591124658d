"""Dicts. Their keys are static, until a run-time one is stored or removed: see `pairs.py`."""

from __future__ import annotations

import collections
import dataclasses
import functools
import gc
import operator
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT64
from ch2o.interpreter.objects import attributes, iteration, lists, namespaces, native_calls
from ch2o.interpreter.objects.iteration import Indexed
from ch2o.interpreter.registry import Member, intrinsic, member, replacement
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.real_objects import slot_names
from ch2o.interpreter.state.signals import Undecided
from ch2o.interpreter.state.values import UNSET, Entries, Namespace, Record, Series, narrow, type_of
from ch2o.libraries.python import pairs, tables
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Int, Tensor, ops

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_DICTS = (dict, collections.OrderedDict, collections.defaultdict)
KEYS: type = type({}.keys())
# The operators of a dict's view that take any iterable, where a set's take only sets.
TAKING_ANY = [f"__{side}{name}__" for side in ("", "r") for name in ("and", "or", "sub", "xor")]


def _methods(*names: str) -> list[Member]:
    return [member(cls, name) for cls in _DICTS for name in names if name in vars(cls)]


def _contents(vm: Interpreter, mapping: PyValue, in_order: bool = False) -> Entries | Series:
    mapping = vm.decide(mapping)
    if isinstance(mapping, Namespace):
        return namespaces.entries(vm, mapping, in_order)
    if in_order:
        vm.order_matters.add(id(mapping))
    entries: Entries | Series = vm.decide(vm.heap.read(mapping, CONTENTS))
    return entries


def _is_searched(vm: Interpreter, mapping: PyValue, key: PyValue, stores: bool = False) -> bool:
    """Whether it takes a run to find the key's place, and `pairs` is to do that."""
    if isinstance(mapping, Namespace):
        return False
    if isinstance(_contents(vm, mapping), Series):
        return True
    if not pairs.is_run_time(key) or (isinstance(key, Tensor) and not stores):
        return False  # a number is compared with static keys here, which keeps more proven
    pairs.pin_if_better(vm, mapping, key, stores)
    return True


def _exact(key: Tensor) -> Tensor:
    """NumPy compares a float in its own precision, but a dict compares hashes first."""
    return ops.cast(key, FLOAT64).of_kind(PYTHON) if key.dtype.kind == "f" else key


def _look_up(vm: Interpreter, mapping: PyValue, key: PyValue) -> PyValue:
    """The item, or UNSET. If the run decides which, the caller has found that the key is there."""
    mapping, key = vm.decide(mapping), pairs.decided_key(vm, mapping, key)
    if _is_searched(vm, mapping, key):
        return pairs.look_up(vm, mapping, _contents(vm, mapping), key)
    if isinstance(mapping, Namespace):
        name = native_calls.key_of(vm, key)
        is_name = isinstance(name, str) and name not in slot_names(type(vm.decide(mapping.owner)))
        found = namespaces.read(vm, mapping, name) if is_name else UNSET
        return vm.decide(found) if namespaces.may_be_unset(found) else found
    entries = namespaces.static_entries(vm, mapping)
    if not isinstance(key, Tensor):
        return entries.get(native_calls.key_of(vm, key), UNSET)
    position: PyValue = tables.position(entries, key := _exact(key))
    if position is None:
        position = 0
        for i, candidate in enumerate(entries):
            position = _if_equal(vm, key, candidate, i, position)
    return lists.item(vm, tuple(entries.values()), position)


def _if_equal(vm: Interpreter, a: PyValue, b: PyValue, then: PyValue, other: PyValue) -> PyValue:
    return vm.branch(vm.truth(vm.binary("eq", a, b)), lambda: then, lambda: other)


def _item_or(vm: Interpreter, mapping: PyValue, key: PyValue, fallback: PyValue) -> PyValue:
    return vm.branch(contains(vm, mapping, key), lambda: _look_up(vm, mapping, key), fallback)


def _put(vm: Interpreter, mapping: PyValue, key: PyValue, value: PyValue) -> None:
    mapping, key = vm.decide(mapping), pairs.decided_key(vm, mapping, key, stores=True)
    held = _contents(vm, mapping) if isinstance(key, Tensor) else None
    if isinstance(held, Entries) and contains(vm, mapping, key) is True:
        exact = _exact(key)
        updated = Entries((k, _if_equal(vm, exact, k, value, item)) for k, item in held.items())
        return vm.heap.write(mapping, CONTENTS, updated)
    if _is_searched(vm, mapping, key, stores=True):
        return pairs.put(vm, mapping, _contents(vm, mapping), key, value)
    namespaces.write(vm, mapping, native_calls.key_of(vm, key), value)


def _missing(key: PyValue) -> KeyError:
    return KeyError("a run-time key" if pairs.is_run_time(key) else key)


@intrinsic(*_methods("__new__"))
def new(vm: Interpreter, cls: PyValue, *args: PyValue, **keywords: PyValue) -> PyValue:
    return vm.heap.new(cls, Entries())


@intrinsic(*_methods("__getitem__"))
def get_item(vm: Interpreter, mapping: PyValue, key: PyValue) -> PyValue:
    def missing() -> PyValue:
        if attributes.class_member(vm, mapping, "__missing__") is not UNSET:
            return vm.special("__missing__", mapping, key)
        return vm.present(UNSET, lambda: _missing(key))

    return _item_or(vm, mapping, key, missing)


@intrinsic(*_methods("get"))
def get(vm: Interpreter, mapping: PyValue, key: PyValue, default: PyValue = None) -> PyValue:
    return _item_or(vm, mapping, key, lambda: default)


@intrinsic(*_methods("__contains__"))
def contains(vm: Interpreter, mapping: PyValue, key: PyValue) -> PyValue:
    mapping, key = vm.decide(mapping), pairs.decided_key(vm, mapping, key)
    if _is_searched(vm, mapping, key):
        return pairs.find(vm, _contents(vm, mapping), key)[0]
    if isinstance(key, Tensor) and isinstance(held := _contents(vm, mapping), Entries):
        return vm.truth(vm.special("__contains__", tuple(held), _exact(key)))
    return _look_up(vm, mapping, key) is not UNSET


intrinsic(*_methods("__setitem__"))(_put)


@intrinsic(*_methods("pop"))
def pop(vm: Interpreter, mapping: PyValue, key: PyValue, default: PyValue = UNSET) -> PyValue:
    if _is_searched(vm, mapping := vm.decide(mapping), key := vm.decide(key), stores=True):
        held = _contents(vm, mapping)
        remove = functools.partial(pairs.remove, vm, mapping, held, key)
        absent = functools.partial(vm.present, default, lambda: _missing(key))
        return vm.branch(pairs.find(vm, held, key)[0], remove, absent)
    found = _look_up(vm, mapping, key := native_calls.key_of(vm, key))
    if found is UNSET:
        return vm.present(default, lambda: KeyError(key))
    namespaces.write(vm, mapping, key, UNSET)
    return found


@intrinsic(*_methods("__delitem__"))
def delete_item(vm: Interpreter, mapping: PyValue, key: PyValue) -> None:
    pop(vm, mapping, key)


@intrinsic(*_methods("__len__"))
def length(vm: Interpreter, mapping: PyValue) -> Int:
    held = _contents(vm, mapping)
    return lists.length(held) if isinstance(held, Series) else len(held)


@intrinsic(*_methods("clear"))
def clear(vm: Interpreter, mapping: PyValue) -> None:
    if not isinstance(mapping := vm.decide(mapping), Namespace):
        return vm.heap.write(mapping, CONTENTS, Entries())
    for name in namespaces.entries(vm, mapping, in_order=False):
        namespaces.write(vm, mapping, name, UNSET)


@intrinsic(*(m for m in _methods("update", "__init__") if m.owner is not collections.defaultdict))
def update(vm: Interpreter, mapping: PyValue, other: PyValue = (), /, **keywords: PyValue) -> None:
    mapping, other = vm.decide(mapping), vm.decide(other)
    store = operator.setitem if _calls_its_methods(mapping) else dict.__setitem__
    iterate = getattr(attributes.class_member(vm, other, "__iter__"), "native", None)
    # Python reads a subclass of dict directly too, unless that iterates in its own way.
    is_direct = type_of(other) in _DICTS or iterate is dict.__iter__
    held = _contents(vm, other, in_order=True) if is_direct else Entries()
    if isinstance(held, Series):
        is_copy = type(mapping) in _DICTS and _contents(vm, mapping) == {}
        if is_copy:
            vm.heap.write(mapping, CONTENTS, held)
        else:
            vm.call(_update_from, [store, mapping, lists.retyped(held, tuple)])
        held = Entries()
    elif not is_direct and (type(other) is not tuple or other):
        vm.call(_update_from, [store, mapping, other])
    for key, value in (*held.items(), *keywords.items()):
        vm.call(store, [mapping, key, value])


def _calls_its_methods(mapping: PyValue) -> bool:
    """Unlike a dict, an OrderedDict uses the `__setitem__` of its subclass."""
    return isinstance(mapping, collections.OrderedDict)


def _update_from(store: Callable[..., None], mapping: PyValue, other: PyValue) -> None:
    items = [(key, other[key]) for key in other.keys()] if hasattr(other, "keys") else other
    for key, value in items:
        store(mapping, key, value)


@replacement(member(collections.defaultdict, "__init__"))
def initialise_default(
    mapping: PyValue, factory: PyValue = None, /, *args: PyValue, **keywords: PyValue
) -> None:
    mapping.default_factory = factory
    dict.update(mapping, *args, **keywords)


@replacement(member(collections.defaultdict, "__missing__"))
def make_default(mapping: PyValue, key: PyValue) -> PyValue:
    if mapping.default_factory is None:
        raise KeyError(key)
    mapping[key] = value = mapping.default_factory()
    return value


def _ensure(vm: Interpreter, mapping: PyValue, key: PyValue, add: Callable[[], PyValue]) -> PyValue:
    """An item, added first if need be. Read once the paths have met, it is the stored object."""
    vm.attempt(lambda: vm.branch(contains(vm, mapping, key), lambda: None, add))

    def read() -> PyValue:
        is_searched = _is_searched(vm, vm.decide(mapping), vm.decide(key))
        return (_look_up if is_searched else get_item)(vm, mapping, key)

    return vm.attempt(read)


@intrinsic(member(collections.defaultdict, "__getitem__"))
def get_or_make(vm: Interpreter, mapping: PyValue, key: PyValue) -> PyValue:
    def add() -> None:
        vm.special("__missing__", mapping, key)

    if type(vm.decide(mapping)) is not collections.defaultdict:
        return get_item(vm, mapping, key)  # its `__missing__` may store nothing
    key = pairs.decided_key(vm, mapping, key, stores=True)
    return _ensure(vm, mapping, key, add)


@intrinsic(*_methods("setdefault"))
def set_default(
    vm: Interpreter, mapping: PyValue, key: PyValue, default: PyValue = None
) -> PyValue:
    if _calls_its_methods(mapping) and type(mapping) not in _DICTS:
        return vm.call(_set_default, [mapping, key, default])
    key = pairs.decided_key(vm, mapping, key, stores=True)
    return _ensure(vm, mapping, key, lambda: _put(vm, mapping, key, default))


def _set_default(mapping: PyValue, key: PyValue, default: PyValue) -> PyValue:
    if key in mapping:
        return mapping[key]
    mapping[key] = default
    return default


@replacement(member(collections.OrderedDict, "move_to_end"))
def move_to_end(mapping: PyValue, key: PyValue, last: bool = True) -> None:
    others = [each for each in dict.keys(mapping) if each != key]
    dict.__setitem__(mapping, key, dict.pop(mapping, key))
    for each in () if last else others:
        dict.__setitem__(mapping, each, dict.pop(mapping, each))


@replacement(*_methods("popitem"))
def pop_item(mapping: dict[PyValue, PyValue], last: bool = True) -> tuple[PyValue, PyValue]:
    keys = list(dict.keys(mapping))
    if not keys:
        raise KeyError("the dictionary is empty")
    return keys[-1 if last else 0], dict.pop(mapping, keys[-1 if last else 0])


@replacement(member(dict, "copy"))
def copy(mapping: PyValue) -> PyValue:
    return dict(mapping)


@replacement(member(collections.defaultdict, "copy"), member(collections.defaultdict, "__copy__"))
def copy_default(mapping: PyValue) -> PyValue:
    return type(mapping)(mapping.default_factory, mapping)


@replacement(member(collections.OrderedDict, "copy"))
def copy_ordered(mapping: PyValue) -> PyValue:
    made = type(mapping)()
    for key in dict.keys(mapping):
        made[key] = mapping[key]
    return made


@replacement(*_methods("fromkeys"))
def from_keys(cls: PyValue, iterable: PyValue, value: PyValue = None) -> PyValue:
    made = cls()
    for key in iterable:
        made[key] = value
    return made


@replacement(*_methods("__ior__"))
def merge_in_place(mapping: PyValue, other: PyValue) -> PyValue:
    dict.update(mapping, other)
    return mapping


def _merged(own: PyValue, first: PyValue, second: PyValue) -> PyValue:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return NotImplemented
    if isinstance(own, collections.defaultdict):
        return merge_in_place(type(own)(own.default_factory, first), second)
    cls = type(own) if isinstance(own, collections.OrderedDict) else dict
    return merge_in_place(cls(first), second)


replacement(*_methods("__or__"))(lambda own, other: _merged(own, own, other))
replacement(*_methods("__ror__"))(lambda own, other: _merged(own, other, own))


@replacement(member(dict, "__eq__"))
def equal(a: PyValue, b: PyValue) -> PyValue:
    if not isinstance(b, dict):
        return NotImplemented
    if dict.__len__(a) != dict.__len__(b):
        return False
    for key, item in dict.items(a):
        if not dict.__contains__(b, key) or [item] != [dict.get(b, key)]:
            return False
    return True


@replacement(member(collections.OrderedDict, "__eq__"))
def equal_in_order(a: PyValue, b: PyValue) -> PyValue:
    if isinstance(b, collections.OrderedDict):
        return equal(a, b) and list(dict.keys(a)) == list(dict.keys(b))
    return equal(a, b)


@replacement(*_methods("__ne__"))
def unequal(a: PyValue, b: PyValue) -> PyValue:
    same = equal_in_order(a, b) if isinstance(a, collections.OrderedDict) else equal(a, b)
    return same if same is NotImplemented else not same


@dataclasses.dataclass(frozen=True, eq=False)
class _View(Record):
    python_type: ClassVar[type] = KEYS
    mapping: PyValue
    part: str


class _Values(_View):
    python_type: ClassVar[type] = type({}.values())


class _Items(_View):
    python_type: ClassVar[type] = type({}.items())


_VIEWS = {"keys": _View, "values": _Values, "items": _Items}


def _of_views(name: str) -> list[Member]:
    return [member(cls.python_type, name) for cls in _VIEWS.values()]


def _item_of(vm: Interpreter, view: _View, index: Int) -> PyValue:
    held = _contents(vm, view.mapping, in_order=True)
    if not isinstance(held, Series):
        return lists.item(vm, tuple(getattr(held, view.part)()), index)
    pair = lists.item(vm, held, index, vm.decide(view.mapping))
    return pair if view.part == "items" else pair[view.part == "values"]


@intrinsic(*_of_views("__iter__"))
def iterate(vm: Interpreter, view: _View) -> PyValue:
    count = vm.attempt(lambda: length(vm, view.mapping))
    try:
        keys = _static_keys(vm, view.mapping)
    except Undecided:
        keys = None
    return iteration.cursor(vm, _over_view, view, count, keys)


def _static_keys(vm: Interpreter, mapping: PyValue) -> Entries | None:
    held = _contents(vm, mapping, in_order=True)
    return None if isinstance(held, Series) else Entries(dict.fromkeys(held))


def _over_view(vm: Interpreter, view: PyValue, count: PyValue, keys: PyValue) -> Indexed:
    """`count` and `keys` are from when the iterator was made. Only static keys are compared."""
    view, keys = vm.decide(view), narrow(keys)
    if not isinstance(keys, Entries):
        keys = _static_keys(vm, view.mapping)

    def check() -> None:
        now = _contents(vm, view.mapping)
        resized = vm.truth(vm.binary("ne", length(vm, view.mapping), count))
        vm.fail_if(resized, RuntimeError("dictionary changed size during iteration"))
        if keys and isinstance(now, Entries) and len(now) == len(keys) and list(now) != list(keys):
            raise Unsupported("this dict's keys change during iteration", "Iterate over a list.")

    def at(i: Int) -> PyValue:
        check()
        return _item_of(vm, view, i)

    def end() -> None:
        if not isinstance(vm.decide(view.mapping), collections.OrderedDict):  # which does not look
            check()

    total = vm.decide(count) if keys is None else len(keys)
    return Indexed(
        lambda: total,
        lambda i: vm.attempt(lambda: at(i)),
        keys is not None,
        lambda: vm.attempt(end),
    )


for _part in _VIEWS:
    intrinsic(*_methods(_part))(lambda vm, mapping, part=_part: _VIEWS[part](mapping, part))
intrinsic(*_methods("__iter__"))(lambda vm, mapping: iterate(vm, _View(mapping, "keys")))
intrinsic(*_of_views("__len__"))(lambda vm, view: length(vm, view.mapping))


@intrinsic(*_of_views("__contains__"))
def view_contains(vm: Interpreter, view: PyValue, item: PyValue) -> PyValue:
    if (view := vm.decide(view)).part == "keys":
        return contains(vm, view.mapping, item)
    return vm.special("__contains__", vm.call(tuple, [view]), item)


def _as_set(name: str, vm: Interpreter, items: _Items, other: PyValue) -> PyValue:
    other = vm.decide(other)
    if isinstance(other, _Items) or name in TAKING_ANY:
        other = vm.call(set, [other])
    return vm.special(name, vm.call(set, [items]), other)


for _name in "and or sub xor rand ror rsub rxor eq ne lt le gt ge".split():
    intrinsic(member(_Items.python_type, f"__{_name}__"))(
        functools.partial(_as_set, f"__{_name}__")
    )


@replacement(*_methods("__reversed__"), *_of_views("__reversed__"))
def backwards(items: PyValue) -> PyValue:
    return reversed(list(dict.keys(items) if isinstance(items, dict) else items))


@dataclasses.dataclass(frozen=True, eq=False)
class _ReadOnly(Record):
    python_type = types.MappingProxyType
    mapping: PyValue


intrinsic(types.MappingProxyType)(lambda vm, mapping: _ReadOnly(mapping))


def _ask_proxied(name: str, vm: Interpreter, proxy: PyValue, *args: PyValue) -> PyValue:
    proxy = vm.decide(proxy)
    if isinstance(proxy, _ReadOnly):
        return vm.call_method(proxy.mapping, name, *args)
    (mapping,) = gc.get_referents(proxy)  # Python has no other way to ask for it
    return vm.call_method(mapping, name, *args)


for _name in "getitem contains len iter reversed eq ne or ror".split():
    intrinsic(member(_ReadOnly.python_type, f"__{_name}__"))(
        functools.partial(_ask_proxied, f"__{_name}__")
    )
for _name in ("get", "keys", "values", "items", "copy"):
    intrinsic(member(_ReadOnly.python_type, _name))(functools.partial(_ask_proxied, _name))
