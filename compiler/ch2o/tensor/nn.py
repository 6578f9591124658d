"""The primitives of neural network layers. Images are laid out as [batch, channel, *space]."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.ir import FLOAT64, Type
from ch2o.graph.sizes import Dim
from ch2o.tensor import ops
from ch2o.tensor.core import Int, Tensor, as_tensor, node, nodes
from ch2o.tensor.static import expect_size, static

import numpy as np

Pads = Sequence[tuple[int, int]]  # before and after, for each axis of space


def gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, trans_a: bool = False, trans_b: bool = False
) -> Tensor:
    """`a @ b + c` for matrices, either of which may be transposed first."""
    if a.ndim != 2 or b.ndim != 2:
        raise ShapeMismatch(f"cannot multiply {a.value.type} and {b.value.type} as matrices")
    if isinstance(inner := b.dims[int(trans_b)], int):
        expect_size(a, int(not trans_a), inner, f"a product with {b.value.type}")
    result = Type(a.dtype, (a.dims[int(trans_a)], b.dims[int(not trans_b)]))
    return node("Gemm", [a, b, c], result, transA=int(trans_a) or None, transB=int(trans_b) or None)


def flatten(x: Tensor, axis: int) -> Tensor:
    """A matrix whose rows are the axes before `axis`."""
    if x.ndim == 2 and axis == 1:
        return x
    dims = sizes.product(x.dims[:axis]), sizes.product(x.dims[axis:])
    return node("Flatten", [x], Type(x.dtype, dims), axis=axis)


def _flat(pads: Pads) -> list[int]:
    return [pair[side] for side in (0, 1) for pair in pads]


def _positive(x: Tensor, space: Sequence[Dim]) -> tuple[Dim, ...]:
    if any(isinstance(dim, int) and dim <= 0 for dim in space):
        raise ShapeMismatch(f"{x.value.type} is too small: the result would have size {space}")
    return tuple(space)


def _window_counts(
    x: Tensor, kernel: Sequence[Dim], strides: Sequence[int], pads: Pads, dilations: Sequence[int]
) -> tuple[Dim, ...]:
    axes = zip(x.dims[2:], kernel, strides, pads, dilations, strict=True)
    return _positive(x, [(n + sum(p) - (k - 1) * d - 1) // s + 1 for n, k, s, p, d in axes])


def _check_filters(x: Tensor, w: Tensor, channels: Dim) -> None:
    if x.ndim != w.ndim or x.ndim < 3:
        raise ShapeMismatch(f"filters {w.value.type} do not fit the input {x.value.type}")
    if isinstance(channels, int):
        expect_size(x, 1, channels, f"a convolution with {w.value.type}")


def conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
    group: int = 1,
) -> Tensor:
    _check_filters(x, w, w.dims[1] * group)
    space = _window_counts(x, w.dims[2:], strides, pads, dilations)
    return node(
        "Conv",
        [x, w, b],
        Type(x.dtype, (x.dims[0], w.dims[0], *space)),
        strides=list(strides),
        pads=_flat(pads),
        dilations=list(dilations),
        group=group,
    )


def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int],
    group: int = 1,
) -> Tensor:
    """`pads` crop the result. A negative one after an axis extends it, by less than a stride."""
    _check_filters(x, w, w.dims[0])
    axes = zip(x.dims[2:], w.dims[2:], strides, pads, dilations, strict=True)
    space = _positive(x, [(n - 1) * s + (k - 1) * d + 1 - sum(p) for n, k, s, p, d in axes])
    return node(
        "ConvTranspose",
        [x, w, b],
        Type(x.dtype, (x.dims[0], w.dims[1] * group, *space)),
        strides=list(strides),
        pads=_flat([(before, max(after, 0)) for before, after in pads]),
        output_padding=[max(-after, 0) for _, after in pads],
        dilations=list(dilations),
        group=group,
    )


def pool(op: str, x: Tensor, kernel: Sequence[int], strides: Sequence[int], pads: Pads) -> Tensor:
    """Max or Average over one to three axes. Averages count the pads, which are below `kernel`."""
    space = _window_counts(x, kernel, strides, pads, [1] * len(kernel))
    return node(
        f"{op}Pool",
        [x],
        Type(x.dtype, (*x.dims[:2], *space)),
        kernel_shape=list(kernel),
        strides=list(strides),
        pads=_flat(pads),
        count_include_pad=1 if op == "Average" else None,
    )


def batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """Normalise axis 1 by given statistics."""
    operands = [x, scale, bias, mean, variance]
    return node("BatchNormalization", operands, x.value.type, epsilon=float(epsilon))


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    """Normalise the last axis."""
    return node("LayerNormalization", [x, scale, bias], x.value.type, epsilon=float(epsilon))


def recurrent(
    op: str,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    states: Sequence[Tensor | None] = (),
    **attributes: object,
) -> list[Tensor]:
    """ONNX's LSTM, GRU or RNN on [time, batch, features], in both directions if `w` has two.

    Gives y[time, direction, batch, hidden], and each last state as [direction, batch, hidden].
    With `never_empty=True`, the caller has made the run fail on an input without rows or steps.
    """
    directions, hidden = w.dims[0], int(static(ops.length(r, 2), "the size of a hidden state"))
    if isinstance(features := w.dims[2], int):
        expect_size(x, 2, features, f"an {op} layer")
    if directions == 2:
        attributes["direction"] = "bidirectional"
    state = Type(x.dtype, (directions, x.dims[1], hidden))
    results = [Type(x.dtype, (x.dims[0], *state.shape)), *[state] * (2 if op == "LSTM" else 1)]
    steps = None if lengths is None else as_tensor(lengths, np.int32)
    return nodes(op, [x, w, r, b, steps, *states], results, hidden_size=hidden, **attributes)


def may_fuse(x: Tensor) -> bool:
    """Whether to use the operators below, which have no derivative and no float64 kernel."""
    return not current().differentiable and x.dtype != FLOAT64


def global_average_pool(x: Tensor) -> Tensor:
    return node("GlobalAveragePool", [x], Type(x.dtype, (*x.dims[:2], *[1] * (x.ndim - 2))))


def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    return node("InstanceNormalization", [x, scale, bias], x.value.type, epsilon=float(epsilon))


def resize_linear(x: Tensor, space: Sequence[Int], align_corners: bool) -> Tensor:
    return node(
        "Resize",
        [x, None, None, ops.int_vector([*x.shape[:2], *space])],
        Type(x.dtype, (*x.dims[:2], *map(ops.dim_of, space))),
        mode="linear",
        coordinate_transformation_mode="align_corners" if align_corners else "half_pixel",
    )


def repeat_pixels(x: Tensor, factors: Sequence[int]) -> Tensor:
    scales = [1, 1, *factors]
    return node(
        "Resize",
        [x, None, np.array(scales, np.float32)],
        Type(x.dtype, tuple(dim * scale for dim, scale in zip(x.dims, scales, strict=True))),
        mode="nearest",
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    )


def grid_sample(x: Tensor, grid: Tensor) -> Tensor:
    """Bilinear samples at grid[batch, height, width, xy]; -1 and 1 are the corner pixels."""
    result = Type(x.dtype, (*x.dims[:2], *grid.dims[1:3]))
    return node("GridSample", [x, grid], result, align_corners=1)


def roi_align(
    x: Tensor, boxes: Tensor, images: Tensor, space: Sequence[int], samples: int
) -> Tensor:
    """Averages in (left, top, right, bottom) boxes. With 0 `samples` a bin, each pixel gets one."""
    return node(
        "RoiAlign",
        [x, boxes, images],
        Type(x.dtype, (boxes.dims[0], x.dims[1], *space)),
        output_height=space[0],
        output_width=space[1],
        sampling_ratio=samples,
        coordinate_transformation_mode="output_half_pixel",
    )
