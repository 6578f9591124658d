"""Iterators and generators, each consumed in the cheapest way that gives Python's answer.

    for row in matrix: ...           indexed: the loop has a trip count, and takes `matrix[i]`
    for y in scaled(xs): ...         pushed: the generator runs once, with the body at each `yield`
    first, second = next(g), next(g) stepped: each `next` resumes from a state in the heap

Indexing and pushing *claim* the iterator, as they do not record how far it got. If a claimed
iterator is used again, evaluation restarts with the site that made it marked as *shared*, and the
iterators of a shared site are only ever stepped.
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NoReturn, TypeVar

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.interpreter.joins import loops, packing, sparse
from ch2o.interpreter.objects import attributes, labels, lists, prelude, references, subscripting
from ch2o.interpreter.state.frames import STOPPED, Frame, names_of
from ch2o.interpreter.state.heap import CONTENTS, Key, refuse
from ch2o.interpreter.state.signals import Raised, Restart
from ch2o.interpreter.state.values import (
    NUMBERS,
    UNKNOWN,
    UNSET,
    Array,
    Choice,
    Closure,
    Entries,
    Flag,
    Items,
    Marker,
    Poison,
    Record,
    Series,
    from_tensor,
    identical,
    narrow,
    type_of,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Tensor, ops, static

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

END = Marker("end")  # in place of an item, and the state of a generator that has finished
CLAIMED = Marker("claimed")
_SPENT = 2**40  # a position past any end: an exhausted iterator stays so, even if its list grows
OWED = Key("owed", 0)  # of the outermost frame: how many generators have a clean-up pending
_RUNNING = Key("running", False)  # of a generator
WRITTEN = (types.FunctionType, Closure)  # methods that are compiled from source

Consumer = Callable[[PyValue], Flag]  # takes an item, and tells whether to stop


@dataclasses.dataclass
class Indexed:
    """Items by position. `count` may be None for no end."""

    count: Callable[[], Int | None]
    at: Callable[[Int], PyValue]
    unrolls: bool = False  # the items differ in more than value, so positions must be static
    end: Callable[[], object] | None = None  # what happens on asking for one item too many


@dataclasses.dataclass(frozen=True, eq=False)
class Stream(Record):
    """An iterable that can be indexed: `opener(vm, *operands)` gives an `Indexed`."""

    opener: Callable[..., Indexed]
    operands: tuple[PyValue, ...]
    start: Int = 0

    def open(self, vm: Interpreter) -> Indexed:
        whole = self.opener(vm, *self.operands)
        if identical(self.start, 0):
            return whole

        def count() -> Int | None:
            total = whole.count()
            return None if total is None else from_tensor(ops.maximum(total - self.start, 0))

        return dataclasses.replace(
            whole, count=count, at=lambda i: whole.at(from_tensor(i + self.start))
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Unstarted(Record):
    """The state of a new generator."""

    node: gast.AST
    run: Callable[..., PyValue]  # `run(vm, consumer, *operands)` pushes it
    pause: Callable[..., Paused]  # `pause(vm, *operands)` readies it for stepping
    operands: tuple[PyValue, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Paused(Record):
    """The state of a generator between two steps."""

    resume: Callable[[Interpreter, Generator, Paused, bool], PyValue]  # the flag closes it
    rest: gast.Module  # the code that is left to run
    shared: Frame  # holds the variables that closures see
    variables: Entries  # the others


@dataclasses.dataclass(frozen=True, eq=False)
class Stepwise(Record):
    """An iterator that a loop must step, because it is kept for later."""

    iterator: PyValue


class Cursor(packing.Unique):
    """An iterator. The heap holds its `stream`, `position` and the `site` that made it."""


class Generator(packing.Unique):
    """The heap holds its `state`, `site`, and a `position` that only tells if it is claimed."""


@dataclasses.dataclass(frozen=True, eq=False)
class Site:
    """Wraps a key, so that joins do not take it for one of the model's tuples."""

    key: Hashable


_Made = TypeVar("_Made", Cursor, Generator)


def _make(vm: Interpreter, cls: type[_Made], site: Hashable, **fields: PyValue) -> _Made:
    made: _Made = vm.heap.new(cls)
    fields |= {"position": 0, "site": vm.sites.setdefault(site, Site(site))}
    for name, value in fields.items():
        vm.heap.put((id(made), name), value)
    return made


def cursor(vm: Interpreter, opener: Callable[..., Indexed], *operands: PyValue) -> Cursor:
    return _make(vm, Cursor, (vm.site(), opener), stream=Stream(opener, operands))


def generator(vm: Interpreter, state: Unstarted) -> Generator:
    made = _make(
        vm,
        Generator,
        (vm.site(), state.node),
        state=state,
        owes=False,
        lent=False,
        returns=names_of(state.node).returns,
    )
    if is_shared(vm, made):
        _owe(vm, made, state)
    return made


def site_of(vm: Interpreter, iterator: Cursor | Generator) -> Site:
    site: Site = vm.decide(vm.heap.read(iterator, "site"))
    return site


def is_shared(vm: Interpreter, iterator: Cursor | Generator) -> bool:
    return site_of(vm, iterator).key in vm.plan.shared_iterators


def share(vm: Interpreter, site: Site) -> NoReturn:
    """Start again, and step the iterators of a site."""
    if site.key in vm.plan.shared_iterators:
        raise Unsupported("this iterator is already in use", "Make a list of it first.")
    vm.plan.shared_iterators.add(site.key)
    raise Restart("an iterator is to be advanced one item at a time")


def can_claim(vm: Interpreter, iterator: PyValue) -> bool:
    if not isinstance(iterator, Cursor | Generator) or is_shared(vm, iterator):
        return False
    if isinstance(iterator, Cursor):
        return True
    state = narrow(vm.heap.read(iterator, "state"))
    states = [option for _, option in state.options] if isinstance(state, Choice) else [state]
    return all(isinstance(each, Unstarted) for each in states)


def _position(vm: Interpreter, iterator: Cursor | Generator) -> Int:
    position = narrow(vm.heap.read(iterator, "position"))
    if position is CLAIMED or isinstance(position, Choice):
        share(vm, site_of(vm, iterator))
    unclaimed: Int = vm.decide(position)
    return unclaimed


def _claim(vm: Interpreter, iterator: Cursor | Generator) -> Int:
    position = _position(vm, iterator)
    vm.heap.write(iterator, "position", CLAIMED)
    return position


def stream_of(vm: Interpreter, iterator: Cursor) -> Stream:
    """Claim a cursor, and give the items that it has left."""
    stream: Stream = vm.decide(vm.heap.read(iterator, "stream"))
    return dataclasses.replace(stream, start=from_tensor(stream.start + _claim(vm, iterator)))


def iterator_of(vm: Interpreter, iterable: PyValue) -> PyValue:
    """What `iter` gives. For a choice of tensors, the choice is left to each item."""
    iterable = narrow(iterable)
    if isinstance(iterable, Choice) and all(isinstance(o, Array) for _, o in iterable.options):
        return cursor(vm, by_index, iterable)
    iterable = vm.decide(iterable)
    if isinstance(iterable, Cursor | Generator | Stepwise):
        return iterable
    if isinstance(iterable, Array):
        return cursor(vm, by_index, iterable)
    if attributes.class_member(vm, iterable, "__iter__") is not UNSET:
        return vm.special("__iter__", iterable)
    if isinstance(attributes.class_member(vm, iterable, "__getitem__"), WRITTEN):
        if not subscripting.ends_at_its_length(vm, iterable):
            return vm.call(prelude.subscripts, [iterable])
    elif not (hasattr(cls := type_of(iterable), "__getitem__") and hasattr(cls, "__len__")):
        raise TypeError(f"{cls.__name__!r} object is not iterable")
    return cursor(vm, by_index, iterable)


def by_index(vm: Interpreter, sequence: PyValue) -> Indexed:
    def count() -> Int:
        length = vm.call(len, [sequence])
        return 1 if length is UNKNOWN else length

    return Indexed(count, lambda i: vm.special("__getitem__", sequence, i))


def over_items(vm: Interpreter, container: PyValue) -> Indexed:
    """A list or tuple, which a loop over it may change."""

    def count() -> Int:
        length = vm.attempt(lambda: lists.length(lists.run_of(vm, container)))
        return 1 if length is UNKNOWN else length

    def at(i: Int) -> PyValue:
        if table:
            labels.roll_if_chosen(vm, table, i)
        return vm.attempt(
            lambda: lists.item(vm, lists.run_of(vm, container), i, vm.decide(container))
        )

    first = lists.run_of(vm, container)
    table = tuple(first) if labels.is_table(first) else ()
    return Indexed(count, at, not (isinstance(first, Series) or table in vm.plan.rolled_texts))


def checked(items: Indexed, check: Callable[[], object]) -> Indexed:
    """The same items, with a check each time that one is asked for."""

    def at(i: Int) -> PyValue:
        check()
        return items.at(i)

    return dataclasses.replace(items, at=at, end=check)


def append(vm: Interpreter, items: list[PyValue], item: PyValue) -> bool:
    def write() -> None:
        if held := sparse.contents(vm, items):
            return vm.heap.write(items, CONTENTS, sparse.Sparse(items=(*held.items, item)))
        vm.heap.write(items, CONTENTS, lists.extended(lists.run_of(vm, items), (item,)))

    vm.attempt(write)
    return False


def collect(vm: Interpreter, iterable: PyValue) -> PyValue:
    """The items, as the contents of a list. They may be a choice."""
    given = narrow(iterable)
    if type(given) in (tuple, list, Series, Items):
        return vm.attempt(lambda: lists.retyped(lists.run_of(vm, given), Items))
    items = vm.heap.new_list()
    for_each(vm, iterable, lambda item: append(vm, items, item))
    return UNKNOWN if given is UNKNOWN else vm.heap.read(items, CONTENTS)


def for_each(vm: Interpreter, iterable: PyValue, body: Consumer) -> None:
    iterator = vm.attempt(lambda: iterator_of(vm, iterable))
    if iterator is UNKNOWN:
        body(UNKNOWN)
    else:
        vm.attempt(lambda: _consume(vm, vm.decide(iterator), body))


def _consume(vm: Interpreter, iterator: PyValue, body: Consumer) -> None:
    if not can_claim(vm, iterator):
        _drain(vm, iterator.iterator if isinstance(iterator, Stepwise) else iterator, body)
    elif isinstance(iterator, Generator):
        _push(vm, iterator, body)
    else:
        stream = stream_of(vm, iterator)
        is_whole_list = stream.opener is over_items and identical(stream.start, 0)
        if is_whole_list and (held := sparse.contents(vm, stream.operands[0])):
            return _over_sparse(vm, stream.operands[0], held, body)
        _index(vm, stream.open(vm), body)


def _over_sparse(vm: Interpreter, owner: PyValue, held: sparse.Sparse, body: Consumer) -> None:
    def visit(item: PyValue) -> Flag:
        stop = vm.branch(sparse.is_absent(vm, item), lambda: False, lambda: body(narrow(item)))
        if sparse.contents(vm, owner) is not held:
            raise refuse(sparse.MISUSED)
        return loops.as_flag(stop)

    _index(vm, Indexed(lambda: len(held.items), lambda i: held.items[static(i)], True), visit)


def _index(vm: Interpreter, items: Indexed, body: Consumer) -> None:
    loop = vm.heap.born(object())

    def trip(i: Int) -> Flag:
        stop = body(items.at(i))
        if items.end and stop is not False:
            vm.heap.write(loop, STOPPED, stop)
        return stop

    loops.repeat(vm, loops.Repetition(trip, items.count, True, items.unrolls))
    if items.end:
        vm.branch(loops.as_flag(vm.heap.read(loop, STOPPED)), lambda: None, items.end)


def _drain(vm: Interpreter, iterator: PyValue, body: Consumer) -> None:
    stops: list[Flag] = []

    def take(item: PyValue) -> Flag:
        stops.append(body(item))
        return stops[-1]

    loops.repeat(vm, loops.Repetition(lambda i: step(vm, iterator, take, lambda: True)))
    if isinstance(iterator, Generator) and all(stop is False for stop in stops):
        _finish(vm, iterator)


def run_generator(vm: Interpreter, made: Generator, consumer: Consumer) -> PyValue:
    """Push a new generator."""
    state = vm.decide(vm.heap.read(made, "state"))
    if not isinstance(state, Unstarted):
        raise Unsupported("this generator has been advanced already", "Make a new one.")
    _claim(vm, made)
    _finish(vm, made)
    return state.run(vm, consumer, *state.operands)


def _push(vm: Interpreter, made: Generator, body: Consumer) -> None:
    cleans_up = names_of(vm.decide(vm.heap.read(made, "state")).node).cleans_up

    def abandon() -> None:
        if cleans_up and references.is_held(vm.heap, made, references.is_library_frame):
            share(vm, site_of(vm, made))  # pushing would run the clean-up too soon

    def consumer(item: PyValue) -> Flag:
        try:
            stop = body(item)
        except Raised as raised:
            abandon()
            raised.bypasses.append(made)
            raise
        if stop is not False:
            abandon()
        return stop

    try:
        run_generator(vm, made, consumer)
    except Raised as raised:
        if made not in raised.bypasses:
            raise _escaping(raised) from None
        raised.bypasses.remove(made)
        raise


def _escaping(raised: Raised) -> Raised:
    """What an exception is once it has left a generator."""
    if raised.bypasses or not isinstance(raised.error, StopIteration):
        return raised
    return Raised(RuntimeError("generator raised StopIteration"), raised.location, raised.source)


def advance(vm: Interpreter, iterator: PyValue, default: PyValue = UNSET) -> PyValue:
    """What `next` gives."""
    iterator = vm.decide(iterator)
    returns = isinstance(iterator, Generator) and vm.heap.read(iterator, "returns") is not False
    if isinstance(iterator, Generator) and can_claim(vm, iterator) and not returns:
        return vm.call(prelude.first, [iterator] if default is UNSET else [iterator, default])

    def stop() -> StopIteration:
        error: StopIteration = vm.heap.born(StopIteration())
        for name in ("args", "value") if returns else ():
            vm.heap.write(error, name, Poison("what a generator returns is not kept", "Yield it."))
        return error

    return step(vm, iterator, lambda item: item, lambda: vm.present(default, stop))


def step(
    vm: Interpreter,
    iterator: PyValue,
    then: Callable[[PyValue], PyValue],
    otherwise: Callable[[], PyValue],
) -> PyValue:
    """Take one item and give `then(item)`, or `otherwise()` if there is none."""

    def take() -> PyValue:
        decided = vm.decide(iterator)
        if isinstance(decided, Cursor):
            return _step_cursor(vm, decided, then, otherwise)
        if isinstance(decided, Generator):
            item = resume(vm, decided)
        elif isinstance(attributes.class_member(vm, decided, "__next__"), WRITTEN):
            item = vm.call(prelude.pull, [decided, END])
        elif hasattr(type_of(decided), "__next__"):
            raise Unsupported(
                f"a {type_of(decided).__name__} that was made before the call cannot be advanced",
                "Keep a list and a position instead.",
            )
        else:
            raise TypeError(f"{type_of(decided).__name__!r} object is not an iterator")
        ended = vm.any_option(item, lambda option: option is END)
        return vm.branch(ended, otherwise, lambda: then(narrow(item)))

    return vm.attempt(take)


def _step_cursor(
    vm: Interpreter,
    iterator: Cursor,
    then: Callable[[PyValue], PyValue],
    otherwise: Callable[[], PyValue],
) -> PyValue:
    position = _position(vm, iterator)
    items = vm.decide(vm.heap.read(iterator, "stream")).open(vm)

    def take() -> PyValue:
        vm.heap.write(iterator, "position", from_tensor(position + 1))
        item = items.at(position)
        vm.static_steps += items.unrolls and not isinstance(item, (Tensor, *NUMBERS))
        return then(item)

    def end() -> PyValue:
        if items.end:
            vm.branch(from_tensor(position < _SPENT), items.end, lambda: None)
        vm.heap.write(iterator, "position", _SPENT)
        return otherwise()

    count = items.count()
    return vm.branch(count is None or from_tensor(position < count), take, end)


def resume(vm: Interpreter, made: Generator, closing: bool = False) -> PyValue:
    """Run a generator up to its next item, or END. With `closing`, run only its clean-ups."""

    def run() -> PyValue:
        state = vm.decide(vm.heap.read(made, "state"))
        vm.heap.write(made, "state", END)  # until it pauses again
        if isinstance(state, Unstarted):
            _owe(vm, made, state)
            state = END if closing else state.pause(vm, *state.operands)
        return END if state is END else state.resume(vm, made, state, closing)

    _position(vm, made)
    if not closing and narrow(vm.heap.read(made, "lent")) is not False:
        raise Unsupported(
            "this generator is closed as soon as the one that stopped in a `yield from` of it goes",
            "Yield its items in a `for` loop.",
        )
    if vm.heap.peek(running := (id(made), _RUNNING)):
        raise Unsupported("this generator advances itself", "Advance it only from outside.")
    vm.heap.put(running, True)
    try:
        item = vm.attempt(run)
    except Raised as raised:
        _finish(vm, made)
        raise _escaping(raised) from None
    finally:
        vm.heap.put(running, False)
    if item is END:
        _finish(vm, made)
    return item


def _owe(vm: Interpreter, made: Generator, state: Unstarted) -> None:
    if names_of(state.node).cleans_up and narrow(vm.heap.read(made, "owes")) is not True:
        outermost = vm.frames[0]
        outermost.suspended_at = current().location
        vm.heap.write(made, "owes", True)
        vm.heap.write(outermost, OWED, vm.binary("add", vm.heap.read(outermost, OWED), 1))


def _finish(vm: Interpreter, made: Generator) -> None:
    if narrow(vm.heap.read(made, "position")) is not CLAIMED:
        vm.heap.write(made, "state", END)
    if narrow(vm.heap.read(made, "owes")) is True:
        vm.heap.write(made, "owes", False)
        vm.heap.write(vm.frames[0], OWED, vm.binary("sub", vm.heap.read(vm.frames[0], OWED), 1))
