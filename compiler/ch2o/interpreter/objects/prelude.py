"""Parts of Python's own semantics that are simplest to compile from source."""

from collections.abc import Iterable, Iterator
from typing import Any


def pull(iterator: Any) -> Iterator[Any]:
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def drain(iterator: Iterator[Any], end: object) -> Iterator[Any]:
    while True:
        item = next(iterator, end)
        if item is end:
            return
        yield item


def first(items: Iterable[Any], *default: Any) -> Any:
    for item in items:
        return item
    if default:
        return default[0]
    raise StopIteration


def unzip(rows: list[Any]) -> Any:
    """`zip(*rows)`, for rows of one length."""
    if not rows:
        return iter(())
    return iter([tuple([row[i] for row in rows]) for i in range(len(rows[0]))])
