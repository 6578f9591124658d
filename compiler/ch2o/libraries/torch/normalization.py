"""Normalisation layers."""

from __future__ import annotations

import math

from ch2o.interpreter.registry import replacement
from ch2o.libraries.numpy.arguments import on_axis
from ch2o.libraries.torch.reductions import mean, moments, p_norm
from ch2o.libraries.torch.rules import operator, rule
from ch2o.libraries.torch.values import Number, expect, expect_floats, expect_shape
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Tensor, nn, ops
from ch2o.tensor.elementary import sqrt, widened

import numpy as np
import torch


def _or_filled(given: Tensor | None, shape: list[Int], fill: float, dtype: np.dtype) -> Tensor:
    if given is None:
        return ops.full(shape, fill, dtype)
    expect_shape(given, shape)
    return ops.cast(given, dtype)


def _expect_parameters(x: Tensor, *parameters: Tensor | None) -> None:
    """Those of a float16 layer may be float32."""
    expect_floats(*parameters)
    if x.dtype != np.float16:
        expect_floats(x, *parameters)


def _channels(x: Tensor, *parameters: Tensor | None) -> Int:
    expect(x.ndim > 1, "expected an input with a dimension of channels")
    _expect_parameters(x, *parameters)
    return ops.length(x, 1)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """Scale and shift each channel."""
    for given, apply in (weight, ops.multiply), (bias, ops.add):
        if given is not None:
            expect_shape(given, [ops.length(x, 1)])
            x = apply(x, on_axis(given, 1, x.ndim))
    return x


def _standardised(x: Tensor, axes: list[int], eps: Number) -> Tensor:
    variance, centre = moments(x, axes, unbiased=False, keepdim=True)
    return (widened(x) - centre) / sqrt(variance + eps)


def _by_statistics(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    centre: Tensor,
    variance: Tensor,
    eps: Number,
) -> Tensor:
    shape, wide = [_channels(x, weight, bias, centre, variance)], widened(x)
    fills = zip((weight, bias, centre, variance), (1, 0, 0, 1), strict=True)
    scale, shift, centre, variance = (_or_filled(a, shape, b, wide.dtype) for a, b in fills)
    return ops.cast(nn.batch_norm(wide, scale, shift, centre, variance, float(eps)), x.dtype)


def _by_instance(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: Number) -> Tensor:
    shape, wide = [_channels(x, weight, bias)], widened(x)
    if x.ndim > 2 and nn.may_fuse(wide):
        scale, shift = (
            _or_filled(weight, shape, 1, wide.dtype),
            _or_filled(bias, shape, 0, wide.dtype),
        )
        return ops.cast(nn.instance_norm(wide, scale, shift, float(eps)), x.dtype)
    return ops.cast(_affine(_standardised(x, list(range(2, x.ndim)), eps), weight, bias), x.dtype)


rule(_by_statistics)(_by_statistics)
rule(_by_instance)(_by_instance)


def _follow(running: PyValue, value: PyValue, momentum: float) -> None:
    if running is not None:
        running.copy_(running * (1 - momentum) + value * momentum)


# These two change several of their arguments, so they are compiled as Python.
@replacement(torch.batch_norm)
def batch_norm(
    input: PyValue,
    weight: PyValue,
    bias: PyValue,
    running_mean: PyValue,
    running_var: PyValue,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> PyValue:
    if not training:
        if running_mean is None or running_var is None:
            raise RuntimeError("running_mean and running_var must be defined in evaluation mode")
        return _by_statistics(input, weight, bias, running_mean, running_var, eps)
    axes = [0, *range(2, input.dim())]
    variance, centre = torch.var_mean(input, axes, unbiased=False)
    _follow(running_mean, centre, momentum)
    _follow(running_var, input.var(axes), momentum)
    return _by_statistics(input, weight, bias, centre, variance, eps)


@replacement(torch.instance_norm)
def instance_norm(
    input: PyValue,
    weight: PyValue,
    bias: PyValue,
    running_mean: PyValue,
    running_var: PyValue,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> PyValue:
    if not use_input_stats:
        return batch_norm(input, weight, bias, running_mean, running_var, False, 0, eps, False)
    if running_mean is not None or running_var is not None:
        variance, centre = torch.var_mean(input, list(range(2, input.dim())))
        _follow(running_mean, centre.mean(0), momentum)
        _follow(running_var, variance.mean(0), momentum)
    return _by_instance(input, weight, bias, eps)


@operator("group_norm")
def group_norm(
    x: Tensor, num_groups: Int, weight: Tensor | None, bias: Tensor | None, eps: Number
) -> Tensor:
    channels = _channels(x, weight, bias)
    if weight is not None:
        expect_shape(weight, [channels])
    expect(channels % num_groups == 0, "the number of channels must be divisible by num_groups")
    size = channels // num_groups * math.prod(x.shape[2:])
    groups = ops.reshape(widened(x), [ops.length(x, 0), num_groups, size])
    y = ops.reshape(_by_instance(groups, None, None, eps), x.shape)
    return ops.cast(_affine(y, weight, bias), x.dtype)


def _last_axes(x: Tensor, shape: list[Int]) -> list[int]:
    expect(0 < len(shape) <= x.ndim, "normalized_shape does not fit the input's rank")
    axes = list(range(x.ndim - len(shape), x.ndim))
    for axis, size in zip(axes, shape, strict=True):
        expect(ops.length(x, axis) == size, "the input does not end in normalized_shape")
    return axes


@operator("layer_norm")
def layer_norm(
    x: Tensor, normalized_shape: list[Int], weight: Tensor | None, bias: Tensor | None, eps: Number
) -> Tensor:
    _expect_parameters(x, weight, bias)
    axes, wide, size = _last_axes(x, normalized_shape), widened(x), math.prod(normalized_shape)
    scale, shift = (
        ops.reshape(_or_filled(given, normalized_shape, fill, wide.dtype), [size])
        for given, fill in ((weight, 1), (bias, 0))
    )
    rows = ops.reshape(wide, [*x.shape[: axes[0]], size]) if len(axes) > 1 else wide
    return ops.cast(ops.reshape(nn.layer_norm(rows, scale, shift, float(eps)), x.shape), x.dtype)


@operator("rms_norm")
def rms_norm(
    x: Tensor, normalized_shape: list[Int], weight: Tensor | None, eps: Number | None
) -> Tensor:
    expect_floats(x)
    axes, wide = _last_axes(x, normalized_shape), widened(x)
    floor = float(np.finfo(wide.dtype).eps) if eps is None else eps
    y = wide / sqrt(mean(wide * wide, wide.dtype, axes, True) + floor)
    if weight is not None:
        expect_shape(weight, normalized_shape)
        y = y * weight
    return ops.cast(y, x.dtype)


@operator("norm_except_dim")
def norm_except_dim(v: Tensor, pow: Int, dim: int) -> Tensor:
    if dim == -1:
        return p_norm(v, pow)
    others = [axis for axis in range(v.ndim) if axis != ops.normalize_axis(dim, v.ndim)]
    return p_norm(v, pow, others, True) if others else abs(v)


@operator("_weight_norm")
def weight_norm(v: Tensor, g: Tensor, dim: int) -> Tensor:
    return v * (g / norm_except_dim(v, 2, dim))
