"""Random integers."""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.tensor import ops, overflow
from ch2o.tensor.aliases import Int
from ch2o.tensor.core import Tensor

import numpy as np

_NARROW = 2**32  # one uniform float reaches each of so many integers
_STEP = 2**20


def _scaled(shape: Sequence[Int], span: Tensor | int) -> Tensor:
    return ops.random("RandomUniform", shape, FLOAT64) * span


def _is_narrow(most: Tensor) -> bool:
    if most.const is not None:
        return bool(((most.const >= 0) & (most.const < _NARROW)).all())
    proven = most.value.symbolic
    return proven is not None and overflow.is_count(proven) and overflow.fits(proven, _NARROW)


def integers(shape: Sequence[Int], low: Tensor, high: Tensor) -> Tensor:
    """Uniform draws from `low` to `high`, both included. All three are int64, or all are uint64.

    A scaled float leaves the low bits of a wide integer zero. So 40 more random bits are added to
    it, going round at the end of the range, which keeps the distribution uniform.
    """
    most = high - low
    if _is_narrow(most):
        steps = ops.cast(_scaled(shape, ops.cast(most + 1, FLOAT64)), most.dtype)
        return low + ops.minimum(steps, most)
    most = ops.cast(most, np.uint64)  # the difference may have wrapped
    coarse = ops.minimum(ops.cast(_scaled(shape, ops.cast(most, FLOAT64) + 1), np.uint64), most)
    upper, lower = (ops.cast(_scaled(shape, _STEP), INT64) for _ in range(2))
    fine = ops.cast(upper * _STEP + lower, np.uint64) % (ops.minimum(most, _STEP**2 - 1) + 1)
    room = most - coarse
    return low + ops.cast(ops.where(fine > room, fine - room - 1, coarse + fine), low.dtype)
