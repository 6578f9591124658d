"""The built-in iterators, and `itertools`."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ch2o.interpreter.objects import attributes, iteration, lists, native_calls
from ch2o.interpreter.objects.iteration import Cursor, Generator, Indexed, Stream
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

_END = object()


@intrinsic(iter, member(Cursor, "__iter__"), member(Generator, "__iter__"))
def make_iterator(vm: Interpreter, iterable: Any, *sentinel: Any) -> Any:
    if sentinel:
        return vm.call(_until, [iterable, *sentinel])
    return iteration.iterator_of(vm, iterable)


def _until(function: Any, sentinel: Any) -> Iterator[Any]:
    while (item := function()) != sentinel:
        yield item


intrinsic(next, member(Cursor, "__next__"), member(Generator, "__next__"))(iteration.advance)


@intrinsic(len)
def length(vm: Interpreter, value: Any) -> Any:
    if not isinstance(value := vm.decide(value), Array):
        return vm.special("__len__", value)
    if not value.tensor.ndim:
        raise TypeError("len() of unsized object")
    return ops.length(vm.contents(value), 0)


def _over_zip(vm: Interpreter, strict: bool, *streams: Stream) -> Indexed:
    parts = [vm.decide(stream).open(vm) for stream in streams]

    def count() -> Int | None:
        counts = [each for part in parts if (each := part.count()) is not None]
        return from_tensor(functools.reduce(ops.minimum, counts)) if counts else None

    for part in parts[1:] if strict else ():
        uneven = from_tensor(operator.ne(part.count(), parts[0].count()))
        vm.fail_if(uneven, ValueError("zip() arguments have different lengths"))
    unrolls = any(part.unrolls for part in parts)
    return Indexed(count, lambda i: tuple(part.at(i) for part in parts), unrolls)


@intrinsic(zip)
def make_zip(vm: Interpreter, *iterables: Any, strict: bool = False) -> Any:
    if not iterables:
        return vm.call(iter, [()])
    iterators = [vm.call(iter, [iterable]) for iterable in iterables]

    def combine() -> Any:
        decided = [vm.decide(iterator) for iterator in iterators]
        if not strict and any(iteration.is_shared(vm, iterator) for iterator in decided):
            return vm.call(_zip_shared, [tuple(decided)])
        streams = [iteration.stream_of(vm, iterator) for iterator in decided]
        return iteration.cursor(vm, _over_zip, strict, *streams)

    return vm.attempt(combine)


def _zip_shared(iterators: tuple[Iterator[Any], ...]) -> Iterator[tuple[Any, ...]]:
    while True:
        row: tuple[Any, ...] = ()
        for iterator in iterators:
            item = next(iterator, _END)
            if item is _END:
                return
            row += (item,)
        yield row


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
    if isinstance(iterator, Cursor) and not iteration.is_shared(vm, iterator):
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
    return iteration.cursor(vm, _over_cycle, vm.call(tuple, [iterable]))


def _over_cycle(vm: Interpreter, items: Any) -> Indexed:
    once = iteration.over_items(vm, items)
    count = once.count()
    assert count is not None
    endless = holds(count > 0)
    return Indexed(
        lambda: None if endless else 0, lambda i: once.at(from_tensor(i % count)), once.unrolls
    )


@replacement(itertools.islice)
def islice(iterable: Any, *bounds: Any) -> Iterator[Any]:
    index = slice(*bounds)
    start, stop, step = index.start or 0, index.stop, index.step or 1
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
    total, combine = initial, operator.add if func is None else func
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is None else combine(total, item)
        yield total


@replacement(itertools.pairwise)
def pairwise(iterable: Any) -> Iterator[Any]:
    previous = _END
    for item in iterable:
        if previous is not _END:
            yield previous, item
        previous = item


@replacement(itertools.zip_longest)
def zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator[Any]:
    pools = [list(iterable) for iterable in iterables]
    for i in range(max([0] + [len(pool) for pool in pools])):
        yield tuple([pool[i] if i < len(pool) else fillvalue for pool in pools])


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


for _function in ("permutations", "combinations_with_replacement", "batched"):
    if hasattr(itertools, _function):
        _target = getattr(itertools, _function)
        intrinsic(_target)(functools.partial(_by_position, _target))


@replacement(itertools.groupby)
def group_by(iterable: Any, key: Any = None) -> Iterator[Any]:
    group: list[Any] = []
    label: Any
    for item in iterable:
        own = item if key is None else key(item)
        if group and own != label:  # noqa: F821
            yield label, iter(group)  # noqa: F821
            group = []
        if not group:
            label = own
        group = [*group, item]
    if group:
        yield label, iter(group)
