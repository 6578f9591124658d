"""The built-in iterators, and `itertools`."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.graph import sizes
from ch2o.interpreter.objects import attributes, iteration, lists, lookahead, native_calls
from ch2o.interpreter.objects.iteration import END, Cursor, Generator, Indexed, Stream
from ch2o.interpreter.registry import Function, attribute, intrinsic, member, replacement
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
from ch2o.libraries.python import zips
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, ops
from ch2o.tensor.core import symbolic

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@intrinsic(iter, member(Cursor, "__iter__"), member(Generator, "__iter__"))
def make_iterator(vm: Interpreter, iterable: PyValue, *sentinel: PyValue) -> PyValue:
    if sentinel:
        return vm.call(_until, [iterable, *sentinel])
    return iteration.iterator_of(vm, iterable)


def _until(function: PyValue, sentinel: PyValue) -> Iterator[PyValue]:
    while (item := function()) not in (sentinel,):
        yield item


intrinsic(next, member(Cursor, "__next__"), member(Generator, "__next__"))(iteration.advance)


@intrinsic(
    *(attribute(Cursor, name) for name in ("__length_hint__", "__setstate__")),
    *(attribute(Generator, name) for name in dir(types.GeneratorType) if name.startswith("gi_")),
)
def _insides(vm: Interpreter, iterator: PyValue) -> None:
    raise Unsupported("the state of an iterator cannot be looked into", "Keep a count of your own.")


@intrinsic(member(Generator, "close"))
def close(vm: Interpreter, generator: PyValue) -> None:
    iteration.resume(vm, vm.decide(generator), closing=True)


@intrinsic(member(Generator, "send"), member(Generator, "throw"))
def send(vm: Interpreter, generator: PyValue, *args: PyValue) -> None:
    raise Unsupported(
        "nothing can be sent or thrown into a generator", "Use a class with a method."
    )


@intrinsic(len)
def length(vm: Interpreter, value: PyValue) -> PyValue:
    if not isinstance(value := vm.decide(value), Array):
        count = vm.special("__len__", value)
        if not isinstance(attributes.class_member(vm, value, "__len__"), iteration.WRITTEN):
            return count
        return vm.attempt(lambda: _checked_length(vm, lists.as_index(vm, count)))
    if not value.tensor.ndim:
        raise TypeError("len() of unsized object")
    return ops.length(vm.contents(value), 0)


def _checked_length(vm: Interpreter, count: Int) -> Int:
    vm.fail_if(from_tensor(count < 0), ValueError("__len__() should return >= 0"))
    return count


def _over_count(vm: Interpreter, start: PyValue, step: PyValue) -> Indexed:
    def at(i: Int) -> PyValue:
        if type_of(start) is type_of(step) is int:
            return from_tensor(start + i * step)
        return vm.binary("add", start, vm.binary("mul", i, step))

    return Indexed(lambda: None, at)


@intrinsic(itertools.count)
def count(vm: Interpreter, start: PyValue = 0, step: PyValue = 1) -> PyValue:
    return iteration.cursor(vm, _over_count, vm.decide(start), vm.decide(step))


@intrinsic(enumerate)
def make_enumerate(vm: Interpreter, iterable: PyValue, start: PyValue = 0) -> PyValue:
    start, iterator = lists.as_index(vm, start), vm.call(iter, [iterable])
    if isinstance(iterator, Cursor) and iteration.can_claim(vm, iterator):
        numbers = Stream(_over_count, (start, 1))
        return iteration.cursor(
            vm, zips.over_zip, False, numbers, iteration.stream_of(vm, iterator)
        )
    return vm.call(_enumerate, [iterator, start])


def _enumerate(iterator: Iterator[PyValue], number: int) -> Iterator[tuple[int, PyValue]]:
    for item in iterator:
        yield number, item
        number += 1


def _over_reversed(vm: Interpreter, sequence: PyValue, count: Int) -> Indexed:
    is_run = issubclass(type_of(sequence), list | tuple)
    forward = (iteration.over_items if is_run else iteration.by_index)(vm, sequence)
    unrolls = forward.unrolls or not (is_run or isinstance(sequence, Array | Choice))
    return Indexed(lambda: count, lambda i: forward.at(from_tensor(count - 1 - i)), unrolls)


@intrinsic(reversed)
def make_reversed(vm: Interpreter, sequence: PyValue) -> PyValue:
    sequence = narrow(sequence)
    if not (
        isinstance(sequence, Choice) and all(isinstance(o, Array) for _, o in sequence.options)
    ):
        sequence = vm.decide(sequence)
        own = attributes.class_member(vm, sequence, "__reversed__")
        if own is not UNSET and type(own) is not type(list.__reversed__):
            return vm.special("__reversed__", sequence)
    count = vm.call(len, [sequence])
    if count is UNKNOWN:
        return count
    if not isinstance(sequence, list):
        return iteration.cursor(vm, _over_reversed, sequence, count)
    exact = vm.call(_backwards, [sequence, count])
    if not iteration.can_claim(vm, exact):
        return exact
    return iteration.cursor(vm, _over_reversed_list, sequence, count, iteration.site_of(vm, exact))


def _backwards(items: list[PyValue], position: int) -> Iterator[PyValue]:
    while 0 < position <= len(items):
        position -= 1
        yield items[position]


def _over_reversed_list(vm: Interpreter, items: PyValue, count: Int, site: PyValue) -> Indexed:
    """If the loop may shorten the list, evaluation restarts and uses `_backwards`."""
    whole = _over_reversed(vm, items, count)

    def at(i: Int) -> PyValue:
        length = iteration.over_items(vm, items).count()
        if length is None or not sizes.at_most(symbolic(count), symbolic(length)):
            iteration.share(vm, vm.decide(site))
        return whole.at(i)

    return dataclasses.replace(whole, at=at)


@replacement(map)
def make_map(function: PyValue, first: PyValue, *others: PyValue) -> Iterator[PyValue]:
    if others:
        return (function(*row) for row in zip(first, *others))
    return (function(item) for item in first)


@replacement(filter)
def make_filter(function: PyValue, iterable: PyValue) -> Iterator[PyValue]:
    return (item for item in iterable if (item if function is None else function(item)))


@replacement(itertools.filterfalse)
def filter_false(function: PyValue, iterable: PyValue) -> Iterator[PyValue]:
    return (item for item in iterable if not (item if function is None else function(item)))


@replacement(itertools.starmap)
def starmap(function: PyValue, iterable: PyValue) -> Iterator[PyValue]:
    return (function(*row) for row in iterable)


@replacement(itertools.compress)
def compress(data: PyValue, selectors: PyValue) -> Iterator[PyValue]:
    return (item for item, selected in zip(data, selectors) if selected)


@replacement(itertools.chain)
def chain(*iterables: PyValue) -> Iterator[PyValue]:
    return (item for iterable in iterables for item in iterable)


@replacement(member(itertools.chain, "from_iterable"))
def chain_from(cls: type, iterables: PyValue) -> Iterator[PyValue]:
    return (item for iterable in iterables for item in iterable)


@intrinsic(itertools.repeat)
def repeat(vm: Interpreter, item: PyValue, times: PyValue = None) -> PyValue:
    limit = None if times is None else from_tensor(ops.maximum(lists.as_index(vm, times), 0))
    return iteration.cursor(vm, _over_repeat, item, limit)


def _over_repeat(vm: Interpreter, item: PyValue, times: Int | None) -> Indexed:
    return Indexed(lambda: times, lambda i: item)


@intrinsic(itertools.cycle)
def cycle(vm: Interpreter, iterable: PyValue) -> PyValue:
    iterator = vm.call(iter, [iterable])

    def make() -> PyValue:
        decided = vm.decide(iterator)
        endless = isinstance(decided, Cursor) and _is_endless(vm, decided)
        if endless or not (items := lookahead.read_ahead(vm, decided)):
            return vm.call(_cycle, [decided])
        return iteration.cursor(vm, _over_cycle, iteration.stream_of(vm, items))

    return vm.attempt(make)


def _is_endless(vm: Interpreter, iterator: Cursor) -> bool:
    return zips.over_stream(vm, vm.heap.read(iterator, "stream")).count() is None


def _cycle(iterator: PyValue) -> Iterator[PyValue]:
    seen = []
    for item in iterator:
        seen.append(item)
        yield item
    while seen:
        yield from seen


def _over_cycle(vm: Interpreter, items: Stream) -> Indexed:
    once = zips.over_stream(vm, items)
    count = once.count()
    assert count is not None
    endless = holds(count > 0)
    return Indexed(
        lambda: None if endless else 0, lambda i: once.at(from_tensor(i % count)), once.unrolls
    )


@replacement(itertools.islice)
def islice(iterable: PyValue, *bounds: PyValue) -> Iterator[PyValue]:
    index = slice(*bounds)
    start, stop, step = index.start or 0, index.stop, 1 if index.step is None else index.step
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError("the indices of islice() must not be negative")
    return _islice(iter(iterable), start, stop, step)


def _islice(iterator: PyValue, start: int, stop: int | None, step: int) -> Iterator[PyValue]:
    if stop is not None and max(start, stop) == 0:
        return
    for i, item in enumerate(iterator):
        if i >= start and (i - start) % step == 0 and (stop is None or i < stop):
            yield item
        if stop is not None and i + 1 >= max(start, stop):
            return


def _opens(target: PyValue, position: int) -> Callable[[Function], Function]:
    """Define `target` by a generator, but call `iter` on one argument at once, as it does."""

    def define(generator: Function) -> Function:
        def start(vm: Interpreter, *args: PyValue, **keywords: PyValue) -> PyValue:
            opened = [vm.call(iter, [a]) if i == position else a for i, a in enumerate(args)]
            return vm.call(generator, opened, keywords)

        intrinsic(*filter(None, [target]))(start)
        return generator

    return define


@_opens(itertools.takewhile, 1)
def take_while(predicate: PyValue, iterable: PyValue) -> Iterator[PyValue]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@_opens(itertools.dropwhile, 1)
def drop_while(predicate: PyValue, iterable: PyValue) -> Iterator[PyValue]:
    dropping = True
    for item in iterable:
        dropping = dropping and bool(predicate(item))
        if not dropping:
            yield item


@_opens(itertools.accumulate, 0)
def accumulate(
    iterable: PyValue, func: PyValue = None, *, initial: PyValue = None
) -> Iterator[PyValue]:
    total, combine = END if initial is None else initial, operator.add if func is None else func
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is END else combine(total, item)
        yield total


@_opens(itertools.pairwise, 0)
def pairwise(iterable: PyValue) -> Iterator[PyValue]:
    previous = END
    for item in iterable:
        if previous is not END:
            yield previous, item
        previous = item


def _pool(iterable: PyValue) -> PyValue:
    return iterable if isinstance(iterable, range) else tuple(iterable)


@replacement(itertools.product)
def product(*iterables: PyValue, repeat: int = 1) -> Iterator[PyValue]:
    return _product([_pool(iterable) for iterable in iterables] * repeat, ())


def _product(pools: list[PyValue], row: tuple[PyValue, ...]) -> Iterator[PyValue]:
    if len(row) == len(pools):
        yield row
    else:
        for item in pools[len(row)]:
            yield from _product(pools, (*row, item))


@replacement(itertools.combinations)
def combinations(iterable: PyValue, r: int) -> Iterator[PyValue]:
    return _combinations(_pool(iterable), r, 0, ())


def _combinations(
    pool: PyValue, size: int, start: int, row: tuple[PyValue, ...]
) -> Iterator[PyValue]:
    if len(row) == size:
        yield row
    else:
        for i in range(start, len(pool)):
            yield from _combinations(pool, size, i + 1, (*row, pool[i]))


def _by_position(
    function: PyValue, vm: Interpreter, iterable: PyValue, *args: PyValue, **keywords: PyValue
) -> PyValue:
    """An arrangement that never looks at the items."""
    options = native_calls.static_value(vm, (args, vm.heap.new_dict(keywords)), "the size")
    run = iteration.collect(vm, iterable)

    def arrange() -> PyValue:
        items = lists.static_items(vm, vm.decide(run))
        return vm.call(iter, [tuple(native_calls.run(function, items, *options[0], **options[1]))])

    return vm.attempt(arrange)


for _target in (itertools.permutations, itertools.combinations_with_replacement):
    intrinsic(_target)(functools.partial(_by_position, _target))


@_opens(getattr(itertools, "batched", None), 0)
def batched(iterable: PyValue, n: int) -> Iterator[tuple[PyValue, ...]]:
    if n < 1:
        raise ValueError("n must be at least one")
    batch: tuple[PyValue, ...] = ()
    for item in iterable:
        batch += (item,)
        if len(batch) == n:
            yield batch
            batch = ()
    if batch:
        yield batch


@replacement(itertools.groupby)
def group_by(iterable: PyValue, key: PyValue = None) -> Iterator[PyValue]:
    return _groups(_Grouping(iter(iterable), key))


class _Grouping:
    """The state that `groupby` shares with its groups."""

    def __init__(self, iterator: PyValue, key: PyValue) -> None:
        self.iterator, self.key = iterator, key
        self.waiting: tuple[PyValue, PyValue] | None = (
            None  # the key and the item that no group has taken
        )
        self.number = 0  # of the one group that may still be read

    def peek(self) -> tuple[PyValue, PyValue] | None:
        if self.waiting is None and (item := zips.take(self.iterator)) is not END:
            self.waiting = (item if self.key is None else self.key(item)), item
        return self.waiting

    def members(self, label: PyValue, number: int) -> Iterator[PyValue]:
        while number == self.number and (pair := self.peek()) and pair[0] in (label,):
            self.waiting = None
            yield pair[1]


def _groups(grouping: _Grouping) -> Iterator[PyValue]:
    while pair := grouping.peek():
        yield pair[0], grouping.members(pair[0], grouping.number)
        grouping.number += 1
        for _ in grouping.members(pair[0], grouping.number):
            pass
