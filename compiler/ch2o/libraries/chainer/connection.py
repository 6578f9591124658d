"""Dense layers and embeddings."""

from __future__ import annotations

from ch2o.interpreter.registry import replacement
from ch2o.libraries.chainer.rules import rule
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Tensor, nn, ops, static
from ch2o.tensor.core import as_tensor
from ch2o.tensor.minimums import require_at_least

import chainer.functions as F
import chainer.links as L


def with_weights(x: Tensor, w: Tensor, b: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
    """A layer's operands in the dtype that it computes in. Its result has the dtype of `x`."""
    if x.dtype.kind != "f" or w.dtype.kind != "f":
        raise TypeError(f"a layer needs floats, but got {x.value.type} and {w.value.type}")
    x, w = ops.promote(x, w)
    return x, w, None if b is None else as_tensor(b, x.dtype)


@rule(F.linear)
def linear(x: Tensor, W: Tensor, b: Tensor | None = None, n_batch_axes: int = 1) -> Tensor:
    batch_axes = static(n_batch_axes, "n_batch_axes")
    if batch_axes <= 0:
        raise ValueError("n_batch_axes must be positive")
    rows = x
    if x.ndim > 2 or batch_axes > 1:
        for size in x.shape[:batch_axes]:
            require_at_least(size, 1, ValueError("F.linear cannot flatten an empty batch"))
        rows = nn.flatten(x, min(batch_axes, x.ndim))
    y = ops.cast(nn.gemm(*with_weights(rows, W, b), trans_b=True), x.dtype)
    return y if batch_axes == 1 else ops.reshape(y, (*x.shape[:batch_axes], ops.length(W, 0)))


@rule(F.bilinear)
def bilinear(
    e1: Tensor,
    e2: Tensor,
    W: Tensor,
    V1: Tensor | None = None,
    V2: Tensor | None = None,
    b: Tensor | None = None,
) -> Tensor:
    left, right = nn.flatten(e1, 1), nn.flatten(e2, 1)
    pairs = nn.flatten(ops.unsqueeze(left, 2) * ops.unsqueeze(right, 1), 1)
    y = pairs @ nn.flatten(W, 2)
    if V1 is not None and V2 is not None and b is not None:
        return y + left @ V1 + right @ V2 + b
    if V1 is not None or V2 is not None or b is not None:
        raise ValueError("bilinear takes all of V1, V2 and b, or none of them")
    return y


@rule(F.embed_id)
def embed_id(x: Tensor, W: Tensor, ignore_label: Int | None = None) -> Tensor:
    if ignore_label is None:
        return ops.take(W, x, 0)
    ignored = x == ignore_label
    return ops.where(ops.unsqueeze(ignored, -1), 0, ops.take(W, ops.where(ignored, 0, x), 0))


@replacement(L.Parameter.forward)
def parameter(self: PyValue, volatile: PyValue = "off") -> PyValue:
    """Without setting `volatile` on the Variable, where nothing reads it any more."""
    return F.identity(self.W)
