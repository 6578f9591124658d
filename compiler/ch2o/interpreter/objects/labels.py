"""Strings that a run-time number chooses among many: a table, and a position in it.

    name = NAMES[int(scores.argmax())]      a `Label`: the names, and the index
    name.upper()                            the names in upper case, and the same index
    name.startswith("a")                    an element of a constant vector of bools

An operation that needs the text itself is *tabulated*: done once for each text, when compiling. If
that makes nodes or has effects, it is done in the branches of a binary search instead.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ch2o.graph.builder import Scope
from ch2o.graph.ir import INT64, Graph
from ch2o.interpreter.joins import forms
from ch2o.interpreter.joins.paths import Path
from ch2o.interpreter.joins.unpacking import new_cell
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.signals import Restart, Undecided, holds
from ch2o.interpreter.state.values import UNKNOWN, Choice, Entries, Items, Label, Series, identical
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Int, Tensor, TensorList, ops
from ch2o.tensor.core import as_tensor

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_TRIAL = 8  # trips


class Unread(Undecided):
    """The operation in progress must be done for each of a label's texts."""

    def __init__(self, label: Label) -> None:
        self.label = label


def chosen(texts: Sequence[str], index: Tensor) -> Label:
    """`texts[index]`, for an index that is in range."""
    positions = {text: i for i, text in enumerate(dict.fromkeys(texts))}
    table = as_tensor(np.array([positions[text] for text in texts]))
    return Label(tuple(positions), ops.take(table, index, 0).of_kind(PYTHON))


def of_choice(choice: Choice) -> Label:
    """For a choice of static strings."""
    index = sum(ops.cast(flag, INT64) * i for i, (flag, _) in enumerate(choice.options))
    return chosen([text for _, text in choice.options], as_tensor(index))


def is_table(run: PyValue) -> bool:
    """Whether it is more static strings than a choice holds."""
    is_long = isinstance(run, tuple) and len(run) > forms.MOST_OPTIONS
    return is_long and {*map(type, run)} in ({str}, {np.str_})


def roll_if_chosen(vm: Interpreter, table: tuple[str, ...], trip: Int) -> None:
    """Start again with a `Loop` over a table, if unrolling makes choices among its strings.

    That is so in `[name for name, p in zip(NAMES, scores) if p > 0]`, where each trip would add an
    option. A loop over the names of layers stays unrolled.
    """
    if identical(trip, _TRIAL) and table not in vm.plan.rolled_texts:
        among = {text for held in vm.heap.entries.values() for text in _options(held)}
        if len(among.intersection(table[:_TRIAL])) > _TRIAL // 2:
            vm.plan.rolled_texts.add(table)
            raise Restart("a loop over many strings is to take them as labels")


def _options(held: PyValue, is_chosen: bool = False) -> Iterator[str]:
    """The strings that a value, or the form of its elements, has on some runs only."""
    parts: Iterable[PyValue] = ()
    if isinstance(held, Choice | Series):
        is_chosen, parts = True, held.options if isinstance(held, Choice) else [held.element]
    elif isinstance(held, forms.Form):
        parts = [held.value] if isinstance(held, forms.Fixed) else held.children
    elif isinstance(held, tuple | Entries):
        parts = held.items() if isinstance(held, Entries) else held
    elif is_chosen and isinstance(held, str):
        yield held
    for part in parts:
        yield from _options(part, is_chosen)


def _name(label: Label) -> Hashable:
    """It is the same for a label that the operation makes again, as by reading a list."""
    return label.index.value, len(label.texts)


def read(vm: Interpreter, label: Label) -> str:
    """The text, in this one of the runs of the operation in progress."""
    if _name(label) not in vm.label_positions:
        raise Unread(label)
    possible = vm.label_positions[_name(label)]
    while len(possible) > 1:
        half = len(possible) // 2
        possible = possible[:half] if holds(label.index < possible[half]) else possible[half:]
    return label.texts[possible[0]]


def for_each_text(vm: Interpreter, label: Label, operation: Callable[[], PyValue]) -> PyValue:
    since = vm.heap.now
    try:
        results = _tabulate(vm, label, operation)
        if results is None:
            vm.label_positions[_name(label)] = range(len(label.texts))
            return vm.attempt(operation)
    finally:
        del vm.label_positions[_name(label)]
    if results[-1] is UNKNOWN or all(identical(each, results[0]) for each in results):
        return results[-1]
    rows = [vm.heap.read(each, CONTENTS) for each in results if _is_new_list(vm, each, since)]
    if len(rows) == len(results) and {type(part) for row in rows for part in row} == {str}:
        return vm.heap.new(list, _chosen_row(vm, rows, label.index))
    return vm.special("__getitem__", tuple(results), label.index)


def _is_new_list(vm: Interpreter, value: PyValue, since: int) -> bool:
    return type(value) is list and vm.heap.age_of(id(value)) >= since


def _chosen_row(vm: Interpreter, rows: list[Items], index: Tensor) -> Series:
    """One of many lists of strings, such as `split` gives, as a slice of them all."""
    texts = list(itertools.chain(*rows))
    form = forms.Labels(tuple(dict.fromkeys(texts)))
    edges = as_tensor(np.cumsum([0, *map(len, rows)]))
    start, stop = (ops.take(edges, index + i, 0) for i in (0, 1))
    row = ops.slice_axis(as_tensor(np.array([form.positions[t] for t in texts])), 0, start, stop)
    column = TensorList.unstack(row)
    return Series(Items, form, (column.value,), column.length, new_cell(vm.heap, form))


def _tabulate(
    vm: Interpreter, label: Label, operation: Callable[[], PyValue]
) -> list[PyValue] | None:
    results = []
    for position in range(len(label.texts)):
        vm.label_positions[_name(label)] = range(position, position + 1)
        graph = Graph()
        path = Path(vm, vm.heap.now, Scope(graph)).run(operation)
        if path.result is UNKNOWN:
            return [UNKNOWN]
        if path.raised or graph.nodes or path.lasting_places():
            return None
        vm.heap.apply(path.changes)  # the contents of what it has made
        results.append(path.result)
    return results


def compare(name: str, a: Label | str, b: Label | str) -> Tensor:
    """By their ranks among all the texts of both."""
    texts = sorted({text for x in (a, b) for text in (x.texts if isinstance(x, Label) else [x])})
    rank = {text: i for i, text in enumerate(texts)}.get
    ranks = [x.looked_up(map(rank, x.texts)) if isinstance(x, Label) else rank(x) for x in (a, b)]
    result: Tensor = getattr(operator, name)(*ranks)
    return result
