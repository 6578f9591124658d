"""Finds a loop's variables and their types, by iterating to a fixed point.

    h = None                         round 1: h is None, and the body leaves float32[3]
    for x in xs:                     round 2: h is None or float32[3], and so it stays
        h = x if h is None else h + x

Each round evaluates the body on the current guesses, and widens those that it breaks. Guesses only
widen, so this ends, unless a value's structure keeps growing: reading that value is then refused.

An axis that grows from at least one element is guessed never to be empty. That proves the size of
`tokens[-1:]`, on which the code for a single token depends.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from ch2o.graph import sizes
from ch2o.graph.ir import Type, Value
from ch2o.graph.rewriting import defined_in
from ch2o.graph.sizes import Dim, Size, Symbol
from ch2o.interpreter.joins import forms, slots
from ch2o.interpreter.joins.forms import Broken, Form, Slot
from ch2o.interpreter.joins.packing import Packed
from ch2o.interpreter.joins.paths import Aliasing, Path, store
from ch2o.interpreter.joins.slots import Filling
from ch2o.interpreter.joins.unpacking import unpack
from ch2o.interpreter.state.heap import Place
from ch2o.interpreter.state.values import Poison, identical
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_MOST_RESHAPINGS = 8
_UNSETTLED = Poison(
    "the type or structure of this value changes on every trip of a run-time loop",
    "An ONNX Loop carries one type: keep the rank, dtype and nesting the same on each trip.",
)


Axis = tuple[int, int]  # a slot's position, and an axis of its tensor


@dataclasses.dataclass
class Guess:
    """What a place is taken to hold on every trip."""

    form: Form
    slots: list[Type | Value]  # a Value if no trip changes it
    reshapings: int = 0
    occupied: frozenset[Axis] = frozenset()  # those that are never empty


class Widening:
    """Guesses about the places that a loop changes, widened until they hold."""

    def __init__(self, vm: Interpreter, dead: Collection[Place]) -> None:
        self.vm, self.heap, self._dead = vm, vm.heap, dead
        self.before = Path(vm, vm.heap.now)
        self.guesses: dict[Place, Guess] = {}
        self.starts: dict[Place, Packed] = {}
        self.ends: dict[Place, Packed] = {}
        self._aliasing = Aliasing()

    def variables(self) -> list[tuple[Type, Filling, Filling]]:
        """The type, first value and next value of each slot that changes."""
        return [
            (slot, start, end)
            for place, guess in self.guesses.items()
            for slot, start, end in zip(
                guess.slots, self.starts[place].slots, self.ends[place].slots
            )
            if isinstance(slot, Type)
        ]

    def assign(self, value_of: Callable[[Type, Filling], Value]) -> None:
        """Fill the places. `value_of` gets the type and first value of each slot that changes."""
        cells: dict[Place, list[PyValue]] = {place: [] for place in self.guesses}
        inherited = self.before.inherits(self.guesses)
        for place, guess in self.guesses.items():
            row = [
                value_of(slot, start) if isinstance(slot, Type) else slot
                for slot, start in zip(guess.slots, self.starts[place].slots)
            ]
            for position, axis in guess.occupied:
                _note_occupied(row[position], axis)
            value = unpack(self.heap, guess.form, row, cells[place])
            store(self.heap, place, value, place in inherited)
        self._aliasing.link(self.heap, cells)

    def seed(self, place: Place, earlier: Guess) -> None:
        """Start from what an earlier evaluation of the same loop found, if it fits."""
        start = self.heap.peek(place)
        if forms.join(earlier.form, self.before.packer.describe(start)) != earlier.form:
            return
        packed = self.starts[place] = self.before.packer.pack(start, earlier.form)
        row: list[Value | Type] = []
        for slot, known, filling in zip(earlier.form.slots, earlier.slots, packed.slots):
            if isinstance(known, Value) and isinstance(filling, Value):
                row.append(filling)
                continue
            known = known if isinstance(known, Type) else known.type
            own = filling.type if isinstance(filling, Value) else slots.for_stand_in(known)
            shape = [None if a is None else b for a, b in zip(known.shape, own.shape)]
            row.append(Type(slot.dtype, tuple(shape), slot.sequence))
        self.guesses[place] = Guess(earlier.form, row, 0, earlier.occupied & _occupied(packed))
        self._aliasing.add(self.heap, self.before.since, self.starts)

    def widen(self, trip: Path) -> bool:
        """Take in one evaluation of the body, and tell whether the guesses changed."""
        assert trip.scope is not None
        lasting = [place for place in trip.lasting_places() if place not in self._dead]
        places = list(dict.fromkeys([*self.guesses, *lasting]))
        firsts = self.before.values(places)
        with trip.entered():
            lasts = trip.values(places)
            described = {
                place: trip.packer.describe(lasts[place])
                for place in places
                if place in self.guesses or not identical(firsts[place], lasts[place])
            }
        joined = {place: self._join(place, firsts[place], end) for place, end in described.items()}
        self.starts, self.ends = self.before.pack(firsts, joined), trip.pack(lasts, joined)

        inner, changed = defined_in(trip.scope.graph), False
        for place, form in joined.items():
            old = self.guesses.get(place)
            earlier: Sequence[Type | Value | None] = [None] * len(form.slots)
            if old is None or forms.anonymous(old.form) != forms.anonymous(form):
                self._aliasing.forget(place)
                growing = _growing(self.starts[place], self.ends[place])
                old, changed = Guess(form, [], old.reshapings + 1 if old else 0, growing), True
            else:
                earlier = old.slots
            columns = zip(form.slots, earlier, self.starts[place].slots, self.ends[place].slots)
            row = [_widen(slot, known, both, inner) for slot, known, *both in columns]
            occupied = old.occupied & _occupied(self.starts[place]) & _occupied(self.ends[place])
            occupied = frozenset(each for each in occupied if isinstance(row[each[0]], Type))
            changed = changed or (form, row, occupied) != (old.form, old.slots, old.occupied)
            self.guesses[place] = dataclasses.replace(old, form=form, slots=row, occupied=occupied)
        known = len(self._aliasing)
        for packed in (self.starts, self.ends):
            self._aliasing.add(self.heap, self.before.since, packed)
        self.heap.unlink_since(self.before.since, self.heap.now)
        return changed or len(self._aliasing) > known

    def _join(self, place: Place, first: PyValue, last: Form) -> Form:
        old = self.guesses.get(place)
        if old is not None and old.reshapings > _MOST_RESHAPINGS:
            return old.form if isinstance(old.form, Broken) else Broken(_UNSETTLED)
        earlier = [old.form] if old else []
        return forms.join(*earlier, self.before.packer.describe(first), last)


def _sizes(packed: Packed) -> dict[Axis, Dim]:
    return {
        (position, axis): dim
        for position, value in enumerate(packed.slots)
        if isinstance(value, Value) and not value.sequence
        for axis, dim in enumerate(value.shape)
    }


def _occupied(packed: Packed) -> frozenset[Axis]:
    return frozenset(axis for axis, dim in _sizes(packed).items() if sizes.at_most(1, dim))


def _growing(start: Packed, end: Packed) -> frozenset[Axis]:
    first, last = _sizes(start), _sizes(end)
    return frozenset(a for a in first.keys() & last.keys() if sizes.at_most(first[a] + 1, last[a]))


def _note_occupied(value: Value, axis: int) -> None:
    """The value is new, so no other size is named after it yet."""
    if value.own_symbol(value.shape[axis]):
        size = Size.of(Symbol(value, axis, (1, math.inf)))
        value.shape = (*value.shape[:axis], size, *value.shape[axis + 1 :])


def _widen(
    slot: Slot, known: Type | Value | None, both: Sequence[Filling], inner: set[Value]
) -> Type | Value:
    given = {filling for filling in both if filling is not None}
    if len(given) == 1 and not isinstance(known, Type):
        (only,) = given
        if isinstance(only, Value) and only not in inner and known in (None, only):
            return only
    of = slots.common_type(slot, both, inner)
    if known is None or not any(isinstance(filling, Value) for filling in both):
        return known if isinstance(known, Type) else of
    return of.join(known if isinstance(known, Type) else known.type)
