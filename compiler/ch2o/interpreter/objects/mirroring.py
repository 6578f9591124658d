"""Repeats a change to an object on those that may be the same one.

    best = hyps[i]                  `best` is a new object, with the number that row i has
    best["score"] += 1              so every other dict `d` that may be it gets

        d["score"] = best["score"] if number(d) == number(best) else d["score"]

In a series, a loop does this for the rows that have that number. An array takes those elements
of the changed one whose positions in memory it has too. `state/identities.py` gives the numbers.

Whatever cannot be brought up to date goes stale, as it does if its class is not tracked.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

from ch2o.graph.ir import INT64, Value
from ch2o.interpreter.joins import forms, slots
from ch2o.interpreter.joins.forms import Broken, Form, Many
from ch2o.interpreter.joins.packing import Packer, layout, leaves, parts_of
from ch2o.interpreter.joins.paths import Path, store
from ch2o.interpreter.joins.unpacking import element_at, new_cell
from ch2o.interpreter.objects import namespaces, sameness
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import (
    CONTENTS,
    STALE,
    Elements,
    Heap,
    Inherited,
    Place,
    classes_of,
    overlap,
)
from ch2o.interpreter.state.values import (
    UNSET,
    Array,
    Choice,
    Entries,
    Items,
    Poison,
    Series,
    identical,
    narrow,
    retuple,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Int, Tensor, TensorList, control, ops

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def mirror(
    vm: Interpreter, owner: PyValue, key: Hashable, before: PyValue, partners: list[PyValue]
) -> None:
    """Repeat the write that has just replaced `before`."""
    change = _Change(vm, owner, key, before, vm.heap.peek((id(owner), key)))
    if change.can_be_repeated():
        change.spread(partners)
    else:
        vm.heap.outdate(partners, owner)


@dataclasses.dataclass
class _Change:
    vm: Interpreter
    owner: PyValue
    key: Hashable
    before: PyValue
    after: PyValue

    def can_be_repeated(self) -> bool:
        if isinstance(self.owner, Array):  # its other places belong to the object, not the memory
            return self.key is CONTENTS
        return not self._leads_to_owner(self.after)

    def _leads_to_owner(self, value: PyValue) -> bool:
        """A join would copy such a value while some of the owner's aliases are out of date."""
        described = Packer(self.vm, self.vm.heap.now).describe(value)
        return bool(self._candidates(forms.loosened(described)))

    def _candidates(self, form: Form) -> list[forms.Held]:
        """The objects in a form that may be the owner."""
        cls, sites = type(self.owner), self.vm.heap.identities.sites(self.owner)
        alike = (each for each in forms.objects_in(form) if each.cls is cls)
        return [each for each in alike if each.form.sites & sites]

    def spread(self, partners: list[PyValue]) -> None:
        heap, held = self.vm.heap, _holders(self.vm.heap)
        for each in partners:
            # What no place holds is garbage, or at most the operand of an unfinished operation.
            is_in_use = id(each) in held or heap.age_of(id(each)) < 0
            if not is_in_use or not heap.is_numbered(each, type(self.owner)):
                heap.outdate([each], self.owner)
        for each in [each for each in partners if not heap.staleness(each)]:
            is_series = isinstance(each, Elements)
            if not (self._update_rows(each, held) if is_series else self._update(each)):
                heap.outdate([each], self.owner)

    def _update(self, partner: PyValue) -> bool:
        """Tells whether the partner is up to date now."""
        vm, heap, key = self.vm, self.vm.heap, self.key
        same = sameness.share_memory(heap, self.owner, partner)
        if same is None or same is False:
            return same is False
        old = narrow(heap.read(partner, key)) if key is CONTENTS else UNSET
        if _surely_differ(narrow(self.before), old):
            return True
        if isinstance(old, Poison) or self._leads_to_owner(heap.peek((id(partner), key))):
            return False

        def write() -> None:
            if isinstance(partner, Array):
                return heap.change(partner, key, views.after_write(heap, partner, self.owner))
            if isinstance(key, str) and self.after is not UNSET:
                namespaces.put_last_if_new(vm, partner, key)
            heap.change(partner, key, _with_changes(old, narrow(self.before), narrow(self.after)))

        vm.branch(same, write, lambda: None)
        return True

    def _update_rows(self, cell: Elements, held: dict[int, list[Place]]) -> bool:
        """Give a new series to each place that has one with this cell, unless none is affected."""
        heap, packer = self.vm.heap, Packer(self.vm, self.vm.heap.now)
        results: dict[Hashable, Series | None] = {}

        def renew(series: Series) -> Series:
            if series.cell is not cell:
                return series
            if series.columns not in results:
                is_affected = self._candidates(packer.element_of(series))
                results[series.columns] = self._rebuilt(series) if is_affected else None
            if (new := results[series.columns]) is None:
                return series
            return dataclasses.replace(
                series, element=new.element, columns=new.columns, cell=new.cell
            )

        for place in held[id(cell)]:
            value = heap.peek(place)
            if (new := _with_series(value, renew)) is not value:
                store(heap, place, new, type(heap.entries[place]) is Inherited)
        return set(results.values()) == {None}

    def _rows(self, series: Series) -> Tensor:
        """The positions of those that hold the owner, at any depth."""
        number = self.vm.heap.identities.memory(self.owner)

        def count_in(numbers: Tensor) -> Tensor:
            return ops.reduce("Sum", ops.cast(numbers == number, INT64))

        def holding(column: TensorList) -> Tensor:
            if not column.element.shape:
                return column.as_vector() == number
            return control.scan(column.length, lambda i: count_in(column.at(i))) > 0

        positions = {each.memory: None for each in self._candidates(series.element)}
        masks = [holding(TensorList(series.columns[i], series.stored)) for i in positions]
        return ops.take(ops.nonzero(functools.reduce(operator.or_, masks)), 0, 0)

    def _rebuilt(self, series: Series) -> Series:
        """With the change in each row that holds the owner. If that fails, it is left stale."""
        heap, body = self.vm.heap, control.Body()
        series = Packer(self.vm, heap.now).with_identities(series)
        if not heap.is_numbered(series.cell, type(self.owner)):
            heap.outdate([series.cell], self.owner)
            return series
        rows, trip = self._rows(series), Path(self.vm, heap.now, body.scope)
        with body.building():
            index = ops.take(rows, body.index, 0).of_kind(PYTHON)
        cells: list[PyValue] = []
        firsts: list[slots.Filling] = []

        def update_row() -> PyValue:
            element = element_at(heap, series, index, cells)
            firsts[:] = trip.packer.pack(element, series.element).slots
            holder, linked = heap.new_list([element]), heap.aliases(self.owner)
            self.spread([each for each in cells if id(each) in linked])
            return heap.read(holder, CONTENTS)[0]

        with trip.run(update_row).entered():
            form = forms.many(series.container, [series.element, trip.packer.describe(trip.result)])
            if isinstance(form, Many):
                row = trip.packer.pack_element(trip.result, form.element)
                lasts = trip.packer.pack(trip.result, form.element).slots
        if not isinstance(form, Many):
            assert isinstance(form, Broken)
            heap.unlink_since(trip.since, heap.now)
            heap.put((id(series.cell), STALE), form.poison)
            return series

        changed = dict(enumerate(row.slots))
        if layout(series.element) == layout(form.element):
            same = [first is last for first, last in zip(firsts, lasts)]
            same += [each for each, slot in zip(same, form.element.slots) if slot.is_ragged]
            changed = {i: filling for i, filling in changed.items() if not same[i]}
        columns = trip.packer.columns_as(series, form.element)
        columns = _with_rows(body, ops.length(rows, 0), index, columns, changed)
        added = [each for cell in row.origins for each in cell if id(each) not in map(id, cells)]
        cell = _successor(heap, series.cell, form.element, added, trip.since)
        return dataclasses.replace(series, element=form.element, columns=columns, cell=cell)


def _with_rows(
    body: control.Body,
    trips: Int,
    index: Tensor,
    columns: Sequence[Value],
    changed: dict[int, slots.Filling],
) -> tuple[Value, ...]:
    """Finish a loop, each trip of which gives some columns a new item at `index`."""
    ends = []
    with body.building():
        for i, filling in changed.items():
            of = columns[i].type._replace(sequence=False)
            item = slots.filled(filling, of.fixed_sizes_only())
            carried = body.carry(of.join(body.outer_types([item])[0])._replace(sequence=True))
            ends.append(TensorList(carried, 0).erase(index).insert(Tensor(item), index).value)
    starts = [columns[i] for i in changed]
    made = dict(zip(changed, body.finish(trips, None, starts, None, ends)[0] if changed else ()))
    return tuple(made.get(i, column) for i, column in enumerate(columns))


def _successor(
    heap: Heap, cell: PyValue, element: Form, added: list[PyValue], since: int
) -> Elements:
    """The cell of a series to which a change has added objects, which other rows may have too."""
    aliases: list[PyValue] = [overlap(cls) for each in added for cls in classes_of(each)]
    aliases += [alias for each in (cell, *added) for alias in heap.aliases(each).values()]
    aliases = [each for each in aliases if heap.age_of(id(each)) < since]
    heap.unlink_since(since, heap.now)
    successor = new_cell(heap, element)
    heap.link(successor, aliases, by_number=True)
    return successor


def _holders(heap: Heap) -> dict[int, list[Place]]:
    """For each object, the places that hold it."""
    found: dict[int, list[Place]] = {}
    for place in heap.entries:
        for leaf in leaves(heap.peek(place)):
            found.setdefault(id(sameness.root_of(leaf)), []).append(place)
    return found


def _surely_differ(a: PyValue, b: PyValue) -> bool:
    """Whether two contents cannot be those of one object."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return bool(a.dtype != b.dtype)
    if type(a) is type(b) is Entries:
        return bool(a.keys() != b.keys())
    return type(a) is type(b) is Items and len(a) != len(b)


def _with_changes(old: PyValue, before: PyValue, after: PyValue) -> PyValue:
    """What `after` is, but made of the parts of `old` where it can be: a join passes those by."""
    if type(old) is type(before) is type(after) is Entries:
        same = [key for key in after if key in before and identical(before[key], after[key])]
        return Entries({**after, **{key: old[key] for key in same}})
    if type(old) is type(before) is type(after) is Items:
        shared = [a if identical(b, c) else c for a, b, c in zip(old, before, after)]
        return Items((*shared, *after[len(shared) :]))
    return after


def _with_series(value: PyValue, renew: Callable[[Series], Series]) -> PyValue:
    """The value with each series in it renewed. It is the same value if they all are."""
    if isinstance(value, Series):
        value = renew(value)
        tail = _with_series(value.tail, renew)
        return value if tail is value.tail else dataclasses.replace(value, tail=tail)
    if isinstance(value, Choice):
        options = _with_series(value.options, renew)
        return value if options is value.options else Choice(options)
    old = parts_of(value) or ()
    new = [_with_series(part, renew) for part in old]
    if all(a is b for a, b in zip(old, new)):
        return value
    if isinstance(value, Entries):
        return Entries(zip(value, new))
    return retuple(type(value), new) if isinstance(value, tuple) else type(value)(*new)
