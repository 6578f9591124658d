"""Finds what a model remembers between calls, to compare it with the state of a graph.

Results alone do not show all of it: in training, no result depends on a running mean. So after
each call the model's arrays and numbers are read, by the paths that the graph names its state by.

    self.calls += 1      /calls changes from call to call, and so does /y
    self.y = f(x)

One that changes, and that the graph does not have, may be only a record of the last call. To tell,
it is altered between two calls: that makes a difference for /calls, and none for /y.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ch2o.framework import named_parts
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import array_of, flatten, is_array, like, plain, problems, summary
from ch2o.testing.native import Arguments, Native, seeded
from ch2o.testing.snapshot import attributes

import numpy as np

Remembered = dict[str, np.ndarray]  # by path
_Setter = Callable[[PyValue], object]
_MOST_SEARCHED = 100_000


class _Held(NamedTuple):
    value: PyValue
    put: _Setter


def remembered(native: Native, names: Collection[str]) -> Remembered:
    """The model's numbers, and those of its arrays that have changed or are among `names`."""
    return {
        path: np.asarray(copy)
        for path, (value, _) in _holdings(native.model).items()
        if path in names or not native.snapshot.is_unchanged(value)
        if (copy := plain(value)) is not None and np.asarray(copy).dtype.kind in "biuf"
    }


class Pairing(NamedTuple):
    """Some places of Python's, and the states of the graph that stand for them in any order."""

    paths: list[str]
    names: list[str]

    def __str__(self) -> str:
        return f"state {' or '.join(self.paths)}"


def pairings(model: PyValue, python: Remembered, graph: Mapping[str, PyValue]) -> list[Pairing]:
    """By name, and then by type for the layers' buffers, whose states may have no telling name."""
    # A place that holds several types has a state for each, told apart by underscores, and those
    # that are not in use hold nothing of Python's.
    states = {name: each for name, each in graph.items() if isinstance(each, np.ndarray)}
    named = [
        Pairing([path], [path])
        for path, each in python.items()
        if path in states and f"{path}_" not in graph
        if (states[path].dtype, states[path].ndim) == (each.dtype, each.ndim)
    ]
    alike: dict[str, Pairing] = collections.defaultdict(lambda: Pairing([], []))
    for path in {id(part): path for path, part in reversed(list(named_parts(model)))}.values():
        if path in python and path not in graph:
            alike[summary(python[path])].paths.insert(0, path)
    for name in sorted(states.keys() - python.keys()):
        alike[summary(states[name])].names.append(name)
    return named + [each for each in alike.values() if len(each.paths) == len(each.names)]


def values(state: Mapping[str, PyValue], keys: list[str]) -> PyValue:
    """One side of a pairing, in a form that does not depend on the order of its keys."""
    held: list[PyValue] = [state.get(key) for key in keys]
    comparable = len(set(map(summary, held))) == 1 and held[0] is not None
    return np.sort(held, axis=0) if comparable and len(held) > 1 else held[0]


def unmatched(
    before: Remembered, after: Remembered, graph: Mapping[str, PyValue], tolerance: float | None
) -> Iterator[str]:
    """The paths that a call changed, and that no state stands for by its name or by its value.

    Without a tolerance the values are random, and a state of the same shape is enough.
    """
    spare = [leaf for _, leaf in flatten({k: v for k, v in graph.items() if k not in after})]
    for path, value in after.items():
        if path not in before or not problems(before[path], value, 0):
            continue
        if any(_is_within(path, name) or _is_within(name, path) for name in graph):
            continue
        alike = [each.astype(value.dtype) for each in spare if each.shape == value.shape]
        if all(tolerance is not None and problems(value, each, tolerance) for each in alike):
            yield path


def is_read(native: Native, calls: Sequence[Arguments], path: str) -> bool:
    """Whether the last of some calls depends on what the one before it left at `path`."""

    def outcome(alter: bool) -> PyValue:
        left: list[PyValue] = []

        def after_each() -> None:
            held = _holdings(native.model).get(path)
            left.append(held and plain(held.value))
            if alter and held and len(left) == len(calls) - 1:
                held.put(_altered(held.value))

        with seeded(0):
            return native.run(calls, after_each)[-1], left[-1]

    usual = outcome(False)
    # What differs by itself, such as a time, tells nothing.
    return bool(problems(usual, outcome(True), 0)) and not problems(usual, outcome(False), 0)


def _is_within(inner: str, outer: str) -> bool:
    return inner == outer or inner.startswith((f"{outer}/", f"{outer}."))


def _altered(value: PyValue) -> PyValue:
    if (array := array_of(value)) is None:
        return not value if isinstance(value, bool) else value * 2 + 1
    return like(value, np.asarray(~array if array.dtype == bool else array * 2 + 1, array.dtype))


def _holdings(model: PyValue) -> dict[str, _Held]:
    """The arrays and numbers that the model's attributes and variables lead to, by path."""
    names: dict[int, str] = {}
    for path, part in named_parts(model):
        names.setdefault(id(part), path)
    found: dict[str, _Held] = {}
    seen: dict[int, PyValue] = {}
    waiting = collections.deque([("", _Held(getattr(model, "__self__", model), lambda _: None))])
    while waiting and len(seen) + len(found) < _MOST_SEARCHED:
        path, held = waiting.popleft()
        path = names.get(id(held.value), path).rstrip("/")
        if is_array(held.value) or isinstance(held.value, int | float):
            found.setdefault(path, held)
        elif id(held.value) not in seen:
            seen[id(held.value)] = held.value
            waiting += [(f"{path}/{key}", part) for key, part in _parts(held, is_root=not path)]
    return found


def _parts(held: _Held, is_root: bool) -> Iterator[tuple[object, _Held]]:
    item, partial = held.value, functools.partial
    if isinstance(item, tuple):
        for i, part in enumerate(item):
            yield i, _Held(part, partial(_put_in_tuple, held, i))
    elif isinstance(item, dict | list | collections.deque):
        for key, part in dict.items(item) if isinstance(item, dict) else enumerate(item):
            yield key, _Held(part, partial(operator.setitem, item, key))
    elif inspect.isfunction(item):
        for name, cell in zip(item.__code__.co_freevars, item.__closure__ or ()):
            with contextlib.suppress(ValueError):  # a cell that is still empty
                yield name, _Held(cell.cell_contents, partial(setattr, cell, "cell_contents"))
        scope = item.__globals__
        for name in item.__code__.co_names if is_root else ():
            if name in scope:
                yield name, _Held(scope[name], partial(operator.setitem, scope, name))
    else:
        for name, part in attributes(item).items():
            yield name, _Held(part, partial(object.__setattr__, item, name))


def _put_in_tuple(held: _Held, position: int, value: PyValue) -> None:
    items = [*held.value[:position], value, *held.value[position + 1 :]]
    held.put(like(held.value, items))
