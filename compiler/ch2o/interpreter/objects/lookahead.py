"""Takes all the items of an iterator early, where that can make no difference.

    for a, b in zip(first.children(), second.children()): ...

Neither generator has an effect or can fail, so both are run now, and the loop indexes two tuples.
Each time it asks for an item, all that they read must be as it was. If it is not, evaluation
restarts, and the generator is stepped.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from ch2o.graph.builder import current
from ch2o.graph.operators import possible_failures
from ch2o.interpreter.objects import iteration, references
from ch2o.interpreter.objects.iteration import CLAIMED, Cursor, Indexed
from ch2o.interpreter.state.heap import Changes
from ch2o.interpreter.state.signals import LimitExceeded, Raised
from ch2o.interpreter.state.values import identical
from ch2o.pyvalue import PyValue

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_MOST_ITEMS = 512  # of a generator, which may be endless


@dataclasses.dataclass(frozen=True, eq=False)
class _Premises:
    """What the items were made from."""

    site: iteration.Site
    reads: Changes
    contexts: tuple[object, ...]


def read_ahead(vm: Interpreter, iterator: PyValue) -> Cursor | None:
    """Claim an iterator and give a cursor over its items, or change nothing and give None."""
    if not iteration.can_claim(vm, iterator):
        return None
    builder, heap = current(), vm.heap
    site, since, mark = iteration.site_of(vm, iterator), heap.now, builder.mark()
    refusals, mistakes, minimums = len(vm.refusals), len(vm.mistakes), dict(builder.minimums)
    yielded: Changes = {}
    heap.begin()
    try:
        with heap.watching() as reads:
            if isinstance(iterator, Cursor):
                items = vm.call(tuple, [iterator])
            else:
                items = _run(vm, iterator, yielded)
    except (Raised, LimitExceeded):
        items = None
    finally:
        changes = heap.rollback()
    claims = {place for place, value in changes.items() if value is CLAIMED}
    if (
        items is None
        or (len(vm.refusals), builder.minimums) != (refusals, minimums)
        or any(heap.age_of(place[0]) < since for place in changes.keys() - claims)
        or not all(identical(changes.get(place, held), held) for place, held in yielded.items())
    ):
        builder.rewind(mark)
        builder.minimums = minimums
        del vm.refusals[refusals:], vm.mistakes[mistakes:]
        return None
    heap.apply(changes)
    watched = {
        place: yielded.get(place, value)
        for place, value in reads.items()
        if place in yielded or (heap.age_of(place[0]) < since and place not in claims)
    }
    return iteration.cursor(vm, _over_watched, items, _Premises(site, watched, vm.contexts))


def _run(vm: Interpreter, made: PyValue, yielded: Changes) -> tuple[PyValue, ...] | None:
    """A generator's items, if their number is static. Notes what each held when it was yielded."""
    scope, contexts, since = current().scope, vm.contexts, vm.heap.now
    start, items, gave_up = len(scope.graph.nodes), [], False

    def keep(item: PyValue) -> bool:
        nonlocal gave_up
        items.append(item)
        for place in references.places_in(vm.heap, item, since, set()):
            gave_up |= not identical(yielded.setdefault(place, held := vm.heap.peek(place)), held)
        gave_up |= current().scope is not scope or vm.contexts != contexts
        gave_up |= len(items) > _MOST_ITEMS
        return gave_up

    vm.for_each(made, keep)
    return None if gave_up or any(possible_failures(scope.graph.nodes[start:])) else tuple(items)


def _over_watched(vm: Interpreter, items: PyValue, watch: _Premises) -> Indexed:
    watch = vm.decide(watch)

    def check() -> None:
        same = all(identical(vm.heap.peek(place), seen) for place, seen in watch.reads.items())
        if not same or vm.contexts != watch.contexts:
            iteration.share(vm, watch.site)

    return iteration.checked(iteration.over_items(vm, items), check)
