"""Puts a model back as it was after it has been run natively.

A deep copy would not do: it shares whatever a closure or a global refers to.
"""

from __future__ import annotations

import collections
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_ABSENT = object()
_FRAMEWORKS = {"ch2o", "chainer", "numpy", *sys.stdlib_module_names} - {"__main__"}


class Snapshot:
    """The contents of every container, array and object that can be reached from `root`."""

    def __init__(self, root: Any) -> None:
        self._seen: dict[int, Any] = {}
        self._undo: list[Callable[[], Any]] = []
        waiting = [root]
        while waiting:
            item = waiting.pop()
            if not isinstance(item, str | int | float | None) and id(item) not in self._seen:
                self._seen[id(item)] = item
                waiting.extend(self._record(item))

    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def _later(self, function: Callable[..., Any], *args: Any) -> None:
        self._undo.append(functools.partial(function, *args))

    def _record(self, item: Any) -> Iterator[Any]:
        """Note how to restore `item`, and give the objects that it refers to."""
        if isinstance(item, np.ndarray):
            if item.flags.writeable:
                self._later(_put_array, item, item.copy())
        elif isinstance(item, dict | list | set | collections.deque):
            members = _members(item)
            self._later(_put_members, item, members)
            yield from members
        elif isinstance(item, tuple):
            yield from item
        elif isinstance(item, types.MethodType):
            yield from (item.__self__, item.__func__)
        elif isinstance(item, functools.partial):
            yield from (item.func, item.args, item.keywords)
        elif isinstance(item, types.FunctionType):
            yield from self._record_function(item)
        elif isinstance(item, type) and not _in_framework(item):
            yield from (*item.__bases__, *vars(item).values())

        if not isinstance(item, type | types.ModuleType) and (
            isinstance(item, types.SimpleNamespace) or not _in_framework(type(item), but="chainer")
        ):
            yield from (type(item), getattr(item, "__dict__", None))
            for name in _slots(type(item)):
                value = getattr(item, name, _ABSENT)
                self._later(_put_attribute, item, name, value)
                yield value

    def _record_function(self, function: types.FunctionType) -> Iterator[Any]:
        for cell in function.__closure__ or ():
            if cell != types.CellType():  # not empty
                self._later(setattr, cell, "cell_contents", cell.cell_contents)
                yield cell.cell_contents
        if not _in_framework(function):
            yield from (function.__defaults__, function.__kwdefaults__)
            scope = function.__globals__
            for name in _names(function.__code__) & scope.keys():
                self._later(scope.__setitem__, name, scope[name])
                if not name.startswith(("__", "@")):
                    yield scope[name]


def _in_framework(definition: Any, but: str = "") -> bool:
    package = str(definition.__module__).partition(".")[0]
    return package in _FRAMEWORKS and package != but


def _names(code: types.CodeType) -> set[str]:
    inner = [_names(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    return set(code.co_names).union(*inner)


def _slots(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


def _members(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _put_members(container: Any, members: list[Any]) -> None:
    if list(map(id, _members(container))) == list(map(id, members)):
        return
    container.clear()
    if isinstance(container, dict):
        half = len(members) // 2
        for key, value in zip(members[:half], members[half:]):
            container[key] = value
    elif isinstance(container, set):
        container.update(members)
    else:
        container.extend(members)


def _put_array(array: np.ndarray, saved: np.ndarray) -> None:
    if array.dtype.hasobject or not np.array_equal(array, saved):
        np.copyto(array, saved)


def _put_attribute(owner: Any, name: str, value: Any) -> None:
    if value is not _ABSENT:
        object.__setattr__(owner, name, value)
    elif hasattr(owner, name):
        object.__delattr__(owner, name)
