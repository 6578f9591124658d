"""The filters of `scipy.ndimage`. Each pass is in float64, and rounds to the dtype of its input."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ch2o.graph.ir import FLOAT64
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import Memory
from ch2o.libraries.numpy.arguments import array, ensure, expect_option, on_axis
from ch2o.libraries.numpy.rules import array_rule
from ch2o.libraries.scipy.arguments import correlated, float_dtype
from ch2o.pyvalue import PyValue
from ch2o.tensor import ArrayLike, Axis, Int, Operand, Tensor, ops, padding, static
from ch2o.tensor.arrangement import flip, move_axis
from ch2o.tensor.core import is_sequence, listed
from ch2o.tensor.decompositions import EPSILON

import numpy as np
from scipy import ndimage

_MODES = {
    "constant": "constant",
    "mirror": "reflect",
    "nearest": "edge",
    "reflect": "symmetric",
    "wrap": "wrap",
}


def _define(name: str, function: Callable[..., Tensor]) -> None:
    array_rule(vars(ndimage)[name], memory=Memory.FRESH_CONTIGUOUS)(function)


def _extended(x: Tensor, sizes: Sequence[Int], mode: str, cval: Operand, late: bool) -> Tensor:
    """With room for a window around each element. With `late`, an even one leans forward."""
    expect_option("mode", mode, *_MODES)
    widths = [((size - late) // 2, (size - (not late)) // 2) for size in sizes]
    options = {"constant_values": cval} if mode == "constant" else {}
    return padding.pad(x, widths, _MODES[mode], **options)


def _each_axis(value: PyValue, x: Tensor) -> list[PyValue]:
    items = listed(static(value)) if is_sequence(value) else [static(value)] * x.ndim
    if len(items) != x.ndim:
        raise RuntimeError("a sequence must have one item for each axis")
    return items


def _weighted(
    x: Tensor,
    kernel: Tensor,
    mode: str,
    cval: Operand,
    flips: bool,
    times: Callable[[Tensor, Tensor], Tensor] = ops.multiply,
) -> Tensor:
    if kernel.ndim != x.ndim:
        raise RuntimeError("the weights have the wrong number of axes")
    wide = _extended(ops.cast(x, FLOAT64), kernel.shape, mode, cval, late=flips)
    y = correlated(wide, flip(kernel) if flips else kernel, times)
    return ops.cast(ops.reshape(y, x.shape), float_dtype(x))


def _along(
    x: Tensor, weights: ArrayLike, axis: Axis, mode: str, cval: Operand, flips: bool = False
) -> Tensor:
    if array(weights).ndim != 1:
        raise RuntimeError("the weights must be a vector")
    kernel = on_axis(array(weights, FLOAT64), ops.normalize_axis(axis, x.ndim), x.ndim)
    return _weighted(x, kernel, mode, cval, flips)


def _define_linear(name: str, flips: bool) -> None:
    def times(part: Tensor, weight: Tensor) -> Tensor:
        return ops.where(abs(weight) > EPSILON, part * weight, 0)  # which leaves out a NaN

    def whole(
        input: ArrayLike, weights: ArrayLike, *, mode: str = "reflect", cval: Operand = 0.0
    ) -> Tensor:
        return _weighted(array(input), array(weights, FLOAT64), mode, cval, flips, times)

    def along(
        input: ArrayLike,
        weights: ArrayLike,
        axis: Axis = -1,
        *,
        mode: str = "reflect",
        cval: Operand = 0.0,
    ) -> Tensor:
        return _along(array(input), weights, axis, mode, cval, flips)

    _define(name, whole)
    _define(f"{name}1d", along)


_define_linear("correlate", flips=False)
_define_linear("convolve", flips=True)


def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: Axis = -1,
    order: int = 0,
    *,
    mode: str = "reflect",
    cval: Operand = 0.0,
    truncate: float = 4.0,
) -> Tensor:
    """The kernel is SciPy's own response to an impulse."""
    sigma, order, truncate = static((sigma, order, truncate), "the width of a Gaussian")
    radius = max(int(truncate * float(sigma) + 0.5), 0)
    impulse = np.pad([1.0], radius)
    kernel = native_calls.run(
        ndimage.gaussian_filter1d, impulse, sigma, order=order, mode="constant", truncate=truncate
    )
    return _along(array(input), kernel, axis, mode, cval, flips=True)


def gaussian_filter(
    input: ArrayLike,
    sigma: ArrayLike,
    order: ArrayLike = 0,
    *,
    mode: str = "reflect",
    cval: Operand = 0.0,
    truncate: float = 4.0,
) -> Tensor:
    x = array(input)
    for axis, (width, n, edge) in enumerate(zip(*(_each_axis(v, x) for v in (sigma, order, mode)))):
        if width > 1e-15:
            x = gaussian_filter1d(x, width, axis, n, mode=edge, cval=cval, truncate=truncate)
    return x


def uniform_filter1d(
    input: ArrayLike, size: Int, axis: Axis = -1, *, mode: str = "reflect", cval: Operand = 0.0
) -> Tensor:
    """SciPy's running sum would carry a NaN or an infinity to the end of its line."""
    x, count = array(input), int(static(size, "the size of a filter"))
    if count < 1:
        raise RuntimeError("incorrect filter size")
    x = ensure(x, abs(x) < math.inf, ValueError("`uniform_filter` needs finite numbers here"))
    return _along(x, np.full(count, 1 / count), axis, mode, cval)


def uniform_filter(
    input: ArrayLike, size: ArrayLike = 3, *, mode: str = "reflect", cval: Operand = 0.0
) -> Tensor:
    x = array(input)
    for axis, (count, edge) in enumerate(zip(_each_axis(size, x), _each_axis(mode, x))):
        x = uniform_filter1d(x, count, axis, mode=edge, cval=cval) if count > 1 else x
    return x


def sobel(
    input: ArrayLike, axis: Axis = -1, *, mode: str = "reflect", cval: Operand = 0.0
) -> Tensor:
    x = _along(array(input), [-1, 0, 1], axis, mode, cval)
    for other in range(x.ndim):
        if other != ops.normalize_axis(axis, x.ndim):
            x = _along(x, [1, 2, 1], other, mode, cval)
    return x


for _function in gaussian_filter1d, gaussian_filter, uniform_filter1d, uniform_filter, sobel:
    _define(_function.__name__, _function)


def _define_rank(name: str, pick: Callable[[Tensor, int], Tensor]) -> None:
    def ranked(
        input: ArrayLike, size: ArrayLike, *, mode: str = "reflect", cval: Operand = 0.0
    ) -> Tensor:
        x = array(input)
        sizes = [int(each) for each in _each_axis(size, x)]
        if min(sizes, default=1) < 1:
            raise RuntimeError("incorrect filter size")
        y = _extended(x, sizes, mode, cval, late=False)
        y = ensure(y, y == y, ValueError(f"the result of `{name}` is not defined for NaN"))
        for axis, count in enumerate(sizes):
            places = ops.unsqueeze(ops.arange(0, x.shape[axis]), 1) + ops.arange(0, count)
            y = move_axis(ops.take(y, places, axis), axis + 1, -1)
        return pick(ops.reshape(y, [*x.shape, math.prod(sizes)]), math.prod(sizes))

    _define(name, ranked)


_define_rank("maximum_filter", lambda windows, count: ops.reduce("Max", windows, -1))
_define_rank("minimum_filter", lambda windows, count: ops.reduce("Min", windows, -1))
_define_rank(
    "median_filter", lambda windows, n: ops.top_k(windows, n // 2 + 1, -1, False)[0][..., -1]
)
