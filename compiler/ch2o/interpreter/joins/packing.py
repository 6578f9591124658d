"""Takes values apart into slots, from which `unpacking.py` makes them again.

    pair = (x, 3) if c else (y, 4)

    describe   each side: Group(Leaf(float32), Fixed(3)), and the same with 4
    join       Group(Leaf(float32), Leaf(int))
    pack       each side fills the two slots: [x, 3] and [y, 4]
    unpack     a tuple of the `If`'s two outputs

An object older than the paths stays itself if it can. Any other is made again, as a cell.
`pack` notes which objects each cell may be, so that the heap can link them as possible aliases.
"""

from __future__ import annotations

import contextlib
import dataclasses
import types
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ch2o.graph.builder import current
from ch2o.graph.ir import INT64, Value
from ch2o.interpreter.joins import forms, slots, sparse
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
from ch2o.interpreter.joins.slots import EMPTY, Filling
from ch2o.interpreter.joins.unpacking import read_row, tracked_element
from ch2o.interpreter.registry import Definition
from ch2o.interpreter.state import views
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.heap import CONTENTS, Heap, Key, classes_of, overlap
from ch2o.interpreter.state.identities import AMBIGUOUS, NOBODY, Sites
from ch2o.interpreter.state.values import (
    CONTAINERS,
    DEAD,
    UNSET,
    Array,
    Choice,
    Entries,
    Label,
    Poison,
    Record,
    Series,
    narrow,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Tensor, TensorList
from ch2o.tensor.core import as_tensor

import gast
import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_DEEPEST = 24
_TOO_DEEP = Poison("this value contains itself, or is nested too deeply to cross a branch or loop")
_LOCAL_CLASS = Poison(
    "this class was made under a run-time condition or in a run-time loop",
    "Define it before the branch or loop.",
)
_KEPT_FUNCTION = Poison(
    "this function is made by one call of the model, and kept for the next",
    "Keep its data instead, or define it beforehand.",
)
_YOUNG_IN_SERIES = Poison(
    "this list has a run-time length, and holds functions or iterators made in a branch or loop",
    "Make them before it, or keep their data in the list instead.",
)
_PARENT = Key("parent")  # stands for the attribute of a frame
_CODE = (gast.AST, types.FunctionType, Definition)


class Unique:
    """An object that a join keeps as an option of its own, since each use of it changes it."""


def can_be_tracked(cls: type) -> bool:
    """The backward pass keeps its own account of which arrays share memory."""
    return not issubclass(cls, Frame | Unique) and not (cls is Array and current().differentiable)


class Packed(NamedTuple):
    slots: list[Filling]
    origins: list[list[PyValue]]  # for each cell, the objects that it may be


def parts_of(value: PyValue) -> tuple[PyValue, ...] | None:
    if isinstance(value, tuple):
        return value
    if isinstance(value, Entries):
        return tuple(value.values())
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, Record) and not isinstance(value, Label):
        return tuple(vars(value).values())
    return None


def leaves(value: PyValue) -> Iterator[PyValue]:
    """The objects and scalars that a value holds without the heap's help."""
    if isinstance(value, Choice):
        parts = tuple(option for _, option in value.options)
    elif isinstance(value, sparse.Sparse):
        parts = value.items
    elif isinstance(value, Series):
        parts = value.cell, *value.tail
    elif (found := parts_of(value)) is not None:
        parts = found
    else:
        yield value
        return
    for part in parts:
        yield from leaves(part)


class Packer:
    """Takes apart the values of one path. Objects made `since` then do not outlive it."""

    def __init__(
        self,
        vm: Interpreter,
        since: int,
        reenter: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
    ) -> None:
        self.vm, self.heap, self.since, self.reenter = vm, vm.heap, since, reenter
        self._frames: list[Frame] = []  # those that are being taken apart
        # `since` is 0 for state, and -1 for results, which have no identities.
        self._tracks = bool(vm.plan.tracked) and since >= (0 if vm.plan.tracks_state else 1)

    def describe(self, value: PyValue, depth: int = 0) -> Form:
        value = narrow(value)
        self.vm.containers.note_remade(value)
        if value is DEAD:
            return forms.NOTHING
        if isinstance(value, sparse.Sparse):
            return Broken(sparse.MISUSED)
        if isinstance(value, Poison) or depth > _DEEPEST:
            return Broken(value if isinstance(value, Poison) else _TOO_DEEP)
        if isinstance(value, Tensor):
            return Leaf(value.kind, value.dtype, value.ndim)
        if number := forms.number_leaf(value):
            return Fixed(value, lambda: number, number)
        if isinstance(value, Label):
            return Labels(value.texts)
        if isinstance(value, Choice):
            return forms.join(*(self.describe(option, depth) for _, option in value.options))
        if (parts := parts_of(value)) is not None:
            keys = tuple(value) if isinstance(value, Entries) else ()
            if isinstance(value, Record):
                keys = tuple(part for part in parts if isinstance(part, _CODE))
            return Group(type(value), tuple(self.describe(p, depth + 1) for p in parts), keys)
        if isinstance(value, Series):
            if poison := self.heap.staleness(value.cell):
                return Broken(poison)
            if self._holds_young(value.element):
                return Broken(_YOUNG_IN_SERIES)
            tail = [self.describe(item, depth + 1) for item in value.tail]
            return forms.many(value.container, [self.element_of(value), *tail], value.order)
        return self._describe_mutable(value, depth)

    def element_of(self, series: Series) -> Form:
        """The form of the stored elements, with the identities that are wanted here."""
        if self._tracks:
            return tracked_element(self.heap, series)
        return forms.anonymous(series.element)

    def _sites(self, owner: PyValue) -> Sites:
        is_tracked = self._tracks and self.heap.identities.tracks(type(owner))
        return self.heap.identities.sites(owner) if is_tracked else frozenset()

    def _holds_young(self, form: Form) -> bool:
        """Whether a form refers to an object that does not outlive the path."""
        if isinstance(form, Fixed):
            return self.heap.age_of(id(form.value)) >= max(self.since, 0)
        inner = form.inside
        return any(map(self._holds_young, inner))

    def _describe_mutable(self, value: PyValue, depth: int) -> Form:
        age = self.heap.age_of(id(value))
        if isinstance(value, Array):
            rebound = narrow(self.heap.peek((id(value), views.REBOUND)))
            held = rebound if isinstance(rebound, Array) else value
            dtype, rank = held.tensor.dtype, held.tensor.ndim
            sites = self._sites(held.root)
            if sites and views.as_object(value) is not value:
                sites |= {AMBIGUOUS}
            leaf = Leaf(value.tensor.kind, dtype, rank, True, held.dense, held.writeable, sites)
            poison = self.heap.staleness(held.root)
            loose = Broken(poison) if poison else leaf
            return loose if age >= self.since else Fixed(value, lambda: loose, leaf)
        if isinstance(value, Frame | type):
            if age < max(self.since, 0):
                return Fixed(value)
            return self._frame(value, depth) if isinstance(value, Frame) else Broken(_LOCAL_CLASS)
        if age >= max(self.since, 0) or (self.since < 0 and self.expands(value)):
            return self._instance(value, depth)
        plan, is_container = self.vm.plan, isinstance(value, CONTAINERS)
        if isinstance(value, Unique) or (not is_container and (age < 0 or plan.keeps_objects)):
            return Fixed(value)

        def loosen() -> Form:
            plan.has_remade_objects |= not is_container
            with self.reenter():
                return self._instance(value, depth)

        return Fixed(value, loosen)

    def expands(self, value: PyValue) -> bool:
        """Whether to look into an object that is older than the call, when `since` is -1."""
        return isinstance(value, CONTAINERS)

    def keys_of(self, value: PyValue) -> list[Hashable]:
        contents = [CONTENTS] if isinstance(value, CONTAINERS) else []
        return [*contents, *self.heap.attribute_names(value)]

    def _instance(self, value: PyValue, depth: int) -> Form:
        if poison := self.heap.staleness(value):
            return Broken(poison)
        held = {key: self.heap.read(value, key) for key in self.keys_of(value)}
        held = {key: part for key, part in held.items() if part is not UNSET}
        parts = tuple(self.describe(part, depth + 1) for part in held.values())
        return Instance(type(value), tuple(held), parts, sites=self._sites(value))

    def _frame(self, frame: Frame, depth: int) -> Form:
        if poison := (_KEPT_FUNCTION if self.since < 0 else self.heap.staleness(frame)):
            return Broken(poison)
        if frame in self._frames:
            nearest = next(each for each in reversed(self._frames) if each.node is frame.node)
            return Enclosing(frame.node) if nearest is frame else Broken(_TOO_DEEP)
        keys = _PARENT, *sorted(map(frame.mangle, frame.names.captured))
        self._frames.append(frame)
        try:
            parts = tuple(self.describe(self._read(frame, key), depth + 1) for key in keys)
        finally:
            self._frames.pop()
        if isinstance(parts[0], Broken):
            return parts[0]
        code = frame.node, id(frame.home.globals), *map(id, frame.home.cells.values())
        return Captured(Frame, keys, parts, code, frame)

    def _read(self, owner: PyValue, key: Hashable) -> PyValue:
        return owner.parent if key is _PARENT else self.heap.read(owner, key)

    def pack(self, value: PyValue, form: Form) -> Packed:
        """`form` must have been joined with that of the value."""
        value = narrow(value)
        if value is DEAD or not (form.slots or form.cells):
            return Packed(self._unused(form), [[] for _ in range(form.cells)])
        if isinstance(value, Choice):
            return self._pack_choice(value, form)
        if isinstance(form, Union):
            return self._pack_option(value, form)
        if isinstance(form, Many):
            return self._pack_series(value, form)
        if isinstance(form, Labels):
            return Packed([_position(value, form).value], [])
        if isinstance(value, Array):
            return self._pack_array(value, form)
        if isinstance(form, Leaf):
            self.vm.plan.note_number(value)
            return Packed([as_tensor(value).value], [])
        packed = Packed([], [[value]] if isinstance(form, Instance) else [])
        parts = (
            [self._read(value, k) for k in form.keys]
            if isinstance(form, Instance)
            else parts_of(value)
        )
        enclosing = self._frames
        self._frames = [*enclosing, value] if isinstance(form, Captured) else enclosing
        try:
            for part, part_form in zip(parts or (), form.children, strict=True):
                inner = self.pack(part, part_form)
                packed.slots.extend(inner.slots)
                packed.origins.extend(inner.origins)
        finally:
            self._frames = enclosing
        if isinstance(form, Instance) and form.sites:
            packed.slots.append(self.heap.identities.number(value).value)
        return packed

    def _unused(self, form: Form) -> list[Filling]:
        """Any values will do, but objects that do not exist must not be taken for others."""
        if not (self._tracks and form.cells):
            return [None] * len(form.slots)
        nobody = as_tensor(NOBODY).value  # it is also the length of a series with no rows
        return [nobody if slot == forms.NUMBER else None for slot in form.slots]

    def _pack_array(self, array: Array, form: Form) -> Packed:
        heap, memory = self.heap, views.storage(self.heap, array)
        row: list[Filling] = [views.contents(heap, array).value]
        if isinstance(form, Leaf) and form.sites:
            positions = views.positions(heap, memory)
            if positions is None:
                heap.distrust_numbers(memory.root, [Array])
            row += [
                heap.identities.number(views.as_object(array)).value,
                heap.identities.memory(memory.root).value,
                None if positions is None else positions.value,
            ]
        return Packed(row, [[memory.root]])

    def _pack_choice(self, choice: Choice, form: Form) -> Packed:
        flags = [flag for flag, _ in choice.options]
        rows = [self.pack(option, form) for _, option in choice.options]
        columns = zip(form.slots, *(row.slots for row in rows))
        chosen = [slots.select(slot, list(zip(flags, column))) for slot, *column in columns]
        return Packed(chosen, [sum(each, []) for each in zip(*(row.origins for row in rows))])

    def _pack_option(self, value: PyValue, union: Union) -> Packed:
        own = self.describe(value)
        sorts = [option.sort for option in union.options]
        wanted = own.sort, (Many, type(value)), type(value)
        position = next(sorts.index(sort) for sort in wanted if sort in sorts)
        inner = self.pack(value, union.options[position])
        row = self._unused(union)
        truths = [as_tensor(truth).value for truth in (False, True)]
        row[: len(sorts) - 1] = [truths[i == position] for i in range(len(sorts) - 1)]
        offset = union.offsets[position]
        row[offset : offset + len(inner.slots)] = inner.slots
        origins: list[list[PyValue]] = []
        for i, option in enumerate(union.options):
            origins += inner.origins if i == position else [[] for _ in range(option.cells)]
        return Packed(row, origins)

    def _pack_series(self, value: PyValue, form: Many) -> Packed:
        columns: list[Filling] = [EMPTY] * (len(form.slots) - 1)
        length: Int = 0
        items, origins = value.items() if isinstance(value, Entries) else value, []
        if isinstance(value, Series):
            items, length, origins = value.tail, value.stored, [value.cell]
            columns = list(self.columns_as(value, form.element))
        rows = [self.pack_element(item, form.element) for item in items]
        for position, slot in enumerate(form.slots[:-1] if rows else ()):
            column = columns[position]
            new = [row.slots[position] for row in rows]
            of = slots.common_type(slot._replace(sequence=False), [*new, column], set())
            tensors = [Tensor(slots.filled(each, of._replace(sequence=False))) for each in new]
            if not isinstance(column, Value):
                columns[position] = TensorList.of(tensors).value
                continue
            for tensor in tensors:
                columns[position] = column = TensorList(column, 0).insert(tensor).value
        origins = held_together(self.heap, [origins, *(c for row in rows for c in row.origins)])
        return Packed([*columns, as_tensor(length + len(rows)).value], [origins] * form.cells)

    def pack_element(self, item: PyValue, element: Form) -> Packed:
        """As `pack`, laid out as `forms.row_of` says."""
        packed = self.pack(item, element)
        for position, slot in enumerate(element.slots):
            if not slot.sequence:
                continue
            flat, shapes = np.zeros(0, slot.dtype), np.zeros((0, slot.rank), INT64)
            tensors = as_tensor(flat), as_tensor(shapes)
            if isinstance(inner := packed.slots[position], Value):
                items = TensorList.of_value(inner)
                tensors = items.flattened() if slot.rank else (items.as_vector(), tensors[1])
            packed.slots[position] = tensors[0].value
            packed.slots.extend([tensors[1].value] * slot.is_ragged)
        return packed

    def with_identities(self, series: Series) -> Series:
        element = self.element_of(series)
        return dataclasses.replace(
            series, element=element, columns=self.columns_as(series, element)
        )

    def columns_as(self, series: Series, element: Form) -> tuple[Value, ...]:
        """The stored elements, laid out by a form that fits them."""
        if layout(series.element) == layout(element):
            return series.columns

        def row(i: Tensor) -> list[Tensor]:
            with self.heap.undoing():
                packed = self.pack_element(read_row(self.heap, series, i, []), element)
            types = [slots.common_type(slot, [], set()) for slot in forms.row_of(element)]
            return list(map(Tensor, map(slots.filled, packed.slots, types)))

        made = TensorList.generate_columns(series.stored, row, series.columns)
        return tuple(column.value for column in made)


def _position(text: str | Label, form: Labels) -> Tensor:
    if isinstance(text, str):
        return as_tensor(form.positions[text])
    if form.texts[: len(text.texts)] == text.texts:
        return text.index
    return text.looked_up(form.positions[each] for each in text.texts)


def held_together(heap: Heap, groups: list[list[PyValue]]) -> list[PyValue]:
    """The objects that a series may hold, with an `Overlap` if two groups may share one."""
    seen: dict[int, PyValue] = {}
    for group in groups:
        marks = [
            overlap(cls)
            for origin in group
            for identity in seen.keys() & heap.aliases(origin).keys()
            for cls in classes_of(origin) & classes_of(seen[identity])
        ]
        seen |= {id(origin): origin for origin in (*group, *marks)}
    return list(seen.values())


def layout(form: Form) -> tuple[object, ...]:
    """Equal for forms whose slots mean the same."""
    if isinstance(form, Many):
        return form.sort, layout(form.element)
    if isinstance(form, Labels):
        return form.texts
    label = None if isinstance(form, Union) else form.sort
    is_tracked = isinstance(form, Leaf | Instance) and bool(form.sites)
    return (
        label,
        is_tracked,
        getattr(form, "keys", None),
        [layout(child) for child in form.children],
    )
