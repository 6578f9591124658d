"""Whether two objects are one: what the heap's links allow, and what their numbers then say."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ch2o.graph.ir import INT64, Value
from ch2o.interpreter.joins import forms
from ch2o.interpreter.joins.loops import as_flag
from ch2o.interpreter.joins.packing import Packer
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import Heap
from ch2o.interpreter.state.identities import AMBIGUOUS, NOBODY, TRIP, Identity
from ch2o.interpreter.state.values import Array, Flag, Series, from_tensor
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, TensorList, ops
from ch2o.tensor.core import as_tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def root_of(value: PyValue) -> PyValue:
    """The object that has its links."""
    return value.root if isinstance(value, Array) else value


def may_be_one(heap: Heap, a: PyValue, b: PyValue) -> bool:
    """For two objects that are not surely one."""
    if isinstance(a, Array) and isinstance(b, Array) and a.root is b.root:
        return views.as_object(a) is views.as_object(b)
    return id(root_of(b)) in heap.aliases(root_of(a))


def are_one(heap: Heap, a: PyValue, b: PyValue) -> Flag | None:
    """Python's `is`, for two objects that may be one. None if it cannot be told."""
    shared = share_memory(heap, root_of(a), root_of(b))
    if shared is None or shared is False or not isinstance(a, Array):
        return shared
    if _is_ambiguous(heap, a) or _is_ambiguous(heap, b):
        return None
    return _equal(heap.identities.number(a), heap.identities.number(b))


def share_memory(heap: Heap, a: PyValue, b: PyValue) -> Flag | None:
    """For two roots that are linked. None if it cannot be told."""
    cls, identities = type(a), heap.identities
    if not (heap.is_numbered(a, cls) and heap.is_numbered(b, cls)):
        return None
    if identities.sites(a).isdisjoint(identities.sites(b)):
        return False
    return _equal(identities.memory(a), identities.memory(b))


def _is_ambiguous(heap: Heap, value: PyValue) -> bool:
    is_whole_view = isinstance(value, Array) and views.as_object(value) is not value
    return is_whole_view or AMBIGUOUS in heap.identities.sites(value)


def _equal(a: Tensor, b: Tensor) -> Flag:
    return as_flag(from_tensor((a == b).of_kind(PYTHON)))


class Renumbering:
    """New numbers for copies, or for state from the last call: equal where the old ones were.

    It is the memo of a deep copy, kept at run time. If the old numbers so far are [7, 9, 7], the
    new ones are the first, the second and the first of a range that nothing else uses.
    """

    def __init__(self, vm: Interpreter) -> None:
        self.vm, self.heap = vm, vm.heap
        self.done: set[int] = set()  # the ids of the copies
        self._seen = as_tensor(np.zeros(0, INT64))
        self._first: Tensor | None = None

    def give(self, original: PyValue, copy: PyValue) -> None:
        heap, identities = self.heap, self.heap.identities
        if not identities.tracks(type(copy)):
            return
        held = views.storage(heap, original) if isinstance(original, Array) else original
        root = root_of(held)
        # The original's sites tell it from the other copies that the same call makes.
        sites = identities.sites(root) - {AMBIGUOUS}
        if len(heap.aliases(root)) == 1:
            identities.given[id(copy)] = Identity(identities.number(copy), sites)
            return
        number = self._new(identities.number(original))
        memory, positions = number, None
        is_sure = heap.is_numbered(root, type(copy)) and not _is_ambiguous(heap, original)
        if isinstance(original, Array):
            positions = views.positions(heap, held)
            is_sure = is_sure and positions is not None
            if _copies_storage(original.tensor.kind):
                memory = self._new(identities.memory(root))
        if not is_sure:
            heap.distrust_numbers(copy, [type(copy)])
        identities.given[id(copy)] = Identity(number, sites, memory, positions)
        self.done.add(id(copy))

    def of_series(self, series: Series, cell: PyValue) -> Series:
        """The series with the numbers of its deep copy, which is to have this cell."""
        if not self.heap.identities.tracked:
            return series
        series = Packer(self.vm, self.heap.now).with_identities(series)
        columns = self.of_row(series.element, series.columns)
        for found in forms.objects_in(series.element):
            if AMBIGUOUS in found.form.sites:
                self.heap.distrust_numbers(cell, [Array])
            leaf = found.form
            if isinstance(leaf, forms.Leaf) and leaf.sites and not _copies_storage(leaf.kind):
                columns[found.memory] = columns[found.number]
        self.done.add(id(cell))
        return dataclasses.replace(series, columns=tuple(columns))

    def of_row(self, form: forms.Form, row: Sequence[Value]) -> list[Value]:
        """Renumber the slots of a form, or the columns of a series of it."""
        tracked = [each for each in forms.objects_in(form) if each.form.sites]
        numbers = {position for each in tracked for position in (each.number, each.memory)}
        return [self._slot(old) if i in numbers else old for i, old in enumerate(row)]

    def _slot(self, old: Value) -> Value:
        if not old.sequence:
            return self._new(Tensor(old)).value
        column = TensorList.of_value(old)
        if not old.shape:
            return TensorList.unstack(self._new(column.as_vector())).value
        flat, shapes = column.flattened()  # each row has a vector, from a series of its own
        return TensorList.unflatten(self._new(flat), shapes, 1).value

    def _new(self, old: Tensor) -> Tensor:
        flat = ops.reshape(old, [old.size])
        now = self.heap.reserve_trips(flat.size + 1)
        if self._first is None:
            self._first = now + self.heap.identities.serial(object())
        self._seen = ops.concat([self._seen, flat], 0)
        is_same = ops.unsqueeze(flat, 1) == ops.concat([self._seen, ops.int_vector([NOBODY])], 0)
        places = ops.arg_extreme("Max", ops.cast(is_same, INT64), 1)
        return ops.reshape(ops.where(flat == NOBODY, flat, self._first + places * TRIP), old.shape)


def _copies_storage(kind: type) -> bool:
    """A framework's deep copies of two views share memory, as NumPy's do not."""
    return kind is not np.ndarray
