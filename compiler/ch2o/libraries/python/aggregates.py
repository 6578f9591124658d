"""Functions that reduce or order an iterable."""

from __future__ import annotations

import bisect
import collections
import functools
import heapq
import operator
from typing import TYPE_CHECKING

from ch2o.interpreter.joins import forms
from ch2o.interpreter.objects import lists, native_calls
from ch2o.interpreter.registry import intrinsic, replacement
from ch2o.interpreter.state.values import Series, narrow
from ch2o.libraries.python import numbers, sets
from ch2o.pyvalue import PyValue

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_NONE = object()


@replacement(sum)
def total(iterable: PyValue, /, start: PyValue = 0) -> PyValue:
    for item in iterable:
        start = start + item
    return start


@replacement(any)
def any_true(iterable: PyValue, /) -> bool:
    for item in iterable:
        if item:
            return True
    return False


@replacement(all)
def all_true(iterable: PyValue, /) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


@replacement(functools.reduce)
def reduce(function: PyValue, iterable: PyValue, value: PyValue = _NONE, /) -> PyValue:
    for item in iterable:
        value = item if value is _NONE else function(value, item)
    if value is _NONE:
        raise TypeError("reduce() of an empty iterable with no initial value")
    return value


def _best(
    beats: PyValue, iterable: PyValue, *, key: PyValue = None, default: PyValue = _NONE
) -> PyValue:
    best: PyValue = (_NONE, None)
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
    name: str, beats: PyValue, vm: Interpreter, first: PyValue, *others: PyValue, **options: PyValue
) -> PyValue:
    candidates = (first, *others) if others else narrow(first)
    if not options and type(candidates) is tuple and candidates:
        if (result := numbers.extreme(vm, name, list(map(narrow, candidates)))) is not None:
            return result
    return vm.call(_best, [beats, candidates], options)


intrinsic(min)(functools.partial(_extreme, "minimum", operator.lt))
intrinsic(max)(functools.partial(_extreme, "maximum", operator.gt))


@replacement(sorted)
def ordered(iterable: PyValue, /, *, key: PyValue = None, reverse: bool = False) -> list[PyValue]:
    items = sets.members(iterable) if type(iterable) is set and key is None else list(iterable)
    order = _order(items if key is None else [key(item) for item in items], reverse)
    return [items[order[i]] for i in range(len(items))]


def _order(keys: list[PyValue], reverse: bool) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)


@intrinsic(_order)
def order(vm: Interpreter, keys: PyValue, reverse: PyValue) -> PyValue:
    try:
        bridge = native_calls.Bridge(vm)
        return tuple(native_calls.run(_order, bridge.real(keys), bridge.real(reverse)))
    except native_calls.NotStatic:
        run = lists.run_of(vm, keys)
    options = forms.options_of(lists.stored(vm, run).element) if isinstance(run, Series) else ()
    has_no_numbers = options and not any(isinstance(each, forms.Leaf) for each in options)
    return vm.call(_order_by_pairs if has_no_numbers else _order_at_run_time, [keys, reverse])


def _order_at_run_time(keys: list[PyValue], reverse: bool) -> PyValue:
    count = len(keys)
    if count == 0:
        return np.zeros(0, np.int64)
    if isinstance(keys[0], (int, float, np.number)):
        values = np.array(keys)
        if reverse:  # equal keys still keep their order
            return count - 1 - np.argsort(values[::-1], kind="stable")[::-1]
        return np.argsort(values, kind="stable")
    return _order_by_pairs(keys, reverse)


def _order_by_pairs(keys: list[PyValue], reverse: bool) -> PyValue:
    ranks = np.zeros(len(keys), np.int64)
    for i in np.arange(len(keys)):
        for j in range(i):
            ahead = keys[j] < keys[i] if reverse else keys[i] < keys[j]
            ranks[j if ahead else int(i)] += 1
    return np.argsort(ranks)


@replacement(heapq.nlargest)
def largest(n: int, iterable: PyValue, key: PyValue = None) -> list[PyValue]:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


@replacement(heapq.nsmallest)
def smallest(n: int, iterable: PyValue, key: PyValue = None) -> list[PyValue]:
    return sorted(iterable, key=key)[: max(n, 0)]


@replacement(heapq.heappush)
def heap_push(heap: list[PyValue], item: PyValue, /) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, 0)


def _rise(heap: list[PyValue], place: int, top: int) -> None:
    item = heap[place]
    while place > top and item < heap[(place - 1) // 2]:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = item


def _settle(heap: list[PyValue], top: int) -> None:
    """Down to a leaf and up again, which is the order of comparisons that decides ties."""
    item, place = heap[top], top
    while (child := 2 * place + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[place] = heap[child]
        place = child
    heap[place] = item
    _rise(heap, place, top)


@replacement(heapq.heappop)
def heap_pop(heap: list[PyValue], /) -> PyValue:
    least = heap.pop()
    if heap:
        least, heap[0] = heap[0], least
        _settle(heap, 0)
    return least


@replacement(heapq.heapify)
def heapify(heap: list[PyValue], /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _settle(heap, top)


def _bisect(
    after: bool, a: PyValue, x: PyValue, lo: int = 0, hi: PyValue = None, *, key: PyValue = None
) -> int:
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        probe = a[middle] if key is None else key(a[middle])
        if not x < probe if after else probe < x:
            lo = middle + 1
        else:
            hi = middle
    return lo


@replacement(bisect.bisect_left)
def bisect_left(*args: PyValue, **options: PyValue) -> int:
    return _bisect(False, *args, **options)


@replacement(bisect.bisect_right)
def bisect_right(*args: PyValue, **options: PyValue) -> int:
    return _bisect(True, *args, **options)


@replacement(vars(collections)["_count_elements"])
def count_elements(counts: dict[PyValue, int], iterable: PyValue) -> None:
    for item in iterable:
        counts[item] = counts.get(item, 0) + 1
