"""Integers of a loop's body that move by the same amount on each trip.

    for t in range(len(x) - 2, -1, -1):          on trip i, t + 1 is (x.0 - 1) - i

Such an integer is least and greatest on the first and the last trip, so what holds of it on those
two holds on all.
"""

from __future__ import annotations

from typing import NamedTuple

from ch2o.graph import sizes
from ch2o.graph.control import Loop
from ch2o.graph.sizes import Dim, Size, substituted
from ch2o.optimize.sizes_in_scope import computed, in_sight, note_sizes
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import as_tensor


class Progression(NamedTuple):
    first: Dim
    step: Dim

    def at(self, trip: Dim) -> Dim:
        return self.first + self.step * trip


class Span:
    """During a walk, the trips of a loop that has a limit, and is taken to be entered."""

    def __init__(self, loop: Loop) -> None:
        assert loop.trips is not None
        self.index, count = loop.index.as_size(), loop.trips.as_size()
        note_sizes(loop.trips)
        atom = count.atom if isinstance(count, Size) else None
        if isinstance(atom, sizes.Compound) and atom.op == "max" and 0 in atom.operands:
            others = [each for each in atom.operands if each != 0]
            count = others[0] if len(others) == 1 and in_sight(others[0]) else count
        self.last = count - 1

    def progression(self, dim: Dim) -> Progression | None:
        assert isinstance(self.index, Size) and self.index.atom is not None
        first, second = (substituted(dim, {self.index.atom: trip}) for trip in (0, 1))
        found = Progression(first, second - first)
        is_linear = found.at(self.index) == dim
        return found if is_linear and all(map(in_sight, found)) else None

    def ends(self, progression: Progression) -> tuple[Dim, Dim]:
        return progression.first, progression.at(self.last)

    def proves(self, low: Dim, high: Dim) -> bool:
        """Whether `low <= high`, given that there is a trip."""
        slack = high - low
        factors = {0, 1, *map(abs, slack.terms.values())} if isinstance(slack, Size) else {0}
        return sizes.at_most(low, high) or any(sizes.at_most(self.last * k, slack) for k in factors)

    def always(self, low: Dim, high: Dim) -> bool:
        """Whether `low <= high` is proven of every trip."""
        slack = self.progression(high - low)
        return slack is not None and all(self.proves(0, end) for end in self.ends(slack))

    def test(self, low: Dim, high: Dim) -> Tensor:
        """`low <= high`, of sizes that are in sight."""
        if self.proves(low, high):
            return as_tensor(True)
        return ops.compare("LessOrEqual", computed(low), computed(high))
