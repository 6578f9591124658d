"""`np.pad`, with widths and sizes that may be known only at run time."""

from __future__ import annotations

from typing import TypeAlias

from ch2o.errors import Unsupported
from ch2o.graph import sizes
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.pyvalue import PyValue
from ch2o.tensor import ops
from ch2o.tensor.aliases import ArrayLike
from ch2o.tensor.core import Int, Tensor, as_tensor, is_sequence, listed
from ch2o.tensor.statistics import extreme

Setting: TypeAlias = PyValue  # a width, or what the mode's option says for one side of one axis
_STATISTICS = ("maximum", "minimum", "mean", "median")
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(("edge", "wrap", "empty"), ""),
}


def _pairs(value: ArrayLike | None, ndim: int) -> list[tuple[Setting, Setting]]:
    """Broadcast to one (before, after) for each axis."""
    rows = listed(value)
    table = list(map(listed, rows)) if any(map(is_sequence, rows)) else [rows]
    if len(table) not in (1, ndim) or any(len(row) not in (1, 2) for row in table):
        raise ValueError(f"expected a value, a pair, or a pair for each of the {ndim} axes")
    return [(row[0], row[-1]) for row in table] * (ndim if len(table) == 1 else 1)


def widths(pad_width: ArrayLike, ndim: int) -> list[tuple[Int, Int]]:
    def width(value: Int) -> Int:
        ops.dim_of(value)  # raises unless it is an integer
        count = as_tensor(value, INT64)
        ops.require(count >= 0, ValueError("pad widths cannot be negative"))
        return count

    pairs = _pairs(pad_width, max(ndim, 1))  # they are checked even if there is no axis to pad
    return [(width(before), width(after)) for before, after in pairs][:ndim]


def pad(x: Tensor, pad_width: ArrayLike, mode: str = "constant", **options: Setting) -> Tensor:
    if not isinstance(mode, str):
        raise Unsupported("padding by a function", "Use one of the named modes, or concatenate.")
    if mode not in _OPTIONS:
        raise ValueError(f"mode {mode!r} is not supported")
    setting = options.pop(_OPTIONS[mode], None)
    if options:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {set(options)}")
    amounts = widths(pad_width, x.ndim)
    if mode in ("constant", "empty") and not is_sequence(setting):
        return ops.pad(x, amounts, 0 if setting is None else setting)
    if _fits_operator(x, amounts, mode) and setting != "odd":
        return ops.pad(x, amounts, mode=mode)
    for axis, (pair, settings) in enumerate(zip(amounts, _pairs(setting, x.ndim))):
        before, after = (
            [] if ops.dim_of(width) == 0 else [_border(x, axis, width, is_after, mode, each)]
            for width, is_after, each in zip(pair, (False, True), settings)
        )
        x = ops.concat([*before, x, *after], axis)
    return x


def _fits_operator(x: Tensor, amounts: list[tuple[Int, Int]], mode: str) -> bool:
    """ONNX's Pad reflects only once, and needs an element to repeat."""
    return mode in ("edge", "reflect") and all(
        ops.dim_of(width) == 0 or sizes.at_most(ops.dim_of(width) + 1, dim)
        for dim, pair in zip(x.dims, amounts)
        for width in pair
    )


def _border(
    x: Tensor, axis: int, width: Int, is_after: bool, mode: str, setting: Setting
) -> Tensor:
    shape = [width if i == axis else size for i, size in enumerate(x.shape)]
    if mode == "constant":
        return ops.full(shape, setting, x.dtype)
    size = ops.length(x, axis)
    error = ValueError("cannot extend an empty axis")
    can_extend = (as_tensor(size) > 0) | (width == 0)
    if mode in _STATISTICS:
        ops.require(can_extend, error)
        count = size if setting is None else ops.minimum(setting, size)
        part = ops.slice_axis(x, axis, *((size - count, None) if is_after else (None, count)))
        return ops.broadcast_to(_statistic(part, axis, mode), shape)
    size = ops.checked(size, can_extend, error)
    places = ops.arange(0, width) + (size if is_after else -width)
    if mode == "wrap":
        return ops.take(x, places % ops.maximum(size, 1), axis)
    if mode in ("reflect", "symmetric"):
        return _mirrored(x, axis, places, mode == "symmetric", setting == "odd")
    nearest = ops.clip(places, 0, size - 1)
    edge = ops.take(x, nearest, axis)
    if mode == "edge":
        return edge
    end = as_tensor(0 if setting is None else setting, FLOAT64)
    ramp = end + (edge - end) * _along(1 - abs(places - nearest) / width, x, axis)
    return ops.cast(ramp if x.dtype.kind == "f" else ops.unary("Floor", ramp), x.dtype)


def _along(vector: Tensor, x: Tensor, axis: int) -> Tensor:
    return ops.unsqueeze(vector, range(1, x.ndim - axis))


def _mirrored(x: Tensor, axis: int, places: Tensor, repeats_edge: bool, odd: bool) -> Tensor:
    size = ops.length(x, axis)
    period = ops.maximum(2 * size - (0 if repeats_edge else 2), 1)
    phase = places % period
    reflected = phase >= size
    y = ops.take(x, ops.where(reflected, period - phase - int(repeats_edge), phase), axis)
    if not odd:
        return y
    first, last = (ops.take(x, ops.int_vector([end]), axis) for end in (0, -1))
    turns = _along(ops.cast(places // period, x.dtype), x, axis)
    return ops.where(_along(reflected, x, axis), 2 * last - y, y) + 2 * turns * (last - first)


def _statistic(x: Tensor, axis: int, mode: str) -> Tensor:
    if mode in ("maximum", "minimum"):
        return extreme(mode[:3].title(), x, axis, keepdims=True)
    values = x if x.dtype.kind == "f" else ops.cast(x, FLOAT64)
    if mode == "median":
        count = ops.length(x, axis)
        ordered = ops.top_k(values, count, axis, largest=False)[0]
        middle = ops.take(ordered, ops.int_vector([(count - 1) // 2, count // 2]), axis)
        total = ops.reduce("Sum", abs(values), axis, keepdims=True)
        values = ops.where(ops.unary("IsNaN", total), total, middle)
    mean = ops.reduce("Mean", values, axis, keepdims=True)
    return mean if x.dtype.kind == "f" else ops.cast(ops.unary("Round", mean), x.dtype)
