"""What SciPy's rules share."""

from __future__ import annotations

import math
from collections.abc import Callable

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT32, FLOAT64
from ch2o.libraries.numpy.arguments import array
from ch2o.tensor import ArrayLike, Tensor, control, ops

import numpy as np


def float_dtype(*operands: ArrayLike) -> np.dtype:
    """Their common dtype. SciPy's functions each treat the others in a way of their own."""
    dtype = np.result_type(*(array(each).dtype for each in operands))
    if dtype not in (FLOAT32, FLOAT64):
        raise Unsupported(f"this SciPy function on {dtype}", "Convert it to float32 or float64.")
    return dtype


def correlated(
    x: Tensor, kernel: Tensor, times: Callable[[Tensor, Tensor], Tensor] = ops.multiply
) -> Tensor:
    """The sum of products at each place where the kernel fits, one of its elements at a time."""
    shape = [n - k + 1 for n, k in zip(x.shape, kernel.shape, strict=True)]
    weights = ops.reshape(kernel, [kernel.size])

    def add_tap(i: Tensor, total: Tensor) -> list[Tensor]:
        part = x
        for axis, size in enumerate(shape):
            if kernel.dims[axis] != 1:
                start = i // math.prod(kernel.shape[axis + 1 :]) % kernel.shape[axis]
                part = ops.slice_axis(part, axis, start, start + size)
        return [ops.reshape(total + times(part, ops.take(weights, i, 0)), total.shape)]

    return control.loop(kernel.size, [ops.full(shape, 0, x.dtype)], add_tap)[0]
