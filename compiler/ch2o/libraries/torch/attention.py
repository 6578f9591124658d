"""Attention, and the fused transformer layers that PyTorch runs when gradients are off."""

from __future__ import annotations

import math

from ch2o.graph.ir import BOOL
from ch2o.graph.operators import stretches
from ch2o.interpreter.registry import Memory, replacement
from ch2o.libraries.torch.creation import offsets
from ch2o.libraries.torch.elementwise import scaled
from ch2o.libraries.torch.private import available
from ch2o.libraries.torch.random import dropout
from ch2o.libraries.torch.rules import rule
from ch2o.libraries.torch.values import Number, expect, expect_floats
from ch2o.pyvalue import PyValue
from ch2o.tensor import Flag, Tensor, arrangement, control, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.elementary import sqrt, widened

import numpy as np
import torch
import torch.nn.functional as F


def _by_shared_heads(a: Tensor, b: Tensor, enabled: Flag, scale: Number = 1) -> Tensor:
    """`a @ b * scale`, where several heads of `a` may share one of `b`: the keys or the values."""

    def product(a: Tensor, b: Tensor) -> Tensor:
        return scaled(a @ b, as_tensor(scale, a.dtype))  # side by side, they run as one node

    is_static = as_tensor(enabled).const is not None
    if a.ndim < 3 or (is_static and not enabled) or b.dims[-3] in (1, a.dims[-3]):
        return product(a, b)
    *batch, wanted, rows, width = a.shape
    heads = ops.length(b, -3)
    expect(
        ~as_tensor(enabled) | (wanted % heads == 0), "the heads of key must divide those of query"
    )
    if not is_static:
        return product(a, arrangement.repeat(b, ops.where(enabled, wanted // heads, 1), -3))
    # Stacking the heads that share saves a copy of the whole cache for each token.
    y = product(ops.reshape(a, [*batch, heads, wanted // heads * rows, width]), b)
    return ops.reshape(y, [*y.shape[:-3], wanted, rows, ops.length(y, -1)])


@rule(F.scaled_dot_product_attention, memory=Memory.FRESH_ANY_LAYOUT)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: Number = 0.0,
    is_causal: Flag = False,
    *,
    scale: Number | None = None,
    enable_gqa: Flag = False,
) -> Tensor:
    """The flags may be known only at run time, and are computed with rather than branched on."""
    expect_floats(query, key, value)
    expect(min(query.ndim, key.ndim, value.ndim) > 1, "expected tensors of at least 2 dimensions")
    q, k, v = (widened(control.on_this_path(each)) for each in (query, key, value))
    factor = 1 / sqrt(as_tensor(ops.length(q, -1), np.float64)) if scale is None else scale
    scores = _by_shared_heads(q, arrangement.swap_axes(k, -1, -2), enable_gqa, factor)
    bias = None
    if attn_mask is not None:
        expect(attn_mask.dtype in (BOOL, np.float32, query.dtype), "attn_mask has the wrong dtype")
        expect(attn_mask.ndim <= scores.ndim, "attn_mask has too many dimensions")
        bias = _as_bias(attn_mask, q.dtype)
    if as_tensor(is_causal).const is None or is_causal:
        seen = (offsets(ops.length(q, -2), ops.length(k, -2)) <= 0) | ~as_tensor(is_causal)
        bias = _as_bias(seen, q.dtype) if bias is None else bias + _as_bias(seen, q.dtype)
    kept = as_tensor(1, q.dtype)
    if attn_mask is not None and bias is not None:  # a row that sees nothing gives zeros, not NaN
        sees = ops.reduce("Max", bias != -math.inf, -1, keepdims=True)
        bias, kept = ops.where(sees, bias, 0), _for_each_row(ops.cast(sees, q.dtype), q, k)
    weights = ops.unary("Softmax", scores if bias is None else scores + bias, axis=-1)
    y = _by_shared_heads(dropout(weights, dropout_p, True), v, enable_gqa)
    return ops.cast(scaled(y, kept), query.dtype)


def _for_each_row(column: Tensor, q: Tensor, k: Tensor) -> Tensor:
    """A column of the mask. The run fails if it is larger than the scores, as PyTorch does."""
    q, k = (ops.unsqueeze(x, range(max(q.ndim, k.ndim) - x.ndim)) for x in (q, k))
    if stretches(column.dims, (*q.dims[:-1], 1)):
        return column
    pairs = zip(q.shape[:-2], k.shape[:-2], strict=True)
    batch = [a if ops.dim_of(a) == ops.dim_of(b) else ops.where(a == 1, b, a) for a, b in pairs]
    shape = [*batch, ops.length(q, -2), 1]
    return ops.reshape(ops.broadcast_to(column, shape), shape)


def _as_bias(mask: Tensor, dtype: np.dtype) -> Tensor:
    if mask.dtype != BOOL:
        return ops.cast(mask, dtype)
    return ops.where(mask, as_tensor(0, dtype), as_tensor(-math.inf, dtype))


class _Ragged:
    """Stands for the nested tensor that `TransformerEncoder` makes of a padded batch."""

    is_nested, requires_grad = True, False

    def __init__(self, padded: torch.Tensor, present: torch.Tensor) -> None:
        self.padded, self.present = padded, present
        self.dtype, self.device = padded.dtype, padded.device

    def dim(self) -> int:
        return 3

    def to_padded_tensor(self, padding: float, output_size: PyValue) -> torch.Tensor:
        return self.padded.masked_fill(~self.present[..., None], padding)


@replacement(*available("_nested_tensor_from_mask_left_aligned"))
def is_left_aligned(t: torch.Tensor, mask: torch.Tensor) -> bool:
    return not (mask[:, 1:] & ~mask[:, :-1]).any()


@replacement(*available("_nested_tensor_from_mask"))
def ragged_batch(t: torch.Tensor, mask: torch.Tensor, mask_check: bool = True) -> _Ragged:
    """A sequence ends at its first gap."""
    return _Ragged(t, (~mask).cumsum(1) == 0)


@replacement(*available("_native_multi_head_attention"))
def fused_attention(
    query: PyValue,
    key: PyValue,
    value: PyValue,
    embed_dim: int,
    num_head: int,
    qkv_weight: torch.Tensor,
    qkv_bias: torch.Tensor,
    proj_weight: torch.Tensor,
    proj_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Self-attention, whose mask hides wherever it is not zero, even if it holds floats."""
    batch, length, _ = query.shape
    packed = F.linear(query, qkv_weight, qkv_bias)
    q, k, v = packed.view(batch, length, 3, num_head, embed_dim // num_head).permute(2, 0, 3, 1, 4)
    scores = q @ k.mT * (embed_dim // num_head) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == 1 else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    weights = scores.softmax(-1)
    y = F.linear((weights @ v).transpose(1, 2).flatten(2), proj_weight, proj_bias)
    if not need_weights:
        return y, None
    return y, weights.mean(1) if average_attn_weights else weights


@replacement(*available("_transformer_encoder_layer_fwd"))
def fused_encoder_layer(
    src: PyValue,
    embed_dim: int,
    num_heads: int,
    qkv_weight: torch.Tensor,
    qkv_bias: torch.Tensor,
    proj_weight: torch.Tensor,
    proj_bias: torch.Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: torch.Tensor,
    norm_bias_1: torch.Tensor,
    norm_weight_2: torch.Tensor,
    norm_bias_2: torch.Tensor,
    ffn_weight_1: torch.Tensor,
    ffn_bias_1: torch.Tensor,
    ffn_weight_2: torch.Tensor,
    ffn_bias_2: torch.Tensor,
    mask: torch.Tensor | None = None,
    mask_type: int | None = None,
) -> PyValue:
    def attend(x: torch.Tensor) -> torch.Tensor:
        weights = qkv_weight, qkv_bias, proj_weight, proj_bias
        return fused_attention(
            x, x, x, embed_dim, num_heads, *weights, mask, False, False, mask_type
        )[0]

    def feed(x: torch.Tensor) -> torch.Tensor:
        hidden = F.linear(x, ffn_weight_1, ffn_bias_1)
        return F.linear(F.gelu(hidden) if use_gelu else F.relu(hidden), ffn_weight_2, ffn_bias_2)

    x = src
    if src.is_nested:
        x, mask, mask_type = src.to_padded_tensor(0.0, None), ~src.present, 1
    for block, *norm in (attend, norm_weight_1, norm_bias_1), (feed, norm_weight_2, norm_bias_2):
        if norm_first:
            x = x + block(F.layer_norm(x, (embed_dim,), *norm, eps))
        else:
            x = F.layer_norm(x + block(x), (embed_dim,), *norm, eps)
    return _Ragged(x, src.present) if src.is_nested else x
