"""Running maxima, products and the like, for which ONNX has no operator.

A loop with a trip for each element of a long vector spends its time on the trips. So the vector is
cut into blocks, and a trip advances all of them. Each block then takes in those before it:

    the running maximum of     3 1 4 | 1 5 2 | 2 6 5
    within each block          3 3 4 | 1 5 5 | 2 6 6     three trips
    of the blocks before       -     | 4     | 5         a short scan, which doubles its reach
    both combined              3 3 4 | 4 5 5 | 5 6 6
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.graph.builder import current
from ch2o.tensor import control, ops
from ch2o.tensor.arrangement import move_axis, swap_axes
from ch2o.tensor.core import Operand, Tensor, as_tensor
from ch2o.tensor.windows import simplest

import numpy as np

Combine = Callable[[Tensor, Tensor], Tensor]  # of an earlier value and a later one

# With fewer elements, a trip costs more than its work. With a power of two, the rows that a
# transpose writes would all compete for the same lines of the cache.
_TRIP_SIZE = 3000
_DRIFT = 1024  # units in the last place, between two orders of the blocks' products


def in_order(combine: Combine, x: Tensor, axis: int) -> Tensor:
    """The scan of any function, one element after another."""
    rows = move_axis(x, axis, 0)
    first, others = rows[:1], rows[1:]
    _, running = control.loop(others.shape[0], [first], lambda i, y: [combine(y, others[i])] * 2)
    joined = ops.concat([first, ops.reshape(running, others.shape)], 0)
    return move_axis(ops.reshape(joined, rows.shape), 0, axis)


def in_blocks(combine: Combine, identity: Operand, x: Tensor, axis: int) -> Tensor:
    """The scan of an associative function, which `identity` leaves its other operand to."""
    rows = move_axis(x, axis, 0)
    count, width = rows.shape[0], math.prod(rows.shape[1:])
    blocks = ops.maximum(ops.minimum(_TRIP_SIZE // ops.maximum(width, 1), count), 1)
    length = simplest((blocks - 1 + count) // blocks)
    table = ops.pad(ops.reshape(rows, [count, width]), [(0, blocks * length - count), (0, 0)])
    steps = swap_axes(ops.reshape(table, [blocks, length, width]), 0, 1)
    start = ops.full([blocks, width], identity, x.dtype)
    totals, within = control.loop(length, [start], lambda i, y: [combine(y, steps[i])] * 2)

    def delayed(y: Tensor, by: Tensor) -> Tensor:
        return ops.pad(y[: blocks - by], [(by, 0), (0, 0)], identity)

    before, _ = control.loop(
        None,
        [delayed(totals, as_tensor(1)), as_tensor(1)],
        lambda _, y, reach: [combine(delayed(y, reach), y), reach * 2],
        lambda _, reach: reach < blocks,
    )
    both = combine(before, ops.reshape(within, steps.shape))
    table = ops.reshape(swap_axes(both, 0, 1), table.shape)
    return move_axis(ops.reshape(table[:count], rows.shape), 0, axis)


def running_extreme(op: str, x: Tensor, axis: int) -> Tensor:
    """The running Max or Min, which is NaN from the first NaN on."""
    if x.dtype.kind in "iu":
        limits: tuple[float, float] = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    else:
        limits = (False, True) if x.dtype.kind == "b" else (-math.inf, math.inf)
    pick = ops.maximum if op == "Max" else ops.minimum
    return in_blocks(pick, as_tensor(limits[op == "Min"], x.dtype), x, axis)


def cumprod(x: Tensor, axis: int) -> Tensor:
    """The running product of numbers.

    In another order, floats may overflow or vanish where they would not: a zero before large
    factors gives NaN. If the blocks' result shows any sign of that, it is done again in order.
    """
    if x.dtype.kind in "iu":
        return in_blocks(ops.multiply, 1, x, axis)
    if x.dtype not in (np.float32, np.float64) or current().differentiable:
        return in_order(ops.multiply, x, axis)
    y, limits = in_blocks(ops.multiply, 1, x, axis), np.finfo(x.dtype)
    got, factors = (ops.slice_axis(each, axis, 1, None) for each in (y, x))
    wanted = ops.slice_axis(y, axis, None, -1) * factors
    slack = ops.minimum(abs(got), abs(wanted)) * (limits.eps * _DRIFT)
    strays = abs(got - wanted) > ops.maximum(slack, limits.smallest_subnormal * 4)
    strays |= ops.unary("IsNaN", got) ^ ops.unary("IsNaN", wanted)
    redo = ops.reduce("Max", strays)
    return control.cond(redo, lambda: [in_order(ops.multiply, x, axis)], lambda: [y])[0]
