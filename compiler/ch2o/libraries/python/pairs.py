"""Dicts whose keys are known only at run time.

    counts = {}                                  `Entries`: static keys
    for k in ids:
        counts[k] = counts.get(k, 0) + 1         a `Series` of (key, value), in the dict's order

A key is found by comparing it with all the keys at once, or by a loop unless they are all numbers,
labels or alike tuples of those. A mutable value is written back as a list's element is.

A key that only sizes, number arguments or a static loop decide could be made static instead. That
is done if anything is then refused.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.graph.dependence import sources
from ch2o.graph.ir import FLOAT64, INT64, Value
from ch2o.interpreter.joins import forms, loops, packing, unpacking
from ch2o.interpreter.joins.forms import Form, Group, Labels, Leaf
from ch2o.interpreter.objects import labels, lists, native_calls
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.values import (
    Choice,
    Entries,
    Flag,
    Items,
    Label,
    Series,
    from_tensor,
    narrow,
)
from ch2o.libraries.python import tables
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Int, Tensor, TensorList, ops
from ch2o.tensor.core import as_tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_MOST_ORDERED = 3  # keys, whose subsets in all their orders make a choice that is small enough


def _unknowns(key: PyValue) -> list[Value]:
    """The graph values that a key is made of."""
    key = narrow(key)
    if isinstance(key, Tensor | Label):
        return [(key.index if isinstance(key, Label) else key).value]
    if isinstance(key, Series):
        return [*key.columns, *_unknowns((key.stored, *key.tail))]
    parts = tuple(option for _, option in key.options) if isinstance(key, Choice) else key
    return [each for part in parts for each in _unknowns(part)] if isinstance(parts, tuple) else []


def is_run_time(key: PyValue) -> bool:
    return bool(_unknowns(key))


def decided_key(vm: Interpreter, mapping: PyValue, key: PyValue, stores: bool = False) -> PyValue:
    """The key as one type. A choice of strings is one label, where each would cost too much."""
    key = narrow(key)
    is_dict = isinstance(mapping := vm.decide(mapping), dict)
    if is_dict and isinstance(key, Choice) and all(type(o) is str for _, o in key.options):
        held = vm.decide(vm.heap.read(mapping, CONTENTS))
        if isinstance(held, Series):
            return labels.of_choice(key)
        # A loop could add new keys in any order, and each order would be a type of its own.
        repeats = any(vm.heap.age_of(id(mapping)) < loop.since for loop in vm.open_loops)
        new = {text for _, text in key.options} - held.keys()
        if stores and repeats and len(new) > _MOST_ORDERED and all(map(forms.is_plain_key, held)):
            return labels.of_choice(key)
    return vm.decide(key)


def pin_if_better(vm: Interpreter, mapping: PyValue, key: PyValue, stores: bool) -> None:
    """Start again with the key static, if it can be and that serves the dict better."""
    needed = sources(*((value, "value") for value in _unknowns(key)))
    inputs = [each for each in needed if not any(each[0] in loop.variables for loop in vm.loops)]
    if not all(each in current().pinnable for each in inputs):
        return
    involved = [loop for loop in vm.loops if any(value in loop.variables for value, _ in needed)]
    is_unrollable = not (inputs or isinstance(key, Label)) and all(
        loop.optional for loop in involved
    )
    # A model's table of what it has made for each size would otherwise grow as state.
    is_by_size = not involved and all(how != "value" for _, how in inputs)
    is_cache = is_by_size and vm.heap.age_of(id(mapping)) < 0
    if vm.plan.pins_keys or is_unrollable or (stores and is_cache):
        vm.plan.make_static(needed, vm.loops, current().location)
    vm.plan.has_unpinned_keys = True


def _expect_plain(vm: Interpreter, key: PyValue) -> None:
    """Any other key is told by its identity or its own methods, which a series does not keep."""
    for part in packing.leaves(_parts_of(key)):
        if not isinstance(part, Tensor | Label) and not forms.is_plain_key(part):
            native_calls.key_of(vm, part)  # it may be no key at all
            raise Unsupported(
                "a dict with run-time keys takes numbers, strings, None and tuples of them as keys",
                "Use a number that stands for the key.",
            )


def _parts_of(key: PyValue) -> PyValue:
    """Without the cell of a tuple of run-time length, if that holds nothing mutable."""
    if isinstance(key := narrow(key), Series) and not key.element.cells:
        return _parts_of(key.tail)
    if isinstance(key, Choice):
        return tuple(_parts_of(option) for _, option in key.options)
    return tuple(map(_parts_of, key)) if isinstance(key, tuple) else key


def _keys(vm: Interpreter, held: Entries | Series) -> lists.Run:
    if not isinstance(held, Series):
        return tuple(held)
    form = held.element.children[0] if held.element.children else forms.NOTHING
    shapes = held.columns[len(held.element.slots) :]
    columns = (*held.columns[: len(form.slots)], *shapes)[: len(forms.row_of(form))]
    tail = tuple(key for key, _ in held.tail)
    return Series(tuple, form, columns, held.stored, unpacking.new_cell(vm.heap, form), tail)


def find(vm: Interpreter, held: Entries | Series, key: PyValue) -> tuple[Flag, Int]:
    """Whether the key is there, and if so where."""
    _expect_plain(vm, key)
    keys = _keys(vm, held)
    if isinstance(keys, Series):
        keys = lists.stored(vm, keys)
        found = _matches(keys.element, keys.columns, keys.stored, key)
    else:
        found = tables.matches(keys, key)
    if found is None:
        position = vm.call(_search, [keys, key])
        return vm.truth(vm.binary("ge", position, 0)), position
    # The extra element serves an empty dict, and its position means that nothing matches.
    marks = ops.concat([ops.cast(found, INT64), as_tensor(np.ones(1, INT64))], 0)
    first = ops.arg_extreme("Max", marks, 0).of_kind(PYTHON)
    return loops.as_flag(from_tensor(first < lists.length(keys))), from_tensor(first)


def _matches(form: Form, columns: Sequence[Value], count: Int, key: PyValue) -> Tensor | None:
    """Which of some stored keys equal a key. None unless they are all of one type."""
    key = narrow(key)
    if isinstance(form, Leaf) and (isinstance(key, Tensor) or forms.number_leaf(key)):
        stored, wanted = TensorList(columns[0], count).as_vector(), as_tensor(key)
        # NumPy would compare in the narrower type, but the keys' hashes would differ.
        common = np.result_type(stored.dtype, wanted.dtype, INT64)
        is_exact = common != FLOAT64 or stored.dtype.kind == wanted.dtype.kind == "f"
        return ops.cast(stored, common) == ops.cast(wanted, common) if is_exact else None
    if isinstance(form, Labels) and isinstance(key, str | Label):
        stored, place = TensorList(columns[0], count).as_vector(), form.positions.get
        if isinstance(key, str):
            return stored == place(key, -1)
        return stored == key.looked_up(place(text, -1) for text in key.texts)
    if not (isinstance(form, Group) and isinstance(key, tuple) and len(key) == len(form.parts)):
        return None
    starts = itertools.accumulate((len(part.slots) for part in form.parts), initial=0)
    found = None
    for part, start, wanted in zip(form.parts, starts, key):
        if (own := _matches(part, columns[start:], count, wanted)) is None:
            return None
        found = own if found is None else found & own
    return found


def _search(keys: tuple[PyValue, ...], key: PyValue) -> int:
    position = -1
    for i, each in enumerate(keys):
        if _is_same(each, key):
            position = i
    return position


def _is_same(a: PyValue, b: PyValue) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and sum([_is_same(x, y) for x, y in zip(a, b)]) == len(a)
    if isinstance(a, tuple) or isinstance(b, tuple):
        return False
    return bool(_as_python(a) == _as_python(b))


def _as_python(key: PyValue) -> PyValue:
    return key.item() if isinstance(key, np.generic) else key


def look_up(vm: Interpreter, mapping: PyValue, held: Entries | Series, key: PyValue) -> PyValue:
    """The value of a key that is there."""
    _, position = find(vm, held, key)
    if isinstance(held, Series):
        return lists.item(vm, held, vm.decide(position), mapping, key)[1]
    return lists.item(vm, tuple(held.values()), vm.decide(position))


def _as_run(vm: Interpreter, held: Entries | Series) -> lists.Run:
    if isinstance(held, Series):
        return held
    _expect_plain(vm, tuple(held))
    return Items(held.items())


def _store(vm: Interpreter, mapping: PyValue, run: lists.Run) -> None:
    series = run if isinstance(run, Series) else lists.stored(vm, run)
    vm.heap.write(mapping, CONTENTS, dataclasses.replace(series, container=Entries))


def put(
    vm: Interpreter, mapping: PyValue, held: Entries | Series, key: PyValue, value: PyValue
) -> None:
    if lists.is_at(vm, mapping, key, value):
        return
    found, position = find(vm, held, key)
    run = _as_run(vm, held)

    def replace() -> None:
        first_key = lists.item(vm, _keys(vm, held), position)  # it may be 1 where this is 1.0
        whole = lists.stored(vm, run, (first_key, value))
        _store(vm, mapping, lists.replaced(vm, whole, position, (first_key, value)))

    def add() -> None:
        is_nan = loops.negate(vm.truth(vm.call(_is_same, [key, key])))
        vm.fail_if(is_nan, ValueError("a graph cannot have NaN as a key"))
        _store(vm, mapping, lists.extended(run, ((key, value),)))

    vm.branch(found, replace, add)


def remove(vm: Interpreter, mapping: PyValue, held: Entries | Series, key: PyValue) -> PyValue:
    """Take out a key that is there, and give its value."""
    _, position = find(vm, held, key)
    whole = lists.stored(vm, _as_run(vm, held))
    _store(vm, mapping, lists.without(vm, whole, vm.decide(position), KeyError("a run-time key")))
    return lists.item(vm, whole, position)[1]
