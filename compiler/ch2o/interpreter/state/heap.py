"""Every local, attribute and container's contents, as an overlay on the real objects.

A *place* is an owner and a key: a frame and a local's name, an object and an attribute's name, a
list and CONTENTS. A read falls through to the real object, and a write never reaches it. So the
model is not changed, and a path can be undone:

    heap.begin()                    # model.count is 0
    heap.write(model, "count", 1)
    heap.read(model, "count")       # 1, though the real attribute is still 0
    changes = heap.rollback()       # {(id(model), "count"): 1}, and a read gives 0 again

An object is *young* if this call made it, and otherwise *old*. A place of an old object is state
if the call both reads what it inherited and changes it, so such reads are recorded.

Objects that may be the same one are linked. In `c = a if flag else b`, the join makes `c` a new
object that is linked to both. A write to it makes them *stale*, and reading them is then refused,
unless their class is tracked: see `identities.py`.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import itertools
import operator
import threading
import types
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import TypeVar

from ch2o.errors import Unsupported
from ch2o.framework import Framework, framework_of
from ch2o.graph.builder import current
from ch2o.graph.ir import Type, Value
from ch2o.interpreter.state.identities import TRIP, Identities
from ch2o.interpreter.state.real_objects import (
    real_attribute,
    real_items,
    real_namespace,
    slot_names,
)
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
    TupleStandIn,
    WeakProxy,
    narrow,
    retuple,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import SCALAR, Int, Tensor
from ch2o.tensor.core import as_tensor

import numpy as np

_Owner = TypeVar("_Owner")
Place = tuple[int, Hashable]  # an owner's id, and a name or a Key
Changes = dict[Place, PyValue]


@dataclasses.dataclass(frozen=True, eq=False)
class Key:
    """A place of an owner that is not one of its attributes."""

    name: str
    default: PyValue = None


CONTENTS = Key("contents")
STALE = Key("stale")  # a Poison, once the owner may have been changed through another name
MOVED = Key("moved", ())  # the attributes that went to the end of the order, or a Poison
_NEXT_TRIP = Key("next trip", np.int64(TRIP))
MAY_SHARE = "this may share memory"
_ABSENT = Marker("absent")
# The classes, other than the built-in ones, whose instances need their own `__new__`.
_BASES = (collections.deque, types.SimpleNamespace, threading.local)
_ARRAYS = (np.ndarray, np.memmap)


@dataclasses.dataclass(frozen=True)
class Inherited:
    """An entry that, on some paths, is still what the place held before the call."""

    value: PyValue


@dataclasses.dataclass(frozen=True, eq=False)
class Elements:
    """Stands for the mutable objects in the columns of a series, in questions of aliasing."""

    classes: frozenset[type]


class _ClassMark(Marker):
    def __init__(self, cls: type) -> None:
        super().__init__(type(self).__name__)
        self.classes = frozenset([cls])


class Overlap(_ClassMark):
    """An alias of each series that may hold one object of a class twice."""


class Unnumbered(_ClassMark):
    """An alias of each object of a tracked class whose number may not tell what it is."""


overlap = functools.lru_cache(256)(Overlap)
unnumbered = functools.lru_cache(256)(Unnumbered)


def classes_of(owner: PyValue) -> frozenset[type]:
    """Those of the objects that it stands for. Only objects of one class can be aliases."""
    return owner.classes if isinstance(owner, Elements | _ClassMark) else frozenset([type(owner)])


def refuse(poison: Poison) -> Exception:
    return Abandoned() if poison is UNKNOWN else Unsupported(poison.cause, poison.way_out)


class Heap:
    def __init__(self, names: dict[int, str], tracked: Collection[Hashable] = ()) -> None:
        self.names = names  # paths of the model's parts, by id
        self.entries: Changes = {}
        self.owners: dict[int, PyValue] = {}
        self.inherited_reads: set[Place] = set()
        self.arrays: dict[int, Array] = {}  # by the id of the real object
        self.uninitialised_reads = 0
        self.write_backs: dict[int, Callable[[], object]] = {}  # called when an object is changed
        # What has been asked about, and so counts as read if it is added later.
        self.listed: set[int] = set()  # the objects whose attributes were enumerated
        self.sought: dict[str, set[type]] = collections.defaultdict(set)  # members of classes
        # By class, each order of attributes that a join has met (None: not known), and when.
        self.joined_orders: dict[type, dict[tuple[str, ...] | None, int]]
        self.joined_orders = collections.defaultdict(dict)
        self.caches: dict[int, object] = {}  # what is known of a function, such as its cache
        self.identities = Identities(tracked)
        # Given by the interpreter: see `objects/mirroring.py`.
        self.mirror: Callable[[PyValue, Hashable, PyValue, list[PyValue]], None]
        self.doubts: dict[str, set[type]] = {}  # for a refusal's cause, what to track to avoid it
        self._frozen: dict[int, Poison] = {}  # why an object may not be changed
        self._views: dict[int, set[tuple[int, bool]]] = {}  # see `_expect_one_view`
        self._changed_dicts: set[int] = set()
        self._keys: dict[int, dict[Hashable, None]] = collections.defaultdict(dict)
        self._journals: list[Changes] = []
        self._births: dict[int, int] = {}
        self._originals: Changes = {}
        self._partners: dict[int, dict[int, PyValue]] = {}
        self._watchers: list[Changes] = []
        self._options: dict[int, dict[object, int]] = {}  # see `belong_to`
        if tracked:  # it has the place that counts trips, which must not become state
            self._births[id(self.identities)] = 0
            self.owners[id(self.identities)] = self.identities

    @property
    def now(self) -> int:
        return len(self._births)

    def born(self, owner: _Owner) -> _Owner:
        """Note that an object is made by this call."""
        self._births[id(owner)] = len(self._births)
        self.owners[id(owner)] = owner
        if any(map(self.identities.tracks, classes_of(owner) if self.identities.tracked else ())):
            self.identities.note_birth(owner)
        return owner

    def age_of(self, identity: int) -> int:
        """The value of `now` when an object was made, or -1 if it is older than the call."""
        return self._births.get(identity, -1)

    def new(self, cls: type, contents: PyValue = None) -> PyValue:
        base: PyValue = next(c for c in cls.__mro__ if c in _BASES or c.__module__ == "builtins")
        instance = self.born(base.__new__(cls))
        if contents is not None:
            self.put((id(instance), CONTENTS), contents)
        return instance

    def new_list(self, items: Iterable[PyValue] = ()) -> list[PyValue]:
        made: list[PyValue] = self.new(list, Items(items))
        return made

    def new_dict(self, entries: PyValue = ()) -> dict[PyValue, PyValue]:
        made: dict[PyValue, PyValue] = self.new(dict, Entries(entries))
        return made

    def read(self, owner: PyValue, key: Hashable) -> PyValue:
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

    def peek(self, place: Place) -> PyValue:
        """What a place holds, without counting as the model's own read."""
        value = self.entries.get(place, _ABSENT)
        if value is _ABSENT:
            return self.original(place)
        return value.value if type(value) is Inherited else value

    def may_be_inherited(self, place: Place) -> bool:
        value = self.entries.get(place, _ABSENT)
        return place[0] not in self._births and (value is _ABSENT or type(value) is Inherited)

    def write(self, owner: PyValue, key: Hashable, value: PyValue) -> None:
        linked = self._partners.get(id(owner), {})
        partners = [each for each in linked.values() if not isinstance(each, Marker)]
        is_mirrored = partners and self.is_numbered(owner, type(owner))
        before = self.peek((id(owner), key)) if is_mirrored else None
        self.change(owner, key, value)
        if is_mirrored:
            self.mirror(owner, key, before, partners)
        elif partners:
            self.outdate(partners, owner)

    def change(self, owner: PyValue, key: Hashable, value: PyValue) -> None:
        """Write to an object whose aliases are seen to."""
        self.owners[id(owner)] = owner
        if id(owner) not in self._births:
            self._note_change_to_old(owner, key)
        for identity in self.aliases(owner) if self._frozen else ():
            if identity in self._frozen:
                raise refuse(self._frozen[identity])
        self.put((id(owner), key), value)
        if id(owner) in self.write_backs:
            self.write_backs[id(owner)]()

    def outdate(self, partners: Iterable[PyValue], changed: PyValue) -> None:
        location = current().location
        poison = Poison(
            f"{MAY_SHARE} with what {location and location.user} changed in place",
            "Whether it does is known only at run time. Change a copy, or assign a new value.",
        )
        self.doubts.setdefault(poison.cause, set()).add(type(changed))
        for each in partners:
            if self.staleness(each) is None:
                self.put((id(each), STALE), poison)

    def freeze(self, since: int, why: Poison) -> None:
        """Refuse any change to the objects that have been made since then."""
        newest = itertools.islice(reversed(self._births), self.now - since)
        self._frozen.update(dict.fromkeys(newest, why))

    def _note_change_to_old(self, owner: PyValue, key: Hashable) -> None:
        self._expect_one_view(owner, key, changes=True)
        if isinstance(key, str) and self.may_be_inherited((id(owner), key)):
            seekers = self.sought.get(key, ()) if isinstance(owner, type) else ()
            if id(owner) in self.listed or any(owner in cls.__mro__ for cls in seekers):
                self.inherited_reads.add((id(owner), key))

    def _expect_one_view(self, owner: PyValue, key: Hashable, changes: bool) -> None:
        """A real dict may also be the attributes of objects. Those places do not see each other."""
        real = owner if key is CONTENTS else real_namespace(owner)
        if not isinstance(real, dict):
            return
        views = self._views.setdefault(id(real), set())
        views.add((id(owner), key is CONTENTS))
        if changes:
            self._changed_dicts.add(id(real))
        if len(views) > 1 and id(real) in self._changed_dicts:
            raise Unsupported(
                "this object's `__dict__` is changed, and is also used under another name",
                "Reach it through one object only.",
            )

    def put(self, place: Place, value: PyValue) -> None:
        """Set an entry, as bookkeeping rather than as the model's own write."""
        if self._journals:
            self._journals[-1].setdefault(place, self.entries.get(place, _ABSENT))
        self._keys[place[0]][place[1]] = None
        self.entries[place] = value

    def discard(self, owner: PyValue) -> None:
        """Drop the entries of an object that was made since `begin` and is now unreachable."""
        for key in self._keys.pop(id(owner), ()):
            self.entries.pop((id(owner), key), None)
            self._journals[-1].pop((id(owner), key), None)

    def staleness(self, owner: PyValue) -> Poison | None:
        return self.entries.get((id(owner), STALE))

    def expect_current(self, owner: PyValue) -> None:
        if poison := self.staleness(owner):
            raise refuse(poison)

    def knows(self, owner: PyValue, name: str) -> bool:
        """Whether any path has written this attribute."""
        return name in self._keys.get(id(owner), ())

    def attribute_names(self, owner: PyValue) -> list[str]:
        """For taking an object apart. What a join makes of it may have them in another order."""
        names = self.names_in_order(owner)
        held = tuple(name for name in names if self._is_set(owner, name))
        is_sure = type(narrow(self.peek((id(owner), MOVED)))) is tuple
        self.joined_orders[type(owner)].setdefault(held if is_sure else None, self.now)
        return names

    def _is_set(self, owner: PyValue, name: str) -> bool:
        real = real_namespace(owner).get(name, UNSET)
        return self.entries.get((id(owner), name), real) is not UNSET

    def names_in_order(self, owner: PyValue) -> list[str]:
        """The names that may be set on an instance itself, in the order of its `__dict__`."""
        written = [key for key in self._keys.get(id(owner), ()) if isinstance(key, str)]
        real = () if type(owner) is dict else real_namespace(owner)
        names = dict.fromkeys([*real, *slot_names(type(owner)), *written])
        moved = narrow(self.peek((id(owner), MOVED)))
        for name in moved if type(moved) is tuple else ():
            names[name] = names.pop(name, None)
        return list(names)

    def references(self, owner: PyValue) -> Iterator[tuple[Hashable, PyValue]]:
        """What each place of an object holds. Real objects are left as they are."""
        real: dict[Hashable, PyValue] = {}
        if id(owner) not in self._births:
            names = [*real_namespace(owner), *slot_names(type(owner))]
            real = {name: real_attribute(owner, name) for name in names}
            if isinstance(owner, CONTAINERS):
                real = {CONTENTS: real_items(owner)} | ({} if type(owner) is dict else real)
        for key in {**real, **self._keys.get(id(owner), {})}:
            held = self.entries.get((id(owner), key), real.get(key))
            yield key, held.value if type(held) is Inherited else held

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

    @contextlib.contextmanager
    def undoing(self) -> Iterator[None]:
        self.begin()
        try:
            yield
        finally:
            self.rollback()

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

    def aliases(self, owner: PyValue) -> dict[int, PyValue]:
        """The objects that may be this one, or share its memory, itself included."""
        return {id(owner): owner, **self._partners.get(id(owner), {})}

    def link(self, owner: PyValue, others: Iterable[PyValue], by_number: bool = False) -> None:
        """Note that `owner` may be any of `others`: with `by_number`, if their numbers say so.

        Without that, no join may have met `owner` yet.
        """
        classes = classes_of(owner)
        for other in others:
            marks_any = isinstance(other, Marker) and not isinstance(other, _ClassMark)
            is_alike = marks_any or classes & classes_of(other)
            if is_alike and other is not owner and not self._exclude_each_other(owner, other):
                self.owners[id(owner)], self.owners[id(other)] = owner, other
                self._partners.setdefault(id(owner), {})[id(other)] = other
                if not isinstance(other, Marker):  # it only marks its aliases
                    self._partners.setdefault(id(other), {})[id(owner)] = owner
                    if not by_number:
                        self.distrust_numbers(owner, classes_of(other))

    def distrust_numbers(self, owner: PyValue, classes: Iterable[type]) -> None:
        """What joins make of the object from now on inherits this."""
        self.link(owner, map(unnumbered, filter(self.identities.tracks, classes)))

    def is_numbered(self, owner: PyValue, cls: type) -> bool:
        """Whether numbers tell which objects of a class this one is, or stands for."""
        marks = self._partners.get(id(owner), {}).values()
        return self.identities.tracks(cls) and not any(
            isinstance(mark, Unnumbered) and cls in mark.classes for mark in marks
        )

    def reserve_trips(self, count: Int) -> Tensor:
        """The first of `count` multiples of TRIP that nothing else in this run is given."""
        first = as_tensor(self.read(self.identities, _NEXT_TRIP))
        following = first + as_tensor(count).of_kind(SCALAR) * TRIP
        self.change(self.identities, _NEXT_TRIP, following.of_kind(SCALAR))
        return first

    def belong_to(self, owners: Iterable[PyValue], choice: object, option: int) -> None:
        """Note that objects exist only in one option of a choice, and so alias none of another."""
        for owner in owners:
            self._options.setdefault(id(owner), {})[choice] = option

    def _exclude_each_other(self, a: PyValue, b: PyValue) -> bool:
        others = self._options.get(id(b), {})
        return any(others.get(key, n) != n for key, n in self._options.get(id(a), {}).items())

    def unlink_since(self, time: int, until: int) -> None:
        """Forget the aliases of objects that no name can reach any more."""
        for identity in [i for i in self._partners if time <= self.age_of(i) < until]:
            for other in self._partners.pop(identity):
                self._partners.get(other, {}).pop(identity, None)

    def original(self, place: Place) -> PyValue:
        """What a place holds if the model has not written it."""
        key = place[1]
        if isinstance(key, Key) and key is not CONTENTS:
            return key.default
        if place not in self._originals:
            value = self._read_real(self.owners[place[0]], key)
            # Initialising a lazy parameter changes what it is.
            if value is UNSET or framework_of(type(value)):
                return value
            self._originals[place] = value
        return self._originals[place]

    def forget_originals(self) -> None:
        self._originals.clear()

    def _read_real(self, owner: PyValue, key: Hashable) -> PyValue:
        if id(owner) not in self._births:
            self._expect_one_view(owner, key, changes=False)
        if isinstance(key, str):
            real = owner.origin if isinstance(owner, Array) else owner
            return UNSET if real is None else self.wrap(real_attribute(real, key))
        if isinstance(owner, Array):
            return owner.tensor
        items = map(self.wrap, real_items(owner))
        if isinstance(owner, dict):
            return Entries(items)
        return frozenset(items) if isinstance(owner, set) else Items(items)

    def wrap(self, real: PyValue) -> PyValue:
        """The value for an object that is older than the call."""
        if id(real) in self.arrays:
            return self.arrays[id(real)]
        if type(real) in weakref.ProxyTypes:  # even `isinstance` would be passed on
            return WeakProxy.of(real)
        if isinstance(real, tuple) and not isinstance(real, Items):
            items = retuple(type(real), [self.wrap(item) for item in tuple.__iter__(real)])
            same = not isinstance(items, TupleStandIn) and all(map(operator.is_, items, real))
            return real if same else items
        framework = framework_of(type(real))
        array = framework.to_array(real) if framework else real
        if framework and array is None:
            self.uninitialised_reads += 1
        if array is None or type(array) not in _ARRAYS or array.dtype.kind not in "biufc":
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


def _has_history(framework: Framework, tensor: PyValue) -> bool:
    """Whether a gradient may pass through a tensor that was computed before the call."""
    return current().differentiable and any(True for _ in framework.sources(tensor))
