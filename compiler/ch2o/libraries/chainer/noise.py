"""Functions that draw random numbers, anew on every run of the graph."""

from __future__ import annotations

from ch2o.graph.ir import FLOAT32, FLOAT64
from ch2o.interpreter import registry
from ch2o.interpreter.registry import Memory
from ch2o.libraries.chainer.arguments import (
    divisor,
    expect_arrays,
    expect_floats,
    expect_one_shape,
    float_rule,
    like,
)
from ch2o.libraries.chainer.operators import divide
from ch2o.libraries.chainer.rules import as_variable, is_variable, rule
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Operand, Tensor, nn, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.elementary import exp, log

import chainer
import chainer.functions as F
import numpy as np


def _kept(shape: tuple[Int, ...], ratio: Operand) -> Tensor:
    """Flags that are false with probability `ratio`."""
    share = as_tensor(ratio, FLOAT32)
    if share.const is not None and share.const <= 0:
        return ops.full(shape, True, bool)
    return ops.random("RandomUniform", shape, FLOAT32) >= share


def _fresh_in_training(*args: object, **keywords: object) -> Memory:
    return Memory.FRESH if chainer.config.train else Memory.VIEW


@rule(F.dropout, memory=_fresh_in_training, sets_kinds=True)
def dropout(
    x: Tensor, ratio: Operand = 0.5, *, mask: Tensor | None = None, return_mask: bool = False
) -> Tensor | tuple[Tensor, Tensor | None]:
    expect_arrays(x)
    if not chainer.config.train:
        same = x if is_variable(x) else as_variable(x)
        return (same, None) if return_mask else same
    y, mask = dropped(x, ratio, mask)
    return (as_variable(y), mask.of_kind(np.ndarray)) if return_mask else as_variable(y)


def dropped(x: Tensor, ratio: Operand, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Dropout in training: the result, and the mask."""
    expect_floats(x)
    share = as_tensor(ratio, FLOAT64)
    share = ops.checked(share, (share >= 0) & (share < 1), ValueError("ratio must be in [0, 1)"))
    if mask is None:
        if share.const is not None and share.const == 0:
            return x, ops.full_like(x, 1)
        mask = like(x, _kept(x.shape, share)) * like(x, 1 / (1 - share))
    return x * mask, mask


@registry.replacement(F.zoneout)
def zoneout(h: PyValue, x: PyValue, ratio: float = 0.5) -> PyValue:
    return _zoned_out(h, x, ratio) if chainer.config.train else x


def _zoned_out(h: Tensor, x: Tensor, ratio: Operand) -> Tensor:
    kept = like(x, _kept(x.shape, ratio))
    return h * (1 - kept) + x * kept


float_rule(_zoned_out, operands=2)(_zoned_out)


@rule(F.gaussian, sets_kinds=True)
def gaussian(
    mean: Tensor, ln_var: Tensor, *, eps: Operand | None = None, return_eps: bool = False
) -> Tensor | tuple[Tensor, Operand]:
    expect_floats(mean, ln_var)
    expect_one_shape(mean, ln_var)
    if eps is None:
        eps = ops.random("RandomNormal", ln_var.shape, mean.dtype)
    y = as_variable(mean + exp(ln_var * 0.5) * eps)
    return (y, eps) if return_eps else y


@float_rule(F.gumbel_softmax)
def gumbel_softmax(log_pi: Tensor, tau: float | Tensor = 0.1, axis: int = 1) -> Tensor:
    if not log_pi.ndim:
        return as_tensor(1, log_pi.dtype)
    draws = ops.random("RandomUniform", log_pi.shape, FLOAT32)
    # A draw of 0, or one that is rounded up to 1, would make the noise infinite.
    noise = -log(-log(ops.clip(draws, 2.0**-25, 1 - 2.0**-24)))
    scores = divide(log_pi + like(log_pi, noise), tau)
    return ops.unary("Softmax", scores, axis=ops.normalize_axis(axis, log_pi.ndim))


@float_rule(F.simplified_dropconnect)
def simplified_dropconnect(
    x: Tensor,
    W: Tensor,
    b: Tensor | None = None,
    ratio: Operand = 0.5,
    train: bool = True,
    mask: Tensor | None = None,
    use_batchwise_mask: bool = True,
) -> Tensor:
    rows = nn.flatten(x, 1)
    if train:
        if mask is None:
            mask = _kept((*rows.shape[: int(use_batchwise_mask)], *W.shape), ratio)
        W = W * like(W, 1 / divisor(1 - as_tensor(ratio)))
    if mask is not None:
        W = W * like(W, ops.stop_gradient(mask))
    if W.ndim == 2:
        return nn.gemm(rows, like(x, W), b, trans_b=True)
    y = like(x, ops.squeeze(W @ ops.unsqueeze(rows, 2), 2))
    return y if b is None else y + b
