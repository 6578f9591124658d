"""Sorting and binary search. Every sort is stable, and puts NaN last."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.graph.builder import current
from ch2o.graph.ir import INT64
from ch2o.libraries.numpy.arguments import along, array, ensure, expect_option
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.numpy.rules import both, rule
from ch2o.libraries.numpy.selection import indices_of
from ch2o.libraries.numpy.shapes import flip
from ch2o.tensor import ArrayLike, Axis, Flag, Tensor, control, ops
from ch2o.tensor.assembly import alike
from ch2o.tensor.core import as_tensor

import numpy as np


def _sorted(x: Tensor, axis: Axis) -> list[Tensor]:
    return ops.top_k(x, ops.length(x, axis), axis, largest=False)


def stable_order(x: Tensor, axis: Axis) -> Tensor:
    return _sorted(x, axis)[1]


@rule(np.sort)
def sort(
    a: ArrayLike, axis: Axis = -1, kind: str | None = None, *, stable: Flag | None = None
) -> Tensor:
    return _sorted(*along(a, axis))[0]


@rule(*both("argsort"))
def argsort(
    a: ArrayLike, axis: Axis = -1, kind: str | None = None, *, stable: Flag | None = None
) -> Tensor:
    return stable_order(*along(a, axis))


def _for_partition(a: ArrayLike, kth: ArrayLike, axis: Axis | None) -> tuple[Tensor, int]:
    current().warn("a partition is compiled as a sort: within each side, NumPy's order may differ")
    x, axis = along(a, axis)
    size, places = ops.length(x, axis), array(kth)
    if places.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    places = ops.cast(places, INT64)
    fits = (places >= -size) & (places < size) | (x.size == 0)
    return ensure(x, fits, ValueError("kth is out of bounds")), axis


@rule(np.partition)
def partition(a: ArrayLike, kth: ArrayLike, axis: Axis = -1, kind: str | None = None) -> Tensor:
    return sort(*_for_partition(a, kth, axis))


@rule(*both("argpartition"))
def argpartition(a: ArrayLike, kth: ArrayLike, axis: Axis = -1, kind: str | None = None) -> Tensor:
    return stable_order(*_for_partition(a, kth, axis))


@rule(np.lexsort)
def lexsort(keys: ArrayLike, axis: Axis = -1) -> Tensor:
    def refined(order: Tensor, key: Tensor) -> Tensor:
        within = stable_order(ops.gather_elements(key, order, axis), axis)
        return ops.gather_elements(order, within, axis)

    if isinstance(keys, list | tuple):
        first, *others = alike([array(key) for key in keys])
        if not first.ndim:
            return as_tensor(0)
        order = stable_order(first, axis)
        for key in others:
            order = refined(order, key)
        return order
    table = array(keys)
    if table.ndim == 1:  # its keys are scalars
        return ensure(0, table.size > 0, TypeError("need at least one key"))
    start = stable_order(table[0], axis)

    def step(i: Tensor, order: Tensor) -> list[Tensor]:
        return [refined(order, table[i + 1])]

    return control.loop(table.shape[0] - 1, [start], step)[0]


def _precedes(a: Tensor, b: Tensor) -> Tensor:
    return (a < b) | (is_nan(b) & ~is_nan(a)) if a.dtype.kind == "f" else a < b


@rule(*both("searchsorted"))
def searchsorted(
    a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> Tensor:
    expect_option("side", side, "left", "right")
    table, keys = ops.promote(array(a), array(v))
    if table.ndim != 1:
        raise ValueError("the array to search must be a vector")
    if sorter is not None:
        table = ops.take(table, ops.reshape(indices_of(sorter), table.shape), 0)

    def halve(_: Tensor, low: Tensor, span: Tensor) -> Sequence[Tensor]:
        """The answer is between `low` and `low + span`."""
        half = (span + 1) // 2
        middle = ops.take(table, low + (half - 1), 0)
        passed = _precedes(middle, keys) if side == "left" else ~_precedes(keys, middle)
        # `Where` would branch on each key, and the processor cannot foresee which way.
        return low + ops.cast(passed, INT64) * half, span - half

    starts = [ops.full_like(keys, 0, INT64), as_tensor(table.size)]
    return control.loop(None, starts, halve, lambda _, span: span > 0)[0]


@rule(np.digitize)
def digitize(x: ArrayLike, bins: ArrayLike, right: ArrayLike = False) -> Tensor:
    edges = array(bins)
    rises = ops.reduce("Min", ~_precedes(edges[1:], edges[:-1]))
    falls = ops.reduce("Min", ~_precedes(edges[:-1], edges[1:]))
    rises = ensure(rises, rises | falls, ValueError("bins must be monotonic"))
    places = searchsorted(ops.where(rises, edges, flip(edges)), x, "left" if right else "right")
    return ops.where(rises, places, edges.size - places)
