"""Undoing a broadcast."""

from __future__ import annotations

from ch2o.graph.ir import INT64, Type
from ch2o.graph.sizes import Dim
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import node

import numpy as np


def summed_to(g: Tensor, x: Tensor, wide: tuple[Dim, ...]) -> Tensor:
    """The gradient of `x`, from that of its broadcast to the sizes `wide`."""
    g = ops.reduce("Sum", g, range(g.ndim - x.ndim))
    pairs = zip(x.dims, wide[len(wide) - x.ndim :], strict=True)
    differing = [axis for axis, (dim, target) in enumerate(pairs) if dim != target]
    g = ops.reduce("Sum", g, [axis for axis in differing if x.dims[axis] == 1], keepdims=True)
    unsure = [axis for axis in differing if not isinstance(x.dims[axis], int)]
    if not unsure:
        return g
    stretched = ops.int_vector(ops.length(x, axis) for axis in unsure) == 1
    axes = node("Compress", [np.array(unsure, INT64), stretched], Type(INT64, (None,)), axis=0)
    return node("ReduceSum", [g, axes], x.value.type, keepdims=1, noop_with_empty_axes=1)
