"""Resizing images, and sampling them at computed places."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.libraries.chainer.arguments import (
    Sizes,
    aligned,
    expect_choice,
    expect_rank,
    float_rule,
)
from ch2o.tensor import Int, Tensor, nn, ops
from ch2o.tensor.static import expect_size
from ch2o.tensor.windows import checked_size, simplest

import chainer.functions as F

_EXACT_FACTORS = (1, 2, 4, 8, 16, 32)  # their reciprocals do not round
_FAR = 1024  # outside any image, whose own places lie between -1 and 1


def floor(x: Tensor) -> Tensor:
    return ops.cast(ops.unary("Floor", x), INT64)


def _counting(count: Int) -> Tensor:
    return ops.cast(ops.arange(0, count), FLOAT64)


def _spaced(span: Int, count: Int) -> Tensor:
    """`count` even steps from 0 to `span`."""
    return _counting(count) * ops.divide(span, ops.maximum(count - 1, 1))


def _nearest(x: Tensor, space: list[Int]) -> Tensor:
    factors = [
        next((k for k in _EXACT_FACTORS if dim * k == ops.dim_of(size)), 0)
        for dim, size in zip(x.dims[2:], space, strict=True)
    ]
    if all(factors) and nn.may_fuse(x):
        return nn.repeat_pixels(x, factors)
    # Resize rounds its coordinates to float32, and so would pick other pixels.
    for axis, size in reversed(list(enumerate(space, 2))):
        length = ops.length(x, axis)
        x = ops.take(x, floor(_counting(size) * ops.divide(length, size)), axis)
    return x


def _bilinear(x: Tensor, space: list[Int], align_corners: bool) -> Tensor:
    if nn.may_fuse(x):
        return nn.resize_linear(x, space, align_corners)
    for axis, size in enumerate(space, 2):
        length = ops.length(x, axis)
        if align_corners:
            places = _spaced(length - 1, size)
        else:
            places = ops.maximum((_counting(size) + 0.5) * ops.divide(length, size) - 0.5, 0)
        low = floor(places)
        share = aligned(ops.cast(places - low, x.dtype), x, axis)
        high = ops.minimum(low + 1, length - 1)
        x = ops.take(x, low, axis) * (1 - share) + ops.take(x, high, axis) * share
    return x


@float_rule(F.resize_images)
def resize_images(
    x: Tensor, output_shape: Sequence[Int], *, mode: str = "bilinear", align_corners: bool = True
) -> Tensor:
    expect_rank(x, 4)
    expect_choice("mode", mode, "bilinear", "nearest")
    space = [simplest(output_shape[axis]) for axis in (0, 1)]
    for axis, size in enumerate(space):
        if isinstance(size, int) or not ops.is_size(ops.dim_of(size)):
            space[axis] = checked_size(size, size > 0, "output_shape must be positive")
    return _nearest(x, space) if mode == "nearest" else _bilinear(x, space, bool(align_corners))


@float_rule(F.spatial_transformer_grid)
def spatial_transformer_grid(theta: Tensor, output_shape: Sizes) -> Tensor:
    expect_rank(theta, 3)
    for axis, size in ((1, 2), (2, 3)):
        expect_size(theta, axis, size, "an affine transformation")
    height, width = map(simplest, output_shape)
    down, across = (ops.cast(_spaced(2, size) - 1, theta.dtype) for size in (height, width))
    by_x, by_y, shift = ops.split(ops.unsqueeze(theta, 3), [1, 1, 1], 2)
    return by_x * across + (by_y * ops.unsqueeze(down, 1) + shift)


def _neighbours(places: Tensor, length: Int) -> list[tuple[Tensor, Tensor]]:
    """The two nearest pixels and their weights, on an axis with a border of one pixel."""
    size = ops.cast(ops.add(length, 0), places.dtype)
    exact = (places + 1) * (size - 1) / 2 + 1
    outside = ops.where(exact > 0, size + 1, 0)
    exact = ops.where((exact > 0) & (exact < size + 1), exact, outside)
    low = ops.minimum(floor(exact), length)
    share = exact - ops.cast(low, places.dtype)
    return [(low, 1 - share), (low + 1, share)]


@float_rule(F.spatial_transformer_sampler, operands=2)
def spatial_transformer_sampler(x: Tensor, grid: Tensor) -> Tensor:
    expect_rank(x, 4)
    expect_rank(grid, 4)
    expect_size(grid, 1, 2, "a sampling grid")
    # GridSample reads some pixel for a place that is not finite.
    lost = ops.reduce("Max", grid != grid, 1, keepdims=True)
    return ops.where(lost, math.nan, _sampled(x, ops.clip(grid, -_FAR, _FAR)))


def _sampled(x: Tensor, grid: Tensor) -> Tensor:
    if nn.may_fuse(x):
        return nn.grid_sample(x, ops.transpose(grid, (0, 2, 3, 1)))
    batch, _, height, width = x.shape
    bordered = ops.pad(ops.transpose(x, (0, 2, 3, 1)), [(0, 0), (1, 1), (1, 1), (0, 0)])
    pixels = nn.flatten(bordered, 3)
    tops = ops.unsqueeze(ops.arange(0, batch) * (height + 2), [1, 2])
    first, *others = (
        ops.take(pixels, (tops + row) * (width + 2) + column, 0) * ops.unsqueeze(down * across, 3)
        for row, down in _neighbours(ops.take(grid, 1, 1), height)
        for column, across in _neighbours(ops.take(grid, 0, 1), width)
    )
    return ops.transpose(sum(others, first), (0, 3, 1, 2))
