"""Sorting, ranks, searching and counting. Every sort is stable, and takes NaN for the largest."""

from __future__ import annotations

import math

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.numpy import sets
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.torch.elementwise import lerp
from ch2o.libraries.torch.rules import operator, sampled
from ch2o.libraries.torch.values import (
    Number,
    along,
    as_ranked,
    expect,
    expect_floats,
    expect_rank,
    expect_shape,
    promoted,
)
from ch2o.tensor import Int, Tensor, control, ops, statistics
from ch2o.tensor.arrangement import flatten, move_axis
from ch2o.tensor.core import as_tensor

import numpy as np


@operator("topk")
def topk(x: Tensor, k: Int, dim: int, largest: bool, sorted: bool = True) -> list[Tensor]:
    rows, axis = along(x, dim)
    if isinstance(count := ops.dim_of(k), int):  # ONNX's checker rejects a negative constant
        expect(count >= 0, "selected index k out of range")
    if not x.ndim:  # its one element comes back even if none is asked for
        expect((as_tensor(k) == 0) | (k == 1), "selected index k out of range")
        k = 1
    return [as_ranked(each, x) for each in ops.top_k(rows, k, axis, largest)]


@operator("sort")
def sort(x: Tensor, dim: int, descending: bool, stable: bool | None = None) -> list[Tensor]:
    return topk(x, ops.length(*along(x, dim)), dim, descending)


operator("argsort")(lambda x, dim, descending, stable=None: sort(x, dim, descending)[1])
operator("msort")(lambda x: sort(x, 0, False)[0])


def _at_rank(x: Tensor, dim: int, rank: Int, keepdim: bool) -> list[Tensor]:
    """The values at a place in the sorted order, which may differ by row, and their indices."""
    rows, axis = along(x, dim)
    place = ops.broadcast_to(
        as_tensor(rank), [1 if i == axis else n for i, n in enumerate(rows.shape)]
    )
    place = statistics.unless_empty(place, rows, axis, IndexError("the dimension is empty"))
    found = [ops.gather_elements(each, place, axis) for each in sort(rows, axis, False)]
    return found if keepdim and x.ndim else [ops.squeeze(each, axis) for each in found]


@operator("kthvalue")
def kthvalue(x: Tensor, k: Int, dim: int, keepdim: bool) -> list[Tensor]:
    expect((as_tensor(k) >= 1) & (k <= ops.length(*along(x, dim))), "k is out of range")
    return _at_rank(x, dim, k - 1, keepdim)


def _numbers(x: Tensor, dim: int) -> Tensor:
    """How many elements of each row are not NaN."""
    rows, axis = along(x, dim)
    return ops.reduce("Sum", ops.cast(~is_nan(rows), INT64), axis, keepdims=True)


def _define_median(name: str, skips_nan: bool) -> None:
    @operator(name)
    def median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | list[Tensor]:
        """The lower of the two in the middle."""
        rows, axis = (flatten(x), 0) if dim is None else (x, dim)
        if dim is None:  # that of nothing is NaN, or what this processor casts NaN to
            with np.errstate(invalid="ignore"):
                fill = np.float32(math.nan).astype(x.dtype)
            rows = ops.pad(rows, [(0, ops.where(x.size == 0, 1, 0))], fill)
        count = _numbers(rows, axis)
        middle = ops.maximum(count - 1, 0) // 2
        if not skips_nan:  # the first NaN follows the numbers
            middle = ops.where(count < ops.length(*along(rows, axis)), count, middle)
        if dim is not None:
            return _at_rank(x, dim, middle, keepdim)
        return statistics.values_near(rows, middle, 0)(middle)[0]


_define_median("median", skips_nan=False)
_define_median("nanmedian", skips_nan=True)


def _define_quantile(name: str, skips_nan: bool) -> None:
    @operator(name, memory=Memory.FRESH_ANY_LAYOUT)
    def quantile(
        x: Tensor, q: Number, dim: int | None, keepdim: bool, interpolation: str
    ) -> Tensor:
        expect_floats(x)
        levels = as_tensor(q, x.dtype)
        expect_rank(levels, 0, 1)
        expect(ops.reduce("Min", (levels >= 0) & (levels <= 1)), "q must be in the range [0, 1]")
        rows = flatten(x) if dim is None else move_axis(*along(x, dim), -1)
        expect(rows.size > 0, "input tensor must be non-empty")
        count, size = _numbers(rows, -1), ops.length(rows, -1)
        ranks = flatten(levels) * ops.cast(ops.maximum(count - 1, 0), x.dtype)
        if not skips_nan:
            ranks = ops.where(count < size, as_tensor(size - 1, x.dtype), ranks)

        value_of = statistics.values_near(rows, ranks, -1)

        def value(rounding: str) -> Tensor:
            return value_of(ops.unary(rounding, ranks))

        if rounding := {"lower": "Floor", "higher": "Ceil", "nearest": "Round"}.get(interpolation):
            y = value(rounding)
        else:
            expect(interpolation in ("linear", "midpoint"), "unknown interpolation")
            share = ranks - ops.unary("Floor", ranks) if interpolation == "linear" else 0.5
            y = lerp(value("Floor"), value("Ceil"), as_tensor(share, x.dtype))
        y = move_axis(y, -1, 0)
        if keepdim and x.ndim:
            axes = ops.normalize_axes(dim, x.ndim)
            y = ops.unsqueeze(y, [axis + 1 for axis in axes])
        return y if levels.ndim else ops.squeeze(y, 0)


_define_quantile("quantile", skips_nan=False)
_define_quantile("nanquantile", skips_nan=True)


@operator("searchsorted")
def searchsorted(
    sorted_sequence: Tensor,
    x: Number,
    out_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    expect(side in (None, "right") or (side == "left" and not right), "side and right conflict")
    table, keys = promoted(sorted_sequence, x)
    if sorter is not None:
        table = ops.gather_elements(table, sorter, -1)
    if table.ndim != 1:
        expect_shape(keys, [*table.shape[:-1], *keys.shape[-1:]])

    def halve(_: Tensor, low: Tensor, span: Tensor, most: Tensor) -> list[Tensor]:
        """The answer is between `low` and `low + span`, and no span exceeds `most`."""
        half = ops.cast(ops.cast(span, FLOAT64) * 0.5, INT64)  # faster than dividing integers
        place = ops.minimum(low + half, size - 1)
        found = (
            ops.take(table, place, 0) if table.ndim == 1 else ops.gather_elements(table, place, -1)
        )
        passed = ~(found > keys if right or side == "right" else found >= keys) & (span > 0)
        # `Where` would branch on each key, and the processor cannot foresee which way.
        step = ops.cast(passed, INT64) * (half + 1)
        return [low + step, ops.minimum(span - step, half + step), most // 2]

    size = ops.length(table, -1)
    starts = [ops.full_like(keys, 0, INT64), ops.full_like(keys, size, INT64), as_tensor(size)]
    low, *_ = control.loop(None, starts, halve, lambda low, span, most: most > 0)
    return ops.cast(low, np.int32 if out_int32 else INT64)


@operator("bucketize")
def bucketize(x: Number, boundaries: Tensor, out_int32: bool, right: bool) -> Tensor:
    expect_rank(boundaries, 1)
    return searchsorted(boundaries, x, out_int32, right)


@sampled("isin")
def isin(
    elements: Number,
    test_elements: Number = 0,
    test_element: Number | None = None,
    invert: bool = False,
) -> Tensor:
    x, table = promoted(elements, test_elements if test_element is None else test_element)
    return sets.isin(x.of_kind(np.ndarray), table.of_kind(np.ndarray), invert=invert)


def _distinct(
    x: Tensor, found: list[Tensor], dim: int | None, inverse: bool, counts: bool
) -> list[Tensor]:
    """What was not asked for is an empty tensor."""
    values, places, tally = found
    nothing = ops.full([0], 0, INT64)
    places = ops.reshape(places, x.shape) if dim is None else places
    return [values, places if inverse else nothing, tally if counts else nothing]


@operator("_unique2", "unique_dim")
def unique(
    x: Tensor, sorted: bool, return_inverse: bool, return_counts: bool, dim: int | None = None
) -> list[Tensor]:
    if dim is not None:
        ops.require(~ops.reduce("Max", is_nan(x)), ValueError("rows with NaN have no order"))
    rows = (flatten(x) if dim is None else x).of_kind(np.ndarray)
    values, places, tally = sets.unique(rows, False, True, True, dim, equal_nan=False)
    return _distinct(x, [values, flatten(places), tally], dim, return_inverse, return_counts)


@operator("unique_consecutive")
def unique_consecutive(
    x: Tensor, return_inverse: bool, return_counts: bool, dim: int | None
) -> list[Tensor]:
    whole, axis = (flatten(x), 0) if dim is None else along(x, dim)
    rows, count = move_axis(whole, axis, 0), ops.length(whole, axis)
    differs = ops.reduce("Max", rows[1:] != rows[:-1], range(1, rows.ndim))
    is_first = ops.reshape(ops.pad(differs, [(ops.minimum(count, 1), 0)], True), [count])
    starts = ops.take(ops.nonzero(is_first), 0, 0)
    found = [
        ops.take(whole, starts, axis),
        ops.cumsum(ops.cast(is_first, INT64), 0) - 1,
        ops.pad(starts, [(0, 1)], count)[1:] - starts,
    ]
    return _distinct(x, found, dim, return_inverse, return_counts)


@sampled("bincount")
def bincount(x: Tensor, weights: Tensor | None, minlength: Int) -> Tensor:
    amounts = weights if weights is None else weights.of_kind(np.ndarray)
    return sets.bincount(x.of_kind(np.ndarray), amounts, minlength)


@operator("histc")
def histc(x: Tensor, bins: Int, min: Number, max: Number) -> Tensor:
    expect_floats(x)
    values, low, high = flatten(x), as_tensor(min, x.dtype), as_tensor(max, x.dtype)
    is_open = (low == high) & (x.size > 0)
    low = ops.where(is_open, ops.reduce("Min", values), low)
    high = ops.where(is_open, ops.reduce("Max", values), high)
    margin = ops.cast(low == high, x.dtype)
    low, high = low - margin, high + margin
    expect((abs(high - low) < math.inf) & (low < high) & (bins > 0), "the range is invalid")
    place = ops.cast((values - low) * as_tensor(bins, x.dtype) / (high - low), INT64)
    inside = ops.cast((values >= low) & (values <= high), x.dtype)
    empty = ops.full([bins], 0, x.dtype)
    return ops.scatter_elements(empty, ops.clip(place, 0, bins - 1), inside, 0, "add")
