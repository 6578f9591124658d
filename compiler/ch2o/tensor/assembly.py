"""Making one tensor of nested lists, and the shape checks that ONNX's operators leave out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ch2o.errors import IntOverflow, ShapeMismatch, Unsupported
from ch2o.graph.ir import FLOAT64, INT64, Type
from ch2o.pyvalue import PyValue
from ch2o.tensor import ops, overflow
from ch2o.tensor.aliases import ArrayLike, DType
from ch2o.tensor.core import Int, Operand, Tensor, as_tensor, listed, node
from ch2o.tensor.minimums import require_at_least
from ch2o.tensor.sequences import TensorList

import numpy as np


def leaves(nested: object) -> Iterator[PyValue]:
    if isinstance(nested, list | tuple):
        for item in nested:
            yield from leaves(item)
    else:
        yield nested


def assemble(nested: ArrayLike, dtype: DType | None = None) -> Tensor:
    """The array that `np.array` makes of scalars, tensors and lists of them."""
    if isinstance(nested, Tensor):
        return as_tensor(nested, dtype)
    parts = list(leaves(nested))
    if not any(isinstance(part, Tensor | TensorList) for part in parts):
        return as_tensor(np.array(nested, dtype))
    if dtype is None:
        typed = [p if isinstance(p, Tensor | TensorList) else np.asarray(p) for p in parts]
        dtype = np.result_type(*{part.dtype for part in typed} or {FLOAT64})
    if np.dtype(dtype).kind not in "biufc":
        raise Unsupported(
            f"{np.dtype(dtype)} data cannot be in a graph", "Use bools, integers or floats."
        )
    if isinstance(nested, TensorList):
        return ops.cast(nested.stack() if nested.element.shape else nested.as_vector(), dtype)
    return ops.stack(alike([assemble(item, dtype) for item in listed(nested)]), 0)


def alike(parts: Sequence[Tensor], except_axis: int | None = None) -> list[Tensor]:
    """The parts, which fail unless they have one shape. `Concat` lets an empty one differ."""
    first, same = parts[0], as_tensor(True)
    for part in parts[1:]:
        if part.ndim != first.ndim:
            raise ShapeMismatch(f"cannot join {first.value.type} and {part.value.type}")
        for axis in range(first.ndim):
            if axis != except_axis and part.dims[axis] != first.dims[axis]:
                same &= ops.length(part, axis) == ops.length(first, axis)
    if same.const is not None:  # static sizes are for `concat` to report
        return list(parts)
    return [ops.checked(first, same, ValueError("the arrays' shapes do not match")), *parts[1:]]


def reshape_exactly(x: Tensor, shape: Sequence[Int]) -> Tensor:
    """NumPy's `reshape`: any negative size is inferred, and none can be beside a size of 0."""
    error = ValueError("cannot infer the -1 of a shape with no elements")
    dims = list(map(ops.dim_of, shape))
    if any(isinstance(dim, int) and dim < 0 for dim in dims):
        for size, dim in zip(shape, dims):
            if not isinstance(dim, int):
                require_at_least(size, 1, error)
        return ops.reshape(x, shape)
    counts = list(shape)
    for axis, size in enumerate(shape):
        if not ops.is_size(dims[axis]):  # it may be negative at run time
            others = math.prod([*shape[:axis], *shape[axis + 1 :]])
            counts[axis] = ops.checked(ops.maximum(size, -1), (size >= 0) | (others != 0), error)
    return ops.reshape(x, counts)


def python_ints(x: Tensor) -> Tensor:
    """Integers as int64, in a run that fails if one is too large for a Python int."""
    if not overflow.holds_python_ints(x.value):
        fits = x < overflow.LARGE_INT
        fits = fits if x.dtype.kind == "u" else fits & (x > -overflow.LARGE_INT)
        error = IntOverflow("a Python int has reached 2**62")
        x = ops.checked(x, ops.reduce("Min", fits), error)
    return ops.cast(x, INT64)


def broadcast_exactly(x: Tensor, shape: Sequence[Int]) -> Tensor:
    """NumPy's `broadcast_to`: unlike `Expand`, it fails if `x` is the larger on any axis."""
    dims = tuple(map(ops.dim_of, shape))
    if x.dims == dims:
        return x
    if x.ndim > len(dims):
        raise ShapeMismatch(f"cannot broadcast {x.value.type} to {len(dims)} axes")
    fits: Operand = True
    for axis in range(-x.ndim, 0):
        have, want = x.dims[axis], dims[axis]
        if have == 1 or have == want:
            continue
        if isinstance(have, int) and isinstance(want, int):
            raise ShapeMismatch(f"cannot broadcast {x.value.type} to shape {dims}")
        size = as_tensor(ops.length(x, axis))
        fits = ((size == 1) | (size == shape[axis])) & fits
    target = ops.checked(ops.int_vector(shape), fits, ValueError("could not broadcast the array"))
    return node("Expand", [x, target], Type(x.dtype, dims))
