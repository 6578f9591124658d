"""Operators that copy elements into a new order: joining, repeating, padding and the like."""

from __future__ import annotations

import functools
import math

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL
from ch2o.interpreter.registry import Memory
from ch2o.interpreter.state.signals import holds
from ch2o.libraries.numpy.arguments import on_axis, to_rank
from ch2o.libraries.torch.creation import offsets
from ch2o.libraries.torch.rules import operator, sampled
from ch2o.libraries.torch.shapes import broadcast_together
from ch2o.libraries.torch.values import (
    Number,
    axes_of,
    expect,
    expect_rank,
    expect_same_dtype,
    filling,
    promoted,
)
from ch2o.tensor import Int, Tensor, TensorList, arrangement, ops, padding, static
from ch2o.tensor.arrangement import Parts, flatten, move_axis
from ch2o.tensor.assembly import alike
from ch2o.tensor.core import as_tensor
from ch2o.tensor.minimums import at_least
from ch2o.tensor.windows import simplest

import numpy as np


def _in_one_dtype(tensors: Parts) -> list[Tensor]:
    """In a join, tensors without axes count as much as the others."""
    expect(len(tensors) > 0, "expected a non-empty list of tensors")
    dtype = promoted(*(as_tensor(np.zeros(1, x.dtype)) for x in tensors))[0].dtype
    return [ops.cast(x, dtype) for x in tensors]


def _joined_memory(tensors: Parts, dim: int) -> Memory:
    """Only images, which have four axes or five, may be joined with their channels last."""
    if isinstance(tensors, TensorList):
        rank = len(tensors.element.shape)
    else:
        rank = max((x.ndim for x in tensors), default=0)
    return Memory.FRESH_CONTIGUOUS if rank < 3 else Memory.FRESH


@operator("cat", "concat", "concatenate", memory=_joined_memory)
def cat(tensors: Parts, dim: int) -> Tensor:
    if isinstance(tensors, TensorList):
        return tensors.concat(dim)
    parts = _in_one_dtype(tensors)
    expect(all(x.ndim for x in parts), "a zero-dimensional tensor cannot be concatenated")
    # An empty vector joins tensors of any shape.
    if (rank := max(x.ndim for x in parts)) > 1:
        for x in parts:
            expect(x.ndim == rank or (x.ndim == 1 and x.size == 0), "the tensors' ranks differ")
        parts = [x for x in parts if x.ndim == rank]
    elif all(x.dims == (0,) for x in parts):
        return parts[0]
    return ops.concat(alike(parts, ops.normalize_axis(dim, rank)), dim)


@operator("stack", memory=_joined_memory)
def stack(tensors: Parts, dim: int) -> Tensor:
    if isinstance(tensors, TensorList):
        return tensors.stack(dim)
    return ops.stack(alike(_in_one_dtype(tensors)), dim)


def _each(tensors: Parts, rank: int) -> Parts:
    widen = functools.partial(arrangement.at_least, rank=rank)
    return tensors.map(widen) if isinstance(tensors, TensorList) else list(map(widen, tensors))


@operator("hstack")
def hstack(tensors: Parts) -> Tensor:
    rank = len(tensors.element.shape) if isinstance(tensors, TensorList) else tensors[0].ndim
    return cat(_each(tensors, 1), int(rank > 1))


operator("vstack", "row_stack")(lambda tensors: cat(_each(tensors, 2), 0))
operator("dstack")(lambda tensors: cat(_each(tensors, 3), 2))


@operator("column_stack")
def column_stack(tensors: Parts) -> Tensor:
    return cat([ops.reshape(x, [x.size, 1]) if x.ndim < 2 else x for x in tensors], 1)


@operator("block_diag")
def block_diag(tensors: Parts) -> Tensor:
    blocks = _in_one_dtype(_each(tensors, 2))
    widths = [ops.length(x, 1) for x in blocks]
    margins = [(sum(widths[:i]), sum(widths[i + 1 :])) for i in range(len(blocks))]
    return ops.concat([ops.pad(x, [(0, 0), each]) for x, each in zip(blocks, margins)], 0)


@operator("meshgrid", memory=Memory.REPEATING_VIEW)
def meshgrid(tensors: Parts, indexing: str = "ij") -> list[Tensor]:
    expect_same_dtype(*tensors)
    expect(indexing in ("ij", "xy"), "indexing must be one of 'xy' or 'ij'")
    expect(all(x.ndim < 2 for x in tensors), "expected 0D or 1D tensors")
    count = len(tensors)
    axes = [1, 0, *range(2, count)] if indexing == "xy" and count > 1 else range(count)
    return broadcast_together([on_axis(flatten(x), axis, count) for x, axis in zip(tensors, axes)])


@operator("cartesian_prod", memory=Memory.MAYBE_SHARED)
def cartesian_prod(tensors: Parts) -> Tensor:
    columns = [flatten(grid) for grid in meshgrid(tensors)]
    return ops.stack(columns, 1) if len(columns) > 1 else columns[0]


@operator("combinations")
def combinations(x: Tensor, r: Int, with_replacement: bool) -> Tensor:
    expect_rank(x, 1)
    if not (count := static(r)):
        return ops.full([0], 0, x.dtype)
    grids = meshgrid([ops.arange(0, x.size)] * count)
    keep = ops.full_like(grids[0], True, BOOL)
    for a, b in zip(grids, grids[1:]):
        keep &= a <= b if with_replacement else a < b
    return ops.take(x, ops.transpose(ops.nonzero(keep)), 0)


@operator("flip")
def flip(x: Tensor, dims: list[int]) -> Tensor:
    return arrangement.flip(x, axes_of(x, dims) if dims else [])


operator("flipud")(lambda x: arrangement.flip(x, 0))
operator("fliplr")(lambda x: arrangement.flip(x, 1))


@operator("rot90", memory=Memory.FRESH_ANY_LAYOUT)
def rot90(x: Tensor, k: Int, dims: list[int]) -> Tensor:
    first, second = ops.normalize_axes(dims, x.ndim)
    for _ in range(static(k) % 4):
        x = arrangement.swap_axes(flip(x, [second]), first, second)
    return x


@operator("roll")
def roll(x: Tensor, shifts: list[Int], dims: list[int]) -> Tensor:
    if not dims:
        return ops.reshape(roll(flatten(x), shifts, [0]), x.shape)
    expect(len(shifts) == len(dims), "shifts and dimensions must align")
    for shift, dim in zip(shifts, dims, strict=True):
        x = arrangement.roll(x, shift, dim)
    return x


def _shift_to_centre(sign: int, x: Tensor, dim: list[int] | None) -> Tensor:
    axes = axes_of(x, dim)
    return roll(x, [sign * (ops.length(x, axis) // 2) for axis in axes], axes) if axes else x


operator("fft_fftshift")(functools.partial(_shift_to_centre, 1))
operator("fft_ifftshift")(functools.partial(_shift_to_centre, -1))


@operator("repeat", memory=Memory.FRESH_CONTIGUOUS)
def repeat(x: Tensor, repeats: list[Int]) -> Tensor:
    expect(len(repeats) >= x.ndim, "there are fewer repeats than dimensions")
    return arrangement.tile(x, repeats)


operator("tile", memory=Memory.FRESH_CONTIGUOUS)(lambda x, dims: arrangement.tile(x, dims))


@operator("repeat_interleave")
def repeat_interleave(
    x: Tensor | None = None,
    repeats: Int = 1,
    dim: int | None = None,
    output_size: Int | None = None,
) -> Tensor:
    if x is None:
        x = ops.arange(0, as_tensor(repeats).size)
    y = arrangement.repeat(x, repeats, dim)
    if output_size is not None:
        expect(ops.length(y, dim or 0) == output_size, "output_size does not match the repeats")
    return y


@operator("kron")
def kron(x: Tensor, other: Tensor) -> Tensor:
    rank = max(x.ndim, other.ndim)
    a, b = (to_rank(each, rank) for each in _in_one_dtype([x, other]))
    product = ops.unsqueeze(a, range(1, 2 * rank, 2)) * ops.unsqueeze(b, range(0, 2 * rank, 2))
    return ops.reshape(product, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


def _triangle(upper: bool, x: Tensor, diagonal: Int) -> Tensor:
    expect(x.ndim >= 2, "input tensor must have at least 2 dimensions")
    right = offsets(*x.shape[-2:])
    return ops.where(right >= diagonal if upper else right <= diagonal, x, as_tensor(0, x.dtype))


operator("tril")(functools.partial(_triangle, False))
operator("triu")(functools.partial(_triangle, True))


@operator("diag_embed")
def diag_embed(x: Tensor, offset: Int, dim1: int = -2, dim2: int = -1) -> Tensor:
    above, below = ops.maximum(offset, 0), ops.maximum(-offset, 0)
    rows = ops.pad(x, [*[(0, 0)] * (x.ndim - 1), (below, above)])
    order = ops.length(rows, -1)
    y = ops.where(offsets(order, order) == offset, ops.unsqueeze(rows, -1), as_tensor(0, x.dtype))
    return move_axis(y, (-2, -1), (dim1, dim2))


@operator("diag")
def diag(x: Tensor, diagonal: Int) -> Tensor:
    expect_rank(x, 1, 2)
    return diag_embed(x, diagonal) if x.ndim == 1 else arrangement.diagonal(x, diagonal)


operator("diagflat")(lambda x, offset: diag_embed(flatten(x), offset))


def _widths(x: Tensor, pad: list[Int]) -> list[tuple[Int, Int]]:
    """PyTorch lists the last axis first."""
    expect(not len(pad) % 2 and len(pad) <= 2 * x.ndim, "the padding does not fit the input's rank")
    return [*[(0, 0)] * (x.ndim - len(pad) // 2), *zip(pad[-2::-2], pad[::-2], strict=True)]


def _cropped(x: Tensor, widths: list[tuple[Int, Int]]) -> tuple[Tensor, list[tuple[Int, Int]]]:
    """Apply the negative widths, and give those that are left."""
    rest = []
    for axis, pair in enumerate(widths):
        start, end = (simplest(ops.maximum(-width, 0)) for width in pair)
        if ops.dim_of(start) != 0 or ops.dim_of(end) != 0:
            size = ops.length(x, axis)
            expect(start + end <= size, "the padding crops more than the input has")
            x = ops.slice_axis(x, axis, start, size - end)
        rest.append((simplest(pair[0] + start), simplest(pair[1] + end)))
    return x, rest


@operator("pad", "constant_pad_nd")
def pad(x: Tensor, pad: list[Int], mode: str = "constant", value: Number | None = None) -> Tensor:
    widths = _widths(x, pad)
    if mode == "constant":
        return ops.pad(*_cropped(x, widths), filling(0 if value is None else value, x.dtype))
    if mode not in ("reflect", "replicate", "circular"):
        raise Unsupported(f"padding in the mode {mode!r}", "Use one of PyTorch's four modes.")
    expect(value is None or as_tensor(value) == 0, f"padding mode {mode!r} takes no value")
    expect(x.ndim - len(pad) // 2 in (1, 2), f"padding mode {mode!r} does not fit the input's rank")
    if mode == "circular":
        x, widths = _cropped(x, widths)
    else:
        for axis in range(x.ndim - len(pad) // 2 - 1, x.ndim):
            x = at_least(x, axis, 1, RuntimeError("only the batch of a padded input may be empty"))
    error = RuntimeError("the padding is too wide for the input")
    for axis, pair in enumerate(widths):
        if mode != "replicate" and any(ops.dim_of(width) != 0 for width in pair):
            least = simplest(ops.maximum(*pair) + (mode == "reflect"))
            if isinstance(least, int):
                x = at_least(x, axis, least, error)
            else:
                ops.require(least <= ops.length(x, axis), error)
    if mode != "circular" and all(ops.is_size(ops.dim_of(w)) for pair in widths for w in pair):
        return ops.pad(x, widths, mode="edge" if mode == "replicate" else mode)
    # PyTorch pads these from the whole input, and only then crops.
    grown = [[simplest(ops.maximum(width, 0)) for width in pair] for pair in widths]
    y = padding.pad(x, grown, {"replicate": "edge", "circular": "wrap"}.get(mode, mode))
    return _cropped(y, widths)[0]


@operator("pixel_shuffle")
def pixel_shuffle(x: Tensor, upscale_factor: Int) -> Tensor:
    *batch, channels, height, width = x.shape
    k, n = upscale_factor, len(batch)
    expect(channels % (k * k) == 0, "the channels must be divisible by the square of the factor")
    y = ops.reshape(x, [*batch, channels // (k * k), k, k, height, width])
    y = ops.transpose(y, [*range(n + 1), n + 3, n + 1, n + 4, n + 2])
    return ops.reshape(y, [*batch, channels // (k * k), height * k, width * k])


@operator("pixel_unshuffle")
def pixel_unshuffle(x: Tensor, downscale_factor: Int) -> Tensor:
    *batch, channels, height, width = x.shape
    k, n = downscale_factor, len(batch)
    y = ops.reshape(x, [*batch, channels, height // k, k, width // k, k])
    y = ops.transpose(y, [*range(n + 1), n + 2, n + 4, n + 1, n + 3])
    return ops.reshape(y, [*batch, channels * k * k, height // k, width // k])


@operator("channel_shuffle", "native_channel_shuffle")
def channel_shuffle(x: Tensor, groups: Int) -> Tensor:
    expect(x.ndim > 2, "channel_shuffle expects an input with more than 2 dimensions")
    batch, channels, *space = x.shape
    expect(channels % groups == 0, "the number of channels must be divisible by groups")
    y = ops.reshape(x, [batch, groups, channels // groups, math.prod(space)])
    return ops.reshape(arrangement.swap_axes(y, 1, 2), x.shape)


@operator("diff", memory=Memory.MAYBE_SHARED)
def diff(x: Tensor, n: Int, dim: int, prepend: Tensor | None, append: Tensor | None) -> Tensor:
    expect(n >= 0, "order must be non-negative")
    if count := static(n):
        x = cat([each for each in (prepend, x, append) if each is not None], dim)
    for _ in range(count):
        later, earlier = ops.slice_axis(x, dim, 1, None), ops.slice_axis(x, dim, None, -1)
        x = later ^ earlier if x.dtype == BOOL else later - earlier
    return x


@operator("sum_to_size", memory=Memory.MAYBE_SHARED)
def sum_to_size(x: Tensor, size: list[Int]) -> Tensor:
    added = x.ndim - len(size)
    expect(added >= 0, "the size is not expandable to the tensor's")
    axes = [*range(added), *(added + i for i, n in enumerate(size) if holds(n == 1))]
    if x.dtype.kind != "f":
        shrinks = added or any(holds(ops.length(x, axis) != 1) for axis in axes)
        x = ops.cast(x, np.int64) if shrinks else x
    y = ops.squeeze(ops.reduce("Sum", x, axes, keepdims=True), range(added))
    for axis, wanted in enumerate(size):
        expect(ops.length(y, axis) == wanted, "the size is not expandable to the tensor's")
    return y


def _areas(y: Tensor, x: Tensor | None, dx: Number, dim: int) -> Tensor:
    axis = ops.normalize_axis(dim, y.ndim)
    if x is not None:
        dx = diff(
            on_axis(x, axis, y.ndim) if x.ndim == 1 else to_rank(x, y.ndim), 1, dim, None, None
        )
    sums = ops.slice_axis(y, axis, 1, None) + ops.slice_axis(y, axis, None, -1)
    return ops.multiply(*promoted(ops.multiply(*promoted(sums, dx)), 0.5))


@sampled("trapezoid", "trapz")
def trapezoid(y: Tensor, x: Tensor | None = None, dx: Number = 1, dim: int = -1) -> Tensor:
    return ops.reduce("Sum", _areas(y, x, dx, dim), dim)


@sampled("cumulative_trapezoid")
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, dx: Number = 1, dim: int = -1
) -> Tensor:
    return ops.cumsum(_areas(y, x, dx, dim), dim)
