"""Convolutions. Chainer's other ones are compiled from their source, which calls these."""

from __future__ import annotations

import math

from ch2o.libraries.chainer.arguments import PerAxis, Sizes, expect_rank
from ch2o.libraries.chainer.connection import with_weights
from ch2o.libraries.chainer.rules import rule
from ch2o.tensor import Tensor, nn, ops, static
from ch2o.tensor.minimums import at_least
from ch2o.tensor.windows import (
    Window,
    fit,
    output_sizes,
    per_axis,
    simplest,
    unfold,
    windows_of,
)

import chainer.functions as F


def _attributes(windows: list[Window]) -> tuple[list[int], list[int]]:
    """Strides and dilations, which ONNX fixes in the node."""
    strides = static([window.stride for window in windows], "a convolution's stride")
    dilations = static([window.dilation for window in windows], "a convolution's dilation")
    if min(strides + dilations) < 1:
        raise ValueError("a convolution's stride and dilation must be positive")
    return strides, dilations


@rule(F.convolution_nd)
def convolution_nd(
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    stride: PerAxis = 1,
    pad: PerAxis = 0,
    cover_all: bool = False,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    expect_rank(x, W.ndim)
    for axis in range(2, W.ndim):  # onnxruntime would hang or crash
        W = at_least(W, axis, 1, ValueError("a convolution's kernel cannot be empty"))
    windows = windows_of(x, W.shape[2:], stride, pad, cover_all, dilate)
    strides, dilations = _attributes(windows)
    fixed = all(isinstance(window.pad, int) for window in windows)
    pads = [window.static_pads if fixed else (0, 0) for window in windows]
    if not fixed:
        x = ops.pad(x, [(0, 0), (0, 0), *(window.pads for window in windows)])
    elif min(map(min, pads)) < 0:
        raise ValueError("a convolution's pad cannot be negative")
    y = nn.conv(*with_weights(x, W, b), strides, pads, dilations, int(static(groups, "groups")))
    return ops.cast(y, x.dtype)


@rule(F.convolution_2d)
def convolution_2d(
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    stride: PerAxis = 1,
    pad: PerAxis = 0,
    cover_all: bool = False,
    *,
    dilate: PerAxis = 1,
    groups: int = 1,
    cudnn_fast: bool = False,
) -> Tensor:
    if cudnn_fast:
        raise RuntimeError("cudnn_fast needs a GPU")
    expect_rank(x, 4)
    return convolution_nd(x, W, b, stride, pad, cover_all, dilate, groups)


@rule(F.deconvolution_nd)
def deconvolution_nd(
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    stride: PerAxis = 1,
    pad: PerAxis = 0,
    outsize: Sizes | None = None,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    expect_rank(x, W.ndim)
    windows = windows_of(x, W.shape[2:], stride, pad, False, dilate)
    strides, dilations = _attributes(windows)
    space = output_sizes(x, windows, outsize)
    crops, rest = [], []
    for window, step, count, size in zip(windows, strides, x.shape[2:], space, strict=True):
        after = simplest(window.covered(count) + window.pad - size)
        # What is not known yet is cropped afterwards, from the longest possible result.
        crops.append(
            (
                window.pad if isinstance(window.pad, int) else 0,
                after if isinstance(after, int) else 1 - step,
            )
        )
        rest.append((crops[-1][0] - window.pad, 0))
    group = int(static(groups, "groups"))
    y = nn.conv_transpose(*with_weights(x, W, b), strides, crops, dilations, group)
    return ops.cast(fit(ops.pad(y, [(0, 0), (0, 0), *rest]), space), x.dtype)


@rule(F.deconvolution_2d)
def deconvolution_2d(
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    stride: PerAxis = 1,
    pad: PerAxis = 0,
    outsize: Sizes | None = None,
    *,
    dilate: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    expect_rank(x, 4)
    return deconvolution_nd(x, W, b, stride, pad, outsize, dilate, groups)


@rule(F.im2col)
def im2col(
    x: Tensor,
    ksize: PerAxis,
    stride: PerAxis = 1,
    pad: PerAxis = 0,
    cover_all: bool = False,
    dilate: PerAxis = 1,
) -> Tensor:
    expect_rank(x, 4)
    rows, columns = windows_of(x, ksize, stride, pad, cover_all, dilate)
    patches = ops.transpose(unfold(unfold(x, 3, columns), 2, rows), (0, 1, 2, 4, 3, 5))
    batch, *patch, height, width = patches.shape
    return ops.reshape(patches, (batch, math.prod(patch), height, width))


@rule(F.local_convolution_2d)
def local_convolution_2d(
    x: Tensor, W: Tensor, b: Tensor | None = None, stride: PerAxis = 1
) -> Tensor:
    expect_rank(W, 6)
    patches = fit(im2col(x, W.shape[4:], stride), W.shape[1:3])
    filters = ops.reshape(W, (*W.shape[:3], math.prod(W.shape[3:])))
    y = ops.transpose(patches, (2, 3, 0, 1)) @ ops.transpose(filters, (1, 2, 3, 0))
    y = ops.transpose(y, (2, 3, 0, 1))
    return ops.cast(y if b is None else y + b, x.dtype)


@rule(F.shift)
def shift(x: Tensor, ksize: PerAxis = 3, dilate: PerAxis = 1) -> Tensor:
    expect_rank(x, 4)
    height, width = static(per_axis(ksize, 2), "ksize")
    step_y, step_x = static(per_axis(dilate, 2), "dilate")
    if not height % 2 or not width % 2:
        raise ValueError("shift needs an odd ksize")
    moves = [
        ((row - height // 2) * step_y, (column - width // 2) * step_x)
        for row in range(height)
        for column in range(width)
    ]
    # The last group, which takes the spare channels, is the one that stays in place.
    middle, others = len(moves) // 2, len(moves) - 1
    moves[middle], moves[-1] = moves[-1], moves[middle]
    channels = ops.length(x, 1)
    share = channels // len(moves)
    groups = ops.split(x, [share] * others + [channels - share * others], 1)
    pairs = zip(groups, moves, strict=True)
    return ops.concat([_moved(_moved(group, 2, dy), 3, dx) for group, (dy, dx) in pairs], 1)


def _moved(x: Tensor, axis: int, distance: int) -> Tensor:
    """Shift the contents towards the end of an axis, filling with zeros."""
    widths = [(0, 0)] * x.ndim
    widths[axis] = max(distance, 0), max(-distance, 0)
    start = widths[axis][1]
    return ops.slice_axis(ops.pad(x, widths), axis, start, start + ops.length(x, axis))
