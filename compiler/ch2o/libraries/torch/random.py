"""Random draws and dropout. They match PyTorch's in distribution only."""

from __future__ import annotations

import functools
import math

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.torch.rules import Itself, operator
from ch2o.libraries.torch.values import (
    Number,
    default_float,
    expect,
    expect_floats,
    expect_rank,
    is_known,
    promoted,
)
from ch2o.tensor import Int, Tensor, draws, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.elementary import exp, log1p

import numpy as np

_IN_PLACE = Memory.UPDATES_AND_RETURNS


def _uniform(size: list[Int] | tuple[Int, ...], dtype: np.dtype | None = FLOAT64) -> Tensor:
    """In [0, 1), even where rounding to a narrow dtype would reach 1."""
    dtype = dtype or default_float()
    expect(dtype.kind == "f", "expected a floating point dtype")
    below_one = 1 - float(np.finfo(dtype).epsneg)
    return ops.minimum(ops.random("RandomUniform", size, dtype), below_one)


def _normal(size: list[Int] | tuple[Int, ...], dtype: np.dtype | None) -> Tensor:
    expect((dtype := dtype or default_float()).kind == "f", "expected a floating point dtype")
    return ops.random("RandomNormal", size, dtype)


def _exponential(size: list[Int] | tuple[Int, ...]) -> Tensor:
    return ops.maximum(-log1p(-_uniform(size)), float(np.finfo(np.float32).tiny))


operator("rand")(_uniform)
operator("randn")(_normal)
operator("rand_like")(lambda x, dtype: _uniform(x.shape, dtype or x.dtype))
operator("randn_like")(lambda x, dtype: _normal(x.shape, dtype or x.dtype))


@operator("randint")
def randint(high: Int, size: list[Int], dtype: np.dtype | None, low: Int = 0) -> Tensor:
    expect(low < high, "random_ expects 'from' to be less than 'to'")
    values = draws.integers(size, as_tensor(low, INT64), as_tensor(high - 1, INT64))
    return ops.cast(values, dtype or INT64)


@operator("randint_like")
def randint_like(x: Tensor, high: Int, dtype: np.dtype | None, low: Int = 0) -> Tensor:
    return randint(high, list(x.shape), dtype or x.dtype, low)


@operator("randperm")
def randperm(n: Int, dtype: np.dtype | None) -> Tensor:
    return ops.cast(ops.top_k(_uniform([n]), n, 0, largest=False)[1], dtype or INT64)


@operator("normal")
def normal(
    mean: Number, std: Number, size: list[Int] | None = None, dtype: np.dtype | None = None
) -> Tensor:
    expect(ops.reduce("Min", as_tensor(std) >= 0), "normal expects std >= 0.0")
    if size is not None:
        return mean + std * _normal(size, dtype)
    centre, spread = promoted(mean, std)
    return centre + spread * _normal((centre + spread).shape, centre.dtype)


@operator("normal_", memory=_IN_PLACE)
def fill_normal(x: Tensor, mean: Number, std: Number) -> Tensor:
    return normal(mean, std, list(x.shape), x.dtype)


@operator("log_normal_", memory=_IN_PLACE)
def fill_log_normal(x: Tensor, mean: Number, std: Number) -> Tensor:
    return exp(fill_normal(x, mean, std))


@operator("uniform_", memory=_IN_PLACE)
def fill_uniform(x: Tensor, from_: Number, to: Number) -> Tensor:
    expect(from_ <= to, "uniform_ expects 'from' to be at most 'to'")
    return from_ + (to - from_) * _uniform(x.shape, x.dtype)


@operator("exponential_", memory=_IN_PLACE)
def fill_exponential(x: Tensor, lambd: Number) -> Tensor:
    expect_floats(x)
    expect(lambd > 0, "exponential_ expects lambda > 0.0")
    return ops.cast(_exponential(x.shape) / lambd, x.dtype)


@operator("random_", memory=_IN_PLACE)
def fill_integers(x: Tensor, to: Int | None = None, from_: Int = 0) -> Tensor:
    if to is None:
        to = 2 ** (np.finfo(x.dtype).nmant + 1) + 1 if x.dtype.kind == "f" else 2
        to = int(np.iinfo(x.dtype).max) + (x.dtype != INT64) if x.dtype.kind in "iu" else to
    return randint(to, list(x.shape), x.dtype, from_)


@operator("bernoulli")
def bernoulli(x: Tensor, p: Number | None = None) -> Tensor:
    chance = as_tensor(x if p is None else p, FLOAT64)
    expect(ops.reduce("Min", (chance >= 0) & (chance <= 1)), "expected probabilities in [0, 1]")
    return ops.cast(_uniform(x.shape) < chance, x.dtype)


operator("bernoulli_", memory=_IN_PLACE)(bernoulli)


@operator("multinomial")
def multinomial(x: Tensor, num_samples: Int, replacement: bool) -> Tensor:
    """Each choice rings after an exponential time, at its own rate. The first to ring is drawn."""
    expect_floats(x)
    expect_rank(x, 1, 2)
    expect(num_samples > 0, "cannot sample n_sample <= 0 samples")
    rates = ops.cast(x, FLOAT64)
    totals = ops.reduce("Sum", rates, -1)
    valid = ops.reduce("Min", rates >= 0) & ops.reduce("Min", (totals > 0) & (totals < math.inf))
    expect(valid, "probability tensor contains either `inf`, `nan` or element < 0")
    if replacement and not is_known(num_samples, 1):
        shape = [*x.shape[:-1], num_samples, ops.length(x, -1)]
        return ops.arg_extreme("Max", ops.unsqueeze(rates, -2) / _exponential(shape), -1)
    return ops.top_k(rates / _exponential(x.shape), num_samples, -1, largest=True)[1]


def _drops(p: Number, train: bool) -> bool:
    return train and not is_known(p, 0)


def _dropout_memory(x: Tensor, p: Number, train: bool) -> Memory:
    if not _drops(p, train):
        return Memory.SURE_VIEW
    return Memory.FRESH if as_tensor(p).const is not None else Memory.MAYBE_SHARED


def _dropout(by_channel: bool, alpha: bool, x: Tensor, p: Number, train: bool) -> Tensor | Itself:
    expect((as_tensor(p) >= 0) & (p <= 1), "dropout probability has to be between 0 and 1")
    if not _drops(p, train):
        return Itself(x)
    expect_floats(x)
    shape = [*x.shape[:2], *[1] * (x.ndim - 2)] if by_channel else x.shape
    rate = as_tensor(p, x.dtype)
    kept = ops.cast(_uniform(shape, np.dtype(np.float32)) >= as_tensor(p, np.float32), x.dtype)
    if not alpha:
        return x * (kept / ops.where(rate == 1, 1, 1 - rate))
    floor = 1.7580993408473766  # what SELU tends to, negated
    gain = ops.where(rate == 1, 0, ((floor * floor * rate + 1) * (1 - rate)) ** -0.5)
    return (x * kept + (kept - 1 + rate) * floor) * gain


def dropout(x: Tensor, p: Number, train: bool) -> Tensor:
    dropped = _dropout(False, False, x, p, train)
    return dropped.tensor if isinstance(dropped, Itself) else dropped


def _in_place_memory(x: Tensor, p: Number, train: bool) -> Memory:
    return _IN_PLACE if _drops(p, train) else Memory.SURE_VIEW


for _name in "dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout":
    _rule = functools.partial(_dropout, "feature" in _name, "alpha" in _name)
    operator(_name, memory=_dropout_memory)(_rule)
    operator(f"{_name}_", memory=_in_place_memory)(_rule)
