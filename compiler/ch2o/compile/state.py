"""What a call leaves behind for the next one.

A place that is older than the call is state if the call both reads what it held and changes it.
Evaluation restarts with such places as inputs, until their types settle.
"""

from __future__ import annotations

import collections
import dataclasses
import types
from collections.abc import Hashable
from typing import Any

from ch2o.compile.options import unique
from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.graph.ir import Type, Value
from ch2o.interpreter.joins import forms, slots
from ch2o.interpreter.joins.forms import Fixed, Form, Many, Union
from ch2o.interpreter.joins.packing import Packed, Packer, unpack
from ch2o.interpreter.joins.paths import Aliasing, store
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import CONTENTS, STALE, Heap, Place, refuse
from ch2o.interpreter.state.signals import Restart
from ch2o.interpreter.state.values import Array, identical
from ch2o.tensor import TensorList
from ch2o.tensor.core import as_tensor

import numpy as np

_MOST_WIDENINGS = 12
_MOST_SEARCHED = 100_000  # objects, when looking for a name


@dataclasses.dataclass
class State:
    """One input of the graph that the runtime feeds from an output of the last call."""

    input: Value
    output: Value
    initial: np.ndarray | list[np.ndarray]


@dataclasses.dataclass
class _Kept:
    owner: Any  # the real object
    key: Hashable
    name: str
    form: Form = forms.NOTHING
    types: list[Type] = dataclasses.field(default_factory=list)
    widenings: int = 0

    def place(self, heap: Heap) -> Place:
        owner = heap.wrap(self.owner)
        heap.owners[id(owner)] = owner
        return id(owner), self.key


def _real(owner: Any) -> Any:
    return owner.origin if isinstance(owner, Array) else owner


class Memory:
    """The places that are known to be state. It outlives restarts."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._kept: dict[Place, _Kept] = {}
        self._aliasing = Aliasing()

    def enter(self, vm: Interpreter, taken: set[str]) -> None:
        """Put the graph's state inputs in their places."""
        heap = vm.heap
        self._states: dict[Place, list[State]] = {}
        cells: dict[Any, Any] = {key: [] for key in self._kept}
        starts = {key: self._pack_first(vm, kept) for key, kept in self._kept.items()}
        for key, kept in self._kept.items():
            states = self._states[key] = []
            for label, of, start in zip(
                _labels(kept.form, kept.name), kept.types, starts[key].slots
            ):
                value = Value(of, name=unique(label, taken))
                states.append(State(value, value, _initial(start, of)))
            row = [state.input for state in states]
            current().graph.inputs += row
            row = _with_true_lengths(kept.form, row)
            store(heap, kept.place(heap), unpack(heap, kept.form, row, cells[key]), True)
        older = {entry: heap.wrap(real) for entry, real in self._aliasing.older.items()}
        Aliasing(older, self._aliasing.siblings).link(heap, cells)

    def _pack_first(self, vm: Interpreter, kept: _Kept, last: Form | None = None) -> Packed:
        """Take apart what a place held before the first call, after widening its form to `last`."""
        heap = Heap(vm.heap.names)
        heap.arrays = vm.heap.arrays
        packer, value = Packer(vm, 0), heap.original(kept.place(heap))
        packer.heap = heap
        if last is not None:
            kept.form = forms.loosened(forms.join(kept.form, packer.describe(value), last))
        if broken := forms.broken_part(kept.form):
            raise Unsupported(
                f"`{kept.name}` is kept between calls, but {broken.poison.cause}",
                broken.poison.way_out,
            )
        return packer.pack(value, kept.form)

    def leave(self, vm: Interpreter) -> list[State]:
        """Give the states with their outputs, or restart if more was learnt about them."""
        heap, found = vm.heap, self._discover(vm)
        packer, known, changed = Packer(vm, 0), len(self._aliasing), bool(found)
        self._kept |= found
        starts, ends = {}, {}
        for key, kept in self._kept.items():
            before, last = (kept.form, kept.types), heap.peek(kept.place(heap))
            starts[key] = self._pack_first(vm, kept, forms.loosened(packer.describe(last)))
            ends[key] = packer.pack(last, kept.form)
            columns = zip(kept.form.slots, starts[key].slots, ends[key].slots)
            kept.types = [
                slots.common_type(s, both, set()).fixed_sizes_only() for s, *both in columns
            ]
            if kept.form == before[0]:
                kept.types = list(map(Type.join, kept.types, before[1]))
            else:
                self._aliasing.forget(key)
            if (kept.form, kept.types) != before:
                changed, kept.widenings = True, kept.widenings + 1
            if kept.widenings > _MOST_WIDENINGS:
                raise Unsupported(
                    f"`{kept.name}` is kept between calls, and its type changes on every call",
                    "Keep the same rank, dtype and nesting in it.",
                )
        for packed in (starts, ends):
            found_now = Aliasing(siblings=self._aliasing.siblings)
            found_now.add(heap, 0, packed)
            reals = {(cell, id(_real(a))): _real(a) for (cell, _), a in found_now.older.items()}
            self._aliasing.older |= reals
        if changed or len(self._aliasing) > known:
            raise Restart
        for key, states in self._states.items():
            for state, end in zip(states, ends[key].slots):
                state.output = slots.filled(end, state.input.type)
        return [state for states in self._states.values() for state in states]

    def _discover(self, vm: Interpreter) -> dict[Place, _Kept]:
        heap, found = vm.heap, {}
        for place in [place for place in heap.entries if heap.age_of(place[0]) < 0]:
            owner, key = heap.owners[place[0]], place[1]
            if key is STALE or key is views.REBOUND:
                _expect_unread(heap, place)
            elif (id(_real(owner)), key) not in self._kept:
                if isinstance(owner, Array) and key is CONTENTS:
                    _expect_unshared(heap, owner)
                if place in heap.inherited_reads and not _same(
                    heap.original(place), heap.peek(place)
                ):
                    found[id(_real(owner)), key] = _Kept(_real(owner), key, "")
        # What an attribute held at first may never be seen again once the attribute is state.
        found = {key: kept for key, kept in found.items() if kept.key is not CONTENTS} or found
        paths = _paths(self._model, heap.names) if found else {}
        for kept in found.values():
            path = paths.get(id(kept.owner), "").rstrip("/")
            plain = kept.key is CONTENTS or isinstance(kept.owner, types.CellType)
            kept.name = (path or "/state") if plain else f"{path}/{kept.key}"
        return found


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and type(a) is type(b) and type(a) is not dict:
        return _same(tuple(a.items()), tuple(b.items()))
    if isinstance(a, tuple) and type(a) is type(b) and len(a) == len(b):
        return all(map(_same, a, b))
    return identical(a, b)


def _expect_unread(heap: Heap, place: Place) -> None:
    held = heap.peek(place)
    if place[1] is views.REBOUND and held is not None:
        raise Unsupported(
            "the array of a variable that outlives the call is replaced",
            "Write into it instead, as in `self.W.array[...] = new`.",
        )
    if held is not None and any(identity == place[0] for identity, _ in heap.inherited_reads):
        raise refuse(held)


def _expect_unshared(heap: Heap, written: Array) -> None:
    for other in heap.arrays.values():
        if other is not written and np.shares_memory(
            other.tensor.value.stored, written.tensor.value.stored
        ):
            raise Unsupported(
                "an array of the model is changed in place, and shares memory with another",
                "Give each its own copy.",
            )


def _with_true_lengths(form: Form, row: list[Value]) -> list[Value]:
    """A list's length comes from its sequence, which a user may have set."""
    if isinstance(form, Many) and len(row) > 1:
        return [*row[:-1], as_tensor(TensorList.of_value(row[0]).length).value]
    return row


def _initial(start: Any, of: Type) -> np.ndarray | list[np.ndarray]:
    if not isinstance(start, Value):
        return [] if of.sequence else np.zeros([dim or 0 for dim in of.shape], of.dtype)  # type: ignore[misc]
    if start.stored is not None:
        return start.stored
    node = start.node
    if node is not None and node.op == "SequenceConstruct":
        return [_initial(each, each.type) for each in node.inputs]  # type: ignore[misc]
    if node is not None and node.op == "ConstantOfShape":
        return np.zeros(start.shape, start.dtype)
    raise Unsupported("state that starts as nested lists of different lengths", "Use arrays.")


def _labels(form: Form, name: str) -> list[str]:
    if isinstance(form, Union):
        labels = [
            f"{name}.is_none" if option == Fixed(None) else f"{name}.is_{i}"
            for i, option in enumerate(form.options[:-1])
        ]
        for option, offset in zip(form.options, form.offsets):
            labels[offset : offset + len(option.slots)] = _labels(option, name)
        return labels
    if isinstance(form, Many):
        return [*_labels(form.element, name), f"{name}.length"]
    keys = getattr(form, "keys", None) or range(len(form.children))
    parts = [
        (name if key is CONTENTS else f"{name}/{key}", p) for key, p in zip(keys, form.children)
    ]
    return (
        [label for path, part in parts for label in _labels(part, path)]
        if parts
        else [name] * len(form.slots)
    )


def _paths(model: Any, names: dict[int, str]) -> dict[int, str]:
    """A path for each object that the model's attributes and closure lead to."""
    paths: dict[int, str] = {}
    waiting = collections.deque([(getattr(model, "__self__", model), "")])
    while waiting and len(paths) < _MOST_SEARCHED:
        item, path = waiting.popleft()
        if id(item) in paths or isinstance(item, type | types.ModuleType | str | int | float):
            continue
        path = paths[id(item)] = names.get(id(item), path).rstrip("/")
        if isinstance(item, types.FunctionType):
            parts = list(zip(item.__code__.co_freevars, item.__closure__ or ()))
        elif isinstance(item, list | tuple):
            parts = list(enumerate(item))  # type: ignore[arg-type]
        else:
            parts = list(
                (item if isinstance(item, dict) else getattr(item, "__dict__", {})).items()
            )
        waiting += [(part, f"{path}/{key}") for key, part in parts]
    return paths
