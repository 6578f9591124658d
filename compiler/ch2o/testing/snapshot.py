"""Puts a model back as it was after it has been run natively.

A deep copy would not do: it shares whatever a closure or a global refers to. So a snapshot follows
attributes, items, closures and the globals that functions name, and notes what each of them holds.
"""

from __future__ import annotations

import collections
import functools
import os
import sys
import types
from collections.abc import Callable, Iterable, Iterator

from ch2o.framework import FRAMEWORKS, framework_of
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import array_of

import numpy as np

_ABSENT = object()
_LIBRARIES = {"ch2o", "numpy", *sys.stdlib_module_names} - {"__main__"}
_INSTALLED = {"site-packages", "dist-packages"}
_CONTAINERS = (dict, list, set, collections.deque)


class Snapshot:
    """The contents of every container, array and object that can be reached from `root`."""

    def __init__(self, root: PyValue) -> None:
        self._items = list(reachable(root))  # holding them keeps their ids taken
        self._copies: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._undo: list[Callable[[], bool]] = []  # each tells whether it had anything to undo
        for item in self._items:
            self._record(item)

    def restore(self) -> bool:
        """Tells whether anything had changed."""
        return any([undo() for undo in self._undo])

    def is_unchanged(self, tensor: PyValue) -> bool:
        """Whether an array or a tensor was there before, with the contents that it has now."""
        return id(tensor) in self._copies and _equal(array_of(tensor), self._copies[id(tensor)][1])

    def _record(self, item: PyValue) -> None:
        def later(function: Callable[..., bool], *args: PyValue) -> None:
            self._undo.append(functools.partial(function, *args))

        if (array := array_of(item)) is not None and array.flags.writeable:
            if id(array) not in self._copies:  # a tensor may hold an array that is reached too
                self._copies[id(array)] = array, array.copy()
                later(_put_array, *self._copies[id(array)])
            self._copies[id(item)] = self._copies[id(array)]
            if framework := framework_of(type(item)):
                later(_put_memory, item, array, framework.restorer(item))
        elif isinstance(item, _CONTAINERS):
            later(_put_members, item, _members(item))
        elif isinstance(item, types.FunctionType):
            for cell in _cells(item):
                later(_put_attribute, cell, "cell_contents", cell.cell_contents)
            for name, value in _globals(item).items():
                later(_put_global, item.__globals__, name, value)
        if _is_open(item):  # a lazy module changes its class on its first call
            later(_put_class, item, type(item))
        for name in _slots(item):
            later(_put_attribute, item, name, getattr(item, name, _ABSENT))


def reachable(root: PyValue, stop: Callable[[PyValue], bool] | None = None) -> Iterator[PyValue]:
    """The objects that `root` leads to, other than through one for which `stop` is true."""
    seen: dict[int, PyValue] = {}
    waiting = [root]
    while waiting:
        item = waiting.pop()
        if not isinstance(item, str | int | float | None) and id(item) not in seen:
            seen[id(item)] = item
            yield item
            if stop is None or not stop(item):
                waiting.extend(_references(item))


def attributes(item: PyValue) -> dict[str, PyValue]:
    """Those of an object of the user's or of a framework's. Other libraries keep their own."""
    slots = {name: getattr(item, name) for name in _slots(item) if hasattr(item, name)}
    return {**getattr(item, "__dict__", {}), **slots} if _is_open(item) else {}


def _references(item: PyValue) -> Iterator[PyValue]:
    if isinstance(item, _CONTAINERS):
        yield from _members(item)
    elif isinstance(item, tuple):
        yield from item
    elif isinstance(item, types.MethodType):
        yield from (item.__self__, item.__func__)
    elif isinstance(item, functools.partial):
        yield from (item.func, item.args, item.keywords)
    elif isinstance(item, types.FunctionType):
        yield from (cell.cell_contents for cell in _cells(item))
        if _is_users(item):
            yield from (item.__defaults__, item.__kwdefaults__, item.__dict__)
            yield from _related(item, _globals(item).values())
    elif isinstance(item, type) and _is_users(item):
        yield from (*_related(item, item.__bases__), *vars(item).values())
    if _is_open(item):
        yield from (type(item), getattr(item, "__dict__", None))
        yield from (getattr(item, name, None) for name in _slots(item))


def _related(definition: PyValue, named: Iterable[PyValue]) -> list[PyValue]:
    """Of what an installed function or class names, all but the definitions of other modules.

    Those lead to the whole of a library, with its caches and its connections.
    """
    file = getattr(sys.modules.get(str(definition.__module__)), "__file__", None) or ""
    installed = not _INSTALLED.isdisjoint(file.split(os.sep))
    return [
        each
        for each in named
        if not (installed and isinstance(each, type | types.FunctionType))
        or each.__module__ == definition.__module__
    ]


def _package(definition: PyValue) -> str:
    return str(definition.__module__).partition(".")[0]


def _is_users(definition: PyValue) -> bool:
    package = _package(definition)
    return package not in _LIBRARIES and all(each.package != package for each in FRAMEWORKS)


def _is_open(item: PyValue) -> bool:
    if isinstance(item, type | types.ModuleType):
        return False
    return isinstance(item, types.SimpleNamespace) or _package(type(item)) not in _LIBRARIES


def _cells(function: types.FunctionType) -> list[types.CellType]:
    return [cell for cell in function.__closure__ or () if cell != types.CellType()]  # not empty


def _globals(function: types.FunctionType) -> dict[str, PyValue]:
    scope = function.__globals__
    names = global_names(function.__code__) & scope.keys() if _is_users(function) else ()
    return {name: scope[name] for name in sorted(names) if not name.startswith(("__", "@"))}


def global_names(code: types.CodeType) -> set[str]:
    """The names that some code may look up among its globals, and those of attributes too."""
    inner = [global_names(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    return set(code.co_names).union(*inner)


def _slots(item: PyValue) -> list[str]:
    return [
        name
        for base in (type(item).__mro__ if _is_open(item) else ())
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType) and not name.startswith("__")
    ]


def _base(container: PyValue) -> PyValue:
    """The built-in class that holds the contents. A subclass's methods may do anything."""
    return next(c for c in (collections.OrderedDict, *_CONTAINERS) if isinstance(container, c))


def _members(container: PyValue) -> list[PyValue]:
    members = list(_base(container).__iter__(container))
    if isinstance(container, dict):
        members += [dict.__getitem__(container, key) for key in members]
    return members


def _put_members(container: PyValue, members: list[PyValue]) -> bool:
    if list(map(id, _members(container))) == list(map(id, members)):
        return False
    base = _base(container)
    base.clear(container)
    if isinstance(container, dict):
        half = len(members) // 2
        for key, value in zip(members[:half], members[half:]):
            base.__setitem__(container, key, value)
    else:
        (base.update if base is set else base.extend)(container, members)
    return True


def _equal(array: np.ndarray | None, saved: np.ndarray) -> bool:
    if array is None or (array.dtype, array.shape) != (saved.dtype, saved.shape):
        return False
    if saved.dtype.hasobject:
        return array.tobytes() == saved.tobytes()  # the objects' addresses
    return np.array_equal(array, saved) or array.tobytes() == saved.tobytes()  # NaN is not itself


def _put_array(array: np.ndarray, saved: np.ndarray) -> bool:
    if _equal(array, saved):
        return False
    np.copyto(array, saved)
    return True


def _put_memory(tensor: PyValue, array: np.ndarray, restore: Callable[[], object]) -> bool:
    now = array_of(tensor)
    if now is not None and now.__array_interface__ == array.__array_interface__:
        return False
    restore()
    return True


def _put_attribute(owner: PyValue, name: str, value: PyValue) -> bool:
    if getattr(owner, name, _ABSENT) is value:
        return False
    if value is _ABSENT:
        object.__delattr__(owner, name)
    else:
        object.__setattr__(owner, name, value)
    return True


def _put_class(item: PyValue, cls: type) -> bool:
    return type(item) is not cls and _put_attribute(item, "__class__", cls)


def _put_global(scope: dict[str, PyValue], name: str, value: PyValue) -> bool:
    changed = scope.get(name, _ABSENT) is not value
    scope[name] = value
    return changed
