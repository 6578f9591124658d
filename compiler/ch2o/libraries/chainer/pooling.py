"""Pooling and its inverses. Windows of run-time size are gathered, one axis at a time."""

from __future__ import annotations

import dataclasses
import math

from ch2o.errors import ShapeMismatch
from ch2o.graph.builder import current
from ch2o.graph.ir import FLOAT64
from ch2o.libraries.chainer.arguments import PerAxis, Sizes, aligned, expect_rank
from ch2o.libraries.chainer.rules import as_variable, rule
from ch2o.tensor import Int, Tensor, nn, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.minimums import at_least
from ch2o.tensor.windows import (
    Window,
    fit,
    output_sizes,
    simplest,
    unfold,
    windows_of,
)

import chainer.functions as F


def _is(size: Int, number: int) -> bool:
    return ops.dim_of(size) == number


def _spans_axis(x: Tensor, axis: int, window: Window) -> bool:
    return ops.dim_of(window.size) == x.dims[axis] and _is(window.pad, 0)


def _is_identity(window: Window) -> bool:
    return _is(window.size, 1) and _is(window.stride, 1) and _is(window.pad, 0)


def _has_operator(windows: list[Window]) -> bool:
    return len(windows) <= 3 and all(w.is_static and w.size > 0 and w.stride > 0 for w in windows)


def _pool(op: str, x: Tensor, windows: list[Window], fill: float) -> Tensor:
    kernel, strides = [int(w.size) for w in windows], [int(w.stride) for w in windows]
    pads = [window.static_pads for window in windows]
    if min(map(min, pads)) < 0:
        raise ValueError("a pooling's pad cannot be negative")
    # onnxruntime would pool a partial window, or none.
    too_small = ShapeMismatch("the input is smaller than the pooling window")
    for axis, (size, pair) in enumerate(zip(kernel, pads, strict=True), 2):
        x = at_least(x, axis, size - sum(pair), too_small)
    if all(max(pair) < size for pair, size in zip(pads, kernel, strict=True)):
        return nn.pool(op, x, kernel, strides, pads)

    # A window may lie wholly in the padding, which the operator does not allow.
    padded = ops.pad(x, [(0, 0), (0, 0), *pads], fill)
    y = nn.pool(op, padded, kernel, strides, [(0, 0)] * len(pads))
    for axis, window in enumerate(windows, 2):
        if fill and max(window.pads) >= window.size:  # onnxruntime may clamp -inf
            inside = _overlaps(window, ops.length(x, axis), ops.length(y, axis)) > 0
            y = ops.where(aligned(inside, x, axis), y, fill)
    return y


def _overlaps(window: Window, length: Int, count: Int) -> Tensor:
    """How many elements of the input each window holds."""
    starts = ops.arange(0, count) * window.stride - window.pad
    return ops.minimum(starts + window.size, length) - ops.maximum(starts, 0)


def _unfolded(x: Tensor, axis: int, window: Window, fill: float) -> Tensor:
    if _spans_axis(x, axis, window):
        return ops.unsqueeze(x, axis + 1)
    return unfold(x, axis, window, fill)


def _reduce_windows(op: str, x: Tensor, windows: list[Window], fill: float) -> Tensor:
    whole = [axis for axis, window in enumerate(windows, 2) if _spans_axis(x, axis, window)]
    x = ops.reduce(op, x, whole, keepdims=True)
    for axis, window in enumerate(windows, 2):
        if axis not in whole and not _is_identity(window):
            x = ops.reduce(op, unfold(x, axis, window, fill), axis)
    return x


def _first_maxima(x: Tensor, windows: list[Window]) -> tuple[Tensor, Tensor]:
    """Each window's maximum, and the first place in the window that has it."""
    places: Tensor | None = None
    step: Int = 1
    for axis, window in reversed(list(enumerate(windows, 2))):
        candidates = _unfolded(x, axis, window, -math.inf)
        best = ops.arg_extreme("Max", candidates, axis, keepdims=True)
        x = ops.squeeze(ops.gather_elements(candidates, best, axis), axis)
        if places is not None:
            best = best * step + ops.gather_elements(_unfolded(places, axis, window, 0), best, axis)
        places, step = ops.squeeze(best, axis), step * window.size
    assert places is not None
    return x, places


@rule(F.max_pooling_nd, sets_kinds=True)
def max_pooling_nd(
    x: Tensor,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    cover_all: bool = True,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    windows = windows_of(x, ksize, stride, pad, cover_all)
    if return_indices:
        y, places = _first_maxima(x, windows)
        return as_variable(y), Tensor(places.value)
    if _has_operator(windows):
        return as_variable(_pool("Max", x, windows, -math.inf))
    if current().differentiable:  # of equal maxima, only the first gets the gradient
        return as_variable(_first_maxima(x, windows)[0])
    return as_variable(_reduce_windows("Max", x, windows, -math.inf))


@rule(F.average_pooling_nd)
def average_pooling_nd(
    x: Tensor,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    pad_value: float | None = 0,
) -> Tensor:
    if pad_value:
        raise ValueError("pad_value must be 0 or None")
    windows = windows_of(x, ksize, stride, pad)
    if nn.may_fuse(x) and all(_spans_axis(x, *each) for each in enumerate(windows, 2)):
        return nn.global_average_pool(x)
    if _has_operator(windows) and x.dtype != FLOAT64:
        y = _pool("Average", x, windows, 0)
    else:
        y = _reduce_windows("Mean", x, windows, 0)
    for axis, window in enumerate(windows, 2):
        if pad_value is None and not _is(window.pad, 0):
            counts = ops.cast(_overlaps(window, ops.length(x, axis), ops.length(y, axis)), x.dtype)
            y = y * aligned(as_tensor(window.size, x.dtype) / counts, x, axis)
    return y


@rule(F.average_pooling_2d)
def average_pooling_2d(
    x: Tensor, ksize: PerAxis, stride: PerAxis | None = None, pad: PerAxis = 0
) -> Tensor:
    expect_rank(x, 4)
    return average_pooling_nd(x, ksize, stride, pad)


def _spread(x: Tensor, axis: int, window: Window, length: Int) -> Tensor:
    """Give each of `length` places the sum of the elements whose windows cover it."""
    places = ops.arange(0, length) + window.pad
    depth = (window.size + window.stride - 1) // window.stride
    sources = places // window.stride - ops.unsqueeze(ops.arange(0, depth), 1)
    covers = (sources >= 0) & (sources < ops.length(x, axis))
    covers &= places - sources * window.stride < window.size
    terms = ops.take(x, ops.where(covers, sources, 0), axis)
    return ops.reduce("Sum", ops.where(aligned(covers, terms, axis), terms, 0), axis)


def _unpool(x: Tensor, windows: list[Window], space: list[Int]) -> Tensor:
    if nn.may_fuse(x) and all(w.is_static and w.size == w.stride and not w.pad for w in windows):
        return fit(nn.repeat_pixels(x, [int(window.size) for window in windows]), space)
    for axis, (window, length) in enumerate(zip(windows, space, strict=True), 2):
        x = _spread(x, axis, window, length)
    return x


@rule(F.unpooling_nd)
def unpooling_nd(
    x: Tensor,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    outsize: Sizes | None = None,
    cover_all: bool = True,
) -> Tensor:
    windows = windows_of(x, ksize, stride, pad, cover_all)
    return _unpool(x, windows, output_sizes(x, windows, outsize))


@rule(F.unpooling_2d)
def unpooling_2d(
    x: Tensor,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    outsize: Sizes | None = None,
    cover_all: bool = True,
) -> Tensor:
    expect_rank(x, 4)
    windows = windows_of(x, ksize, stride, pad, cover_all)
    space = output_sizes(x, windows, outsize)

    # When the sizes suggest it, Chainer crops half the pad from the input and repeats the pixels,
    # even where that differs from what the windows say.
    repeats = as_tensor(True)
    for window, other, count, size in zip(windows, windows[::-1], x.shape[2:], space, strict=True):
        repeats &= (window.pad % 2 == 0) & (window.stride == other.size)
        repeats &= size == window.size * (count - window.pad)

    def if_repeats(then: Int, otherwise: Int) -> Int:
        if ops.dim_of(then) == ops.dim_of(otherwise):
            return otherwise
        return simplest(ops.where(repeats, then, otherwise))

    windows = [
        dataclasses.replace(
            w, stride=if_repeats(w.size, w.stride), pad=if_repeats(w.pad // 2 * w.size, w.pad)
        )
        for w in windows
    ]
    return _unpool(x, windows, space)


@rule(F.upsampling_2d)
def upsampling_2d(
    x: Tensor,
    indexes: Tensor,
    ksize: PerAxis,
    stride: PerAxis | None = None,
    pad: PerAxis = 0,
    outsize: Sizes | None = None,
    cover_all: bool = True,
) -> Tensor:
    expect_rank(x, 4)
    rows, columns = windows = windows_of(x, ksize, stride, pad, cover_all)
    space = output_sizes(x, windows, outsize)
    batch, channels, down, across = x.shape
    height, width = (
        size + 2 * w.pad + w.stride - 1 for size, w in zip(space, windows, strict=True)
    )

    def grid(count_y: Int, step_y: Int, count_x: Int, step_x: Int) -> Tensor:
        tops = ops.unsqueeze(ops.arange(0, count_y) * (step_y * width), 1)
        return ops.reshape(tops + ops.arange(0, count_x) * step_x, [count_y * count_x])

    flat = batch, channels, down * across
    offsets = ops.take(grid(rows.size, 1, columns.size, 1), ops.reshape(indexes, flat), 0)
    places = grid(down, rows.stride, across, columns.stride) + offsets
    canvas = ops.full((batch, channels, height * width), 0, x.dtype)
    canvas = ops.scatter_elements(canvas, places, ops.reshape(x, flat), 2, "add")
    crops = [(-window.pad, 1 - window.pad - window.stride) for window in windows]
    return ops.pad(ops.reshape(canvas, (batch, channels, height, width)), [(0, 0), (0, 0), *crops])
