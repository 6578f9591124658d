"""`BinaryHierarchicalSoftmax`, for the whole batch at once."""

from __future__ import annotations

from ch2o.interpreter.registry import replacement
from ch2o.libraries.chainer.arguments import expect_rank
from ch2o.libraries.chainer.rules import rule
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, ops, static

import chainer.links as L
import numpy as np


def _path_loss(
    x: Tensor, t: Tensor, W: Tensor, nodes: Tensor, signs: Tensor, begins: Tensor
) -> Tensor:
    """A word's path is `nodes[begins[word] : begins[word + 1]]`. All are padded to the longest."""
    expect_rank(x, 2)
    expect_rank(t, 1)
    depth = int(np.diff(static(begins, "the tree")).max())
    words = ops.unsqueeze(t, 1)
    places = ops.take(begins, words, 0) + ops.arange(0, depth)
    on_path = places < ops.take(begins, words + 1, 0)
    places = ops.where(on_path, places, 0)
    scores = ops.take(W, ops.take(nodes, places, 0), 0) @ ops.unsqueeze(x, 2)
    margins = ops.squeeze(scores, 2) * ops.take(signs, places, 0)
    losses = ops.where(on_path, ops.unary("Softplus", -margins), 0)
    return ops.cast(ops.reduce("Sum", losses), x.dtype)


rule(_path_loss)(_path_loss)


@replacement(L.BinaryHierarchicalSoftmax.forward)
def forward(self: PyValue, x: PyValue, t: PyValue) -> PyValue:
    tree = self._func
    return _path_loss(x, t, self.W, tree.paths, tree.codes, tree.begins)
