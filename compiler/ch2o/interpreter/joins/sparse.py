"""Lists of functions or other callable steps, some of which are there only on some runs.

    steps = []
    if temperature != 1:
        steps.append(Scale(temperature))     the list is [a Scale or ABSENT]
    steps.append(softmax)                    [a Scale or ABSENT, softmax]
    for step in steps: ...                   is unrolled, with an `If` around the first trip

Each step so keeps its identity, and n conditions need neither 2**n lists nor a run-time loop. Such
a list can be appended to, measured and iterated. To all else it is a `Poison`, and refusing that
starts the evaluation again with ordinary lists.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ch2o.interpreter.state.heap import CONTENTS, Place
from ch2o.interpreter.state.values import (
    Bound,
    Choice,
    Closure,
    Flag,
    Items,
    Marker,
    Poison,
    identical,
    narrow,
)
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

ABSENT = Marker("absent")
MISUSED = Poison("this list has items that are there only on some runs")


@dataclasses.dataclass(frozen=True, eq=False)
class Sparse(Poison):
    cause: str = MISUSED.cause
    items: tuple[PyValue, ...] = ()

    __eq__, __hash__ = object.__eq__, object.__hash__


def contents(vm: Interpreter, value: PyValue) -> Sparse | None:
    held = vm.heap.read(value, CONTENTS) if isinstance(value, list) else None
    return held if isinstance(held, Sparse) else None


def is_absent(vm: Interpreter, item: PyValue) -> Flag:
    return vm.any_option(item, lambda option: option is ABSENT)


def _is_step(item: PyValue) -> bool:
    if isinstance(item, Choice):
        return all(option is ABSENT or _is_step(option) for _, option in item.options)
    return isinstance(item, Closure | Bound) or callable(item)


def _items(held: PyValue) -> tuple[PyValue, ...] | None:
    return held.items if isinstance(held, Sparse) else held if type(held) is Items else None


def split(
    vm: Interpreter, place: Place, sides: Sequence[PyValue]
) -> tuple[tuple[PyValue, ...], list[tuple[PyValue, PyValue]]] | None:
    """If two paths have only appended steps: the items before, and the others on each path."""
    heap = vm.heap
    if place[1] is not CONTENTS or not isinstance(heap.owners[place[0]], list):
        return None
    if vm.plan.has_dense_lists or heap.age_of(place[0]) < 0:
        return None
    before, first, second = (_items(narrow(each)) for each in (heap.peek(place), *sides))
    if before is None or first is None or second is None:
        return None
    count, is_sparse = len(before), any(isinstance(each, Sparse) for each in sides)
    if len(first) == len(second) and (len(first) == count or not is_sparse):
        return None
    if any(len(run) < count or not all(map(identical, before, run)) for run in (first, second)):
        return None
    if not all(map(_is_step, (*first[count:], *second[count:]))):
        return None
    return before, [*((x, ABSENT) for x in first[count:]), *((ABSENT, x) for x in second[count:])]
