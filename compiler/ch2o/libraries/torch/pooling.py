"""Pooling. What ONNX's operators cannot say is gathered into windows, one axis at a time."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence

from ch2o.graph.ir import INT64
from ch2o.libraries.numpy.arguments import on_axis
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.torch.gathering import places
from ch2o.libraries.torch.rules import operator
from ch2o.libraries.torch.values import as_batched, batched, expect, expect_shape
from ch2o.tensor import Int, Tensor, nn, ops, statistics
from ch2o.tensor.core import as_tensor
from ch2o.tensor.minimums import at_least
from ch2o.tensor.windows import simplest

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class _Slide:
    """How a window moves along one axis."""

    ceil_mode: bool
    size: Int
    stride: Int
    pad: Int
    dilation: Int

    @property
    def span(self) -> Int:
        return (self.size - 1) * self.dilation + 1

    @property
    def pad_after(self) -> Int:
        """With `ceil_mode`, a last window may hang over the end, if it starts before that."""
        if not self.ceil_mode:
            return self.pad
        return simplest(ops.minimum(self.pad + self.stride - 1, self.span - 1))

    def places(self, length: Int) -> Tensor:
        """As [window, element]. Some may lie in the padding."""
        count = (length + self.pad + self.pad_after - self.span) // self.stride + 1
        starts = ops.arange(0, count) * self.stride - self.pad
        return ops.unsqueeze(starts, 1) + ops.arange(0, self.size) * self.dilation


def _slides(
    x: Tensor, space: int, ceil_mode: bool, size: list[Int], *others: list[Int]
) -> tuple[Tensor, list[_Slide]]:
    """`others` are the stride, the padding and the dilation."""
    columns = [size, others[0] or size, *others[1:]]
    expect(all(len(each) in (1, space) for each in columns), f"expected one number or {space}")
    slides = [_Slide(ceil_mode, *(each[i % len(each)] for each in columns)) for i in range(space)]
    images, too_small = batched(x, space), RuntimeError("the input is smaller than the window")
    for axis, slide in enumerate(slides, 2):
        positive = (as_tensor(slide.size) > 0) & (slide.stride > 0) & (slide.dilation > 0)
        expect(positive, "kernel size, stride and dilation must be greater than zero")
        expect((as_tensor(slide.pad) >= 0) & (slide.pad <= slide.size // 2), "invalid padding")
        least = simplest(ops.maximum(slide.span - slide.pad - slide.pad_after, 1))
        if isinstance(least, int):
            images = at_least(images, axis, least, too_small)
        else:
            ops.require(ops.length(images, axis) >= least, too_small)
    return images, slides


def _has_operator(x: Tensor, slides: list[_Slide]) -> bool:
    numbers = [each for slide in slides for each in (slide.size, slide.stride, slide.pad)]
    is_static = all(isinstance(each, int) for each in numbers)
    return x.dtype.kind == "f" and is_static and all(ops.dim_of(s.dilation) == 1 for s in slides)


def _pool(op: str, x: Tensor, slides: list[_Slide]) -> Tensor:
    kernel, strides = [int(each.size) for each in slides], [int(each.stride) for each in slides]
    return nn.pool(op, x, kernel, strides, [(int(s.pad), int(s.pad_after)) for s in slides])


def _windows(x: Tensor, axis: int, spots: Tensor, fill: float) -> Tensor:
    """Replace an axis by those of `spots`, with `fill` for those outside it."""
    size = ops.length(x, axis)
    inside = ops.unsqueeze((spots >= 0) & (spots < size), range(2, x.ndim - axis + 1))
    return ops.where(inside, ops.take(x, ops.clip(spots, 0, size - 1), axis), fill)


def _sums(x: Tensor, spots: Sequence[Tensor]) -> Tensor:
    for axis, each in enumerate(spots, 2):
        x = ops.reduce("Sum", _windows(x, axis, each, 0), axis + 1)
    return x


def _maxima(x: Tensor, spots: Sequence[Tensor]) -> list[Tensor]:
    """Each window's maximum, and its place in the image: the first, but of NaNs the last."""
    lowest = -math.inf if x.dtype.kind == "f" else int(np.iinfo(x.dtype).min)
    space = x.shape[2:]
    numbers = ops.broadcast_to(ops.reshape(ops.arange(0, math.prod(space)), space), x.shape)
    for axis, each in reversed(list(enumerate(spots, 2))):
        values, numbers = _windows(x, axis, each, lowest), _windows(numbers, axis, each, -1)
        peak = statistics.extreme("Max", values, axis + 1, keepdims=True)
        last_nans = ops.where(is_nan(values), numbers + 2, 0)
        wins = ops.where((values == peak) & (numbers >= 0), 1, last_nans)
        best = ops.arg_extreme("Max", wins, axis + 1, keepdims=True)
        x = ops.squeeze(peak, axis + 1)
        numbers = ops.squeeze(ops.gather_elements(numbers, best, axis + 1), axis + 1)
    return [x, numbers]


def _max_pool(
    space: int,
    with_indices: bool,
    x: Tensor,
    kernel_size: list[Int],
    stride: list[Int],
    padding: list[Int],
    dilation: list[Int],
    ceil_mode: bool,
) -> Tensor | list[Tensor]:
    images, slides = _slides(x, space, ceil_mode, kernel_size, stride, padding, dilation)
    if _has_operator(x, slides) and not with_indices:
        return as_batched(_pool("Max", images, slides), x)
    spots = [slide.places(size) for slide, size in zip(slides, images.shape[2:], strict=True)]
    found = [as_batched(each, x) for each in _maxima(images, spots)]
    return found if with_indices else found[0]


def _divided(sums: Tensor, counts: Sequence[Tensor], divisor: Int | None = None) -> Tensor:
    if divisor is None:
        divisor = math.prod(on_axis(each, axis, sums.ndim) for axis, each in enumerate(counts, 2))
    by = as_tensor(divisor, sums.dtype)
    return sums / by if sums.dtype.kind == "f" else (sums - ops.fmod(sums, by)) // by


def _average_pool(
    space: int,
    x: Tensor,
    kernel_size: list[Int],
    stride: list[Int],
    padding: list[Int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: Int | None = None,
) -> Tensor:
    expect(divisor_override is None or divisor_override != 0, "divisor must be not zero")
    images, slides = _slides(x, space, ceil_mode, kernel_size, stride, padding, [1])
    if all(
        ops.dim_of(s.size) == n and ops.dim_of(s.pad) == 0 for s, n in zip(slides, images.dims[2:])
    ):
        if divisor_override is None and not ceil_mode and x.dtype.kind == "f":
            return _adaptive_average(space, x, [1] * space)
    spots = [slide.places(size) for slide, size in zip(slides, images.shape[2:], strict=True)]
    if _has_operator(x, slides):
        y = _pool("Average", images, slides)  # it divides by the whole window
        counted = [(slide.pad if count_include_pad else 0) == slide.pad_after for slide in slides]
        if divisor_override is None and all(counted):
            return as_batched(y, x)
        sums = y * math.prod(slide.size for slide in slides)
    else:
        sums = _sums(images, spots)
    counts = []
    for slide, each, size in zip(slides, spots, images.shape[2:], strict=True):
        margin = slide.pad if count_include_pad else 0
        counts.append(
            ops.reduce("Sum", ops.cast((each >= -margin) & (each < size + margin), INT64), 1)
        )
    return as_batched(ops.reshape(_divided(sums, counts, divisor_override), sums.shape), x)


def _adaptive_places(length: Int, count: Int) -> Tensor:
    """As [window, element], with -1 where a window is shorter than the longest."""
    numbers, parts = ops.unsqueeze(ops.arange(0, count), 1), ops.maximum(count, 1)
    starts, ends = numbers * length // parts, ((numbers + 1) * length + parts - 1) // parts
    spots = starts + ops.arange(0, (length + parts - 1) // parts + 1)
    return ops.where(spots < ends, spots, -1)


def _adaptive(x: Tensor, space: int, output_size: list[Int]) -> tuple[Tensor, list[Tensor]]:
    images, error = batched(x, space), RuntimeError("the input has an empty dimension")
    expect(len(output_size) == space, f"output_size must have {space} elements")
    for axis, size in enumerate(output_size, 2):
        expect(size >= 0, "output_size must not be negative")
        images = at_least(images, axis, 1, error)
    return images, list(map(_adaptive_places, images.shape[2:], output_size))


def _adaptive_average(space: int, x: Tensor, output_size: list[Int]) -> Tensor:
    expect(x.dtype.kind == "f", "expected a floating point tensor")
    images, spots = _adaptive(x, space, output_size)
    counts = list(map(ops.dim_of, output_size))
    if set(counts) == {1}:
        return as_batched(nn.global_average_pool(images), x)
    if tuple(counts) == images.dims[2:]:
        return x
    pairs = list(zip(images.dims[2:], counts, strict=True))
    if all(isinstance(n, int) and isinstance(k, int) and k and not n % k for n, k in pairs):
        return _average_pool(
            space,
            x,
            [n // k for n, k in zip(images.shape[2:], output_size, strict=True)],
            [],
            [0],
            False,
            True,
        )
    tallies = [ops.reduce("Sum", ops.cast(each >= 0, INT64), 1) for each in spots]
    return as_batched(_divided(_sums(images, spots), tallies), x)


def _adaptive_max(space: int, x: Tensor, output_size: list[Int]) -> list[Tensor]:
    images, spots = _adaptive(x, space, output_size)
    values, numbers = _maxima(images, spots)
    if all(ops.dim_of(size) == 1 for size in output_size):
        values = statistics.extreme("Max", images, range(2, images.ndim), keepdims=True)
    return [as_batched(values, x), as_batched(numbers, x)]


def _max_unpool(space: int, x: Tensor, indices: Tensor, output_size: list[Int]) -> Tensor:
    expect_shape(indices, x.shape)
    lead = x.shape[: x.ndim - space]
    values, spots = (
        ops.reshape(each, [*lead, math.prod(x.shape[-space:])]) for each in (x, indices)
    )
    empty = ops.full([*lead, math.prod(output_size)], 0, x.dtype)
    return ops.reshape(
        ops.scatter_elements(empty, places(spots), values, -1), [*lead, *output_size]
    )


for _space in 1, 2, 3:
    operator(f"max_pool{_space}d")(functools.partial(_max_pool, _space, False))
    operator(f"max_pool{_space}d_with_indices")(functools.partial(_max_pool, _space, True))
    operator(f"avg_pool{_space}d")(functools.partial(_average_pool, _space))
    operator(f"adaptive_avg_pool{_space}d")(functools.partial(_adaptive_average, _space))
    operator(f"adaptive_max_pool{_space}d")(functools.partial(_adaptive_max, _space))
operator("max_unpool2d")(lambda x, indices, output_size: _max_unpool(2, x, indices, output_size))
operator("max_unpool3d")(
    lambda x, indices, output_size, stride, padding: _max_unpool(3, x, indices, output_size)
)
