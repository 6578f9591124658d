"""Interpolation, and sampling at the points of a grid.

ONNX's `Resize` serves where it surely computes PyTorch's coordinates. Otherwise each axis is a
weighted sum of gathered neighbours.
"""

from __future__ import annotations

import functools
import math

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT32, FLOAT64, INT64, Type
from ch2o.libraries.numpy.arguments import on_axis
from ch2o.libraries.torch.creation import linspace
from ch2o.libraries.torch.rules import operator
from ch2o.libraries.torch.values import Number, expect, expect_floats, expect_rank, expect_shape
from ch2o.tensor import Int, Tensor, nn, ops
from ch2o.tensor.core import as_tensor, node
from ch2o.tensor.elementary import widened
from ch2o.tensor.minimums import require_at_least
from ch2o.tensor.windows import simplest

import numpy as np


def _is_whole(factor: Number | None) -> bool:
    return isinstance(factor, int | float) and factor >= 1 and factor == int(factor)


def _target(
    x: Tensor, space: int, output_size: list[Int] | None, factors: list[Number] | None
) -> tuple[list[Int], list[Number | None]]:
    """The size of each axis of the result, and its scale factor if the call gave one."""
    expect_rank(x, space + 2)
    expect(len(output_size or factors or ()) == space, f"expected {space} sizes or scale factors")
    sizes = output_size or [
        size * int(factor)
        if _is_whole(factor)
        else simplest(as_tensor(as_tensor(size, FLOAT64) * factor, INT64))
        for size, factor in zip(x.shape[2:], factors or (), strict=True)
    ]
    for size in (*x.shape[2:], *sizes):
        require_at_least(size, 1, RuntimeError("input and output sizes should be greater than 0"))
    return sizes, [*factors] if factors else [None] * space


def _step(length: Int, size: Int, factor: Number | None, aligned: bool, dtype: np.dtype) -> Tensor:
    """How far one element of the result moves in the input."""
    if aligned:
        return (
            as_tensor(length - 1, dtype)
            / as_tensor(ops.maximum(size - 1, 1), dtype)
            * (as_tensor(size > 1, dtype))
        )
    if factor is not None:
        return as_tensor(1 / factor, dtype)
    return as_tensor(length, dtype) / as_tensor(size, dtype)


def _nearest(
    space: int,
    exact: bool,
    x: Tensor,
    output_size: list[Int] | None,
    scale_factors: list[Number] | None = None,
) -> Tensor:
    sizes, factors = _target(x, space, output_size, scale_factors)
    # PyTorch's rounded reciprocal is exact for a power of two.
    if x.dtype == FLOAT32 and all(_is_whole(f) and f in (1, 2, 4, 8, 16, 32) for f in factors):
        return nn.repeat_pixels(x, [int(factor or 1) for factor in factors])
    for axis, (size, factor) in enumerate(zip(sizes, factors, strict=True), 2):
        length = ops.length(x, axis)
        spots = ops.cast(ops.arange(0, size), FLOAT32) + 0.5 * exact
        sources = ops.cast(spots * _step(length, size, factor, False, FLOAT32), INT64)
        x = ops.take(x, ops.minimum(sources, length - 1), axis)
    return x


def _cubic(distance: Tensor, sharpness: float) -> Tensor:
    d, a = abs(distance), sharpness
    far = ops.where(d < 2, ((d - 5) * d + 8) * d * a - 4 * a, 0)
    return ops.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, far)


def _taps(length: Int, size: Int, step: Tensor, cubic: bool, aligned: bool) -> list[Tensor]:
    """For each element of the result, its neighbours' places and weights."""
    numbers = ops.cast(ops.unsqueeze(ops.arange(0, size), 1), step.dtype)
    centres = step * numbers if aligned else step * (numbers + 0.5) - 0.5
    if not cubic:
        centres = ops.where(length == size, numbers, ops.maximum(centres, 0))
    spots = ops.unary("Floor", centres) + as_tensor(
        np.arange(-1, 3) if cubic else np.arange(2), step.dtype
    )
    weights = _cubic(spots - centres, -0.75) if cubic else 1 - abs(spots - centres)
    return [ops.cast(spots, INT64), weights]


def _smoothing_taps(
    length: Int, size: Int, step: Tensor, cubic: bool, aligned: bool
) -> list[Tensor]:
    """With antialiasing, the filter widens as the image shrinks, and is cut off at the borders."""
    width = ops.maximum(step, 1)
    reach = width * (2 if cubic else 1)
    centres = step * (ops.cast(ops.unsqueeze(ops.arange(0, size), 1), step.dtype) + 0.5)
    first = ops.maximum(ops.cast(centres - reach + 0.5, INT64), 0)
    spots = first + ops.arange(0, ops.cast(ops.unary("Ceil", reach), INT64) * 2 + 1)
    distance = (ops.cast(spots, step.dtype) - centres + 0.5) / width
    weights = _cubic(distance, -0.5) if cubic else ops.maximum(1 - abs(distance), 0)
    weights = ops.where(spots < length, weights, 0)
    return [spots, weights / ops.reduce("Sum", weights, 1, keepdims=True)]


def _interpolated(
    space: int,
    cubic: bool,
    antialias: bool,
    x: Tensor,
    output_size: list[Int] | None,
    align_corners: bool,
    scale_factors: list[Number] | None = None,
) -> Tensor:
    if x.dtype.kind != "f":
        raise Unsupported("interpolating integers", "Convert them to floats, and round afterwards.")
    sizes, factors = _target(x, space, output_size, scale_factors)
    by_sizes = align_corners or all(factor is None or _is_whole(factor) for factor in factors)
    y = widened(x)
    if by_sizes and space == 2 and not (cubic or antialias) and nn.may_fuse(y):
        return ops.cast(nn.resize_linear(y, sizes, align_corners), x.dtype)
    for axis, (size, factor) in reversed(list(enumerate(zip(sizes, factors, strict=True), 2))):
        length = ops.length(y, axis)
        step = _step(length, size, factor, align_corners, y.dtype)
        spots, weights = (_smoothing_taps if antialias else _taps)(
            length, size, step, cubic, align_corners
        )
        if antialias:  # an axis that keeps its size is left alone
            own = ops.cast(spots == ops.unsqueeze(ops.arange(0, size), 1), y.dtype)
            weights = ops.where(length == size, own, weights)
        neighbours = ops.take(y, ops.clip(spots, 0, length - 1), axis)
        y = ops.reduce(
            "Sum", neighbours * ops.unsqueeze(weights, range(2, y.ndim - axis + 1)), axis + 1
        )
    return ops.cast(y, x.dtype)


for _space, _prefix in (1, ""), (2, "bi"), (3, "tri"):
    operator(f"upsample_nearest{_space}d")(functools.partial(_nearest, _space, False))
    operator(f"_upsample_nearest_exact{_space}d")(functools.partial(_nearest, _space, True))
    operator(f"upsample_{_prefix}linear{_space}d")(
        functools.partial(_interpolated, _space, False, False)
    )
operator("upsample_bicubic2d")(functools.partial(_interpolated, 2, True, False))
operator("_upsample_bilinear2d_aa")(functools.partial(_interpolated, 2, False, True))
operator("_upsample_bicubic2d_aa")(functools.partial(_interpolated, 2, True, True))


@operator("grid_sampler", "grid_sampler_2d")
def grid_sampler(
    x: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    expect_floats(x, grid)
    if x.ndim == 5 or (interpolation_mode == 2 and padding_mode != 0):
        raise Unsupported(
            "`grid_sample` of volumes, or bicubic with other padding than zeros",
            "Sample images, bilinearly or with zeros around them.",
        )
    expect_rank(x, 4)
    expect_rank(grid, 4)
    expect_shape(grid, [ops.length(x, 0), *grid.shape[1:3], 2])
    is_finite = ops.reduce("Min", abs(grid) < math.inf)
    grid = ops.checked(grid, is_finite, ValueError("the grid holds NaN or an infinity"))
    return node(
        "GridSample",
        [x, grid],
        Type(x.dtype, (*x.dims[:2], *grid.dims[1:3])),
        mode=("bilinear", "nearest", "bicubic")[interpolation_mode],
        padding_mode=("zeros", "border", "reflection")[padding_mode],
        align_corners=int(align_corners),
    )


@operator("affine_grid_generator")
def affine_grid(theta: Tensor, size: list[Int], align_corners: bool) -> Tensor:
    batch, _, *space = size
    expect_shape(theta, [batch, len(space), len(space) + 1])
    coordinates = []
    for axis, count in reversed(list(enumerate(space))):
        line = linspace(-1, 1, count, theta.dtype) * as_tensor(count > 1, theta.dtype)
        if not align_corners:
            line = line * as_tensor(count - 1, theta.dtype) / as_tensor(count, theta.dtype)
        coordinates.append(ops.broadcast_to(on_axis(line, axis, len(space)), space))
    points = ops.stack([*coordinates, ops.full(space, 1, theta.dtype)], -1)
    flat = ops.reshape(points, [math.prod(space), len(space) + 1])
    return ops.reshape(flat @ ops.transpose(theta, [0, 2, 1]), [batch, *space, len(space)])
