"""The built-in iterators, and `itertools`."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import attributes, iteration, lists, lookahead, native_calls, prelude
from ch2o.interpreter.objects.iteration import END, Cursor, Generator, Indexed, Stream
from ch2o.interpreter.registry import intrinsic, member, replacement
from ch2o.interpreter.state.signals import holds
from ch2o.interpreter.state.values import (
    UNKNOWN,
    UNSET,
    Array,
    Choice,
    from_tensor,
    narrow,
    type_of,
)
from ch2o.tensor import Int, ops

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@intrinsic(iter, member(Cursor, "__iter__"), member(Generator, "__iter__"))
def make_iterator(vm: Interpreter, iterable: Any, *sentinel: Any) -> Any:
    if sentinel:
        return vm.call(_until, [iterable, *sentinel])
    return iteration.iterator_of(vm, iterable)


def _until(function: Any, sentinel: Any) -> Iterator[Any]:
    while (item := function()) not in (sentinel,):
        yield item


intrinsic(next, member(Cursor, "__next__"), member(Generator, "__next__"))(iteration.advance)


@intrinsic(member(Generator, "close"))
def close(vm: Interpreter, generator: Any) -> None:
    iteration.resume(vm, vm.decide(generator), closing=True)


@intrinsic(member(Generator, "send"), member(Generator, "throw"))
def send(vm: Interpreter, generator: Any, *args: Any) -> None:
    raise Unsupported(
        "nothing can be sent or thrown into a generator", "Use a class with a method."
    )


def _step(iterator: Iterator[Any]) -> Any:
    """The next item or END, from an iterator that will be used again."""
    return next(iterator, END)


@intrinsic(_step)
def _step_once(vm: Interpreter, iterator: Any) -> Any:
    return iteration.step(vm, iterator, lambda item: item, lambda: END)


@intrinsic(len)
def length(vm: Interpreter, value: Any) -> Any:
    if not isinstance(value := vm.decide(value), Array):
        return vm.special("__len__", value)
    if not value.tensor.ndim:
        raise TypeError("len() of unsized object")
    return ops.length(vm.contents(value), 0)


def _over_zip(vm: Interpreter, strict: bool, *streams: Stream) -> Indexed:
    parts = [vm.decide(stream).open(vm) for stream in streams]
    ends = [part.end for part in parts if part.end]

    def count() -> Int | None:
        counts = [each for part in parts if (each := part.count()) is not None]
        return from_tensor(functools.reduce(ops.minimum, counts)) if counts else None

    def end() -> None:
        for each in ends:
            each()
        for part in parts[1:] if strict else ():
            uneven = vm.binary("ne", part.count(), parts[0].count())
            vm.fail_if(uneven, ValueError("zip() arguments have different lengths"))

    def at(i: Int) -> tuple[Any, ...]:
        return tuple(part.at(i) for part in parts)

    return Indexed(count, at, any(part.unrolls for part in parts), end if strict or ends else None)


def _combine(vm: Interpreter, iterables: tuple[Any, ...], make: Callable[[list[Any]], Any]) -> Any:
    """Give `make` an iterator for each iterable: a `Stream` where it can be indexed."""
    iterators = [vm.call(iter, [iterable]) for iterable in iterables]

    def opened(iterator: Any) -> Any:
        if isinstance(iterator, Generator):
            iterator = lookahead.read_ahead(vm, iterator) or iterator
        is_indexed = isinstance(iterator, Cursor) and iteration.can_claim(vm, iterator)
        return iteration.stream_of(vm, iterator) if is_indexed else iterator

    return vm.attempt(lambda: make([opened(each) for each in list(map(vm.decide, iterators))]))


def _as_iterators(vm: Interpreter, parts: list[Any]) -> tuple[Any, ...]:
    return tuple(
        iteration.cursor(vm, _over_stream, part) if isinstance(part, Stream) else part
        for part in parts
    )


def _over_stream(vm: Interpreter, stream: Stream) -> Indexed:
    decided: Stream = vm.decide(stream)
    return decided.open(vm)


@intrinsic(zip)
def make_zip(vm: Interpreter, *iterables: Any, strict: Any = False) -> Any:
    def make(parts: list[Any]) -> Any:
        is_strict = holds(vm.truth(strict))
        if all(isinstance(part, Stream) for part in parts):
            return iteration.cursor(vm, _over_zip, is_strict, *parts)
        # Loop over those that must be unrolled, or else over the first, and step the others.
        unrolls = [isinstance(part, Stream) and part.open(vm).unrolls for part in parts]
        start = unrolls.index(True) if any(unrolls) else 0
        run = list(itertools.takewhile(lambda part: isinstance(part, Stream), parts[start:]))
        rest = _as_iterators(vm, parts[start + max(len(run), 1) :])
        if run and not is_strict:
            rows = iteration.cursor(vm, _over_zip, False, *run)
            return vm.call(_zip_around, [_as_iterators(vm, parts[:start]), rows, rest])
        first, *others = _as_iterators(vm, parts)
        return vm.call(_zip_after, [first, tuple(others), is_strict])

    return _combine(vm, iterables or ((),), make)


def _extended(row: tuple[Any, ...], iterators: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """Yields the row with the next item of each iterator, or nothing if one has ended."""
    if not iterators:
        yield row
        return
    for item in prelude.stepwise(iterators[0]):
        yield from _extended((*row, item), iterators[1:])
        return


def _zip_around(before: tuple[Any, ...], rows: Any, after: tuple[Any, ...]) -> Iterator[Any]:
    if (head := next(_extended((), before), None)) is None:
        return
    for middle in rows:
        for row in _extended((*head, *middle), after):
            yield row
            break
        else:
            return
        if (head := next(_extended((), before), None)) is None:
            return


def _zip_after(first: Any, others: tuple[Any, ...], strict: bool) -> Iterator[Any]:
    for item in first:
        for row in _extended((item,), others):
            yield row
            break
        else:
            if strict:
                raise ValueError("zip() arguments have different lengths")
            return
    for other in others if strict else ():
        if _step(other) is not END:
            raise ValueError("zip() arguments have different lengths")


@intrinsic(itertools.zip_longest)
def zip_longest(vm: Interpreter, *iterables: Any, fillvalue: Any = None) -> Any:
    def make(parts: list[Any]) -> Any:
        if all(isinstance(part, Stream) for part in parts):
            return iteration.cursor(vm, _over_longest, fillvalue, *parts)
        return vm.call(_zip_longest, [_as_iterators(vm, parts), fillvalue])

    return _combine(vm, iterables or ((),), make)


def _over_longest(vm: Interpreter, fill: Any, *streams: Stream) -> Indexed:
    parts = [vm.decide(stream).open(vm) for stream in streams]

    def count() -> Int | None:
        counts = [each for part in parts if (each := part.count()) is not None]
        endless = len(counts) < len(parts)
        return None if endless else from_tensor(functools.reduce(ops.maximum, counts))

    def item(part: Indexed, i: Int) -> Any:
        within = (length := part.count()) is None or from_tensor(i < length)
        return vm.branch(within, lambda: part.at(i), lambda: fill)

    zipped = _over_zip(vm, False, *streams)
    unrolls = all(part.unrolls for part in parts)
    return Indexed(count, lambda i: tuple(item(part, i) for part in parts), unrolls, zipped.end)


def _zip_longest(iterators: tuple[Any, ...], fill: Any) -> Iterator[Any]:
    while True:
        row = [_step(iterator) for iterator in iterators]
        if all([item is END for item in row]):
            return
        yield tuple([fill if item is END else item for item in row])


def _over_count(vm: Interpreter, start: Any, step: Any) -> Indexed:
    def at(i: Int) -> Any:
        if type_of(start) is type_of(step) is int:
            return from_tensor(start + i * step)
        return vm.binary("add", start, vm.binary("mul", i, step))

    return Indexed(lambda: None, at)


@intrinsic(itertools.count)
def count(vm: Interpreter, start: Any = 0, step: Any = 1) -> Any:
    return iteration.cursor(vm, _over_count, vm.decide(start), vm.decide(step))


@intrinsic(enumerate)
def make_enumerate(vm: Interpreter, iterable: Any, start: Any = 0) -> Any:
    start, iterator = lists.as_index(vm, start), vm.call(iter, [iterable])
    if isinstance(iterator, Cursor) and iteration.can_claim(vm, iterator):
        numbers = Stream(_over_count, (start, 1))
        return iteration.cursor(vm, _over_zip, False, numbers, iteration.stream_of(vm, iterator))
    return vm.call(_enumerate, [iterator, start])


def _enumerate(iterator: Iterator[Any], number: int) -> Iterator[tuple[int, Any]]:
    for item in iterator:
        yield number, item
        number += 1


def _over_reversed(vm: Interpreter, sequence: Any, count: Int) -> Indexed:
    is_run = issubclass(type_of(sequence), list | tuple)
    forward = (iteration.over_items if is_run else iteration.by_index)(vm, sequence)
    unrolls = forward.unrolls or not (is_run or isinstance(sequence, Array | Choice))
    return Indexed(lambda: count, lambda i: forward.at(from_tensor(count - 1 - i)), unrolls)


@intrinsic(reversed)
def make_reversed(vm: Interpreter, sequence: Any) -> Any:
    sequence = narrow(sequence)
    if not (
        isinstance(sequence, Choice) and all(isinstance(o, Array) for _, o in sequence.options)
    ):
        sequence = vm.decide(sequence)
        own = attributes.class_member(vm, sequence, "__reversed__")
        if own is not UNSET and type(own) is not type(list.__reversed__):
            return vm.special("__reversed__", sequence)
    count = vm.call(len, [sequence])
    return count if count is UNKNOWN else iteration.cursor(vm, _over_reversed, sequence, count)


@replacement(map)
def make_map(function: Any, first: Any, *others: Any) -> Iterator[Any]:
    if others:
        return (function(*row) for row in zip(first, *others))
    return (function(item) for item in first)


@replacement(filter)
def make_filter(function: Any, iterable: Any) -> Iterator[Any]:
    return (item for item in iterable if (item if function is None else function(item)))


@replacement(itertools.filterfalse)
def filter_false(function: Any, iterable: Any) -> Iterator[Any]:
    return (item for item in iterable if not (item if function is None else function(item)))


@replacement(itertools.starmap)
def starmap(function: Any, iterable: Any) -> Iterator[Any]:
    return (function(*row) for row in iterable)


@replacement(itertools.compress)
def compress(data: Any, selectors: Any) -> Iterator[Any]:
    return (item for item, selected in zip(data, selectors) if selected)


@replacement(itertools.chain)
def chain(*iterables: Any) -> Iterator[Any]:
    return (item for iterable in iterables for item in iterable)


@replacement(member(itertools.chain, "from_iterable"))
def chain_from(cls: type, iterables: Any) -> Iterator[Any]:
    return (item for iterable in iterables for item in iterable)


@intrinsic(itertools.repeat)
def repeat(vm: Interpreter, item: Any, times: Any = None) -> Any:
    limit = None if times is None else from_tensor(ops.maximum(lists.as_index(vm, times), 0))
    return iteration.cursor(vm, _over_repeat, item, limit)


def _over_repeat(vm: Interpreter, item: Any, times: Int | None) -> Indexed:
    return Indexed(lambda: times, lambda i: item)


@intrinsic(itertools.cycle)
def cycle(vm: Interpreter, iterable: Any) -> Any:
    iterator = vm.call(iter, [iterable])

    def make() -> Any:
        decided = vm.decide(iterator)
        endless = isinstance(decided, Cursor) and iteration.is_endless(vm, decided)
        if endless or not (items := lookahead.read_ahead(vm, decided)):
            return vm.call(_cycle, [decided])
        return iteration.cursor(vm, _over_cycle, iteration.stream_of(vm, items))

    return vm.attempt(make)


def _cycle(iterator: Any) -> Iterator[Any]:
    seen = []
    for item in iterator:
        seen.append(item)
        yield item
    while seen:
        yield from seen


def _over_cycle(vm: Interpreter, items: Stream) -> Indexed:
    once = _over_stream(vm, items)
    count = once.count()
    assert count is not None
    endless = holds(count > 0)
    return Indexed(
        lambda: None if endless else 0, lambda i: once.at(from_tensor(i % count)), once.unrolls
    )


@replacement(itertools.islice)
def islice(iterable: Any, *bounds: Any) -> Iterator[Any]:
    index = slice(*bounds)
    start, stop, step = index.start or 0, index.stop, 1 if index.step is None else index.step
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError("the indices of islice() must not be negative")
    if stop is not None and max(start, stop) == 0:
        return
    for i, item in enumerate(iterable):
        if i >= start and (i - start) % step == 0 and (stop is None or i < stop):
            yield item
        if stop is not None and i + 1 >= max(start, stop):
            return


@replacement(itertools.takewhile)
def take_while(predicate: Any, iterable: Any) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@replacement(itertools.dropwhile)
def drop_while(predicate: Any, iterable: Any) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        dropping = dropping and bool(predicate(item))
        if not dropping:
            yield item


@replacement(itertools.accumulate)
def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total, combine = END if initial is None else initial, operator.add if func is None else func
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is END else combine(total, item)
        yield total


@replacement(itertools.pairwise)
def pairwise(iterable: Any) -> Iterator[Any]:
    previous = END
    for item in iterable:
        if previous is not END:
            yield previous, item
        previous = item


def _pool(iterable: Any) -> Any:
    return iterable if isinstance(iterable, range) else tuple(iterable)


@replacement(itertools.product)
def product(*iterables: Any, repeat: int = 1) -> Iterator[Any]:
    return _product([_pool(iterable) for iterable in iterables] * repeat, ())


def _product(pools: list[Any], row: tuple[Any, ...]) -> Iterator[Any]:
    if len(row) == len(pools):
        yield row
    else:
        for item in pools[len(row)]:
            yield from _product(pools, (*row, item))


@replacement(itertools.combinations)
def combinations(iterable: Any, r: int) -> Iterator[Any]:
    return _combinations(_pool(iterable), r, 0, ())


def _combinations(pool: Any, size: int, start: int, row: tuple[Any, ...]) -> Iterator[Any]:
    if len(row) == size:
        yield row
    else:
        for i in range(start, len(pool)):
            yield from _combinations(pool, size, i + 1, (*row, pool[i]))


def _by_position(function: Any, vm: Interpreter, iterable: Any, *args: Any, **keywords: Any) -> Any:
    """An arrangement that never looks at the items."""
    options = native_calls.static_value(vm, (args, vm.heap.new_dict(keywords)), "the size")
    run = iteration.collect(vm, iterable)

    def arrange() -> Any:
        items = lists.static_items(vm, vm.decide(run))
        return vm.call(iter, [tuple(native_calls.run(function, items, *options[0], **options[1]))])

    return vm.attempt(arrange)


for _target in (itertools.permutations, itertools.combinations_with_replacement):
    intrinsic(_target)(functools.partial(_by_position, _target))


@replacement(*filter(None, [getattr(itertools, "batched", None)]))
def batched(iterable: Any, n: int) -> Iterator[tuple[Any, ...]]:
    if n < 1:
        raise ValueError("n must be at least one")
    batch: tuple[Any, ...] = ()
    for item in iterable:
        batch += (item,)
        if len(batch) == n:
            yield batch
            batch = ()
    if batch:
        yield batch


@replacement(itertools.groupby)
def group_by(iterable: Any, key: Any = None) -> Iterator[Any]:
    return _groups(_Grouping(iter(iterable), key))


class _Grouping:
    """The state that `groupby` shares with its groups."""

    def __init__(self, iterator: Any, key: Any) -> None:
        self.iterator, self.key = iterator, key
        self.waiting: tuple[Any, Any] | None = None  # the key and the item that no group has taken
        self.number = 0  # of the one group that may still be read

    def peek(self) -> tuple[Any, Any] | None:
        if self.waiting is None and (item := _step(self.iterator)) is not END:
            self.waiting = (item if self.key is None else self.key(item)), item
        return self.waiting

    def members(self, label: Any, number: int) -> Iterator[Any]:
        while number == self.number and (pair := self.peek()) and pair[0] in (label,):
            self.waiting = None
            yield pair[1]


def _groups(grouping: _Grouping) -> Iterator[Any]:
    while pair := grouping.peek():
        yield pair[0], grouping.members(pair[0], grouping.number)
        grouping.number += 1
        for _ in grouping.members(pair[0], grouping.number):
            pass
