"""Functions that reduce or order an iterable."""

from __future__ import annotations

import functools
import heapq
import operator
from typing import TYPE_CHECKING, Any

from ch2o.interpreter import natives
from ch2o.interpreter.registry import intrinsic, replacement
from ch2o.interpreter.values import narrow
from ch2o.libraries.python import numbers

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_NONE = object()


@replacement(sum)
def total(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


@replacement(any)
def any_true(iterable: Any, /) -> bool:
    for item in iterable:
        if item:
            return True
    return False


@replacement(all)
def all_true(iterable: Any, /) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


@replacement(functools.reduce)
def reduce(function: Any, iterable: Any, value: Any = _NONE, /) -> Any:
    for item in iterable:
        value = item if value is _NONE else function(value, item)
    if value is _NONE:
        raise TypeError("reduce() of an empty iterable with no initial value")
    return value


def _best(beats: Any, iterable: Any, *, key: Any = None, default: Any = _NONE) -> Any:
    best: Any = (_NONE, None)
    for item in iterable:
        score = item if key is None else key(item)
        if best[0] is _NONE or beats(score, best[1]):
            best = item, score
    if best[0] is not _NONE:
        return best[0]
    if default is _NONE:
        raise ValueError("min() or max() of an empty iterable")
    return default


def _extreme(
    name: str, beats: Any, vm: Interpreter, first: Any, *others: Any, **options: Any
) -> Any:
    candidates = (first, *others) if others else narrow(first)
    if not options and type(candidates) is tuple and candidates:
        if (result := numbers.extreme(vm, name, list(map(narrow, candidates)))) is not None:
            return result
    return vm.call(_best, [beats, candidates], options)


intrinsic(min)(functools.partial(_extreme, "minimum", operator.lt))
intrinsic(max)(functools.partial(_extreme, "maximum", operator.gt))


@replacement(sorted)
def ordered(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    order = _order(items if key is None else [key(item) for item in items], reverse)
    return [items[order[i]] for i in range(len(items))]


def _order(keys: list[Any], reverse: bool) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)


@intrinsic(_order)
def order(vm: Interpreter, keys: Any, reverse: Any) -> Any:
    try:
        bridge = natives.Bridge(vm)
        return tuple(natives.run(_order, bridge.real(keys), bridge.real(reverse)))
    except natives.NotStatic:
        return vm.call(_order_at_run_time, [keys, reverse])


def _order_at_run_time(keys: list[Any], reverse: bool) -> Any:
    count = len(keys)
    if count == 0 or isinstance(keys[0], (int, float, np.number)):
        values = np.array(keys)
        if reverse:  # equal keys still keep their order
            return count - 1 - np.argsort(values[::-1], kind="stable")[::-1]
        return np.argsort(values, kind="stable")
    ranks = np.zeros(count, np.int64)
    for i in np.arange(count):
        for j in range(i):
            ahead = keys[j] < keys[i] if reverse else keys[i] < keys[j]
            ranks[j if ahead else int(i)] += 1
    return np.argsort(ranks)


@replacement(heapq.nlargest)
def largest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


@replacement(heapq.nsmallest)
def smallest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted(iterable, key=key)[: max(n, 0)]
