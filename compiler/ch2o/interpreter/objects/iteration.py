"""Iterators and generators.

A generator is not suspended. It is run once, with its consumer's body in the place of each `yield`.
Other iterables are indexed, so that a loop over them has a trip count. A loop claims its iterator;
if the iterator turns out to be used again, evaluation restarts with it shared, and then it is
advanced one item at a time.
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from ch2o.errors import Unsupported
from ch2o.interpreter.joins import loops
from ch2o.interpreter.objects import attributes, lists, prelude
from ch2o.interpreter.state.heap import CONTENTS, Changes
from ch2o.interpreter.state.signals import Raised, Restart
from ch2o.interpreter.state.values import (
    UNKNOWN,
    UNSET,
    Array,
    Choice,
    Flag,
    Items,
    Marker,
    Record,
    Series,
    from_tensor,
    identical,
    narrow,
    type_of,
)
from ch2o.tensor import Int, ops

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_CLAIMED = Marker("claimed")
_END = Marker("end")


@dataclasses.dataclass
class Indexed:
    """`count` may be None for no end. With `unrolls`, the items differ in more than value."""

    count: Callable[[], Int | None]
    at: Callable[[Int], Any]
    unrolls: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Stream(Record):
    """An iterable that can be indexed: `opener(vm, *operands)` gives an `Indexed`."""

    opener: Callable[..., Indexed]
    operands: tuple[Any, ...]
    start: Int = 0

    def open(self, vm: Interpreter) -> Indexed:
        whole = self.opener(vm, *self.operands)
        if identical(self.start, 0):
            return whole

        def count() -> Int | None:
            total = whole.count()
            return None if total is None else from_tensor(ops.maximum(total - self.start, 0))

        return Indexed(count, lambda i: whole.at(from_tensor(i + self.start)), whole.unrolls)


class Cursor:
    """An iterator. The heap holds its `stream`, `position` and the `site` that made it."""


class Generator:
    """The heap holds its `run`, `operands`, `position` and `site`."""


class _Site:
    def __init__(self, key: Any) -> None:
        self.key = key


def _make(vm: Interpreter, cls: type, site: Hashable, **fields: Any) -> Any:
    made = vm.heap.new(cls)
    fields |= {"position": 0, "site": vm.sites.setdefault(site, _Site(site))}
    for name, value in fields.items():
        vm.heap.put((id(made), name), value)
    return made


def cursor(vm: Interpreter, opener: Callable[..., Indexed], *operands: Any) -> Cursor:
    return _make(vm, Cursor, (vm.site(), opener), stream=Stream(opener, operands))


def generator(vm: Interpreter, run: Callable[..., Any], *operands: Any) -> Any:
    """`run(vm, on_yield, *operands)` runs it."""
    site = vm.site()
    made = _make(vm, Generator, site, run=run, operands=operands)
    if is_shared(vm, made):
        return _make(vm, Cursor, site, stream=stream_of(vm, made))
    return made


def is_shared(vm: Interpreter, iterator: Any) -> bool:
    return (
        isinstance(iterator, Cursor | Generator)
        and vm.decide(vm.heap.read(iterator, "site")).key in vm.plan.shared_iterators
    )


def _position(vm: Interpreter, iterator: Any) -> Int:
    position = narrow(vm.heap.read(iterator, "position"))
    if position is _CLAIMED or isinstance(position, Choice):
        if is_shared(vm, iterator):
            raise Unsupported("this iterator is already in use", "Make a list of it first.")
        vm.plan.shared_iterators.add(vm.decide(vm.heap.read(iterator, "site")).key)
        raise Restart
    return position


def _claim(vm: Interpreter, iterator: Any) -> Int:
    position = _position(vm, iterator)
    vm.heap.write(iterator, "position", _CLAIMED)
    return position


def iterator_of(vm: Interpreter, iterable: Any) -> Any:
    """What `iter` gives. For a choice of tensors, the choice is left to each item."""
    iterable = narrow(iterable)
    if isinstance(iterable, Choice) and all(isinstance(o, Array) for _, o in iterable.options):
        return cursor(vm, by_index, iterable)
    iterable = vm.decide(iterable)
    if isinstance(iterable, Cursor | Generator):
        return iterable
    cls = type_of(iterable)
    if isinstance(iterable, Array):
        return cursor(vm, by_index, iterable)
    if attributes.class_member(vm, iterable, "__iter__") is not UNSET:
        return vm.special("__iter__", iterable)
    if hasattr(cls, "__getitem__") and hasattr(cls, "__len__"):
        return cursor(vm, by_index, iterable)
    raise TypeError(f"{cls.__name__!r} object is not iterable")


def by_index(vm: Interpreter, sequence: Any) -> Indexed:
    def count() -> Int:
        length = vm.call(len, [sequence])
        return 1 if length is UNKNOWN else length

    return Indexed(count, lambda i: vm.special("__getitem__", sequence, i))


def over_items(vm: Interpreter, container: Any) -> Indexed:
    """A list or tuple, which a loop over it may change."""

    def count() -> Int:
        length = vm.attempt(lambda: lists.length(lists.run_of(vm, container)))
        return 1 if length is UNKNOWN else length

    def at(i: Int) -> Any:
        return vm.attempt(
            lambda: lists.item(vm, lists.run_of(vm, container), i, vm.decide(container))
        )

    return Indexed(count, at, not isinstance(lists.run_of(vm, container), Series))


def stream_of(vm: Interpreter, iterator: Any) -> Stream:
    """Claim an iterator. A generator is run now, which must make no difference."""
    iterator = vm.decide(iterator)
    if isinstance(iterator, Cursor):
        stream, position = vm.decide(vm.heap.read(iterator, "stream")), _claim(vm, iterator)
        return dataclasses.replace(stream, start=from_tensor(stream.start + position))
    heap, since, items = vm.heap, vm.heap.now, vm.heap.new_list()
    heap.begin()
    try:
        with heap.watching() as reads:
            _consume(vm, iterator, lambda item: append(vm, items, item))
    finally:
        changes = heap.rollback()
        heap.apply(changes)

    def lasts(place: Any) -> bool:
        return heap.age_of(place[0]) < since and place[1] != "position"

    if any(map(lasts, changes)):
        raise Unsupported(
            "this generator changes variables, and is advanced step by step or beside another",
            "Make a list of it first, or give it a `for` loop of its own.",
        )
    watched = _Watched({place: value for place, value in reads.items() if lasts(place)})
    return Stream(_over_watched, (items, watched))


@dataclasses.dataclass(frozen=True, eq=False)
class _Watched:
    reads: Changes


def _over_watched(vm: Interpreter, items: Any, watched: _Watched) -> Indexed:
    def check(result: Any) -> Any:
        if not all(identical(vm.heap.peek(place), seen) for place, seen in watched.reads.items()):
            raise Unsupported(
                "something that this generator reads is changed while it is suspended",
                "Make a list of it first, or give it a `for` loop of its own.",
            )
        return result

    plain = over_items(vm, items)
    return Indexed(plain.count, lambda i: check(plain.at(i)), plain.unrolls)


def append(vm: Interpreter, items: list[Any], item: Any) -> bool:
    def write() -> None:
        vm.heap.write(items, CONTENTS, lists.extended(lists.run_of(vm, items), (item,)))

    vm.attempt(write)
    return False


def for_each(vm: Interpreter, iterable: Any, body: Callable[[Any], Flag]) -> None:
    iterator = vm.attempt(lambda: iterator_of(vm, iterable))
    if iterator is UNKNOWN:
        body(UNKNOWN)
    else:
        vm.attempt(lambda: _consume(vm, vm.decide(iterator), body))


def _consume(vm: Interpreter, iterator: Any, body: Callable[[Any], Flag]) -> None:
    if isinstance(iterator, Generator):
        _push(vm, iterator, body)
    elif not isinstance(iterator, Cursor):
        if not isinstance(getattr(type(iterator), "__next__", None), types.FunctionType):
            raise _foreign(iterator)
        for_each(vm, vm.call(prelude.pull, [iterator]), body)
    elif is_shared(vm, iterator):
        for_each(vm, vm.call(prelude.drain, [iterator, _END]), body)
    else:
        items = stream_of(vm, iterator).open(vm)
        loops.repeat(
            vm, loops.Repetition(lambda i: body(items.at(i)), items.count, True, items.unrolls)
        )


def _foreign(iterator: Any) -> Unsupported:
    return Unsupported(
        f"a {type_of(iterator).__name__} that was made before the call cannot be advanced",
        "Keep a list and a position instead.",
    )


def run_generator(vm: Interpreter, made: Generator, on_yield: Callable[[Any], Flag]) -> Any:
    run, operands = (vm.decide(vm.heap.read(made, name)) for name in ("run", "operands"))
    _claim(vm, made)
    return run(vm, on_yield, *operands)


def _push(vm: Interpreter, made: Generator, body: Callable[[Any], Flag]) -> Any:
    def on_yield(item: Any) -> Flag:
        try:
            return body(item)
        except Raised as raised:
            raised.bypasses.append(made)
            raise

    try:
        return run_generator(vm, made, on_yield)
    except Raised as raised:
        if made in raised.bypasses:
            raised.bypasses.remove(made)
        raise


def advance(vm: Interpreter, iterator: Any, default: Any = UNSET) -> Any:
    """What `next` gives."""
    iterator = vm.decide(iterator)
    if isinstance(iterator, Generator):
        return vm.call(prelude.first, [iterator] if default is UNSET else [iterator, default])
    if not isinstance(iterator, Cursor):
        if not isinstance(getattr(type(iterator), "__next__", None), types.FunctionType):
            raise _foreign(iterator)
        return advance(vm, vm.call(prelude.pull, [iterator]), default)
    position = _position(vm, iterator)
    items = vm.decide(vm.heap.read(iterator, "stream")).open(vm)

    def take() -> Any:
        vm.heap.write(iterator, "position", from_tensor(position + 1))
        return items.at(position)

    def end() -> Any:
        return vm.present(default, StopIteration)

    count = items.count()
    return vm.branch(count is None or from_tensor(position < count), take, end)


def collect(vm: Interpreter, iterable: Any) -> Any:
    """The items, as the contents of a list. They may be a choice."""
    given = narrow(iterable)
    if type(given) in (tuple, list, Series, Items):
        return vm.attempt(lambda: lists.retyped(lists.run_of(vm, given), Items))
    items = vm.heap.new_list()
    for_each(vm, iterable, lambda item: append(vm, items, item))
    return UNKNOWN if given is UNKNOWN else vm.heap.read(items, CONTENTS)
