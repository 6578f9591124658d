"""Parts of Python's own semantics that are simplest to compile from source."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from ch2o.pyvalue import PyValue


def pull(iterator: Iterator[PyValue], end: object) -> PyValue:
    try:
        return iterator.__next__()
    except StopIteration:
        return end


def subscripts(sequence: PyValue) -> Iterator[PyValue]:
    """The items of an object that has `__getitem__` and no `__iter__`."""
    for i in itertools.count():
        try:
            item = sequence[i]
        except (IndexError, StopIteration):
            return
        yield item


def first(items: Iterable[PyValue], *default: PyValue) -> PyValue:
    for item in items:
        return item
    if default:
        return default[0]
    raise StopIteration


def stepwise(iterable: Iterable[PyValue]) -> Iterator[PyValue]:
    """An iterator that a loop advances one item at a time, so that it can be used again."""
    return iter(iterable)


def lend(source: Iterator[PyValue], lent: bool) -> None:
    """Note whether a generator stands in a `yield from` of this, and so closes it when it goes."""


def unzip(rows: list[PyValue]) -> Iterator[tuple[PyValue, ...]]:
    """`zip(*rows)`, for a run-time number of rows."""
    if not rows:
        return iter(())
    if not isinstance(rows[0], tuple):
        rows = [
            row if hasattr(row, "__len__") and not isinstance(row, dict) else list(row)
            for row in rows
        ]
    width = len(rows[0])
    for row in rows:
        width = min(width, len(row))
    return iter([tuple([row[i] for row in rows]) for i in range(width)])


def row_by_row(array: PyValue) -> list[PyValue]:
    """`tolist`, for a run-time number of rows."""
    return [row.tolist() for row in array]


def enter(manager: PyValue) -> PyValue:
    return manager.__enter__()


class Entered:
    """Exits a context manager that a generator has entered, unless it only pauses."""

    def __init__(self, manager: PyValue, is_pausing: Callable[[], bool]) -> None:
        self.manager, self.is_pausing = manager, is_pausing

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: PyValue) -> PyValue:
        return None if self.is_pausing() else self.manager.__exit__(*error)
