"""What a call leaves behind for the next one.

A place that is older than the call is state if the call both reads what it held and changes it:

    self.total = self.total + x.sum()      evaluation 1: `total` is 0, and is left a float32
                                           evaluation 2: it is an int or a float32, and stays so

Evaluation restarts with such places as inputs, until their types settle. A dict is one place, and
all its entries are inputs. But where layers hold their buffers in dicts, each entry is a place of
its own for as long as the keys stay the same.
"""

from __future__ import annotations

import collections
import copy
import dataclasses
import types
from collections.abc import Hashable, Iterable, Iterator

from ch2o.compile.options import unique
from ch2o.errors import Unsupported
from ch2o.framework import framework_of, frameworks_of
from ch2o.graph.builder import current
from ch2o.graph.ir import Type, Value
from ch2o.interpreter.joins import forms, slots
from ch2o.interpreter.joins.forms import Fixed, Form, Many, Union
from ch2o.interpreter.joins.packing import Packed, Packer
from ch2o.interpreter.joins.paths import Aliasing, store
from ch2o.interpreter.joins.unpacking import unpack
from ch2o.interpreter.machine import Interpreter
from ch2o.interpreter.objects.sameness import Renumbering
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import CONTENTS, STALE, Heap, Place, Unnumbered, refuse
from ch2o.interpreter.state.signals import Restart
from ch2o.interpreter.state.values import UNSET, Array, Entries, identical
from ch2o.pyvalue import PyValue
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


_Identity = tuple[int, Hashable, Hashable]  # of a `_Kept`


@dataclasses.dataclass
class _Kept:
    owner: PyValue  # the real object
    key: Hashable
    entry: Hashable = UNSET  # its key, if it is only one entry of a dict's contents
    name: str = ""
    form: Form = forms.NOTHING
    types: list[Type] = dataclasses.field(default_factory=list)
    widenings: int = 0

    @property
    def identity(self) -> _Identity:
        return id(self.owner), self.key, self.entry

    def part_of(self, held: PyValue) -> PyValue:
        return held if self.entry is UNSET else held[self.entry]

    def put(self, heap: Heap, value: PyValue) -> None:
        place = self.place(heap)
        whole = value if self.entry is UNSET else Entries({**heap.peek(place), self.entry: value})
        store(heap, place, whole, True)

    def place(self, heap: Heap) -> Place:
        owner = heap.wrap(self.owner)
        heap.owners[id(owner)] = owner
        return id(owner), self.key


def _real(owner: PyValue) -> PyValue:
    return owner.origin if isinstance(owner, Array) else owner


class KeptPlaces:
    """The places that are known to be state. It outlives restarts."""

    def __init__(self, model: PyValue) -> None:
        self._model = model
        self._kept: dict[_Identity, _Kept] = {}
        self._aliasing = Aliasing()
        self._tracked: set[Hashable] = set()  # the classes whose identities the forms have

    def copy(self) -> KeptPlaces:
        twin = KeptPlaces(self._model)
        twin._kept = {key: copy.copy(kept) for key, kept in self._kept.items()}
        twin._aliasing = Aliasing(dict(self._aliasing.older), set(self._aliasing.siblings))
        twin._tracked = self._tracked
        return twin

    def enter(self, vm: Interpreter, taken: set[str]) -> None:
        """Put the graph's state inputs in their places."""
        heap, numbers = vm.heap, Renumbering(vm)
        if vm.plan.tracks_state and self._tracked != vm.plan.tracked:  # so learn them again
            self._kept, self._aliasing, self._tracked = {}, Aliasing(), set(vm.plan.tracked)
        self._states: dict[_Identity, list[State]] = {}
        cells: dict[_Identity, list[PyValue]] = {key: [] for key in self._kept}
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
            row = numbers.of_row(kept.form, _with_true_lengths(kept.form, row))
            kept.put(heap, unpack(heap, kept.form, row, cells[key]))
        older = {entry: heap.wrap(real) for entry, real in self._aliasing.older.items()}
        Aliasing(older).link(heap, {**cells}, by_number=False)
        Aliasing({}, self._aliasing.siblings).link(heap, {**cells}, vm.plan.tracks_state)

    def _pack_first(self, vm: Interpreter, kept: _Kept, last: Form | None = None) -> Packed:
        """Take apart what a place held before the first call, after widening its form to `last`."""
        heap = Heap(vm.heap.names)
        heap.arrays, heap.identities = vm.heap.arrays, vm.heap.identities
        packer, value = Packer(vm, 0), kept.part_of(heap.original(kept.place(heap)))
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
        learner = self.copy()  # packing may restart too, and must not leave a lesson half learnt
        ends, news = learner._learn(vm)
        self._kept, self._aliasing = learner._kept, learner._aliasing
        if news:
            raise Restart(news)
        for key, states in self._states.items():
            for state, end in zip(states, ends[key].slots):
                state.output = slots.filled(end, state.input.type)
        return [state for states in self._states.values() for state in states]

    def _learn(self, vm: Interpreter) -> tuple[dict[_Identity, Packed], str]:
        """Widen what is kept to fit what the call leaves. Gives that, and says what is new."""
        heap, found = vm.heap, self._discover(vm)
        packer, known, changed = Packer(vm, 0), len(self._aliasing), bool(found)
        self._kept |= found
        starts, ends = {}, {}
        for key, kept in self._kept.items():
            before, last = (kept.form, kept.types), kept.part_of(heap.peek(kept.place(heap)))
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
                raise _unsettled(kept)
        for packed in (starts, ends):
            found_now = Aliasing(siblings=self._aliasing.siblings)
            found_now.add(heap, 0, packed)
            for (cell, _), alias in found_now.older.items():
                # `enter` gives the first objects that mark, for the sake of the cells.
                if packed is ends or not isinstance(alias, Unnumbered):
                    self._aliasing.older[cell, id(_real(alias))] = _real(alias)
        if not changed and len(self._aliasing) == known:
            return ends, ""
        names = [kept.name for kept in (found or self._kept).values()]
        return ends, f"{'new state' if found else 'wider types for state'}: {names}"

    def _discover(self, vm: Interpreter) -> dict[_Identity, _Kept]:
        heap = vm.heap
        found: list[_Kept] = []
        for place in [place for place in heap.entries if heap.age_of(place[0]) < 0]:
            owner, key = heap.owners[place[0]], place[1]
            if key is STALE or key is views.REBOUND:
                _expect_unread(heap, place)
            elif _Kept(_real(owner), key).identity not in self._kept:
                if isinstance(owner, Array) and key is CONTENTS:
                    _expect_unshared(heap, owner)
                found += (
                    kept for kept in self._changes(heap, place) if kept.identity not in self._kept
                )
        # What an attribute held at first may never be seen again once the attribute is state.
        found = [kept for kept in found if kept.key is not CONTENTS] or found
        paths = _paths(self._model, heap.names) if found else {}
        for kept in found:
            kept.name = _name(heap, kept, paths.get(id(kept.owner), ""))
        return {kept.identity: kept for kept in found}

    def _changes(self, heap: Heap, place: Place) -> Iterator[_Kept]:
        """What is state in a place: nothing, all of it, or some entries."""
        owner, key = _real(heap.owners[place[0]]), place[1]
        entries = [each for each in self._kept if each[:2] == (id(owner), key)]
        if not entries and place not in heap.inherited_reads:
            return
        first, last = heap.original(place), heap.peek(place)
        has_same_keys = type(first) is type(last) is Entries and _same(tuple(first), tuple(last))
        if has_same_keys and any(each.holds_parts_in_dicts for each in frameworks_of(self._model)):
            yield from (_Kept(owner, key, k) for k in first if not _same(first[k], last[k]))
        elif not _same(first, last):
            for each in entries:
                del self._kept[each]
                self._aliasing.forget(each)
            yield _Kept(owner, key)


def _unsettled(kept: _Kept) -> Unsupported:
    if _holds_huge_int(kept.form):
        cause, way_out = "it is an int that does not fit in 64 bits", "Use a float, or np.uint64."
    else:
        cause = "its type changes on every call"
        way_out = "Keep the same rank, dtype and nesting in it."
    return Unsupported(f"`{kept.name}` is kept between calls, and {cause}", way_out)


def _holds_huge_int(form: Form) -> bool:
    """In a loosened form, every other int has a slot."""
    is_huge = isinstance(form, Fixed) and type(form.value) is int
    return is_huge or any(map(_holds_huge_int, form.children))


def _same(a: PyValue, b: PyValue) -> bool:
    if type(a) is type(b) is Entries:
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
        if other is not written and np.shares_memory(_memory(other), _memory(written)):
            raise Unsupported(
                "an array of the model is changed in place, and shares memory with another",
                "Give each its own copy.",
            )


def _memory(array: Array) -> np.ndarray | None:
    """The real object's. Its value in the graph will not do: equal constants share theirs."""
    framework = framework_of(type(array.origin))
    return framework.to_array(array.origin) if framework else np.asarray(array.origin)


def _with_true_lengths(form: Form, row: list[Value]) -> list[Value]:
    """A list's length comes from its sequence, which a user may have set."""
    if isinstance(form, Many) and len(row) > 1:
        return [*row[:-1], as_tensor(TensorList.of_value(row[0]).length).value]
    return row


def _initial(start: slots.Filling, of: Type) -> np.ndarray | list[np.ndarray]:
    if not of.sequence:
        return _initial_array(start, of)
    if not isinstance(start, Value):
        return []
    if (node := start.made_by("SequenceConstruct")) is None:
        raise Unsupported("state that starts as nested lists of different lengths", "Use arrays.")
    return [_initial_array(each, each.type) for each in node.inputs]


def _initial_array(start: slots.Filling, of: Type) -> np.ndarray:
    if isinstance(start, Value) and start.stored is not None:
        return start.stored
    if not isinstance(start, Value) or start.made_by("ConstantOfShape"):
        shape = start.shape if isinstance(start, Value) else of.shape
        return np.zeros([dim if isinstance(dim, int) else 0 for dim in shape], of.dtype)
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
        shapes = [f"{name}.shapes" for slot in form.element.slots if slot.is_ragged]
        return [*_labels(form.element, name), *shapes, f"{name}.length"]
    if isinstance(form, forms.Instance) and form.sites:
        return [*_labels(dataclasses.replace(form, sites=frozenset()), name), f"{name}.identity"]
    keys = getattr(form, "keys", None) or range(len(form.children))
    parts = [
        (name if key is CONTENTS else f"{name}/{key}", p) for key, p in zip(keys, form.children)
    ]
    return (
        [label for path, part in parts for label in _labels(part, path)]
        if parts
        else [name] * len(form.slots)
    )


def _name(heap: Heap, kept: _Kept, path: str) -> str:
    """`path` is that of the owner."""
    if kept.entry is not UNSET:
        start = kept.part_of(heap.original(kept.place(heap)))
        is_buffer = isinstance(start, Array) and start.tensor.value.weights is None
        whole = path or "/state"
        return is_buffer and heap.names.get(id(start.origin)) or _joined(whole, kept.entry)
    if kept.key is CONTENTS or isinstance(kept.owner, types.CellType):
        return path or "/state"
    return _joined(path, kept.key)


def _joined(path: str, key: Hashable) -> str:
    """A framework whose paths do not start with a slash separates their parts by dots."""
    return f"{path}{'.' if path[:1].strip('/') else '/'}{key}"


def _paths(model: PyValue, names: dict[int, str]) -> dict[int, str]:
    """A path for each object that the model's attributes and closure lead to."""
    paths: dict[int, str] = {}
    waiting = collections.deque([(getattr(model, "__self__", model), "")])
    while waiting and len(paths) < _MOST_SEARCHED:
        item, path = waiting.popleft()
        if id(item) in paths or isinstance(item, type | types.ModuleType | str | int | float):
            continue
        path = paths[id(item)] = names.get(id(item), path).rstrip("/")
        parts: Iterable[tuple[Hashable, PyValue]]
        if isinstance(item, types.FunctionType):
            parts = zip(item.__code__.co_freevars, item.__closure__ or ())
        elif isinstance(item, list | tuple):
            parts = enumerate(item)
        else:
            parts = (item if isinstance(item, dict) else getattr(item, "__dict__", {})).items()
        waiting += [(part, _joined(path, key)) for key, part in parts]
    return paths
