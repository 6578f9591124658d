"""Elementwise functions that are not ufuncs, and comparisons of whole arrays."""

from __future__ import annotations

import math

from ch2o.graph.ir import BOOL, FLOAT64, INT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.numpy.arguments import along, array, expect_option, integer, on_axis, resized
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.numpy.promotion import common, inexact, native, native_dtype, operand, resolve
from ch2o.libraries.numpy.reductions import all_
from ch2o.libraries.numpy.rules import both, method, plain_rule, rule
from ch2o.libraries.numpy.transcendental import is_finite
from ch2o.libraries.numpy.ufuncs import apply
from ch2o.tensor import (
    PYTHON,
    SCALAR,
    ArrayLike,
    Axis,
    Flag,
    Int,
    Operand,
    Tensor,
    control,
    ops,
    static,
)
from ch2o.tensor.arrangement import move_axis
from ch2o.tensor.core import as_tensor, is_weak

import numpy as np


@rule(*both("clip"))
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
) -> Tensor:
    limits = [min if a_min is None else a_min, max if a_max is None else a_max]

    def typed_as(x: np.ndarray, *samples: np.ndarray) -> object:
        given = iter(samples)
        low, high = (None if limit is None else next(given) for limit in limits)
        return np.clip(x, low, high)

    dtype, (subject, *given) = resolve(typed_as, [array(a), *(b for b in limits if b is not None)])
    x = as_tensor(subject, dtype)
    low, high = (
        None if limit is None else _limit(given.pop(0), dtype, is_upper)
        for is_upper, limit in enumerate(limits)
    )
    if low is not None and high is not None:
        return ops.clip(x, low, high)
    x = x if low is None else ops.maximum(x, low)
    return x if high is None else ops.minimum(x, high)


def _limit(limit: Operand, dtype: np.dtype, is_upper: int) -> Tensor:
    """A Python int beyond an integer dtype, on its own side, limits nothing."""
    value = as_tensor(limit)
    if value.kind is PYTHON and value.dtype == INT64 and dtype.kind in "iu" and dtype != INT64:
        least, most = np.iinfo(dtype).min, min(np.iinfo(dtype).max, np.iinfo(INT64).max)
        value = ops.minimum(value, most) if is_upper else ops.maximum(value, least)
    return array(value, dtype)


def _round_memory(a: ArrayLike, *_: object, **options: object) -> Memory:
    is_integer = isinstance(a, Tensor) and a.ndim and a.dtype.kind in "iu"
    returns_itself = np.round(whole := np.zeros(1, int)) is whole
    return Memory.MAYBE_SHARED if is_integer and returns_itself else Memory.FRESH


@rule(*both("round", "around", "round_"), memory=_round_memory)
def round_(a: ArrayLike, decimals: Int = 0) -> Tensor:
    x, places = array(a), integer(decimals)
    if x.dtype == BOOL:  # NumPy rounds these only to 0 places
        places = static(places, "the number of decimals")
    dtype = native_dtype(np.round, x, decimals=places if isinstance(places, int) else 1)
    x = ops.cast(x, dtype)
    if isinstance(places, int) and (places == 0 or places > 0 and dtype.kind != "f"):
        return ops.unary("Round", x)
    y = inexact(x)
    scale = ops.cast(10 ** abs(as_tensor(places, FLOAT64)), y.dtype)
    finer = ops.unary("Round", y * scale) / scale if dtype.kind == "f" else x
    coarser = ops.cast(ops.unary("Round", y / scale) * scale, dtype)
    return ops.where(places >= 0, finer, coarser)


@plain_rule(method("__round__"))
def rounded_scalar(self: Tensor, ndigits: Int | None = None) -> Tensor:
    if self.kind is not SCALAR or self.dtype == BOOL:
        raise TypeError(f"type {self.python_type.__name__} doesn't define __round__ method")
    if ndigits is not None:
        return round_(self, ndigits).of_kind(SCALAR)
    return array(round_(self).of_kind(PYTHON), INT64).of_kind(PYTHON)


@rule(np.fix)
def fix(x: ArrayLike) -> Tensor:
    return apply(np.trunc, x)


def _nan_to_num_memory(x: ArrayLike, copy: Flag = True, *_: object, **options: object) -> Memory:
    in_place = not copy and isinstance(x, Tensor) and x.kind is np.ndarray
    return Memory.UPDATES_AND_RETURNS if in_place else Memory.FRESH


@rule(np.nan_to_num, memory=_nan_to_num_memory)
def nan_to_num(
    x: ArrayLike,
    copy: Flag = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Tensor:
    y = result = array(x)
    if y.dtype.kind == "f":
        largest = np.finfo(y.dtype).max
        for mask, value in (
            (is_nan(y), nan),
            (y == math.inf, largest if posinf is None else posinf),
            (y == -math.inf, -largest if neginf is None else neginf),
        ):
            result = ops.where(mask, array(value, y.dtype), result)
    return result


rule(np.isposinf)(lambda x: apply(np.equal, x, math.inf))
rule(np.isneginf)(lambda x: apply(np.equal, x, -math.inf))


@rule(np.sinc)
def sinc(x: ArrayLike) -> Tensor:
    angle = array(x, native_dtype(np.sinc, operand(x))) * math.pi
    return ops.where(angle == 0, 1, ops.unary("Sin", angle) / angle)


@rule(np.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> Tensor:
    dtype = native_dtype(np.polyval, array(p), array(x))
    coefficients, points = array(p, dtype), array(x, dtype)
    zeros = ops.broadcast_to(ops.full_like(points, 0), coefficients.shape[1:])

    def step(i: Tensor, y: Tensor) -> list[Tensor]:
        return [y * points + coefficients[i]]

    return control.loop(coefficients.shape[0], [zeros], step)[0]


def _bit_values(bitorder: str) -> Tensor:
    expect_option("bitorder", bitorder, "big", "little")
    return array(2 ** np.arange(8)[:: -1 if bitorder == "big" else 1], np.uint8)


@rule(np.packbits)
def packbits(a: ArrayLike, /, axis: Axis | None = None, bitorder: str = "big") -> Tensor:
    native(np.packbits, array(a))
    x, axis = along(array(a, BOOL), axis)
    bits = move_axis(x, axis, -1)
    count = (bits.shape[-1] + 7) // 8
    bits = ops.pad(bits, [(0, 0)] * (x.ndim - 1) + [(0, 8 * count - bits.shape[-1])])
    values = ops.reshape(bits, [*bits.shape[:-1], count, 8]) * _bit_values(bitorder)
    return move_axis(ops.reduce("Sum", values, -1), -1, axis)


@rule(np.unpackbits)
def unpackbits(a: ArrayLike, /, axis: Axis | None = None, *, bitorder: str = "big") -> Tensor:
    native(np.unpackbits, array(a))
    x, axis = along(a, axis)
    bits = (ops.unsqueeze(x, axis + 1) & on_axis(_bit_values(bitorder), axis + 1, x.ndim + 1)) != 0
    return ops.reshape(ops.cast(bits, np.uint8), resized(x, axis, 8 * ops.length(x, axis)))


@rule(np.isclose)
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: Flag = False,
) -> Tensor:
    x, y = common(a, b if is_weak(b) else inexact(array(b)), 1.0)[:2]
    slack = array(atol, y.dtype) + array(rtol, y.dtype) * abs(y)
    close = (abs(x - y) <= slack) & is_finite(y) | (x == y)
    return close | is_nan(x) & is_nan(y) if equal_nan else close


@plain_rule(np.allclose)
def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: Flag = False,
) -> Tensor:
    return all_(isclose(a, b, rtol, atol, equal_nan)).of_kind(PYTHON)


@plain_rule(np.array_equal)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: Flag = False) -> Flag:
    x, y = array(a1), array(a2)
    if x.ndim != y.ndim:
        return False
    same_shape = all_(ops.int_vector(x.shape) == ops.int_vector(y.shape))

    # The part that both have is compared, as other shapes would not broadcast.
    shared = tuple(slice(ops.minimum(m, n)) for m, n in zip(x.shape, y.shape))
    x, y = x[shared], y[shared]
    equal = apply(np.equal, x, y)
    equal = equal | is_nan(x) & is_nan(y) if equal_nan else equal
    return (all_(equal) & same_shape).of_kind(PYTHON)
