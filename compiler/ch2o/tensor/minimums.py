"""Least sizes that an ONNX operator does not enforce by itself."""

from __future__ import annotations

import bisect

from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.tensor import ops
from ch2o.tensor.core import Tensor


def at_least(x: Tensor, axis: int, size: int, error: Exception) -> Tensor:
    """`x`, in a run that fails unless the axis has this size or more.

    Where that only asks for a large enough input, the signature says so and the graph gains no
    node, so that a plain network stays plain.
    """
    builder, dim = current(), x.dims[axis]
    if sizes.at_most(size, dim):
        return x
    symbols = list(sizes.symbols(dim))
    place = (symbols[0].source, symbols[0].axis or 0) if len(symbols) == 1 else None
    if len(builder.scopes) > 1 or place not in builder.pinnable or not sizes.never_shrinks(dim):
        return ops.checked(x, ops.length(x, axis) >= size, error)
    lengths = range(int(builder.pinnable[place]) + 1)
    least = bisect.bisect_left(lengths, size, key=lambda n: sizes.evaluate(dim, lambda _: n) or 0)
    if least not in lengths:
        raise error
    if least > builder.minimums.get(place, (0, None))[0]:
        builder.minimums[place] = least, builder.location
    return x
