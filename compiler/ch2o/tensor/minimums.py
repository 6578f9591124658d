"""Least sizes that an ONNX operator does not enforce by itself."""

from __future__ import annotations

import bisect

from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.sizes import Dim
from ch2o.tensor import ops
from ch2o.tensor.aliases import Int
from ch2o.tensor.core import Tensor


def at_least(x: Tensor, axis: int, size: int, error: Exception) -> Tensor:
    """`x`, in a run that fails unless the axis has this size or more."""
    if _is_assured(x.dims[axis], size, error):
        return x
    return ops.checked(x, ops.length(x, axis) >= size, error)


def require_at_least(count: Int, size: int, error: Exception) -> None:
    """Fail the run unless an integer is `size` or more."""
    if not _is_assured(ops.dim_of(count), size, error):
        ops.require(count >= size, error)


def _is_assured(dim: Dim, size: int, error: Exception) -> bool:
    """Whether `dim >= size` is proven, or only asks for a large enough input.

    In the second case the signature says so and the graph gains no node, so that a plain network
    stays plain.
    """
    builder = current()
    if sizes.at_most(size, dim):
        return True
    symbols = list(sizes.symbols(dim))
    place = (symbols[0].source, symbols[0].axis or 0) if len(symbols) == 1 else None
    if len(builder.scopes) > 1 or place not in builder.pinnable or not sizes.never_shrinks(dim):
        return False
    lengths = range(int(builder.pinnable[place]) + 1)
    least = bisect.bisect_left(lengths, size, key=lambda n: sizes.evaluate(dim, lambda _: n) or 0)
    if least not in lengths:
        raise error
    if least > builder.minimums.get(place, (0, None))[0]:
        builder.minimums[place] = least, builder.location
    return True
