"""Tells at run time whether two objects are one.

A join makes objects anew, and the heap knows only which of them *may* be one. Where that is not
enough, evaluation restarts with their class *tracked*. Each object of the class then has a number,
which crosses every join in a slot of its own:

    a, b = [1], [2]                      the numbers are 1 and 2
    c = a if flag else b + [3]           a new list, whose number is 1 or 3
    for x in xs: d = [x]                 4 plus a multiple of TRIP, which no other trip has

An array has a second number, that of its memory, and the position of each of its elements there.

The *sites* of an object are the places in the source that may have made it, or an array's memory.
They are static, so objects with no site in common need no test.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Hashable

from ch2o.graph.ir import INT64
from ch2o.interpreter.state.values import real_of
from ch2o.pyvalue import PyValue
from ch2o.tensor import SCALAR, Tensor
from ch2o.tensor.core import as_tensor

NOBODY = 0  # the number of an object in an option that this run has not taken
TRIP = 2**26  # more than the objects that one evaluation can number
Sites = frozenset[Hashable]
# Among the sites of an array that may be a whole view, such as `x.data`. It has its parent's
# number, since it may be its parent, or the same object as another such view.
AMBIGUOUS = "ambiguous"


def name_of(cls: type) -> Hashable:
    """A class that the model defines as it runs is another object after each restart."""
    return cls.__module__, cls.__qualname__


@dataclasses.dataclass(frozen=True)
class Identity:
    """That of an object which stands for one that was made earlier."""

    number: Tensor
    sites: Sites
    # For an array that may be a view:
    memory: Tensor | None = None
    positions: Tensor | None = None  # a vector


class Identities:
    def __init__(self, tracked: Collection[Hashable] = ()) -> None:
        self.tracked = frozenset(tracked)  # names of classes
        self.trip: Tensor | None = None  # in a run-time loop: a multiple of TRIP
        self.given: dict[int, Identity] = {}  # by the object's id
        self.site: Callable[[], Hashable] = tuple  # names where evaluation stands
        self._births: dict[int, tuple[Tensor | None, Hashable]] = {}
        self._serials: dict[Hashable, int] = {}

    def tracks(self, cls: type) -> bool:
        return bool(self.tracked) and name_of(cls) in self.tracked

    def note_birth(self, owner: PyValue) -> None:
        self._births[id(owner)] = self.trip, self.site()

    def is_made_in_loop(self, owner: PyValue) -> bool:
        return self._births[id(owner)][0] is not None

    def sites(self, owner: PyValue) -> Sites:
        if id(owner) in self.given:
            return self.given[id(owner)].sites
        _, site = self._births.get(id(owner), (None, id(real_of(owner))))
        return frozenset([site])

    def number(self, owner: PyValue) -> Tensor:
        if id(owner) in self.given:
            return self.given[id(owner)].number
        trip, _ = self._births.get(id(owner), (None, None))
        serial = self.serial(id(owner))
        return serial if trip is None else trip + serial

    def memory(self, root: PyValue) -> Tensor:
        given = self.given.get(id(root))
        return self.number(root) if given is None or given.memory is None else given.memory

    def positions(self, array: PyValue) -> Tensor | None:
        return self.given[id(array)].positions if id(array) in self.given else None

    def number_by_row(self, elements: PyValue, row: Tensor, cells: Collection[PyValue]) -> None:
        """Give identities to what was read from a series that has no columns for them."""
        for position, cell in enumerate(cells):
            number = row.of_kind(SCALAR) * TRIP + self.serial((id(elements), position))
            self.given.setdefault(id(cell), Identity(number, self.sites(elements)))

    def serial(self, key: Hashable) -> Tensor:
        """A number below TRIP that is the key's alone."""
        return as_tensor(INT64.type(self._serials.setdefault(key, len(self._serials) + 1)))
