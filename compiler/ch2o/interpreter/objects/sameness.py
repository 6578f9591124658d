"""Whether two objects are one: what the heap's links allow, and what their numbers then say."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from ch2o.graph.ir import INT64
from ch2o.interpreter.joins import forms
from ch2o.interpreter.joins.loops import as_flag
from ch2o.interpreter.joins.packing import Packer
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import Heap, unnumbered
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
    """New numbers for what one deep copy makes, which are equal where the originals' were.

    It is Python's memo, kept at run time. If the originals so far have the numbers [7, 9, 7], the
    copies get the first, the second and the first of a range that nothing else uses.
    """

    def __init__(self, vm: Interpreter) -> None:
        self.vm, self.heap = vm, vm.heap
        self.done: set[int] = set()  # the ids of the copies
        self._seen = as_tensor(np.zeros(0, INT64))
        self._first: Tensor | None = None

    def give(self, original: PyValue, copy: PyValue) -> None:
        heap, identities, root = self.heap, self.heap.identities, root_of(original)
        if not identities.tracks(type(copy)):
            return
        number, positions = identities.number(copy), None
        if len(heap.aliases(root)) > 1:
            number = ops.reshape(self._new(identities.number(original)), ())
            is_sure = heap.is_numbered(root, type(copy)) and not _is_ambiguous(heap, original)
            if isinstance(original, Array):  # as they are for a copy that is in a series
                positions = views.positions(heap, original)
                is_sure = is_sure and positions is not None
            if not is_sure:
                heap.distrust_numbers(copy)
        # The original's sites tell it from the other copies that the same call makes.
        sites = identities.sites(root) - {AMBIGUOUS}
        identities.given[id(copy)] = Identity(number, sites, None, positions)
        self.done.add(id(copy))

    def of_series(self, series: Series, cell: PyValue) -> Series:
        """The series with the numbers of its copy, which is to have this cell."""
        if not self.heap.identities.tracked:
            return series
        series = Packer(self.vm, self.heap.now).with_identities(series)
        columns = list(series.columns)
        for found in forms.objects_in(series.element):
            if found.form.sites:
                # A framework's copies of two views share memory, as NumPy's do not.
                is_tensor = isinstance(found.form, forms.Leaf) and found.form.kind is not np.ndarray
                if is_tensor or AMBIGUOUS in found.form.sites:
                    self.heap.link(cell, [unnumbered(Array)])
                new = self._column(TensorList(series.columns[found.number], series.stored))
                columns[found.number] = columns[found.memory] = new.value
        self.done.add(id(cell))
        return dataclasses.replace(series, columns=tuple(columns))

    def _column(self, old: TensorList) -> TensorList:
        if not old.element.shape:
            return TensorList.unstack(self._new(old.as_vector()))
        flat, shapes = old.flattened()  # each row has a vector, from a series of its own
        return TensorList.unflatten(self._new(flat), shapes, 1)

    def _new(self, old: Tensor) -> Tensor:
        old = ops.reshape(old, [old.size])
        now = self.heap.reserve_trips(old.size + 1)
        if self._first is None:
            self._first = now + self.heap.identities.serial(object())
        self._seen = ops.concat([self._seen, old], 0)
        is_same = ops.unsqueeze(old, 1) == ops.concat([self._seen, ops.int_vector([NOBODY])], 0)
        places = ops.arg_extreme("Max", ops.cast(is_same, INT64), 1)
        return ops.where(old == NOBODY, old, self._first + places * TRIP)
