"""Every local, attribute and container's contents, as an overlay on the real objects.

Reads fall through to the real object. Writes never reach it, and can be rolled back.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import operator
import threading
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from ch2o.errors import Unsupported
from ch2o.framework import Framework, framework_of
from ch2o.graph.builder import current
from ch2o.graph.ir import Type, Value
from ch2o.interpreter.state.signals import Abandoned
from ch2o.interpreter.state.values import (
    CONTAINERS,
    UNKNOWN,
    UNSET,
    Array,
    Entries,
    Items,
    Marker,
    Poison,
    retuple,
)
from ch2o.tensor import Tensor

import numpy as np

Place = tuple[int, Hashable]  # an owner's id, and a name or a Key
Changes = dict[Place, Any]
SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)


@dataclasses.dataclass(frozen=True, eq=False)
class Key:
    """A place of an owner that is not one of its attributes."""

    name: str
    default: Any = None


CONTENTS = Key("contents")
STALE = Key("stale")  # a Poison, once the owner may have been changed through another name
OVERLAP = Marker("overlap")  # an alias of each series that may hold one object twice
_ABSENT = Marker("absent")
_ARRAYS = (np.ndarray, np.memmap)


@dataclasses.dataclass(frozen=True)
class Inherited:
    """An entry that, on some paths, is still what the place held before the call."""

    value: Any


def refuse(poison: Poison) -> Exception:
    return Abandoned() if poison is UNKNOWN else Unsupported(poison.cause, poison.way_out)


class Heap:
    def __init__(self, names: dict[int, str]) -> None:
        self.names = names  # paths of the model's parts, by id
        self.entries: Changes = {}
        self.owners: dict[int, Any] = {}
        self.inherited_reads: set[Place] = set()
        self.arrays: dict[int, Array] = {}  # by the id of the real object
        self.uninitialised_reads = 0
        self.write_backs: dict[int, Callable[[], Any]] = {}  # called when an object is changed
        self._keys: dict[int, dict[Hashable, None]] = collections.defaultdict(dict)
        self._journals: list[Changes] = []
        self._births: dict[int, int] = {}
        self._originals: Changes = {}
        self._partners: dict[int, dict[int, Any]] = {}
        self._watchers: list[Changes] = []
        self._options: dict[int, dict[object, int]] = {}  # see `belong_to`

    @property
    def now(self) -> int:
        return len(self._births)

    def born(self, owner: Any) -> Any:
        """Note that an object is made by this call."""
        self._births[id(owner)] = len(self._births)
        self.owners[id(owner)] = owner
        return owner

    def age_of(self, identity: int) -> int:
        """The value of `now` when an object was made, or -1 if it is older than the call."""
        return self._births.get(identity, -1)

    def new(self, cls: type, contents: Any = None) -> Any:
        bases = (*CONTAINERS, types.SimpleNamespace, object)
        base = next(each for each in bases if issubclass(cls, each))
        instance = self.born(base.__new__(cls))
        if contents is not None:
            self.put((id(instance), CONTENTS), contents)
        return instance

    def new_list(self, items: Iterable[Any] = ()) -> list[Any]:
        return self.new(list, Items(items))

    def new_dict(self, entries: Any = ()) -> dict[Any, Any]:
        return self.new(dict, Entries(entries))

    def read(self, owner: Any, key: Hashable) -> Any:
        place = id(owner), key
        if id(owner) in self._partners or (id(owner), STALE) in self.entries:
            self.expect_current(owner)
        value = self.entries.get(place, _ABSENT)
        if value is _ABSENT:
            self.owners[place[0]] = owner
            self.inherited_reads.add(place)
            value = self.original(place)
        elif type(value) is Inherited:
            self.inherited_reads.add(place)
            value = value.value
        for watcher in self._watchers:
            watcher.setdefault(place, value)
        return value

    def peek(self, place: Place) -> Any:
        """What a place holds, without counting as the model's own read."""
        value = self.entries.get(place, _ABSENT)
        if value is _ABSENT:
            return self.original(place)
        return value.value if type(value) is Inherited else value

    def may_be_inherited(self, place: Place) -> bool:
        value = self.entries.get(place, _ABSENT)
        return place[0] not in self._births and (value is _ABSENT or type(value) is Inherited)

    def write(self, owner: Any, key: Hashable, value: Any) -> None:
        self.owners[id(owner)] = owner
        self.put((id(owner), key), value)
        linked = self._partners.get(id(owner), {})
        partners = [identity for identity, each in linked.items() if type(each) is not Marker]
        if id(owner) in self.write_backs:
            self.write_backs[id(owner)]()
        if partners:
            location = current().location
            poison = Poison(
                f"this may share memory with what {location and location.user} changed in place",
                "Whether it does is known only at run time. Change a copy, or assign a new value.",
            )
            for identity in partners:
                if self.entries.get((identity, STALE)) is None:
                    self.put((identity, STALE), poison)

    def put(self, place: Place, value: Any) -> None:
        """Set an entry, as bookkeeping rather than as the model's own write."""
        if self._journals:
            self._journals[-1].setdefault(place, self.entries.get(place, _ABSENT))
        self._keys[place[0]][place[1]] = None
        self.entries[place] = value

    def discard(self, owner: Any) -> None:
        """Drop the entries of an object that was made since `begin` and is now unreachable."""
        for key in self._keys.pop(id(owner), ()):
            self.entries.pop((id(owner), key), None)
            self._journals[-1].pop((id(owner), key), None)

    def staleness(self, owner: Any) -> Poison | None:
        return self.entries.get((id(owner), STALE))

    def expect_current(self, owner: Any) -> None:
        if poison := self.staleness(owner):
            raise refuse(poison)

    def attribute_names(self, owner: Any) -> list[str]:
        """The names that may be set on an instance itself."""
        real = getattr(owner, "__dict__", ())
        slots = [
            name
            for cls in type(owner).__mro__
            for name, found in vars(cls).items()
            if isinstance(found, SLOTS) and not name.startswith("__")
        ]
        written = [key for key in self._keys.get(id(owner), ()) if isinstance(key, str)]
        return list(dict.fromkeys([*real, *slots, *written]))

    def begin(self) -> None:
        self._journals.append({})

    def commit(self) -> None:
        journal = self._journals.pop()
        if self._journals:
            outer = self._journals[-1]
            for place, before in journal.items():
                outer.setdefault(place, before)

    def rollback(self) -> Changes:
        """Undo the writes since `begin`, and give them."""
        changes = {}
        for place, before in self._journals.pop().items():
            changes[place] = self.entries[place]
            if before is _ABSENT:
                del self.entries[place]
            else:
                self.entries[place] = before
        return changes

    def apply(self, changes: Changes) -> None:
        for place, value in changes.items():
            self.put(place, value)

    @contextlib.contextmanager
    def watching(self) -> Iterator[Changes]:
        """Collect what each place held when it was first read."""
        self._watchers.append({})
        try:
            yield self._watchers[-1]
        finally:
            self._watchers.pop()

    def aliases(self, owner: Any) -> dict[int, Any]:
        """The objects that may be this one, or share its memory, itself included."""
        return {id(owner): owner, **self._partners.get(id(owner), {})}

    def link(self, owner: Any, others: Iterable[Any]) -> None:
        """Note that `owner` may be any of `others`."""
        for other in others:
            if other is not owner and not self._exclude_each_other(owner, other):
                self.owners[id(owner)], self.owners[id(other)] = owner, other
                self._partners.setdefault(id(owner), {})[id(other)] = other
                if not isinstance(other, Marker):  # it only marks its aliases
                    self._partners.setdefault(id(other), {})[id(owner)] = owner

    def belong_to(self, owners: Iterable[Any], choice: object, option: int) -> None:
        """Note that objects exist only in one option of a choice, and so alias none of another."""
        for owner in owners:
            self._options.setdefault(id(owner), {})[choice] = option

    def _exclude_each_other(self, a: Any, b: Any) -> bool:
        others = self._options.get(id(b), {})
        return any(others.get(key, n) != n for key, n in self._options.get(id(a), {}).items())

    def unlink_since(self, time: int, until: int) -> None:
        """Forget the aliases of objects that no name can reach any more."""
        for identity in [i for i in self._partners if time <= self.age_of(i) < until]:
            for other in self._partners.pop(identity):
                self._partners.get(other, {}).pop(identity, None)

    def original(self, place: Place) -> Any:
        """What a place holds if the model has not written it."""
        key = place[1]
        if isinstance(key, Key) and key is not CONTENTS:
            return key.default
        if place not in self._originals:
            value = self._read_real(self.owners[place[0]], key)
            if value is UNSET or framework_of(
                type(value)
            ):  # initialising a parameter changes these
                return value
            self._originals[place] = value
        return self._originals[place]

    def forget_originals(self) -> None:
        self._originals.clear()

    def _read_real(self, owner: Any, key: Any) -> Any:
        if key is not CONTENTS:
            return self.wrap(_real_attribute(owner, key))
        if isinstance(owner, Array):
            return owner.tensor
        if isinstance(owner, dict):
            ordered = isinstance(owner, collections.OrderedDict)
            pairs = (collections.OrderedDict if ordered else dict).items(owner)
            return Entries((self.wrap(k), self.wrap(item)) for k, item in pairs)
        if isinstance(owner, set):
            return frozenset(map(self.wrap, owner))
        base = list if isinstance(owner, list) else collections.deque
        return Items(map(self.wrap, base.__iter__(owner)))

    def wrap(self, real: Any) -> Any:
        """The value for an object that is older than the call."""
        if id(real) in self.arrays:
            return self.arrays[id(real)]
        if isinstance(real, tuple) and not isinstance(real, Items):
            items = retuple(type(real), [self.wrap(item) for item in tuple.__iter__(real)])
            same = type(items) is type(real) and all(map(operator.is_, items, real))
            return real if same else items
        framework = framework_of(type(real))
        array = framework.to_array(real) if framework else real
        if framework and array is None:
            self.uninitialised_reads += 1
        if array is None or type(array) not in _ARRAYS or array.dtype.kind not in "biuf":
            return real
        writeable = array.flags.writeable
        array = np.asarray(array, array.dtype.newbyteorder("="))
        name = self.names.get(id(real))
        if framework and (framework.is_parameter(real) or _has_history(framework, real)):
            value = Value(Type(array.dtype, array.shape), name=name)
            value.weights = array
        else:
            value = current().constant(array, name)
        tensor = Tensor(value, type(real) if framework else np.ndarray)
        wrapped = Array(tensor, array.flags.c_contiguous, real, writeable)
        self.arrays[id(real)] = wrapped
        self.owners[id(wrapped)] = wrapped
        return wrapped


def _has_history(framework: Framework, tensor: Any) -> bool:
    """Whether a gradient may pass through a tensor that was computed before the call."""
    return current().differentiable and any(True for _ in framework.sources(tensor))


def _real_attribute(owner: Any, name: str) -> Any:
    if type(owner) is dict:  # a module's globals
        return owner.get(name, UNSET)
    if isinstance(owner, type):
        return vars(owner).get(name, UNSET)
    slot = next((vars(cls)[name] for cls in type(owner).__mro__ if name in vars(cls)), None)
    try:
        if isinstance(slot, SLOTS):
            return slot.__get__(owner)
        if isinstance(owner, threading.local):
            return owner.__dict__.get(name, UNSET)
        return object.__getattribute__(owner, "__dict__").get(name, UNSET)
    except (AttributeError, ValueError):  # an empty slot or closure cell
        return UNSET
