"""Joins the heaps of paths that meet."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from ch2o.graph.builder import Scope, current
from ch2o.interpreter.joins.forms import Form
from ch2o.interpreter.joins.packing import Packed, Packer
from ch2o.interpreter.state.frames import RETURNED, Frame
from ch2o.interpreter.state.heap import STALE, Changes, Heap, Inherited, Place
from ch2o.interpreter.state.signals import LimitExceeded, Raised
from ch2o.interpreter.state.values import DEAD, Marker, narrow
from ch2o.interpreter.state.views import RETAINED, Retained
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

MOST_NESTING = 28  # of subgraphs: protobuf's parser stops at about 32
RECURSION = "To recur to a run-time depth, return the result of the call as it is, or write a loop."
_Key = TypeVar("_Key", bound=Hashable)  # of a value that is packed
_CellName = tuple[Hashable, int]  # such a key, and a position among the cells of its form


@dataclasses.dataclass(eq=False)
class Path:
    """Code that was evaluated apart: its nodes, and what it did to the heap."""

    vm: Interpreter
    since: int
    scope: Scope | None = None  # None for the path that does nothing
    changes: Changes = dataclasses.field(default_factory=dict)
    result: PyValue = None
    raised: Raised | None = None

    def __post_init__(self) -> None:
        self.packer = Packer(self.vm, self.since, self.entered)
        self._is_entered = False

    def run(self, function: Callable[[], PyValue]) -> Path:
        builder, heap = current(), self.vm.heap
        if len(builder.scopes) > MOST_NESTING:
            raise LimitExceeded(
                f"run-time branches and loops are nested more than {MOST_NESTING} deep",
                RECURSION,
            )
        location = builder.location
        with self.entered():
            heap.begin()
            try:
                self.result = self.vm.attempt(function)
            except Raised as raised:
                self.raised = raised
            finally:
                self.changes = heap.rollback()
                builder.location = location
        return self

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Stand at the end of the path."""
        if self.scope is None or self._is_entered:
            yield
            return
        heap = self.vm.heap
        with current().inside(self.scope):
            heap.begin()
            heap.apply(self.changes)
            self._is_entered = True
            try:
                yield
            finally:
                self._is_entered = False
                heap.rollback()

    def lasting_places(self) -> list[Place]:
        """The changed places whose owners outlive the path."""
        return [place for place in self.changes if self.vm.heap.age_of(place[0]) < self.since]

    def values(self, places: Iterable[Place]) -> dict[Place, PyValue]:
        """Call it when entered. The locals of a function that has returned are dead."""
        heap, values = self.vm.heap, {}
        for place in places:
            owner = heap.owners[place[0]]
            dead = (
                isinstance(owner, Frame)
                and isinstance(place[1], str)
                and not owner.outlives_return
                and narrow(heap.peek((place[0], RETURNED))) is True
            )
            values[place] = DEAD if dead else heap.peek(place)
        return values

    def inherits(self, places: Iterable[Place]) -> set[Place]:
        return {p for p in places if p[1] is not STALE and self.vm.heap.may_be_inherited(p)}

    def pack(self, values: dict[Place, PyValue], forms: dict[Place, Form]) -> dict[Place, Packed]:
        with self.entered():
            return {key: self.packer.pack(values[key], form) for key, form in forms.items()}


def store(heap: Heap, place: Place, value: PyValue, inherited: bool) -> None:
    heap.put(place, Inherited(value) if inherited else value)


@dataclasses.dataclass
class Aliasing:
    """What each of the cells that paths give may be: an older object, or another of the cells."""

    older: dict[tuple[_CellName, int], PyValue] = dataclasses.field(default_factory=dict)
    siblings: set[tuple[_CellName, _CellName]] = dataclasses.field(default_factory=set)

    def __len__(self) -> int:
        return len(self.older) + len(self.siblings)

    def add(self, heap: Heap, since: int, packed: Mapping[_Key, Packed]) -> None:
        """Take in one path."""
        origins = {
            (key, position): objects
            for key, each in packed.items()
            for position, objects in enumerate(each.origins)
        }
        holders: dict[int, list[_CellName]] = {}
        for cell, objects in origins.items():
            for origin in objects:
                holders.setdefault(id(origin), []).append(cell)
        for cell, objects in origins.items():
            for origin in objects:
                for identity, alias in heap.aliases(origin).items():
                    if isinstance(alias, Retained):
                        # One mark stands for all, as each round of a loop may make a new one.
                        self.older[cell, id(RETAINED)] = RETAINED
                    elif heap.age_of(identity) < since:
                        self.older[cell, identity] = alias
                    others = holders.get(identity, ())
                    self.siblings.update((cell, other) for other in others if other != cell)

    def forget(self, key: Hashable) -> None:
        self.older = {entry: alias for entry, alias in self.older.items() if entry[0][0] != key}
        self.siblings = {pair for pair in self.siblings if key not in (pair[0][0], pair[1][0])}

    def link(
        self, heap: Heap, cells: Mapping[_Key, Sequence[PyValue]], by_number: bool = True
    ) -> None:
        named: dict[_CellName, PyValue] = {
            (key, position): cell for key in cells for position, cell in enumerate(cells[key])
        }
        for (name, _), alias in self.older.items():
            if by_number or isinstance(alias, Marker):
                heap.link(named[name], [alias], by_number)
            else:  # the cell's number still serves among the other cells
                heap.link(alias, [named[name]])
        for name, other in self.siblings:
            heap.link(named[name], [named[other]], by_number)
