"""Normalisation across the batch.

In training these functions write into their running statistics, so each is a replacement that
makes those writes around a rule.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ch2o.errors import ShapeMismatch
from ch2o.interpreter.registry import replacement
from ch2o.libraries.chainer.normalization import centred, deviation, expect_channels, widened
from ch2o.libraries.chainer.rules import as_variable, rule
from ch2o.pyvalue import PyValue
from ch2o.tensor import (
    Axes,
    Int,
    Operand,
    Tensor,
    control,
    nn,
    ops,
    static,
)
from ch2o.tensor.core import as_tensor

import chainer
import chainer.functions as F
import numpy as np

_ROOT_STEPS = 56  # each gains a factor of 2.25 in the smallest eigenvalue, so this spans float64


def _batch_axes(x: Tensor, gamma: Tensor, axis: Axes) -> list[int]:
    """The axes that statistics are taken over. The others are those of `gamma`."""
    axes = [0, *range(gamma.ndim + 1, x.ndim)]
    if axis is not None:
        axes = ops.normalize_axes(static(axis, "axis"), x.ndim)
    kept = [each for each in range(x.ndim) if each not in axes]
    if len(kept) != gamma.ndim:
        raise ShapeMismatch(f"gamma {gamma.value.type} does not fit the input {x.value.type}")
    for each, size in zip(kept, gamma.dims, strict=True):
        expect_channels(x, each, size)
    return axes


@rule(F.fixed_batch_normalization, F.fixed_batch_renormalization)
def fixed_batch_normalization(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    var: Tensor,
    eps: Operand = 2e-5,
    axis: Axes = None,
) -> Tensor:
    axes = _batch_axes(x, gamma, axis)
    wide, gamma, beta, mean, var = ops.promote(x, gamma, beta, mean, var)
    if gamma.ndim == 1 and x.ndim > 1 and 1 not in axes and not isinstance(eps, Tensor):
        return ops.cast(nn.batch_norm(wide, gamma, beta, mean, var, float(eps)), x.dtype)
    scale, beta, mean = (ops.unsqueeze(v, axes) for v in (gamma / deviation(var, eps), beta, mean))
    return ops.cast((wide - mean) * scale + beta, x.dtype)


def _unbiased(statistic: Tensor, samples: Int) -> Tensor:
    return statistic * ops.cast(ops.divide(samples, ops.maximum(samples - 1, 1)), statistic.dtype)


def _with_statistics(y: Tensor, *statistics: Tensor) -> tuple[Tensor, ...]:
    return as_variable(y), *(ops.stop_gradient(each).of_kind(np.ndarray) for each in statistics)


def _normalize(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    eps: Operand,
    axis: Axes,
    limits: Sequence[Operand] | None = None,
) -> tuple[Tensor, ...]:
    """The result, the batch's mean, and its unbiased variance.

    `limits` asks for renormalisation: it is rmax, dmax, and the running mean and variance.
    """
    axes = _batch_axes(x, gamma, axis)
    deviations, mean, variance = centred(widened(x, gamma), axes)
    mean, variance = ops.squeeze(mean, axes), ops.squeeze(variance, axes)
    spread = deviation(variance, eps)
    if limits is not None:
        rmax, dmax, usual_mean, usual_variance = (as_tensor(v, mean.dtype) for v in limits)
        usual_spread = deviation(usual_variance, eps)
        ratio = ops.stop_gradient(ops.clip(spread / usual_spread, 1 / rmax, rmax))
        drift = ops.stop_gradient(ops.clip((mean - usual_mean) / usual_spread, -dmax, dmax))
        gamma, beta = gamma * ratio, gamma * drift + beta
    y = deviations * ops.unsqueeze(gamma / spread, axes) + ops.unsqueeze(beta, axes)
    samples = math.prod(ops.length(x, each) for each in axes)
    return _with_statistics(ops.cast(y, x.dtype), mean, _unbiased(variance, samples))


def _update(running: PyValue, statistic: PyValue, decay: PyValue) -> None:
    running[...] = running * decay + statistic * (1 - decay)


@replacement(F.batch_normalization)
def batch_normalization(
    x: PyValue,
    gamma: PyValue,
    beta: PyValue,
    *,
    eps: PyValue = 2e-5,
    running_mean: PyValue = None,
    running_var: PyValue = None,
    decay: PyValue = 0.9,
    axis: PyValue = None,
) -> PyValue:
    y, mean, variance = _normalize(x, gamma, beta, eps, axis)
    if running_mean is not None:
        _update(running_mean, mean, decay)
        _update(running_var, variance, decay)
    return y


@replacement(F.batch_renormalization)
def batch_renormalization(
    x: PyValue,
    gamma: PyValue,
    beta: PyValue,
    rmax: PyValue,
    dmax: PyValue,
    eps: PyValue = 2e-5,
    running_mean: PyValue = None,
    running_var: PyValue = None,
    decay: PyValue = 0.9,
    update_statistics: PyValue = False,
) -> PyValue:
    if running_mean is None or running_var is None:
        raise TypeError("batch_renormalization needs running_mean and running_var")
    assert chainer.config.train, "batch_renormalization is only for training"
    limits = rmax, dmax, running_mean, running_var
    y, mean, variance = _normalize(x, gamma, beta, eps, None, limits)
    if update_statistics:
        _update(running_mean, mean, decay)
        _update(running_var, variance, decay)
    return y


def _by_group(x: Tensor, groups: Int) -> Tensor:
    """As [group, channel of the group, sample]."""
    batch, channels, *space = x.shape
    swapped = ops.transpose(x, [1, 0, *range(2, x.ndim)])
    return ops.reshape(swapped, (groups, channels // groups, batch * math.prod(space)))


def _ungrouped(y: Tensor, x: Tensor) -> Tensor:
    batch, channels, *space = x.shape
    swapped = ops.reshape(ops.cast(y, x.dtype), (channels, batch, *space))
    return ops.transpose(swapped, [1, 0, *range(2, x.ndim)])


def _inverse_root(matrices: Tensor, identity: Tensor) -> Tensor:
    """Of positive definite matrices, by the Newton-Schulz iteration: ONNX has no eigenvectors."""
    trace = ops.stop_gradient(ops.reduce("Sum", matrices * identity, (1, 2), keepdims=True))

    def step(_: Tensor, root: Tensor, inverse: Tensor) -> list[Tensor]:
        correction = identity * 1.5 - inverse @ root * 0.5
        return [root @ correction, correction @ inverse]

    starts = [matrices / trace, ops.broadcast_to(identity, matrices.shape)]
    return control.loop(_ROOT_STEPS, starts, step)[1] / ops.unary("Sqrt", trace)


def _whiten(x: Tensor, groups: Int, eps: Operand) -> tuple[Tensor, ...]:
    """The result, the batch's mean, and its projection as the running one records it."""
    deviations, mean, _ = centred(_by_group(ops.cast(x, np.float64), groups), 2)
    _, size, samples = deviations.shape
    places = ops.arange(0, size)
    identity = ops.cast(ops.unsqueeze(places, 1) == places, np.float64)
    covariance = deviations @ ops.transpose(deviations, (0, 2, 1)) / samples
    projection = _inverse_root(covariance + identity * eps, identity)
    y = _ungrouped(projection @ deviations, x)
    return _with_statistics(y, ops.squeeze(mean, 2), _unbiased(projection, samples))


rule(_normalize, keeps=lambda x, gamma, *others: (x, gamma), sets_kinds=True)(_normalize)
rule(_whiten, sets_kinds=True)(_whiten)


@replacement(F.decorrelated_batch_normalization)
def decorrelated_batch_normalization(
    x: PyValue,
    *,
    groups: PyValue = 16,
    eps: PyValue = 2e-5,
    running_mean: PyValue = None,
    running_projection: PyValue = None,
    decay: PyValue = 0.9,
) -> PyValue:
    y, mean, projection = _whiten(x, groups, eps)
    if running_mean is not None:
        _update(running_mean, mean, decay)
    if running_projection is not None:
        _update(running_projection, projection, decay)
    return y


@rule(F.fixed_decorrelated_batch_normalization)
def fixed_decorrelated_batch_normalization(
    x: Tensor, mean: Tensor, projection: Tensor, groups: Int = 16
) -> Tensor:
    return _ungrouped(projection @ (_by_group(x, groups) - ops.unsqueeze(mean, 2)), x)
