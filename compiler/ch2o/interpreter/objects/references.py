"""Which objects of the heap lead to which."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from ch2o.interpreter.joins import packing
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.heap import CONTENTS, Heap, Place
from ch2o.interpreter.state.values import CONTAINERS, Array
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    pass


def places_in(heap: Heap, value: PyValue, since: int, seen: set[int]) -> Iterator[Place]:
    """The places that a value leads to, of objects that were made `since`."""
    for leaf in packing.leaves(value):
        owner = leaf.root if isinstance(leaf, Array) else leaf
        if heap.age_of(id(owner)) >= since and id(owner) not in seen:
            seen.add(id(owner))
            contents = [CONTENTS] if isinstance(owner, (Array, *CONTAINERS)) else []
            names = [] if isinstance(owner, Array) else heap.attribute_names(owner)
            for key in (*contents, *names):
                yield id(owner), key
                yield from places_in(heap, heap.peek((id(owner), key)), since, seen)


def is_library_frame(owner: object) -> bool:
    return isinstance(owner, Frame) and owner.home.internal


def is_held(
    heap: Heap, target: object, ignores: Callable[[object], bool], also: Sequence[PyValue] = ()
) -> bool:
    """Whether an object is among `also`, or in a place whose owner is not ignored.

    An owner of the object's own class, such as a generator around a generator, counts only if it is
    held itself.
    """
    waiting, seen = [target], set()
    while waiting:
        seen.add(id(wanted := waiting.pop()))
        if id(wanted) in map(id, also) or len(heap.aliases(wanted)) > 1:
            return True
        for (identity, _), value in heap.entries.items():
            if identity not in seen and id(wanted) in map(id, packing.leaves(value)):
                if type(owner := heap.owners[identity]) is type(target):
                    waiting.append(owner)
                elif not ignores(owner):
                    return True
    return False
