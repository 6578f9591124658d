"""Derivatives of convolutions, poolings and normalisations."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TypedDict, Unpack

from ch2o.autodiff.sweep import derivative
from ch2o.graph.ir import INT64, Type
from ch2o.tensor import Int, Tensor, nn, ops
from ch2o.tensor.core import nodes

import numpy as np


class _Attributes(TypedDict, total=False):
    strides: list[int]
    pads: list[int]
    dilations: list[int]
    group: int
    kernel_shape: list[int]


@dataclasses.dataclass(frozen=True)
class _Sliding:
    """A convolution from an image to its features, as a function of any two of its tensors."""

    strides: list[int]
    pads: list[tuple[int, int]]
    dilations: list[int]
    group: int

    @staticmethod
    def of(
        rank: int,
        strides: list[int] | None = None,
        pads: list[int] | None = None,
        dilations: list[int] | None = None,
        group: int = 1,
        kernel_shape: list[int] | None = None,
    ) -> _Sliding:
        ones, pads = [1] * (rank - 2), pads or [0] * (2 * rank - 4)
        pairs = list(zip(pads, pads[len(ones) :], strict=False))
        return _Sliding(strides or ones, pairs, dilations or ones, group)

    def features(self, image: Tensor, w: Tensor) -> Tensor:
        return nn.conv(image, w, None, self.strides, self.pads, self.dilations, self.group)

    def image(self, features: Tensor, w: Tensor, space: Sequence[Int]) -> Tensor:
        # The longest image with this many windows, which may be longer than the real one.
        crops = [(p[0], p[1] + 1 - s) for p, s in zip(self.pads, self.strides, strict=True)]
        longest = nn.conv_transpose(
            features, w, None, self.strides, crops, self.dilations, self.group
        )
        return _cropped(longest, space)

    def filters(self, image: Tensor, features: Tensor, kernel: Sequence[Int]) -> Tensor:
        """The batch takes the place of the channels, and the features slide over the image."""
        batch, channels, *space = image.shape
        if self.group == 1:
            image = _batch_second(image)
        else:
            share = channels // self.group
            grouped = ops.reshape(image, (batch, self.group, share, *space))
            grouped = ops.transpose(grouped, [2, 1, 0, *range(3, grouped.ndim)])
            image = ops.reshape(grouped, (share, self.group * batch, *space))
        sums = nn.conv(
            image,
            _batch_second(features),
            None,
            self.dilations,
            self.pads,
            self.strides,
            self.group,
        )
        return _batch_second(_cropped(sums, kernel))


def _batch_second(x: Tensor) -> Tensor:
    return ops.transpose(x, [1, 0, *range(2, x.ndim)])


def _cropped(x: Tensor, space: Sequence[Int]) -> Tensor:
    for axis, size in enumerate(space, 2):
        if ops.dim_of(size) != x.dims[axis]:
            x = ops.slice_axis(x, axis, None, size)
    return x


def _by_channel(g: Tensor) -> Tensor:
    return ops.reduce("Sum", g, [0, *range(2, g.ndim)])


@derivative("Conv")
def conv(
    g: Tensor,
    y: Tensor,
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    **attributes: Unpack[_Attributes],
) -> tuple[Tensor, ...]:
    sliding = _Sliding.of(x.ndim, **attributes)
    return sliding.image(g, w, x.shape[2:]), sliding.filters(x, g, w.shape[2:]), _by_channel(g)


@derivative("ConvTranspose")
def conv_transpose(
    g: Tensor,
    y: Tensor,
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    output_padding: list[int] | None = None,
    **attributes: Unpack[_Attributes],
) -> tuple[Tensor, ...]:
    sliding = _Sliding.of(x.ndim, **attributes)
    gx = _cropped(sliding.features(g, w), x.shape[2:])
    return gx, sliding.filters(g, x, w.shape[2:]), _by_channel(g)


def _as_one_channel(x: Tensor) -> Tensor:
    batch, channels, *space = x.shape
    return ops.reshape(x, (batch * channels, 1, *space))


@derivative("AveragePool")
def average_pool(
    g: Tensor,
    y: Tensor,
    x: Tensor,
    kernel_shape: list[int],
    count_include_pad: int,
    strides: list[int] | None = None,
    pads: list[int] | None = None,
) -> Tensor:
    if not count_include_pad and any(pads or ()):
        raise NotImplementedError("it does not count its padding")
    w = ops.full((1, 1, *kernel_shape), 1 / math.prod(kernel_shape), x.dtype)
    spread = _Sliding.of(x.ndim, strides, pads).image(_as_one_channel(g), w, x.shape[2:])
    return ops.reshape(spread, x.shape)


@derivative("MaxPool")
def max_pool(
    g: Tensor, y: Tensor, x: Tensor, storage_order: int = 0, **attributes: object
) -> Tensor:
    _, places = nodes("MaxPool", [x], [y.value.type, Type(INT64, y.dims)], **attributes)
    places, g = ops.reshape(places, [-1]), ops.reshape(g, [-1])
    flat = ops.scatter_elements(ops.full([x.size], 0, x.dtype), places, g, 0, "add")
    return ops.reshape(flat, x.shape)


@derivative("BatchNormalization")
def batch_norm(
    g: Tensor,
    y: Tensor,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
) -> tuple[Tensor, ...]:
    def along_channels(vector: Tensor) -> Tensor:
        return ops.unsqueeze(vector, list(range(1, x.ndim - 1)))

    inverse = 1 / ops.unary("Sqrt", variance + epsilon)
    gain, gbias = scale * inverse, _by_channel(g)
    gscale = _by_channel(g * (x - along_channels(mean))) * inverse
    return g * along_channels(gain), gscale, gbias, -gain * gbias, gscale * gain * inverse * -0.5


@derivative("LayerNormalization")
def layer_norm(
    g: Tensor, y: Tensor, x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5
) -> tuple[Tensor, ...]:
    def mean(rows: Tensor) -> Tensor:
        return ops.reduce("Mean", rows, -1, keepdims=True)

    dtype, batch = x.dtype, range(x.ndim - 1)
    x, g, scale = (ops.cast(each, np.result_type(dtype, np.float32)) for each in (x, g, scale))
    deviations = x - mean(x)
    inverse = 1 / ops.unary("Sqrt", mean(deviations * deviations) + epsilon)
    standard, scaled = deviations * inverse, g * scale
    gx = (scaled - mean(scaled) - standard * mean(scaled * standard)) * inverse
    gradients = gx, ops.reduce("Sum", g * standard, batch), ops.reduce("Sum", g, batch)
    return tuple(ops.cast(each, dtype) for each in gradients)
