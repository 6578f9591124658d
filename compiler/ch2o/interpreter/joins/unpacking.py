"""Makes values from slots, and from the rows of a series: the inverse of `packing.py`.

    Group(Leaf(float32), Leaf(int)) and [x, n]      the tuple (x, n), where x is a new `Array`

Each mutable object that is made is a cell. A row's are linked to all that its series may hold.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence

from ch2o.graph.ir import INT64, Value
from ch2o.graph.sizes import Size, Symbol
from ch2o.interpreter.joins import forms
from ch2o.interpreter.joins.forms import (
    Broken,
    Captured,
    Enclosing,
    Fixed,
    Form,
    Group,
    Instance,
    Labels,
    Leaf,
    Many,
    Union,
)
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.heap import Elements, Heap, Overlap, classes_of
from ch2o.interpreter.state.identities import Identity, Sites
from ch2o.interpreter.state.values import (
    DEAD,
    Array,
    Choice,
    Entries,
    Label,
    Series,
    from_tensor,
    narrow,
    retuple,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, TensorList, ops
from ch2o.tensor.core import as_tensor


def unpack(heap: Heap, form: Form, row: Sequence[Value], cells: list[PyValue]) -> PyValue:
    """Make the value whose slots are `row`, and add its new mutable objects to `cells`."""
    if isinstance(form, Fixed):
        return form.value
    if isinstance(form, Leaf):
        tensor = Tensor(row[0], form.kind)
        if not form.mutable:
            return from_tensor(tensor)
        cells.append(heap.born(Array(tensor, form.dense, None, form.writeable)))
        if form.sites:
            identity = Identity(Tensor(row[1]), form.sites, Tensor(row[2]), Tensor(row[3]))
            heap.identities.given[id(cells[-1])] = identity
        return cells[-1]
    if isinstance(form, Labels):
        index = from_tensor(Tensor(row[0], PYTHON))
        return form.texts[index] if isinstance(index, int) else Label(form.texts, index)
    if isinstance(form, Many):
        if row[-1].symbolic is None and row[-1].const is None:
            row[-1].symbolic = Size.of(Symbol(row[-1], None, (0, math.inf)))
        cell = new_cell(heap, form.element)
        cells += [cell] * form.cells
        length = from_tensor(Tensor(row[-1], PYTHON))
        order = form.order or object()
        return Series(form.cls, form.element, tuple(row[:-1]), length, cell, (), order)
    if isinstance(form, Union):
        flags = [Tensor(value, PYTHON) for value in row[: len(form.options) - 1]]
        others = as_tensor(False)
        for flag in flags:
            others = others | flag
        options, choice = [], object()
        for position, (option, offset) in enumerate(zip(form.options, form.offsets)):
            first = len(cells)
            options.append(unpack(heap, option, row[offset : offset + len(option.slots)], cells))
            heap.belong_to(cells[first:], choice, position)
        return narrow(Choice(tuple(zip([*flags, ~others], options))))
    if isinstance(form, Enclosing):
        frames = (cell for cell in reversed(cells) if isinstance(cell, Frame))
        return next(each for each in frames if each.node is form.node and each.parent is each)
    if isinstance(form, Captured):
        frame = heap.born(dataclasses.replace(form.like, loops=[], on_yield=None))
        frame.names, frame.parent = form.like.names, frame  # its own parent until it is complete
        cells.append(frame)
        frame.parent, *variables = _unpack_parts(heap, form, row, cells)
        heap.apply({(id(frame), key): part for key, part in zip(form.keys[1:], variables)})
        return frame
    if isinstance(form, Instance):
        instance = heap.new(form.cls)
        cells.append(instance)
        if form.sites:
            heap.identities.given[id(instance)] = Identity(Tensor(row[-1]), form.sites)
        for key, part in zip(form.keys, list(_unpack_parts(heap, form, row, cells))):
            heap.put((id(instance), key), part)
        return instance
    if isinstance(form, Group):
        parts = list(_unpack_parts(heap, form, row, cells))
        if form.cls is Entries:
            return Entries(zip(form.keys, parts))
        return retuple(form.cls, parts) if issubclass(form.cls, tuple) else form.cls(*parts)
    return form.poison if isinstance(form, Broken) else DEAD


def _unpack_parts(
    heap: Heap, form: Form, row: Sequence[Value], cells: list[PyValue]
) -> Iterator[PyValue]:
    start = 0
    for part in form.children:
        yield unpack(heap, part, row[start : start + len(part.slots)], cells)
        start += len(part.slots)


def element_at(
    heap: Heap, series: Series, index: int | Tensor, cells: list[PyValue] | None = None
) -> PyValue:
    """One of the stored elements. The run fails if there is no such one, and it is used."""
    cells = [] if cells is None else cells
    element = read_row(heap, series, index, cells)
    shared = heap.aliases(series.cell) if cells else {}
    repeated = overlapping(heap, series)
    for cell in cells:
        siblings = cells if classes_of(cell) & repeated else []
        heap.link(cell, [*shared.values(), *siblings], by_number=True)
    return element


def read_row(heap: Heap, series: Series, index: int | Tensor, cells: list[PyValue]) -> PyValue:
    """As `element_at`, for a row that is only to be packed again: it gets no links."""
    heap.expect_current(series.cell)
    items = [TensorList(column, series.stored).at(index) for column in series.columns]
    row, shapes = [], iter(items[len(series.element.slots) :])
    for item, slot in zip(items, series.element.slots):
        if slot.is_ragged:
            row.append(TensorList.unflatten(item, next(shapes), slot.rank).value)
        else:
            row.append(TensorList.unstack(item).value if slot.sequence else item.value)
    element = unpack(heap, series.element, row, cells)
    if heap.identities.tracked and tracked_element(heap, series) != series.element:
        _number_row(heap, series, index, cells)
    return element


def _number_row(heap: Heap, series: Series, index: int | Tensor, cells: list[PyValue]) -> None:
    """Their row tells objects apart only if each is in one row, of a series that is made once."""
    index = as_tensor(index, INT64)
    row = ops.where(index < 0, index + series.stored, index)
    heap.identities.number_by_row(series.cell, row, cells)
    is_nested = any(isinstance(cell, Elements) for cell in cells)
    if is_nested or overlapping(heap, series) or heap.identities.is_made_in_loop(series.cell):
        lacking = (each.cls for each in forms.objects_in(series.element) if not each.form.sites)
        heap.distrust_numbers(series.cell, lacking)


def new_cell(heap: Heap, element: Form) -> Elements:
    """For a series whose elements have this form."""
    return heap.born(Elements(frozenset(each.cls for each in forms.objects_in(element))))


def tracked_element(heap: Heap, series: Series) -> Form:
    """A series that no join has made, such as an argument, has no columns for identities."""
    identities = heap.identities

    def sites_for(cls: type, sites: Sites) -> Sites:
        return identities.sites(series.cell) if not sites and identities.tracks(cls) else sites

    return forms.with_sites(series.element, sites_for)


def overlapping(heap: Heap, series: Series) -> set[type]:
    """The classes of which a series may hold one object twice."""
    marks = [each for each in heap.aliases(series.cell).values() if isinstance(each, Overlap)]
    return {cls for mark in marks for cls in mark.classes}
