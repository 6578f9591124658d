"""The geometry of sliding windows, which convolutions and poolings share."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterable, Sequence

from ch2o.errors import ShapeMismatch
from ch2o.tensor import ops
from ch2o.tensor.aliases import Flag, Int, Operand, Shape
from ch2o.tensor.core import Tensor, as_tensor, is_sequence, listed

import numpy as np


def simplest(size: Int) -> Int:
    """An int if the size is known at compile time, otherwise an int64 scalar."""
    dim = ops.dim_of(size)
    return dim if isinstance(dim, int) else as_tensor(size, np.int64)


def per_axis(argument: Shape, count: int) -> list[Int]:
    """An argument that is one integer for all axes of space, or one for each."""
    items = listed(argument) if is_sequence(argument) else listed(argument) * count
    if len(items) != count:
        raise ValueError(f"expected {count} sizes, but got {len(items)}")
    return [simplest(item) for item in items]


@dataclasses.dataclass(frozen=True, eq=False)
class Window:
    """How a window slides along one axis. With `cover_all`, the last one may hang over the end."""

    size: Int
    stride: Int
    pad: Int
    cover_all: bool = False
    dilation: Int = 1

    @property
    def is_static(self) -> bool:
        return all(isinstance(each, int) for each in (self.size, self.stride, self.pad))

    @property
    def span(self) -> Int:
        return (self.size - 1) * self.dilation + 1

    @property
    def pads(self) -> tuple[Int, Int]:
        """The padding with which only whole windows need to be counted."""
        return self.pad, self.pad + self.stride - 1 if self.cover_all else self.pad

    @property
    def static_pads(self) -> tuple[int, int]:
        """The same, for an operator's attribute."""
        return operator.index(self.pads[0]), operator.index(self.pads[1])

    def count(self, length: Int) -> Int:
        """How many windows an axis has. Having none is a failure."""
        room = length + sum(self.pads) - self.span
        ok = (room >= 0) & (self.size > 0)
        stride = checked_size(self.stride, self.stride > 0, "a stride must be positive")
        return simplest(
            checked_size(room, ok, "the input is smaller than the window") // stride + 1
        )

    def covered(self, count: Int) -> Int:
        """The length that `count` windows came from, by Chainer's convention."""
        return simplest(self.stride * (count - 1) + self.span - sum(self.pads))


def checked_size(size: Int, condition: Operand, message: str) -> Int:
    """`size`, with all that is proven about it, unless the condition fails."""
    return ops.checked_size(size, condition, ShapeMismatch(message))


def windows_of(
    x: Tensor,
    size: Shape,
    stride: Shape | None,
    pad: Shape,
    cover_all: Flag = False,
    dilation: Shape = 1,
) -> list[Window]:
    """One window for each axis of space. Without a stride, they do not overlap."""
    if x.ndim < 3:
        raise ShapeMismatch(f"{x.value.type} has no axis after the batch and the channels")
    arguments = size, size if stride is None else stride, pad, dilation
    columns = [per_axis(argument, x.ndim - 2) for argument in arguments]
    return [Window(k, s, p, bool(cover_all), d) for k, s, p, d in zip(*columns, strict=True)]


def pad_axis(x: Tensor, axis: int, widths: tuple[Int, Int], fill: float = 0) -> Tensor:
    return ops.pad(x, [widths if each == axis else (0, 0) for each in range(x.ndim)], fill)


def unfold(x: Tensor, axis: int, window: Window, fill: float = 0) -> Tensor:
    """Replace an axis by two: the place within a window, then the window."""
    starts = ops.arange(0, window.count(ops.length(x, axis))) * window.stride
    offsets = ops.unsqueeze(ops.arange(0, window.size) * window.dilation, 1)
    return ops.take(pad_axis(x, axis, window.pads, fill), offsets + starts, axis)


def fit(x: Tensor, space: Sequence[Int]) -> Tensor:
    """Crop the axes of space, or extend them with zeros, at their ends."""
    ends = [simplest(want - have) for want, have in zip(space, x.shape[2:], strict=True)]
    return ops.pad(x, [(0, 0), (0, 0), *((0, end) for end in ends)])


def output_size(window: Window, count: Int, wanted: Int | None) -> Int:
    """The length that an axis of `count` windows is spread over: `wanted`, if that is possible."""
    if wanted is None:
        return window.covered(count)
    exact = dataclasses.replace(window, cover_all=False).covered(count)
    ok = (wanted - exact < window.stride) & (exact - wanted < window.stride)
    return checked_size(wanted, ok, "outsize does not fit the input's size")


def output_sizes(
    x: Tensor, windows: Sequence[Window], outsize: Iterable[Int | None] | None
) -> list[Int]:
    wanted: Sequence[Int | None] = [None] * len(windows)
    if outsize is not None:
        wanted = [None if size is None else simplest(size) for size in outsize]
    return [output_size(*axis) for axis in zip(windows, x.shape[2:], wanted, strict=True)]
