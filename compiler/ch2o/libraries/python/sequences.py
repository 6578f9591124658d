"""Lists, tuples and deques."""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator
from typing import TYPE_CHECKING

from ch2o.interpreter.joins import loops, sparse
from ch2o.interpreter.objects import iteration, lists, native_calls, operators, sameness
from ch2o.interpreter.objects.lists import run_of
from ch2o.interpreter.registry import Member, intrinsic, member, replacement
from ch2o.interpreter.state import budget
from ch2o.interpreter.state.heap import CONTENTS
from ch2o.interpreter.state.values import (
    ATOMS,
    Array,
    Choice,
    Flag,
    Items,
    Label,
    Series,
    from_tensor,
    narrow,
    retuple,
    type_of,
)
from ch2o.libraries.python import tables
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Tensor, ops

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

deque = collections.deque
_MOST_TRIMMED = 2


def _of_all(*names: str) -> list[Member]:
    return [
        member(cls, name) for cls in (list, tuple, deque) for name in names if hasattr(cls, name)
    ]


def _of_mutable(*names: str) -> list[Member]:
    return [each for each in _of_all(*names) if each.owner is not tuple]


def _like(vm: Interpreter, model: PyValue, run: PyValue) -> PyValue:
    """A new list or tuple, whichever `model` is."""
    if issubclass(type_of(model), tuple):
        return lists.retyped(run, tuple)
    return vm.heap.new(list, lists.retyped(run, Items))


def _store(vm: Interpreter, items: PyValue, run: PyValue) -> None:
    vm.heap.write(vm.decide(items), CONTENTS, lists.retyped(run, Items))


@intrinsic(list)
def make_list(vm: Interpreter, iterable: PyValue = ()) -> PyValue:
    return vm.heap.new(list, iteration.collect(vm, iterable))


@intrinsic(tuple)
def make_tuple(vm: Interpreter, iterable: PyValue = ()) -> PyValue:
    run = iteration.collect(vm, iterable)
    return vm.attempt(lambda: lists.retyped(vm.decide(run), tuple))


@intrinsic(member(tuple, "__new__"), tuple.__new__)
def new_tuple(vm: Interpreter, cls: PyValue, iterable: PyValue = ()) -> PyValue:
    run = iteration.collect(vm, iterable)
    return vm.attempt(lambda: retuple(cls, lists.static_items(vm, vm.decide(run))))


@intrinsic(member(list, "__new__"), member(deque, "__new__"))
def new_list(vm: Interpreter, cls: PyValue, *args: PyValue, **keywords: PyValue) -> PyValue:
    return vm.heap.new(cls, Items())


@intrinsic(member(list, "__init__"))
def initialise(vm: Interpreter, items: PyValue, iterable: PyValue = ()) -> None:
    vm.heap.write(items, CONTENTS, iteration.collect(vm, iterable))


@intrinsic(*_of_all("__len__"))
def length(vm: Interpreter, items: PyValue) -> PyValue:
    if held := sparse.contents(vm, items):
        absent = [sparse.is_absent(vm, item) for item in held.items]
        return vm.binary("sub", len(absent), vm.call(sum, [tuple(absent)]))
    return lists.length(run_of(vm, items))


@intrinsic(member(deque, "__iter__"))
def iterate_deque(vm: Interpreter, items: PyValue) -> PyValue:
    return iteration.cursor(vm, _over_deque, items, length(vm, items))


def _over_deque(vm: Interpreter, items: PyValue, count: Int) -> iteration.Indexed:
    def check() -> None:
        changed = vm.binary("ne", vm.call(len, [items]), count)
        vm.fail_if(changed, RuntimeError("deque mutated during iteration"))

    fixed = dataclasses.replace(iteration.over_items(vm, items), count=lambda: count)
    return iteration.checked(fixed, check)


@intrinsic(member(list, "__iter__"), member(tuple, "__iter__"))
def iterate(vm: Interpreter, items: PyValue) -> PyValue:
    if vm.plan.tracked and isinstance(run := narrow(items), Series):
        items = _like(vm, [], run)  # in the heap, it follows changes to its items
    return iteration.cursor(vm, iteration.over_items, items)


def _static_slice(vm: Interpreter, index: slice) -> slice | None:
    parts = [vm.decide(part) for part in (index.start, index.stop, index.step)]
    bounds = [None if part is None else lists.as_index(vm, part) for part in parts]
    return None if any(isinstance(bound, Tensor) for bound in bounds) else slice(*bounds)


@intrinsic(*_of_all("__getitem__"))
def get_item(vm: Interpreter, items: PyValue, index: PyValue) -> PyValue:
    items, run, index = vm.decide(items), run_of(vm, items), vm.decide(index)
    if not isinstance(index, slice):
        return lists.item(vm, run, lists.as_index(vm, index), items)
    fixed = _static_slice(vm, index)
    if fixed == slice(None) or (fixed is not None and not isinstance(run, Series)):
        return _like(vm, items, run if isinstance(run, Series) else tuple(run)[fixed])
    if fixed is not None and _only_trims(fixed):
        picked = vm.call(_trim, [_like(vm, [], run), fixed.start or 0, -(fixed.stop or 0)])
    else:
        picked = vm.call(_pick, [items, index])
    return vm.call(tuple, [picked]) if issubclass(type_of(items), tuple) else picked


def _only_trims(index: slice) -> bool:
    start, stop = index.start or 0, -1 if index.stop is None else index.stop
    return index.step in (None, 1) and 0 <= start <= _MOST_TRIMMED and -_MOST_TRIMMED <= stop < 0


def _trim(items: list[PyValue], first: int, last: int) -> list[PyValue]:
    """Cheaper than picking the others, which copies the new list for each one."""
    for position in [0] * first + [-1] * last:
        if items:
            items.pop(position)
    return items


def _pick(items: PyValue, index: slice) -> list[PyValue]:
    return [items[i] for i in range(*index.indices(len(items)))]


@intrinsic(*_of_mutable("__setitem__"))
def set_item(vm: Interpreter, items: PyValue, index: PyValue, new: PyValue) -> None:
    run, index = run_of(vm, items), vm.decide(index)
    if not isinstance(index, slice):
        if not lists.is_at(vm, vm.decide(items), index := lists.as_index(vm, index), new):
            _store(vm, items, lists.replaced(vm, run, index, new))
        return
    fixed, given = _static_slice(vm, index), iteration.collect(vm, new)
    run = narrow(vm.heap.read(vm.decide(items), CONTENTS))  # a generator may have changed it
    if fixed is not None and type(run) is type(given) is Items:
        edited = list(run)
        native_calls.run(operator.setitem, edited, fixed, given)
        return _store(vm, items, edited)
    result = vm.call(_splice, [items, index, vm.heap.new(list, given)])
    vm.heap.write(vm.decide(items), CONTENTS, iteration.collect(vm, result))


def _splice(items: list[PyValue], index: slice, new: list[PyValue]) -> list[PyValue]:
    start, stop, step = index.indices(len(items))
    if step == 1:
        return items[:start] + new + items[max(start, stop) :]
    edited = items[:]
    for i, item in zip(range(start, stop, step), new, strict=True):
        edited[i] = item
    return edited


@replacement(*_of_mutable("__delitem__"))
def delete_item(items: list[PyValue], index: PyValue) -> None:
    if not isinstance(index, slice):
        _remove_at(items, index)
    elif index.step is None:
        items[index] = []
    else:
        dropped = range(*index.indices(len(items)))
        items[:] = [item for i, item in enumerate(items) if i not in dropped]


def _remove_at(items: PyValue, index: int = -1) -> PyValue:
    return items.pop(index)


@intrinsic(_remove_at, *_of_mutable("pop"))
def pop(vm: Interpreter, items: PyValue, index: PyValue = -1) -> PyValue:
    run, index = run_of(vm, items), lists.as_index(vm, index)
    _store(
        vm, items, lists.without(vm, run, index, IndexError("pop from an empty list, or past it"))
    )
    return lists.item(vm, run, index)


def _push(items: PyValue, item: PyValue) -> None:
    items.append(item)


@intrinsic(_push, member(list, "append"))
def append(vm: Interpreter, items: PyValue, item: PyValue) -> None:
    iteration.append(vm, vm.decide(items), item)


def _insert(items: PyValue, index: int, item: PyValue) -> None:
    items.insert(index, item)


@intrinsic(_insert, member(list, "insert"))
def insert(vm: Interpreter, items: PyValue, index: PyValue, item: PyValue) -> None:
    run, index = run_of(vm, items), lists.as_index(vm, index)
    count = lists.length(run)
    place = ops.where(index < 0, ops.maximum(count + index, 0), ops.minimum(index, count))
    _store(vm, items, lists.inserted(vm, run, from_tensor(place), item))


def _is_at_hand(iterable: PyValue) -> bool:
    """Whether its items exist already, so that taking them runs no code."""
    iterable = narrow(iterable)
    if isinstance(iterable, Choice):
        return any(_is_at_hand(option) for _, option in iterable.options)
    return issubclass(type_of(iterable), list | tuple)


@intrinsic(member(list, "extend"))
def extend(vm: Interpreter, items: PyValue, iterable: PyValue) -> None:
    items = vm.decide(items)
    is_sparse = any(sparse.contents(vm, each) for each in (items, narrow(iterable)))
    if is_sparse or not _is_at_hand(iterable):  # it may look at the list as it grows
        return vm.for_each(iterable, lambda item: iteration.append(vm, items, item))
    more = iteration.collect(vm, iterable)

    def joined() -> PyValue:
        run, new = run_of(vm, items), vm.decide(more)
        if isinstance(new, Items):
            return lists.extended(run, new)
        if isinstance(run, Items) and not run:
            return new
        longer = vm.heap.new(list, run)
        vm.for_each(lists.retyped(new, tuple), lambda item: iteration.append(vm, longer, item))
        return vm.heap.read(longer, CONTENTS)

    # One write, outside any branch or loop, can follow `items` back into a list that holds it.
    if type(more) is Items:
        vm.attempt(lambda: vm.heap.write(items, CONTENTS, joined()))
    else:
        vm.heap.write(items, CONTENTS, vm.attempt(joined))


@intrinsic(*_of_mutable("clear"))
def clear(vm: Interpreter, items: PyValue) -> None:
    _store(vm, items, ())


@intrinsic(member(list, "copy"))
def copy(vm: Interpreter, items: PyValue) -> PyValue:
    return _like(vm, [], run_of(vm, items))


@intrinsic(member(list, "__add__"), member(tuple, "__add__"))
def concatenate(vm: Interpreter, items: PyValue, other: PyValue) -> PyValue:
    base = tuple if issubclass(type_of(items := vm.decide(items)), tuple) else list
    if not issubclass(type_of(vm.decide(other)), base):
        return NotImplemented
    result = copy(vm, items)
    extend(vm, result, other)
    return result if base is list else make_tuple(vm, result)


@replacement(*_of_mutable("__iadd__"))
def extend_in_place(items: list[PyValue], other: PyValue) -> PyValue:
    if isinstance(other, np.ndarray):
        return NotImplemented
    items.extend(other)
    return items


@intrinsic(*(member(cls, name) for cls in (list, tuple) for name in ("__mul__", "__rmul__")))
def repeat(vm: Interpreter, items: PyValue, times: PyValue) -> PyValue:
    items, run, times = vm.decide(items), run_of(vm, items), vm.decide(times)
    if type_of(times) is np.ndarray or not hasattr(type_of(times), "__index__"):
        return NotImplemented
    if isinstance(times := lists.as_index(vm, times), int) and not isinstance(run, Series):
        budget.check_items(len(run) * times)
        return _like(vm, items, tuple(run) * times)
    return vm.call(
        tuple if issubclass(type_of(items), tuple) else list, [vm.call(_repeated, [items, times])]
    )


def _repeated(items: PyValue, times: int) -> list[PyValue]:
    return [item for _ in range(times) for item in items]


@replacement(member(list, "__imul__"))
def repeat_in_place(items: list[PyValue], times: int) -> list[PyValue]:
    items[:] = items * times
    return items


@replacement(member(list, "reverse"))
def reverse(items: list[PyValue]) -> None:
    items[:] = items[::-1]


@replacement(member(list, "sort"))
def sort(items: list[PyValue], *, key: PyValue = None, reverse: bool = False) -> None:
    items[:] = sorted(items, key=key, reverse=reverse)


@replacement(*_of_all("index"))
def index_of(items: PyValue, value: PyValue, start: int = 0, stop: int | None = None) -> int:
    for i in range(*slice(start, stop).indices(len(items))):
        if _matches(items[i], value):
            return i
    raise ValueError("the value is not in the list")


@replacement(*_of_all("count"))
def count(items: PyValue, value: PyValue) -> int:
    return sum([_matches(item, value) for item in items])


@replacement(*_of_mutable("remove"))
def remove(items: list[PyValue], value: PyValue) -> None:
    del items[items.index(value)]


def _matches(a: PyValue, b: PyValue) -> bool:
    return a is b or a == b


@intrinsic(_matches)
def matches(vm: Interpreter, a: PyValue, b: PyValue) -> Flag:
    """Equality as containers test it."""
    if a is b:
        return True

    def equal() -> Flag:
        return vm.truth(vm.binary("eq", a, b))

    if not any(_is_vague(vm, x, y) for x in _options(a) for y in _options(b)):
        return equal()
    return loops.as_flag(vm.branch(vm.truth(operators.is_same(vm, a, b)), lambda: True, equal))


def _options(value: PyValue) -> list[PyValue]:
    value = narrow(value)
    return [option for _, option in value.options] if isinstance(value, Choice) else [value]


def _is_vague(vm: Interpreter, a: PyValue, b: PyValue) -> bool:
    """Whether they may be one array, which matches itself although `==` has no truth."""
    are_arrays = isinstance(a, Array) and isinstance(b, Array)
    return are_arrays and any(n != 1 for n in a.tensor.dims) and sameness.may_be_one(vm.heap, a, b)


def _search(items: PyValue, value: PyValue) -> bool:
    for item in items:
        if _matches(item, value):
            return True
    return False


def _is_simple(*values: PyValue) -> bool:
    """Whether comparing them cannot fail or have effects, so that it need not stop early."""
    return all(isinstance(value, (Tensor, Label, *ATOMS)) for value in values)


@intrinsic(*_of_all("__contains__"))
def contains(vm: Interpreter, items: PyValue, value: PyValue) -> PyValue:
    run = sparse.contents(vm, items) or run_of(vm, items)
    if isinstance(run, Series | sparse.Sparse) or not _is_simple(value, *run):
        return vm.call(_search, [items, value])
    if (found := tables.contains(run, value)) is not None:
        return found
    misses = (loops.negate(matches(vm, item, value)) for item in run)
    return loops.negate(loops.every(misses))


def _ordered(compare: PyValue, a: PyValue, b: PyValue) -> PyValue:
    if compare is operator.eq and len(a) != len(b):
        return False
    for x, y in zip(a, b):
        if not _matches(x, y):
            return False if compare is operator.eq else compare(x, y)
    return compare(len(a), len(b))


def _compare(name: str, vm: Interpreter, a: PyValue, b: PyValue) -> PyValue:
    base = next(cls for cls in (tuple, list, deque) if issubclass(type_of(vm.decide(a)), cls))
    if not issubclass(type_of(vm.decide(b)), base):
        return NotImplemented
    if name == "ne":
        return operators.negation(vm, _compare("eq", vm, a, b))
    left, right = run_of(vm, a), run_of(vm, b)
    if (
        name == "eq"
        and isinstance(left, tuple)
        and isinstance(right, tuple)
        and _is_simple(*left, *right)
    ):
        pairs = (matches(vm, *pair) for pair in zip(left, right))
        return len(left) == len(right) and loops.every(pairs)
    return vm.call(_ordered, [getattr(operator, name), a, b])


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    intrinsic(*_of_all(f"__{_name}__"))(functools.partial(_compare, _name))


@intrinsic(member(deque, "__init__"))
def initialise_deque(
    vm: Interpreter, items: PyValue, iterable: PyValue = (), maxlen: PyValue = None
) -> None:
    vm.heap.write(items, "maxlen", maxlen)
    vm.call_method(items, "extend", iterable)


@replacement(member(deque, "append"))
def append_right(items: PyValue, item: PyValue) -> None:
    _push(items, item)
    if items.maxlen is not None and len(items) > items.maxlen:
        _remove_at(items, 0)


@replacement(member(deque, "appendleft"))
def append_left(items: PyValue, item: PyValue) -> None:
    _insert(items, 0, item)
    if items.maxlen is not None and len(items) > items.maxlen:
        _remove_at(items, -1)


@replacement(member(deque, "extend"))
def extend_right(items: PyValue, iterable: PyValue) -> None:
    for item in list(iterable) if isinstance(iterable, deque) else iterable:
        items.append(item)


@replacement(member(deque, "extendleft"))
def extend_left(items: PyValue, iterable: PyValue) -> None:
    for item in list(iterable) if isinstance(iterable, deque) else iterable:
        items.appendleft(item)


@replacement(member(deque, "insert"))
def insert_in_deque(items: PyValue, index: int, item: PyValue) -> None:
    if len(items) == items.maxlen:
        raise IndexError("deque already at its maximum size")
    _insert(items, index, item)


@replacement(member(deque, "rotate"))
def rotate(items: PyValue, n: int = 1) -> None:
    for _ in range(n % max(len(items), 1)):
        _insert(items, 0, _remove_at(items))


@replacement(member(deque, "reverse"))
def reverse_deque(items: PyValue) -> None:
    for i in range(len(items) - 1):
        _insert(items, i, _remove_at(items))


@replacement(member(deque, "copy"), member(deque, "__copy__"))
def copy_deque(items: PyValue) -> PyValue:
    return type(items)(items) if items.maxlen is None else type(items)(items, items.maxlen)


@replacement(member(deque, "popleft"))
def pop_left(items: PyValue) -> PyValue:
    return _remove_at(items, 0)
