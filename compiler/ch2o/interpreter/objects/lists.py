"""Operations on the contents of lists and tuples, whatever is known of their length.

Contents are a *run*: a tuple of values if the length is static, and otherwise a `Series`.

    pairs = [(x, len(x)) for x in xs]     a series of two columns: the arrays, and the ints
    pairs.append((y, 0))                  kept in the series' tail, where it stays the same object
    pairs[i]                              stores the tail in the columns, and reads one row

A mutable element that is read from the columns is a new object. It remembers its position, and a
change to it is written back there if the element is surely in no other.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.framework import framework_of
from ch2o.graph import sizes
from ch2o.graph.ir import INT64, Type, Value
from ch2o.interpreter.joins import forms, slots
from ch2o.interpreter.joins.forms import Broken, Fixed, Form, Leaf, Many
from ch2o.interpreter.joins.loops import as_flag
from ch2o.interpreter.joins.packing import Packed, Packer, held_together
from ch2o.interpreter.joins.unpacking import element_at, new_cell, overlapping, unpack
from ch2o.interpreter.objects import attributes, labels
from ch2o.interpreter.state import budget
from ch2o.interpreter.state.heap import CONTENTS, classes_of, refuse
from ch2o.interpreter.state.signals import holds
from ch2o.interpreter.state.values import (
    CONTAINERS,
    UNSET,
    Array,
    Choice,
    Flag,
    Items,
    Series,
    from_tensor,
    identical,
    narrow,
    type_of,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, Int, Tensor, TensorList, ops, static
from ch2o.tensor.assembly import alike, assemble
from ch2o.tensor.core import as_tensor, symbolic

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

Run = tuple[PyValue, ...] | Series
_FEW = 8  # items, among which a run-time index chooses by branching


def run_of(vm: Interpreter, value: PyValue) -> PyValue:
    """The contents of a container, or a tuple itself."""
    value = vm.decide(value)
    return vm.decide(vm.heap.read(value, CONTENTS)) if isinstance(value, CONTAINERS) else value


def retyped(run: Run, cls: type) -> Run:
    return dataclasses.replace(run, container=cls) if isinstance(run, Series) else cls(run)


def length(run: Run) -> Int:
    return from_tensor(run.stored + len(run.tail)) if isinstance(run, Series) else len(run)


def extended(run: Run, items: tuple[PyValue, ...]) -> Run:
    if isinstance(run, Series):
        return dataclasses.replace(run, tail=run.tail + items)
    budget.check_items(len(run) + len(items))
    return (Items if isinstance(run, Items) else tuple)((*run, *items))


def static_items(vm: Interpreter, run: Run) -> tuple[PyValue, ...]:
    if not isinstance(run, Series):
        return run
    count = static(run.stored, "the length of this list")
    return (*(element_at(vm.heap, run, i) for i in range(count)), *run.tail)


def of_tensors(vm: Interpreter, tensors: TensorList, dense: bool = False) -> Series:
    mutable = tensors.kind not in (PYTHON, SCALAR)
    element = Leaf(tensors.kind, tensors.dtype, len(tensors.value.shape), mutable, dense)
    cls = Items if tensors.container is list else tuple
    length = from_tensor(tensors.length)
    return Series(cls, element, (tensors.value,), length, new_cell(vm.heap, element))


def _form(vm: Interpreter, run: Run, *more: PyValue) -> Form:
    packer = Packer(vm, vm.heap.now)
    if isinstance(run, Series):
        vm.heap.expect_current(run.cell)
    known, items = ([packer.element_of(run)], run.tail) if isinstance(run, Series) else ([], run)
    cls = run.container if isinstance(run, Series) else Items
    order = run.order if isinstance(run, Series) else None
    return forms.many(cls, [*known, *map(packer.describe, (*items, *more))], order)


def stored(vm: Interpreter, run: Run, *more: PyValue) -> Series:
    """The run with every element in columns, which would also take the `more`."""
    form = _form(vm, run, *more)
    if isinstance(form, Broken):
        raise refuse(form.poison)
    assert isinstance(form, Many)
    if isinstance(run, Series) and not run.tail and run.element == form.element and not more:
        return run
    packed = Packer(vm, vm.heap.now).pack(run, form)
    types = [slots.common_type(slot, [], set()) for slot in form.slots]
    result: Series = unpack(vm.heap, form, list(map(slots.filled, packed.slots, types)), [])
    _share(vm, result, sum(packed.origins, []))
    return result


def _share(vm: Interpreter, run: Series, origins: list[PyValue]) -> None:
    heap = vm.heap
    for origin in origins if run.element.cells else ():
        heap.link(run.cell, list(heap.aliases(origin).values()), by_number=True)


def as_index(vm: Interpreter, index: PyValue) -> Int:
    """What `operator.index` gives."""
    index = vm.decide(index)
    if isinstance(index, int | np.integer):
        return int(index)
    cls = type_of(index)
    tensor = vm.contents(index) if isinstance(index, Array) and cls is np.ndarray else index
    if isinstance(tensor, Tensor):
        if not tensor.ndim and (tensor.dtype.kind in "iu" or cls is bool):
            number: Int = from_tensor(ops.cast(tensor, INT64).of_kind(PYTHON))
            return number
    elif attributes.class_member(vm, index, "__index__") is not UNSET:
        return as_index(vm, vm.special("__index__", index))
    raise TypeError(f"{cls.__name__!r} object cannot be interpreted as an integer")


def in_range(index: Int, count: Int) -> Flag:
    if sizes.at_most(0, symbolic(index)):
        return as_flag(from_tensor(index < count))
    if sizes.at_most(symbolic(index), -1):
        return as_flag(from_tensor(-index <= count))
    return as_flag(from_tensor((index < count) & (-index <= count)))


def item(
    vm: Interpreter, run: Run, index: Int, owner: PyValue = None, key: PyValue = UNSET
) -> PyValue:
    """Changes to the item reach `owner`, whose contents the run is. A dict has it under `key`."""
    given = index if key is UNSET else key
    outside = IndexError("list index out of range")
    if not isinstance(run, Series):
        if not run or (isinstance(index, int) and not -len(run) <= index < len(run)):
            raise outside
        if isinstance(index, int):
            return run[index]
        if labels.is_table(run):
            vm.fail_if(~as_tensor(in_range(index, len(run))), outside)
            label = labels.chosen(run, index)
            few = len(label.texts) <= forms.MOST_OPTIONS
            return _one_of(vm, label.texts, label.index, outside) if few else label
        form = _form(vm, run)
        leaf = form.element if isinstance(form, Many) else None
        if not isinstance(leaf, Leaf):
            if leaf is None or leaf.cells or len(run) <= forms.MOST_OPTIONS:
                return _one_of(vm, run, index, outside)
        elif leaf.mutable and len(run) <= _FEW:
            return _one_of(vm, run, index, outside)
        elif not leaf.mutable:
            vector = ops.stack([vm.decide(each) for each in run], 0)
            return ops.take(vector, index, 0).of_kind(leaf.kind)
    elif sizes.at_most(symbolic(length(run)), symbolic(index)):
        raise outside
    elif isinstance(index, int) and index < 0:
        if -index <= len(run.tail):
            return run.tail[index]
        run, index = dataclasses.replace(run, tail=()), index + len(run.tail)
    whole = stored(vm, run)
    if not whole.columns:
        vm.fail_if(~as_tensor(in_range(index, whole.stored)), outside)
    cells: list[PyValue] = []
    element = element_at(vm.heap, whole, index, cells)
    tracks = vm.heap.identities.tracks  # a change to such an object is mirrored instead
    if isinstance(owner, CONTAINERS) and isinstance(run, Series) and not tracks(type(owner)):
        for cell in [each for each in cells if not tracks(type(each))]:
            back = _WriteBack(vm, owner, whole, given, index, element, cells, cell)
            vm.heap.write_backs[id(cell)] = back
    return element


@dataclasses.dataclass(eq=False)
class _WriteBack:
    """Where in a list a mutable element was read from. Calling it stores the element again."""

    vm: Interpreter
    owner: PyValue
    source: Series
    asked: PyValue
    index: Int
    element: PyValue
    cells: list[PyValue]
    changed: PyValue  # the one of them whose changes this follows

    def run(self) -> Series | None:
        """The list's contents, if what changed is surely in that one position of them."""
        heap = self.vm.heap
        run = narrow(heap.peek((id(self.owner), CONTENTS)))
        if not isinstance(run, Series) or run.order is not self.source.order:
            return None
        unsure = heap.staleness(run.cell) or heap.staleness(self.owner)
        return None if unsure or classes_of(self.changed) & overlapping(heap, run) else run

    def __call__(self) -> None:
        vm, run = self.vm, self.run()
        if run is None or isinstance(_form(vm, run, self.element), Broken):
            return
        index = _from_start(self.index, self.source.stored)
        whole = stored(vm, run, self.element)
        if classes_of(self.changed) & overlapping(vm.heap, whole):  # the tail may have it too
            return
        packed = Packer(vm, vm.heap.now).pack_element(self.element, whole.element)
        shorter = [TensorList(column, 0).erase(index).value for column in whole.columns]
        result = dataclasses.replace(
            whole, columns=_with_row(shorter, packed, index), cell=new_cell(vm.heap, whole.element)
        )
        own = {id(cell) for cell in self.cells}
        new = [[origin for origin in cell if id(origin) not in own] for cell in packed.origins]
        _share(vm, result, [*self.cells, *held_together(vm.heap, [[whole.cell], *new])])
        vm.heap.write(self.owner, CONTENTS, result)


def is_at(vm: Interpreter, owner: PyValue, index: PyValue, element: PyValue) -> bool:
    """Whether `owner[index]` is surely this object already."""
    back = vm.heap.write_backs.get(id(element))
    if not isinstance(back, _WriteBack) or back.owner is not owner:
        return False
    if element is not (back.element[1] if isinstance(owner, dict) else back.element):
        return False
    run = back.run()
    same_length = run is not None and symbolic(length(run)) == symbolic(length(back.source))
    return same_length and identical(index, back.asked)


def _from_start(index: Int, count: Int) -> Int:
    return index if sizes.at_most(0, symbolic(index)) else from_tensor(index % count)


def _with_row(columns: Sequence[Value], row: Packed, index: Int) -> tuple[Value, ...]:
    grown = []
    for column, filling in zip(columns, row.slots):
        tensor = Tensor(slots.filled(filling, Type(column.dtype, column.shape).fixed_sizes_only()))
        grown.append(TensorList(column, 0).insert(tensor, index).value)
    return tuple(grown)


def _one_of(
    vm: Interpreter, items: tuple[PyValue, ...], index: Tensor, outside: Exception
) -> PyValue:
    vm.fail_if(~as_tensor(in_range(index, len(items))), outside)
    position, options = index % len(items), []
    for i, each in enumerate(items):
        inner = each.options if isinstance(each, Choice) else [(True, each)]
        options += [((position == i) & flag, option) for flag, option in inner]
    return narrow(Choice(tuple(options)))


def inserted(vm: Interpreter, run: Run, index: Int, new: PyValue) -> Run:
    """With `new` before a valid, non-negative index."""
    if isinstance(index, int) and not isinstance(run, Series):
        return Items((*run[:index], new, *run[index:]))
    whole = stored(vm, run, new)
    packed = Packer(vm, vm.heap.now).pack_element(new, whole.element)
    columns = _with_row(whole.columns, packed, index)
    cell = new_cell(vm.heap, whole.element)
    result = Series(Items, whole.element, columns, whole.stored + 1, cell)
    _share(vm, result, held_together(vm.heap, [[whole.cell], *packed.origins]))
    return result


def without(vm: Interpreter, run: Run, index: Int, error: Exception) -> Run:
    vm.fail_if(from_tensor(~as_tensor(in_range(index, length(run)))), error)
    if isinstance(index, int) and not isinstance(run, Series):
        return Items(each for i, each in enumerate(run) if i != index % len(run))
    if isinstance(run, Series) and run.tail and isinstance(index, int) and index == -1:
        return dataclasses.replace(run, tail=run.tail[:-1], order=object())
    whole = stored(vm, run)
    columns = tuple(TensorList(column, 0).erase(index).value for column in whole.columns)
    return Series(Items, whole.element, columns, from_tensor(whole.stored - 1), whole.cell)


def replaced(vm: Interpreter, run: Run, index: Int, new: PyValue) -> Run:
    error = IndexError("list assignment index out of range")
    if isinstance(index, Tensor) and not isinstance(run, Series) and len(run) <= _FEW:
        # The length stays static.
        vm.fail_if(~as_tensor(in_range(index, len(run))), error)
        chosen = [index % len(run) == i for i in range(len(run))]
        return Items(
            vm.branch(c, lambda: new, functools.partial(narrow, old)) for c, old in zip(chosen, run)
        )
    shorter = without(vm, run, index, error)
    if isinstance(index, int) and index == -1:
        return extended(shorter, (new,))
    return inserted(vm, shorter, _from_start(index, length(run)), new)


def as_tensors(vm: Interpreter, run: Series) -> TensorList:
    """The list that a rule gets."""
    whole = stored(vm, run)
    options = forms.options_of(whole.element)
    container = list if run.container is Items else tuple
    leaves = [option for option in options if isinstance(option, Leaf)]
    others = [option for option in options if not isinstance(option, Leaf)]
    if len({tuple(leaf.slots) for leaf in leaves}) == 1 and others in ([], [Fixed(None)]):
        if others:  # a list that starts as `[None] * n`
            unfilled = _counts(whole)[options.index(others[0])] > 0
            vm.fail_if(from_tensor(unfilled), TypeError("this list still holds None"))
        made = TensorList(whole.columns[-len(leaves[-1].slots)], whole.stored, leaves[-1].kind)
    elif len(leaves) == len(options) and len({leaf.rank for leaf in leaves}) == 1:
        made = _promoted(vm, whole, leaves)
    else:
        with vm.heap.undoing():
            made = TensorList.generate(
                whole.stored, lambda i: _row(vm, element_at(vm.heap, whole, i))
            )
    return dataclasses.replace(made, container=container, numbers=_numbers(whole.element))


def _numbers(form: Form) -> tuple[tuple[type, np.dtype], ...] | None:
    """As for `TensorList.numbers`."""
    if isinstance(form, Leaf):
        return ((form.kind, form.dtype),)
    parts = list(map(_numbers, form.inside))
    found = tuple(each for part in parts for each in part or ())
    is_python = any(kind is PYTHON for kind, _ in found)
    varies = len({dtype for _, dtype in found}) > 1 or (is_python and len(set(found)) > 1)
    return None if None in parts or (varies and isinstance(form, forms.Union)) else found


def _flags(run: Series) -> list[Tensor]:
    """For each option of the elements' form but the last, which elements have it."""
    count = len(forms.options_of(run.element)) - 1
    return [TensorList(column, run.stored).as_vector() for column in run.columns[:count]]


def _counts(run: Series) -> list[Tensor]:
    """How many elements have each option."""
    counts = [ops.reduce("Sum", ops.cast(flag, INT64)) for flag in _flags(run)]
    return [*counts, as_tensor(run.stored - sum(counts))]


def _promoted(vm: Interpreter, run: Series, leaves: list[Leaf]) -> TensorList:
    """Elements of several dtypes, in the one that holds all that are present."""
    assert isinstance(run.element, forms.Union)
    flags, counts, offsets = _flags(run), _counts(run), run.element.offsets
    framework = framework_of(leaves[-1].kind)
    floats = [i for i, leaf in enumerate(leaves) if leaf.dtype.kind == "f"]
    if framework is None or framework.takes_arrays or len(floats) == len(leaves):
        floats = []  # otherwise integers take the dtype of the floats, and do not widen it
    absent = [count <= 0 if i in floats else None for i, count in enumerate(counts)]
    vm.usually_true.update(flag.value for flag in absent if flag is not None)
    tests = [count > 0 if none is None else ~none for count, none in zip(counts, absent)]
    present = [i for i, test in enumerate(tests) if holds(test)] or [0]
    deciding = [i for i in present if i in floats] or present
    dtype = np.result_type(*(leaves[i].dtype for i in deciding))

    def element(i: Tensor) -> Tensor:
        payloads = [TensorList(run.columns[offset], 0).at(i) for offset in offsets]
        chosen = [ops.take(flag, i, 0) for flag in flags]
        last = as_tensor(True)
        for flag in chosen:
            last = last & ~flag
        options = [([*chosen, last][k], ops.cast(payloads[k], dtype).value) for k in present]
        slot = forms.Slot(dtype, leaves[0].rank)
        return Tensor(slots.filled(slots.select(slot, options), slots.common_type(slot, [], set())))

    kind = SCALAR if leaves[-1].kind is PYTHON else leaves[-1].kind
    return dataclasses.replace(TensorList.generate(run.stored, element), kind=kind)


def _row(vm: Interpreter, value: PyValue) -> Tensor:
    """Nested lists of numbers as one array."""
    value = narrow(value)
    if isinstance(value, Array | Tensor):
        return vm.contents(value) if isinstance(value, Array) else value.of_kind(SCALAR)
    inner = narrow(vm.heap.read(value, CONTENTS)) if isinstance(value, list) else value
    if isinstance(inner, Series):
        options = [each for each in forms.options_of(inner.element) if each != Fixed(None)]
        if len(options) == 1 and isinstance(options[0], Leaf):
            return assemble(as_tensors(vm, inner))
    if not isinstance(inner, tuple) or not inner:
        raise Unsupported(
            "this list has a run-time length, and its items are not arrays or numbers of one rank",
            "Make every item the same sort of array.",
        )
    return ops.stack(alike([_row(vm, each) for each in inner]), 0)
