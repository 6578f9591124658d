"""Pooling over regions of interest.

Each region gathers only its own pixels, in a `Loop`. ONNX's MaxRoiPool is no use: it finds the
edges of its bins in float32, and some differ from Chainer's by a pixel.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ch2o.graph.builder import current
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.libraries.chainer.arguments import PerAxis, expect_rank, float_rule
from ch2o.libraries.chainer.resampling import floor
from ch2o.tensor import Int, Operand, Tensor, control, nn, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.static import expect_size
from ch2o.tensor.windows import checked_size, per_axis

import chainer.functions as F
import numpy as np


class Samples(NamedTuple):
    """Where one region is read along one axis. All tensors are [bin, sample of the bin]."""

    taps: list[tuple[Tensor, Tensor | None]]  # the pixels that a sample blends, and their weights
    valid: Tensor


Ratios = Int | Sequence[Int | None] | None  # samples in a bin, for both axes or for each
Sampler = Callable[[int, Tensor, Tensor, Int, Int], Samples]  # axis, start, end, bins, length
Reducer = Callable[[Tensor, Tensor], Tensor]  # samples[bin, sample, channel], valid[bin, sample, 1]


def _boxes(x: Tensor, rois: Tensor, spatial_scale: Operand, columns: int = 4) -> Tensor:
    """The last four columns in pixels of `x`, in the precision that NumPy's scalars would have."""
    expect_rank(x, 4)
    expect_rank(rois, 2)
    expect_size(rois, 1, columns, "a list of regions")
    scale = 1.0 if isinstance(spatial_scale, Tensor) else spatial_scale
    dtype = (rois.dtype.type(0) * scale).dtype
    corners = ops.slice_axis(ops.stop_gradient(rois), 1, columns - 4, columns)
    return ops.cast(corners, dtype) * as_tensor(spatial_scale, dtype)


def _rounded(boxes: Tensor) -> Tensor:
    finite = ops.reduce("Sum", ops.cast(~(abs(boxes) < math.inf), INT64)) == 0
    boxes = ops.checked(boxes, finite, ValueError("a region's corners must be finite"))
    return ops.cast(ops.unary("Round", boxes), INT64)


def _bins(outsize: PerAxis) -> list[Int]:
    return [checked_size(n, n > 0, "outsize must be positive") for n in per_axis(outsize, 2)]


def _whole_pixels(_: int, start: Tensor, end: Tensor, bins: Int, length: Int) -> Samples:
    edges = ops.cast(ops.arange(0, bins + 1), FLOAT64) * (ops.maximum(end - start, 1) / bins)
    lows = floor(ops.slice_axis(edges, 0, None, bins))
    highs = -floor(-ops.slice_axis(edges, 0, 1, None))
    lows, highs = (ops.minimum(ops.maximum(each + start, 0), length) for each in (lows, highs))
    most = ops.maximum(ops.reduce("Max", highs - lows), 1)
    pixels = ops.unsqueeze(lows, 1) + ops.arange(0, most)
    lasts = ops.unsqueeze(highs - 1, 1)  # a short bin repeats its last pixel
    return Samples([(ops.maximum(ops.minimum(pixels, lasts), 0), None)], pixels <= lasts)


def _interpolating(ratios: Sequence[Int | None]) -> Sampler:
    def sample(axis: int, start: Tensor, end: Tensor, bins: Int, length: Int) -> Samples:
        def real(number: Operand) -> Tensor:
            return as_tensor(number, start.dtype)

        step = ops.maximum(end - start, 1) / real(bins)
        count = -floor(-step) if (ratio := ratios[axis]) is None else ratio
        corners = start + ops.unsqueeze(real(ops.arange(0, bins)), 1) * step
        places = corners + (real(ops.arange(0, count)) + 0.5) * step / real(count)
        inside = ops.clip(places, 0, real(length - 1))
        low = floor(inside)
        share = inside - real(low)
        taps = [(low, 1 - share), (ops.minimum(low + 1, length - 1), share)]
        return Samples(list(taps), (places >= -1) & (places <= real(length)))

    return sample


def _crossed(combine: Callable[[Tensor, Tensor], Tensor], rows: Tensor, columns: Tensor) -> Tensor:
    """From [bin, sample] of each axis to [bin, sample] of the plane."""
    return nn.flatten(combine(ops.unsqueeze(rows, [1, 3]), ops.unsqueeze(columns, [0, 2])), 2)


def _pool_regions(
    x: Tensor, boxes: Tensor, images: Tensor, bins: list[Int], sample: Sampler, reduce: Reducer
) -> Tensor:
    """`boxes` are (top, left, bottom, right)."""
    _, channels, *space = x.shape
    pixels = nn.flatten(ops.transpose(x, (0, 2, 3, 1)), 3)

    def region(i: Tensor) -> Tensor:
        box = [ops.take(ops.take(boxes, i, 0), corner, 0) for corner in range(4)]
        rows, columns = (sample(a, box[a], box[a + 2], bins[a], space[a]) for a in (0, 1))
        top = ops.cast(ops.take(images, i, 0), INT64) * space[0]
        terms = []
        for row, down in rows.taps:
            for column, across in columns.taps:
                term = ops.take(pixels, _crossed(ops.add, (top + row) * space[1], column), 0)
                if down is not None and across is not None:
                    weights = ops.cast(_crossed(ops.multiply, down, across), x.dtype)
                    term = term * ops.unsqueeze(weights, 2)
                terms.append(term)
        valid = _crossed(Tensor.__and__, rows.valid, columns.valid)
        return reduce(sum(terms[1:], terms[0]), ops.unsqueeze(valid, 2))

    count = ops.length(boxes, 0)
    pooled = ops.reshape(control.scan(count, region), (count, *bins, channels))
    return ops.transpose(pooled, (0, 3, 1, 2))


def _valid_count(valid: Tensor, dtype: np.dtype) -> Tensor:
    return ops.reduce("Sum", ops.cast(valid, dtype), 1)


def _greatest(if_empty: float) -> Reducer:
    def reduce(samples: Tensor, valid: Tensor) -> Tensor:
        if current().differentiable:  # of equal maxima, only the first gets the gradient
            first = ops.arg_extreme("Max", samples, 1, keepdims=True)
            best = ops.squeeze(ops.gather_elements(samples, first, 1), 1)
        else:
            best = ops.reduce("Max", samples, 1)
        return ops.where(_valid_count(valid, INT64) > 0, best, if_empty)

    return reduce


def _greatest_of_valid(samples: Tensor, valid: Tensor) -> Tensor:
    return _greatest(-math.inf)(ops.where(valid, samples, -math.inf), valid)


def _mean_of_valid(samples: Tensor, valid: Tensor) -> Tensor:
    total = ops.reduce("Sum", ops.where(valid, samples, 0), 1)
    return total / ops.maximum(_valid_count(valid, samples.dtype), 1)


def _mean_of_all(samples: Tensor, valid: Tensor) -> Tensor:
    return ops.reduce("Mean", ops.where(valid, samples, 0), 1)


def _other_order(boxes: Tensor) -> Tensor:
    """Between (top, left, bottom, right) and (left, top, right, bottom)."""
    return ops.take(boxes, np.array([1, 0, 3, 2]), 1)


@float_rule(F.roi_pooling_2d, operands=2)
def roi_pooling_2d(x: Tensor, rois: Tensor, outh: Int, outw: Int, spatial_scale: Operand) -> Tensor:
    inclusive = _other_order(_rounded(_boxes(x, rois, spatial_scale, 5)))
    boxes, images = inclusive + np.array([0, 0, 1, 1], INT64), ops.take(rois, 0, 1)
    y = _pool_regions(x, boxes, images, _bins((outh, outw)), _whole_pixels, _greatest(0))
    if not current().differentiable:
        return y
    # A box that ends before it starts pools one pixel, but Chainer gives that no gradient.
    upright = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return ops.where(ops.unsqueeze(upright, [1, 2, 3]), y, ops.stop_gradient(y))


@float_rule(F.roi_max_pooling_2d, operands=2)
def roi_max_pooling_2d(
    x: Tensor, rois: Tensor, roi_indices: Tensor, outsize: PerAxis, spatial_scale: Operand
) -> Tensor:
    boxes = _rounded(_boxes(x, rois, spatial_scale))
    return _pool_regions(x, boxes, roi_indices, _bins(outsize), _whole_pixels, _greatest(-math.inf))


@float_rule(F.roi_average_pooling_2d, operands=2)
def roi_average_pooling_2d(
    x: Tensor, rois: Tensor, roi_indices: Tensor, outsize: PerAxis, spatial_scale: Operand
) -> Tensor:
    boxes = _rounded(_boxes(x, rois, spatial_scale))
    return _pool_regions(x, boxes, roi_indices, _bins(outsize), _whole_pixels, _mean_of_valid)


def _ratios(sampling_ratio: Ratios) -> list[Int | None]:
    pair = sampling_ratio if isinstance(sampling_ratio, Sequence) else [sampling_ratio] * 2
    message = "sampling_ratio must be positive"
    return [None if n is None else checked_size(n, n > 0, message) for n in pair]


@float_rule(F.roi_max_align_2d, operands=2)
def roi_max_align_2d(
    x: Tensor,
    rois: Tensor,
    roi_indices: Tensor,
    outsize: PerAxis,
    spatial_scale: Operand,
    sampling_ratio: Ratios = None,
) -> Tensor:
    boxes, sample = _boxes(x, rois, spatial_scale), _interpolating(_ratios(sampling_ratio))
    return _pool_regions(x, boxes, roi_indices, _bins(outsize), sample, _greatest_of_valid)


@float_rule(F.roi_average_align_2d, operands=2)
def roi_average_align_2d(
    x: Tensor,
    rois: Tensor,
    roi_indices: Tensor,
    outsize: PerAxis,
    spatial_scale: Operand,
    sampling_ratio: Ratios = None,
) -> Tensor:
    boxes, bins, ratios = _boxes(x, rois, spatial_scale), _bins(outsize), _ratios(sampling_ratio)
    fixed = not any(isinstance(each, Tensor) for each in (*bins, *ratios))
    if not (fixed and ratios[0] == ratios[1] and nn.may_fuse(x)):
        return _pool_regions(x, boxes, roi_indices, bins, _interpolating(ratios), _mean_of_all)
    images = ops.take(ops.arange(0, ops.length(x, 0)), roi_indices, 0)  # negative ones wrap
    corners = ops.cast(_other_order(boxes), x.dtype)
    return nn.roi_align(x, corners, images, list(map(int, bins)), int(ratios[0] or 0))
