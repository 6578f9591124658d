"""Functions of neighbouring elements: differences, integrals, interpolation and convolution."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, FLOAT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.numpy.arguments import (
    array,
    axes_of,
    ensure,
    ensure_size,
    expect_option,
    on_axis,
    resized,
    several,
    to_rank,
)
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.numpy.joining import concatenate
from ch2o.libraries.numpy.promotion import inexact, native
from ch2o.libraries.numpy.reductions import sum_
from ch2o.libraries.numpy.rules import available, rule
from ch2o.libraries.numpy.sorting import searchsorted
from ch2o.libraries.numpy.ufuncs import apply
from ch2o.tensor import ArrayLike, Axes, Axis, Flag, Int, Tensor, control, ops, static
from ch2o.tensor.arrangement import flatten, flip
from ch2o.tensor.core import as_tensor

import numpy as np


def _neighbours(x: Tensor, axis: Axis) -> tuple[Tensor, Tensor]:
    return ops.slice_axis(x, axis, 1, None), ops.slice_axis(x, axis, None, -1)


def _diff_memory(a: ArrayLike, n: Int = 1, *rest: object, **options: object) -> Memory:
    return Memory.FRESH if static(n, "the order of a difference") else Memory.VIEW


@rule(np.diff, memory=_diff_memory)
def diff(
    a: ArrayLike,
    n: Int = 1,
    axis: Axis = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    x, order = array(a), static(n, "the order of a difference")
    native(np.diff, x, n=order, axis=axis)
    if not order:
        return x
    axis = ops.normalize_axis(axis, x.ndim)
    parts = [array(part) for part in (prepend, x, append) if part is not None]
    x = concatenate(
        [p if p.ndim else ops.broadcast_to(p, resized(x, axis, 1)) for p in parts], axis
    )
    for _ in range(order):
        x = apply(np.not_equal if x.dtype == BOOL else np.subtract, *_neighbours(x, axis))
    return x


@rule(np.ediff1d)
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Tensor:
    steps = apply(np.subtract, *_neighbours(flatten(array(ary)), 0))
    parts = [flatten(array(part)) for part in (to_begin, steps, to_end) if part is not None]
    return concatenate([concatenate([part], dtype=steps.dtype) for part in parts])


@rule(np.gradient)
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1
) -> Tensor | Sequence[Tensor]:
    expect_option("edge_order", edge_order, 1)
    x = inexact(array(f))
    axes = axes_of(axis, x.ndim)
    spacings = [array(each, x.dtype) for each in varargs or [1]]
    if any(each.ndim for each in spacings):
        raise Unsupported("`gradient` with coordinates", "Give one spacing for each axis.")
    slopes = []
    for each, spacing in zip(
        axes, spacings * len(axes) if len(spacings) == 1 else spacings, strict=True
    ):
        size = ops.length(x, each)
        places = ops.arange(0, ensure_size(size, size > 1, ValueError("too few elements")))
        after, before = ops.minimum(places + 1, size - 1), ops.maximum(places - 1, 0)
        run = on_axis(ops.cast(after - before, x.dtype), each, x.ndim) * spacing
        slopes.append((ops.take(x, after, each) - ops.take(x, before, each)) / run)
    return slopes[0] if len(slopes) == 1 else several(slopes)


@rule(*available("trapezoid", "trapz"))
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: Axis = -1
) -> Tensor:
    heights = array(y)
    if x is not None and array(x).ndim == 1:
        dx = on_axis(diff(x), ops.normalize_axis(axis, heights.ndim), heights.ndim)
    elif x is not None:
        dx = diff(x, axis=axis)
    areas = apply(np.multiply, dx, apply(np.add, *_neighbours(heights, axis)))
    return sum_(apply(np.divide, areas, 2.0), axis)


@rule(np.interp)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
) -> Tensor:
    points, knots, values = (array(each, FLOAT64) for each in (x, xp, fp))
    if (knots.ndim, values.ndim) != (1, 1):
        raise ValueError("xp and fp must be vectors")
    error = ValueError("array of sample points is empty")
    knots = ensure(knots, knots.size > 0, error)
    values = ensure(ops.reshape(values, knots.shape), knots.size > 0, error)
    below = ops.maximum(searchsorted(knots, points, "right") - 1, 0)
    above = ops.minimum(below + 1, knots.size - 1)
    x0, x1, y0, y1 = knots[below], knots[above], values[below], values[above]
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (points - x0) + y0
    y = ops.where(is_nan(y), slope * (points - x1) + y1, y)  # an infinity at one end
    y = ops.where((points == x0) | is_nan(y) & (y0 == y1), y0, y)
    y = ops.where(points < knots[0], values[0] if left is None else array(left, FLOAT64), y)
    y = ops.where(points > knots[-1], values[-1] if right is None else array(right, FLOAT64), y)
    return ops.where(is_nan(points) & (knots.size > 1), points, y)


def _convolved(a: Tensor, v: Tensor, mode: str, late: Flag) -> Tensor:
    """Where the middle of the full result is in doubt, `late` takes the later one."""
    expect_option("mode", mode, "full", "same", "valid")
    a, v = ops.promote(to_rank(a, 1), to_rank(v, 1))
    if a.ndim > 1 or v.ndim > 1:
        raise ValueError("the arrays to convolve must be vectors")
    short = ops.minimum(a.size, v.size)
    taps = ensure(short, short > 0, ValueError("the arrays to convolve cannot be empty"))
    full = a.size + v.size - 1
    dropped = {"full": as_tensor(0), "same": short - 1, "valid": 2 * (short - 1)}[mode]
    first = (dropped + as_tensor(late, np.int64)) // 2 if mode == "same" else dropped // 2

    # There is a trip for each element of the shorter one, which only the run may tell.
    signal, kernel = control.cond(a.size >= v.size, lambda: [a, v], lambda: [v, a])

    def add_tap(i: Tensor, y: Tensor) -> list[Tensor]:
        shifted = ops.pad(apply(np.multiply, signal, kernel[i]), [(i, short - 1 - i)])
        return [apply(np.add, y, shifted)]

    (result,) = control.loop(taps, [ops.full([full], 0, a.dtype)], add_tap)
    return ops.slice_axis(result, 0, first, first + full - dropped)


@rule(np.convolve)
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Tensor:
    return _convolved(array(a), array(v), mode, late=False)


@rule(np.correlate)
def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Tensor:
    signal, kernel = array(a), array(v)
    return _convolved(signal, flip(kernel), mode, late=signal.size < kernel.size)
