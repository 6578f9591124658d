"""Convolutions, and the windows of an image as columns."""

from __future__ import annotations

import functools
import math

from ch2o.errors import Unsupported
from ch2o.libraries.torch.rules import operator
from ch2o.libraries.torch.values import as_batched, batched, expect, expect_same_dtype, expect_shape
from ch2o.tensor import Int, Tensor, nn, ops, static
from ch2o.tensor.minimums import at_least
from ch2o.tensor.windows import Window, unfold


def per_axis(values: list[Int], space: int) -> list[int]:
    expect(len(values) in (1, space), f"expected one number or {space}, but got {len(values)}")
    return list(static(values, "the geometry of a window")) * (space // len(values))


@operator("convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[Int],
    padding: list[Int] | str,
    dilation: list[Int],
    groups: Int,
    transposed: bool = False,
    output_padding: list[Int] | None = None,
) -> Tensor:
    expect_same_dtype(x, weight, bias)
    if x.dtype.kind != "f":
        raise Unsupported("a convolution of integers", "Convert them to floats.")
    space, group = weight.ndim - 2, static(groups, "the number of groups")
    images, strides, dilations = (
        batched(x, space),
        per_axis(stride, space),
        per_axis(dilation, space),
    )
    expect(min(*strides, *dilations, group) > 0, "stride, dilation and groups must be positive")
    kernel = static(weight.shape[2:], "the size of a filter")
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    if padding == "same":
        expect(set(strides) == {1}, "padding='same' is not supported for strided convolutions")
        pads = [((span - 1) // 2, span // 2) for span in spans]
    else:
        expect(padding == "valid" or isinstance(padding, list), f"invalid padding {padding!r}")
        pads = [
            (each, each) for each in per_axis(padding if isinstance(padding, list) else [0], space)
        ]
    expect(min(map(min, pads)) >= 0, "negative padding is not supported")
    if bias is not None:
        expect_shape(bias, [ops.length(weight, 1) * group if transposed else ops.length(weight, 0)])
    too_small = RuntimeError("the kernel is larger than the padded input")
    if not transposed:
        for axis, (span, pair) in enumerate(zip(spans, pads, strict=True), 2):
            images = at_least(images, axis, max(span - sum(pair), 1), too_small)
        return as_batched(nn.conv(images, weight, bias, strides, pads, dilations, group), x)
    extras = per_axis(output_padding or [0], space)
    fits = all(e < max(s, d) for e, s, d in zip(extras, strides, dilations, strict=True))
    expect(fits, "output padding must be smaller than either stride or dilation")
    pads = [(before, after - extra) for (before, after), extra in zip(pads, extras, strict=True)]
    for axis, (span, pair, step) in enumerate(zip(spans, pads, strides, strict=True), 2):
        images = at_least(
            images, axis, max(math.ceil((sum(pair) - span + 1) / step), 0) + 1, too_small
        )
    if any(-after >= step for (_, after), step in zip(pads, strides, strict=True)):
        raise Unsupported("an output padding as large as the stride", "Pad the result instead.")
    return as_batched(nn.conv_transpose(images, weight, bias, strides, pads, dilations, group), x)


operator("conv1d", "conv2d", "conv3d")(convolution)
operator("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")(
    functools.partial(convolution, transposed=True)
)


@operator("im2col")
def im2col(
    x: Tensor, kernel_size: list[Int], dilation: list[Int], padding: list[Int], stride: list[Int]
) -> Tensor:
    y = batched(x, 2)
    for axis in 1, 0:
        window = Window(kernel_size[axis], stride[axis], padding[axis], dilation=dilation[axis])
        y = unfold(y, axis + 2, window)
    batch, channels, height, rows, width, columns = y.shape
    y = ops.transpose(y, [0, 1, 2, 4, 3, 5])
    y = ops.reshape(y, [batch, channels * height * width, rows * columns])
    return y if x.ndim == 4 else ops.squeeze(y, 0)


@operator("col2im")
def col2im(
    x: Tensor,
    output_size: list[Int],
    kernel_size: list[Int],
    dilation: list[Int],
    padding: list[Int],
    stride: list[Int],
) -> Tensor:
    """Add each element to the place that `im2col` would take it from. Place 0 is the padding."""
    columns, area = batched(x, 1), math.prod(output_size)
    numbered = ops.reshape(ops.arange(1, area + 1), [1, *output_size])
    places = im2col(numbered, kernel_size, dilation, padding, stride)
    batch, channels = ops.length(columns, 0), ops.length(columns, 1) // ops.length(places, 0)
    expect_shape(columns, [batch, channels * ops.length(places, 0), ops.length(places, 1)])
    values = ops.reshape(columns, [batch, channels, places.size])
    spread = ops.broadcast_to(ops.reshape(places, [places.size]), values.shape)
    empty = ops.full([batch, channels, area + 1], 0, x.dtype)
    sums = ops.slice_axis(ops.scatter_elements(empty, spread, values, 2, "add"), 2, 1, None)
    y = ops.reshape(sums, [batch, channels, *output_size])
    return y if x.ndim == 3 else ops.squeeze(y, 0)
