"""`scipy.signal`: recursive filters and convolutions."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ch2o.graph.ir import FLOAT64
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import Memory, replacement
from ch2o.libraries.numpy import rules
from ch2o.libraries.numpy.arguments import array, ensure, expect_option, integer, on_axis, to_rank
from ch2o.libraries.scipy.arguments import correlated, float_dtype
from ch2o.tensor import ArrayLike, Axis, Int, Tensor, control, ops, static
from ch2o.tensor.arrangement import flip, move_axis
from ch2o.tensor.core import as_tensor
from ch2o.tensor.windows import pad_axis

import numpy as np
import scipy.signal

rule = functools.partial(rules.rule, memory=Memory.FRESH_ANY_LAYOUT)


def _filtered(b: Tensor, a: Tensor, x: Tensor, start: Tensor | None) -> tuple[Tensor, Tensor]:
    """The transposed direct form, along the first axis. It gives the last delays too."""
    if (b.ndim, a.ndim) != (1, 1):
        raise ValueError("the coefficients of a filter must be vectors")
    order, first = ops.maximum(b.size, a.size), ops.take(a, 0, 0)
    is_sound = (first != 0) & (b.size > 0) & (x.shape[0] > 0)
    ops.require(is_sound, ValueError("a[0] is zero, or the filter or the signal is empty"))
    forward, back = (
        on_axis(pad_axis(c / first, 0, (0, order - c.size)), 0, x.ndim) for c in (b, a)
    )
    shape = [order - 1, *x.shape[1:]]
    if start is None:
        start = ops.full(shape, 0, x.dtype)
    elif start.ndim != x.ndim:
        raise ValueError("`zi` must have as many axes as the signal")
    fits = ops.reduce("Min", ops.int_vector(start.shape) == ops.int_vector(shape))
    ops.require(fits, ValueError("unexpected shape for `zi`"))

    def step(i: Tensor, delays: Tensor) -> list[Tensor]:
        sums = pad_axis(delays, 0, (0, 1)) + forward * ops.take(x, i, 0)
        y = ops.take(sums, 0, 0)
        # Without feedback, a NaN passes out of the filter again.
        return [ops.reshape(sums[1:] - back[1:] * ops.where(a.size > 1, y, 0), delays.shape), y]

    end, y = control.loop(x.shape[0], [start], step)
    return ops.reshape(y, x.shape), end


@rule(scipy.signal.lfilter)
def lfilter(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: Axis = -1, zi: ArrayLike | None = None
) -> Tensor | tuple[Tensor, Tensor]:
    dtype = float_dtype(b, a, x, x if zi is None else zi)
    start = None if zi is None else move_axis(array(zi, dtype), axis, 0)
    signal = move_axis(array(x, dtype), axis, 0)
    y, end = _filtered(to_rank(array(b, dtype), 1), to_rank(array(a, dtype), 1), signal, start)
    y = move_axis(y, 0, axis)
    return y if zi is None else (y, move_axis(end, 0, axis))


@rule(scipy.signal.sosfilt)
def sosfilt(
    sos: ArrayLike, x: ArrayLike, axis: Axis = -1, zi: ArrayLike | None = None
) -> Tensor | tuple[Tensor, Tensor]:
    dtype = float_dtype(sos, x, x if zi is None else zi)
    sections, y = to_rank(array(sos, dtype), 2), move_axis(array(x, dtype), axis, 0)
    error = ValueError("each section must have six coefficients, of which the fourth is 1")
    ops.require(ops.reduce("Min", sections[:, 3] == 1) & (sections.shape[1] == 6), error)
    if zi is not None:
        error = ValueError("`zi` must have a row for each section")
        ops.require(array(zi).shape[0] == len(sections), error)
    ends = []
    for i, section in enumerate(sections):
        start = None if zi is None else move_axis(array(zi, dtype)[i], axis, 0)
        y, end = _filtered(section[:3], section[3:], y, start)
        ends.append(move_axis(end, 0, axis))
    y = move_axis(y, 0, axis)
    return y if zi is None else (y, ops.stack(ends, 0))


def _both_ways(
    run: Callable[[Tensor, Tensor], Tensor],
    settled: np.ndarray,
    x: Tensor,
    padtype: str | None,
    edge: Int,
) -> Tensor:
    """Along the first axis. Each pass starts as if its first sample had always been there."""
    expect_option("padtype", padtype, "odd", "even", "constant", None)
    edge, size = 0 if padtype is None else edge, x.shape[0]
    error = ValueError("the signal must be longer than padlen")
    ops.require(as_tensor(size > edge) & (edge >= 0), error)
    places = ops.arange(-edge, size + edge)
    nearest = ops.clip(places, 0, size - 1)
    y = ops.take(x, nearest if padtype == "constant" else 2 * nearest - places, 0)
    if padtype == "odd":
        y = ops.where(on_axis(places == nearest, 0, x.ndim), y, 2 * ops.take(x, nearest, 0) - y)
    delays = as_tensor(settled.reshape(settled.shape + (1,) * (x.ndim - 1)))
    for _ in range(2):
        y = flip(run(y, delays * y[0]), 0)
    return ops.reshape(ops.slice_axis(y, 0, edge, edge + size), x.shape)


def _known(coefficients: ArrayLike) -> np.ndarray:
    return np.atleast_1d(static(array(coefficients), "a filter that is run both ways"))


@rule(scipy.signal.filtfilt)
def filtfilt(
    b: ArrayLike,
    a: ArrayLike,
    x: ArrayLike,
    axis: Axis = -1,
    padtype: str | None = "odd",
    padlen: Int | None = None,
) -> Tensor:
    top, bottom = _known(b), _known(a)
    settled = native_calls.run(scipy.signal.lfilter_zi, top, bottom)
    edge = 3 * max(len(top), len(bottom)) if padlen is None else integer(padlen)
    signal = move_axis(array(x), axis, 0)
    y = _both_ways(lambda y, zi: lfilter(b, a, y, 0, zi)[0], settled, signal, padtype, edge)
    return move_axis(y, 0, axis)


@rule(scipy.signal.sosfiltfilt)
def sosfiltfilt(
    sos: ArrayLike,
    x: ArrayLike,
    axis: Axis = -1,
    padtype: str | None = "odd",
    padlen: Int | None = None,
) -> Tensor:
    sections = np.atleast_2d(_known(sos))
    settled = native_calls.run(scipy.signal.sosfilt_zi, sections)
    taps = 2 * len(sections) + 1 - int((sections[:, [2, 5]] == 0).sum(0).min())
    edge = 3 * taps if padlen is None else integer(padlen)
    signal = move_axis(array(x), axis, 0)
    y = _both_ways(lambda y, zi: sosfilt(sos, y, 0, zi)[0], settled, signal, padtype, edge)
    return move_axis(y, 0, axis)


@replacement(*rules.available("_output_len", module=scipy.signal._upfirdn))
def resampled_length(taps: Int, size: Int, up: Int, down: Int) -> Int:
    return ((size - 1) * up + taps - 1) // down + 1


@rule(scipy.signal.upfirdn)
def upfirdn(h: ArrayLike, x: ArrayLike, up: Int = 1, down: Int = 1, axis: Axis = -1) -> Tensor:
    """Each result takes only the taps that fall on samples, and not on the zeros between them."""
    dtype, up, down = float_dtype(h, x), integer(up), integer(down)
    taps, signal = array(h, dtype), move_axis(array(x, dtype), axis, -1)
    size, error = ops.length(signal, -1), ValueError("the filter, signal or a rate is not valid")
    ops.require(as_tensor(taps.size * size > 0) & (up > 0) & (down > 0) & (taps.ndim == 1), error)
    count = (taps.size + up - 1) // up
    times = ops.unsqueeze(ops.arange(0, resampled_length(taps.size, size, up, down)) * down, 1)
    steps = ops.arange(0, count)
    weights = ops.take(pad_axis(taps, 0, (0, up)), times % up + steps * up, 0)
    padded = pad_axis(signal, signal.ndim - 1, (count, count))
    samples = ops.take(padded, times // up - steps + count, -1)
    return move_axis(ops.reduce("Sum", samples * weights, -1), -1, axis)


@rule(scipy.signal.convolve)
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Tensor:
    expect_option("mode", mode, "full", "same", "valid")
    expect_option("method", method, "auto", "direct", "fft")
    dtype, x, kernel = float_dtype(in1, in2), array(in1, FLOAT64), array(in2, FLOAT64)
    if x.ndim != kernel.ndim:
        raise ValueError("the arrays to convolve must have the same number of axes")
    pairs = list(zip(x.shape, kernel.shape))
    x = ensure(x, x.size * kernel.size > 0, ValueError("the arrays to convolve cannot be empty"))
    widths: list[tuple[Int, Int]] = [(k - 1, k - 1) for _, k in pairs]
    if mode == "same":
        widths = [(k // 2, (k - 1) // 2) for _, k in pairs]
    elif mode == "valid":  # a kernel that is the larger slides over the signal
        gaps = ops.int_vector([k - n for n, k in pairs])
        is_inside = ops.reduce("Min", gaps >= 0) | ops.reduce("Min", gaps <= 0)
        x = ensure(x, is_inside, ValueError("one array must be at least as large on every axis"))
        widths = [(ops.maximum(k - n, 0), ops.maximum(k - n, 0)) for n, k in pairs]
    return ops.cast(correlated(ops.pad(x, widths), flip(kernel)), dtype)


@rule(scipy.signal.correlate)
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Tensor:
    return convolve(in1, flip(array(in2)), mode, method)


@rule(scipy.signal.fftconvolve)
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full") -> Tensor:
    return convolve(array(in1, float_dtype(in1)), array(in2, float_dtype(in2)), mode)


@rule(scipy.signal.convolve2d)
def convolve2d(in1: ArrayLike, in2: ArrayLike, mode: str = "full") -> Tensor:
    if array(in1).ndim != 2:
        raise ValueError("convolve2d takes two matrices")
    return convolve(in1, in2, mode)
