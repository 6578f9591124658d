"""Distinct values, sets and counts."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import overload

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.numpy.arguments import (
    along,
    array,
    ensure,
    integer,
    natural,
)
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.numpy.creation import spaced
from ch2o.libraries.numpy.joining import concatenate
from ch2o.libraries.numpy.promotion import native, native_dtype, operand, sample
from ch2o.libraries.numpy.rules import array_rule, available, rule
from ch2o.libraries.numpy.selection import flatnonzero, indices_of
from ch2o.libraries.numpy.sorting import lexsort, searchsorted, sort, stable_order
from ch2o.libraries.numpy.transcendental import is_finite
from ch2o.tensor import ArrayLike, Axis, Flag, Int, Tensor, ops
from ch2o.tensor.arrangement import flatten, flip, move_axis
from ch2o.tensor.core import as_tensor, is_sequence
from ch2o.tensor.statistics import extreme

import numpy as np

_ALLOWS_EMPTY_BINS = np.lib.NumpyVersion(np.__version__) < "2.2.0"


@overload
def unique(ar: ArrayLike) -> Tensor: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: Flag = ...,
    return_inverse: Flag = ...,
    return_counts: Flag = ...,
    axis: Axis | None = ...,
    *,
    equal_nan: Flag = ...,
) -> Tensor | tuple[Tensor, ...]: ...
@rule(np.unique)
def unique(
    ar: ArrayLike,
    return_index: Flag = False,
    return_inverse: Flag = False,
    return_counts: Flag = False,
    axis: Axis | None = None,
    *,
    equal_nan: Flag = True,
) -> Tensor | tuple[Tensor, ...]:
    x, position = along(ar, axis)
    count = ops.length(x, position)
    rows = move_axis(x, position, 0)
    if x.ndim > 1:
        rows = ops.reshape(rows, [count, math.prod(rows.shape[1:])])
        rows = ops.pad(rows, [(0, 0), (0, 1)])  # a key to sort by, even if the rows are empty
    order = lexsort(flip(ops.transpose(rows), 0)) if x.ndim > 1 else stable_order(x, 0)
    ordered = ops.take(rows, order, 0)
    differs = ordered[1:] != ordered[:-1]
    if x.ndim > 1:
        differs = ops.reduce("Max", differs, 1)
    elif equal_nan:
        differs &= ~is_nan(ordered[:-1])
    is_first = ops.reshape(ops.pad(differs, [(ops.minimum(count, 1), 0)], True), [count])
    starts = flatnonzero(is_first)
    index = ops.take(order, starts, 0)

    results = [ops.take(x, index, position)]
    if return_index:
        results.append(index)
    if return_inverse:
        groups = ops.cumsum(ops.cast(is_first, INT64), 0) - 1
        inverse = ops.scatter_elements(order, order, groups, 0)
        keeps_shape = native(np.unique, array(ar), return_inverse=True, axis=axis)[1].ndim != 1
        results.append(ops.reshape(inverse, array(ar).shape) if keeps_shape else inverse)
    if return_counts:
        results.append(ops.pad(starts, [(0, 1)], count)[1:] - starts)
    return results[0] if len(results) == 1 else tuple(results)


def _are_small(numbers: np.ndarray) -> bool:
    return bool(0 <= numbers.min() and int(numbers.max()) < 2**18)  # as a vocabulary is


@array_rule(np.isin)
def isin(
    element: ArrayLike, test_elements: ArrayLike, assume_unique: Flag = False, invert: Flag = False
) -> Tensor:
    if isinstance(test_elements, set | frozenset | dict):
        raise Unsupported("NumPy takes a set for one object", "Make a list of it.")
    x, table = ops.promote(array(element), flatten(array(test_elements)))
    if isinstance(table.dims[0], int) and table.dims[0] <= 64:
        found = ops.reduce("Max", ops.unsqueeze(x, -1) == table, -1)
    elif table.const is not None and x.dtype.kind == "i" and _are_small(table.const):
        # A flag for each integer up to the largest, and one for all the others.
        flags = np.bincount(table.const, minlength=int(table.const.max()) + 2) > 0
        found = ops.take(as_tensor(flags), ops.clip(ops.cast(x, INT64), -1, len(flags) - 1), 0)
    else:
        table = sort(table)
        places = searchsorted(table, x)
        found = (ops.take(ops.pad(table, [(0, 1)]), places, 0) == x) & (places < table.size)
    return ~found if invert else found


@rule(*available("in1d"))
def in1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: Flag = False, invert: Flag = False
) -> Tensor:
    return isin(flatten(array(ar1)), ar2, invert=invert)


def _as_set(values: ArrayLike, assume_unique: Flag) -> Tensor:
    return flatten(array(values)) if assume_unique else unique(values)


@rule(np.union1d)
def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Tensor:
    return unique(concatenate([ar1, ar2], axis=None))


@rule(np.intersect1d)
def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: Flag = False) -> Tensor:
    x = sort(ops.concat([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)], 0))
    return x[:-1][x[1:] == x[:-1]]


@rule(np.setdiff1d)
def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: Flag = False) -> Tensor:
    x = _as_set(ar1, assume_unique)
    return x[isin(x, ar2, invert=True)]


@rule(np.setxor1d)
def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: Flag = False) -> Tensor:
    x = sort(ops.concat([_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)], 0))
    differs = ops.pad(x[1:] != x[:-1], [(1, 1)], True)
    return x[(differs[1:] & differs[:-1])[: x.size]]


def _tally(bins: Int, places: Tensor, weights: Tensor | None) -> Tensor:
    amounts = ops.full_like(places, 1) if weights is None else weights
    return ops.scatter_elements(ops.full([bins], 0, amounts.dtype), places, amounts, 0, "add")


@rule(np.bincount)
def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: Int = 0) -> Tensor:
    places = indices_of(x)
    if places.ndim != 1:
        raise ValueError("the array to count must be a vector")
    bins = ops.maximum(ops.reduce("Max", places) + 1, natural(minlength, "minlength"))
    bins = ensure(bins, places >= 0, ValueError("the values to count must not be negative"))
    amounts = None if weights is None else ops.reshape(array(weights, FLOAT64), places.shape)
    return _tally(bins, places, amounts)


def _outer_edges(x: Tensor, limits: Iterable[ArrayLike] | None) -> list[Tensor]:
    if limits is None:
        empty = x.size == 0
        filled = ops.pad(x, [(0, ops.where(empty, 1, 0))])
        limits = extreme("Min", filled), ops.where(empty, 1, extreme("Max", filled))
    low, high = (array(limit) for limit in limits)
    valid = (low <= high) & is_finite(low) & is_finite(high)
    margin = ensure(low == high, valid, ValueError("the range must be finite and in order"))
    return [edge + ops.where(margin, side, 0) for edge, side in ((low, -0.5), (high, 0.5))]


def _edges_memory(a: ArrayLike, bins: ArrayLike = 10, *rest: object, **options: object) -> Memory:
    """An array of edges is given back as it is."""
    return Memory.MAYBE_SHARED if isinstance(bins, Tensor) and bins.ndim else Memory.FRESH


@rule(np.histogram_bin_edges, memory=_edges_memory)
def histogram_bin_edges(
    a: ArrayLike, bins: ArrayLike = 10, range: Iterable[ArrayLike] | None = None
) -> Tensor:
    if isinstance(bins, str):
        raise Unsupported(f"bins={bins!r} is not supported", "Give their number or their edges.")
    if is_sequence(bins):
        edges = array(bins)
        return ensure(edges, ~(edges[:-1] > edges[1:]), ValueError("`bins` must increase"))
    x, count = flatten(array(a)), integer(bins)
    count = ensure(count, count > 0, ValueError("`bins` must be positive"))
    kinds = None if range is None else sorted(sample(operand(limit)) for limit in range)
    dtype = native_dtype(np.histogram_bin_edges, x, bins=1, range=kinds)
    low, high = _outer_edges(x, range)
    edges = spaced(low, high, count + 1, dtype=dtype)[0]
    if _ALLOWS_EMPTY_BINS:
        return edges
    return ensure(edges, ~(edges[:-1] >= edges[1:]), ValueError("Too many bins for data range"))


def _passed_edges(edges: Tensor, x: Tensor) -> Tensor:
    """How many of some evenly spaced edges each element has reached, not counting the last."""
    edges, x = ops.promote(edges, x)
    lows, highs, last = edges[:-1], edges[1:], edges[-1]
    count = as_tensor(lows.size, x.dtype)
    guess = ops.clip((x - edges[0]) / (last - edges[0]) * count, 0, count)
    bins = ops.clip(ops.cast(guess, INT64), 0, lows.size - 1)  # again, since it may be NaN
    # Rounding may have put the guess one bin out.
    passed = x >= lows[bins], (x >= highs[bins]) & (x != last)
    return bins + ops.cast(ops.add(*(ops.cast(each, np.int8) for each in passed)), INT64)


@rule(np.histogram, memory=_edges_memory)
def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: Iterable[ArrayLike] | None = None,
    density: Flag | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Tensor, Tensor]:
    x, edges = flatten(array(a)), histogram_bin_edges(a, bins, range)
    # The last bin includes its upper edge. What is outside goes to one more bin at each end.
    if is_sequence(bins) or edges.dtype == np.float16:  # too coarse to be evenly spaced
        last = ops.pad(edges, [(1, 0)])[-1]  # there may be none
        places = ops.where(x == last, edges.size - 1, searchsorted(edges, x, "right"))
    else:
        places = _passed_edges(edges, x)
    amounts = None if weights is None else ops.reshape(array(weights), x.shape)
    counts = _tally(edges.size + 1, places, amounts)[1:-1]
    if density:
        counts = counts / ops.cast(edges[1:] - edges[:-1], FLOAT64) / ops.reduce("Sum", counts)
    return counts, edges
