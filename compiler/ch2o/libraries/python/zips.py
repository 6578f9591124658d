"""`zip` and `zip_longest`: indexed if all their iterators can be, or else stepped in order."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ch2o.interpreter.objects import iteration, lookahead, prelude
from ch2o.interpreter.objects.iteration import END, Cursor, Generator, Indexed, Stream
from ch2o.interpreter.registry import intrinsic
from ch2o.interpreter.state.signals import holds
from ch2o.interpreter.state.values import (
    from_tensor,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, ops

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def take(iterator: Iterator[PyValue]) -> PyValue:
    """The next item or END, from an iterator that will be used again."""
    return next(iterator, END)


@intrinsic(take)
def _take(vm: Interpreter, iterator: PyValue) -> PyValue:
    return iteration.step(vm, iterator, lambda item: item, lambda: END)


def over_zip(vm: Interpreter, strict: bool, *streams: Stream) -> Indexed:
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

    def at(i: Int) -> tuple[PyValue, ...]:
        return tuple(part.at(i) for part in parts)

    return Indexed(count, at, any(part.unrolls for part in parts), end if strict or ends else None)


def _combine(
    vm: Interpreter, iterables: tuple[PyValue, ...], make: Callable[[list[PyValue]], PyValue]
) -> PyValue:
    """Give `make` an iterator for each iterable: a `Stream` where it can be indexed."""
    iterators = [vm.call(iter, [iterable]) for iterable in iterables]

    def opened(iterator: PyValue) -> PyValue:
        if isinstance(iterator, Generator):
            iterator = lookahead.read_ahead(vm, iterator) or iterator
        is_indexed = isinstance(iterator, Cursor) and iteration.can_claim(vm, iterator)
        return iteration.stream_of(vm, iterator) if is_indexed else iterator

    return vm.attempt(lambda: make([opened(each) for each in list(map(vm.decide, iterators))]))


def _as_iterators(vm: Interpreter, parts: list[PyValue]) -> tuple[PyValue, ...]:
    return tuple(
        iteration.cursor(vm, over_stream, part) if isinstance(part, Stream) else part
        for part in parts
    )


def over_stream(vm: Interpreter, stream: Stream) -> Indexed:
    decided: Stream = vm.decide(stream)
    return decided.open(vm)


@intrinsic(zip)
def make_zip(vm: Interpreter, *iterables: PyValue, strict: PyValue = False) -> PyValue:
    def make(parts: list[PyValue]) -> PyValue:
        is_strict = holds(vm.truth(strict))
        if all(isinstance(part, Stream) for part in parts):
            return iteration.cursor(vm, over_zip, is_strict, *parts)
        # Loop over those that must be unrolled, or else over the first, and step the others.
        unrolls = [isinstance(part, Stream) and part.open(vm).unrolls for part in parts]
        start = unrolls.index(True) if any(unrolls) else 0
        run = list(itertools.takewhile(lambda part: isinstance(part, Stream), parts[start:]))
        rest = _as_iterators(vm, parts[start + max(len(run), 1) :])
        if run and not is_strict:
            rows = iteration.cursor(vm, over_zip, False, *run)
            return vm.call(_zip_around, [_as_iterators(vm, parts[:start]), rows, rest])
        first, *others = _as_iterators(vm, parts)
        return vm.call(_zip_after, [first, tuple(others), is_strict])

    return _combine(vm, iterables or ((),), make)


def _extended(
    row: tuple[PyValue, ...], iterators: tuple[PyValue, ...]
) -> Iterator[tuple[PyValue, ...]]:
    """Yields the row with the next item of each iterator, or nothing if one has ended."""
    if not iterators:
        yield row
        return
    for item in prelude.stepwise(iterators[0]):
        yield from _extended((*row, item), iterators[1:])
        return


def _zip_around(
    before: tuple[PyValue, ...], rows: PyValue, after: tuple[PyValue, ...]
) -> Iterator[PyValue]:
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


def _zip_after(first: PyValue, others: tuple[PyValue, ...], strict: bool) -> Iterator[PyValue]:
    for item in first:
        for row in _extended((item,), others):
            yield row
            break
        else:
            if strict:
                raise ValueError("zip() arguments have different lengths")
            return
    for other in others if strict else ():
        if take(other) is not END:
            raise ValueError("zip() arguments have different lengths")


@intrinsic(itertools.zip_longest)
def zip_longest(vm: Interpreter, *iterables: PyValue, fillvalue: PyValue = None) -> PyValue:
    def make(parts: list[PyValue]) -> PyValue:
        if all(isinstance(part, Stream) for part in parts):
            return iteration.cursor(vm, _over_longest, fillvalue, *parts)
        return vm.call(_zip_longest, [_as_iterators(vm, parts), fillvalue])

    return _combine(vm, iterables or ((),), make)


def _over_longest(vm: Interpreter, fill: PyValue, *streams: Stream) -> Indexed:
    parts = [vm.decide(stream).open(vm) for stream in streams]

    def count() -> Int | None:
        counts = [each for part in parts if (each := part.count()) is not None]
        endless = len(counts) < len(parts)
        return None if endless else from_tensor(functools.reduce(ops.maximum, counts))

    def item(part: Indexed, i: Int) -> PyValue:
        within = (length := part.count()) is None or from_tensor(i < length)
        return vm.branch(within, lambda: part.at(i), lambda: fill)

    zipped = over_zip(vm, False, *streams)
    unrolls = all(part.unrolls for part in parts)
    return Indexed(count, lambda i: tuple(item(part, i) for part in parts), unrolls, zipped.end)


def _zip_longest(iterators: tuple[PyValue, ...], fill: PyValue) -> Iterator[PyValue]:
    while True:
        row = [take(iterator) for iterator in iterators]
        if all([item is END for item in row]):
            return
        yield tuple([fill if item is END else item for item in row])
