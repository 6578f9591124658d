"""Reading sizes, changing shapes, and making tensors of a given shape."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.ir import INT64, Type
from ch2o.graph.sizes import Dim, Size, Symbol
from ch2o.tensor.aliases import Axes, Axis, DType
from ch2o.tensor.core import PYTHON, Int, Operand, Tensor, as_tensor, listed, node, symbolic
from ch2o.tensor.ops.checks import checked

import numpy as np


def normalize_axis(axis: Axis, ndim: int) -> int:
    index = operator.index(axis)
    if not -ndim <= index < ndim:
        raise np.exceptions.AxisError(index, ndim)
    return index % ndim


def normalize_axes(axes: Axes, ndim: int) -> list[int]:
    """One axis or several, as non-negative ints; None is all of them."""
    if axes is None:
        return list(range(ndim))
    result = [normalize_axis(axis, ndim) for axis in listed(axes)]
    if len(set(result)) < len(result):
        raise ValueError("repeated axis")
    return result


def length(x: Tensor, axis: Axis) -> Int:
    """The size of one axis."""
    axis = normalize_axis(axis, x.ndim)
    dim = x.dims[axis]
    if isinstance(dim, int):
        return dim
    builder = current()
    if (value := builder.length_equal_to(dim)) is None:
        symbol = dim.atom
        if isinstance(symbol, Symbol) and symbol.source in builder.graph.inputs:
            # Asking the input keeps `x` out of the computation, and the size out of loops.
            x = Tensor(symbol.source)
            axis = -1 if symbol.axis is None else symbol.axis
        if axis >= 0:
            x = squeeze(node("Shape", [x], Type(INT64, (1,)), start=axis, end=axis + 1), 0)
        value = x.value
        builder.note_length(dim, value)
        value.symbolic = dim
    return Tensor(value, PYTHON)


def axis_in_sight(dim: Dim | None) -> tuple[Tensor, int] | None:
    """The tensor and axis that a size is named after, if the tensor can be read here."""
    symbol = dim.atom if isinstance(dim, Size) else None
    if not isinstance(symbol, Symbol) or symbol.axis is None or symbol.source.sequence:
        return None
    visible = current().depth_of(symbol.source) is not None
    return (Tensor(symbol.source), symbol.axis) if visible else None


def _count(size: SupportsIndex) -> Int:
    if isinstance(size, Tensor) and size.const is None:
        if size.dtype.kind not in "iu" or size.ndim:
            raise TypeError(f"a size must be an integer, not {size!r}")
        return as_tensor(size, INT64)
    return operator.index(size)


def dim_of(size: Int) -> Dim:
    """What is proven about a size."""
    return symbolic(_count(size))


def int_vector(items: Iterable[Int]) -> Tensor:
    """An int64 vector of scalars: a shape, axes or pads."""
    parts: list[Tensor | list[int]] = []
    for item in map(_count, items):
        if isinstance(item, Tensor):
            parts.append(unsqueeze(item, 0))
        elif parts and isinstance(parts[-1], list):
            parts[-1].append(item)
        else:
            parts.append([item])
    vectors = [p if isinstance(p, Tensor) else as_tensor(np.array(p, INT64)) for p in parts or [[]]]
    if len(vectors) == 1:
        return vectors[0]
    return node("Concat", vectors, Type(INT64, (sum(map(len, vectors)),)), axis=0)


def is_size(dim: Dim) -> bool:
    """Whether it is proven not to be negative."""
    return sizes.at_most(0, dim) or (isinstance(dim, Size) and current().holds_size(dim))


def reshape(x: Tensor, shape: Sequence[Int]) -> Tensor:
    """NumPy's reshape: 0 is a size, and one -1 is inferred."""
    counts = [_count(size) for size in shape]
    wanted = [symbolic(size) for size in counts]
    total = sizes.product(x.dims)
    inferred = [axis for axis, dim in enumerate(wanted) if isinstance(dim, int) and dim < 0]
    rest = sizes.product(dim for axis, dim in enumerate(wanted) if axis not in inferred)
    if len(inferred) > 1 or (inferred and rest == 0):
        raise ShapeMismatch(f"cannot infer the -1 in shape {tuple(wanted)}")
    if (
        isinstance(total, int)
        and isinstance(rest, int)
        and (total % rest if inferred else total - rest)
    ):
        raise ShapeMismatch(f"cannot reshape {x.value.type} into shape {tuple(wanted)}")

    dims: list[Dim | None] = list(wanted)
    if inferred:
        dims[inferred[0]] = total // rest
        counts[inferred[0]] = -1
    else:
        dims = [dim if is_size(dim) else None for dim in wanted]  # it may be -1 at run time
    if tuple(dims) == x.dims:
        return x
    unknown = [axis for axis, dim in enumerate(dims) if not isinstance(dim, int)]
    others = [dim for dim in dims if isinstance(dim, int)]
    proven = [dim for dim in dims if dim is not None]
    if len(unknown) == 1 and 0 not in others and proven == dims and sizes.product(proven) == total:
        # A constant shape is cheaper, and says the same.
        counts = [dim if isinstance(dim, int) else -1 for dim in dims]
    elif not unknown:
        counts = list(others)
    target = int_vector(counts)
    literal_zero = target.const is None or not target.const.all()
    attributes = {"allowzero": 1} if literal_zero else {}
    return node("Reshape", [x, target], Type(x.dtype, tuple(dims)), **attributes)


def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    order = list(range(x.ndim))[::-1] if axes is None else normalize_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ShapeMismatch(f"axes {tuple(order)} do not match {x.value.type}")
    if order == sorted(order):
        return x
    return node("Transpose", [x], Type(x.dtype, tuple(x.dims[i] for i in order)), perm=order)


def squeeze(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    dropped = sorted(normalize_axes(axes, x.ndim))
    if any(isinstance(x.dims[axis], int) and x.dims[axis] != 1 for axis in dropped):
        raise ShapeMismatch(f"cannot squeeze axes {tuple(dropped)} of {x.value.type}")
    if not dropped:
        return x
    listed = int_vector(dropped)
    if (before := x.value.made_by("Unsqueeze")) and before.inputs[1] is listed.value:
        return Tensor(before.inputs[0])
    dims = tuple(dim for axis, dim in enumerate(x.dims) if axis not in dropped)
    return node("Squeeze", [x, listed], Type(x.dtype, dims))


def unsqueeze(x: Tensor, axes: int | Sequence[int]) -> Tensor:
    """Insert axes of size 1 at the given places of the result."""
    ndim = x.ndim + (len(axes) if isinstance(axes, Sequence) else 1)
    added = sorted(normalize_axes(axes, ndim))
    if not added:
        return x
    old, listed = iter(x.dims), int_vector(added)
    dims = tuple(1 if axis in added else next(old) for axis in range(ndim))
    before = x.value.made_by("Squeeze")
    if before and before.inputs[1] is listed.value and before.inputs[0].shape == dims:
        return Tensor(before.inputs[0])
    return node("Unsqueeze", [x, listed], Type(x.dtype, dims))


def broadcast_to(x: Tensor, shape: Sequence[Int]) -> Tensor:
    """ONNX's Expand: unlike NumPy's, a size of 1 in `shape` keeps a larger size of `x`."""
    dims = sizes.broadcast(x.dims, tuple(map(dim_of, shape)))
    if dims == x.dims:
        return x
    return node("Expand", [x, int_vector(shape)], Type(x.dtype, dims))


def full(shape: Sequence[Int], fill: Operand, dtype: DType) -> Tensor:
    dims = tuple(map(dim_of, shape))
    if any(isinstance(dim, int) and dim < 0 for dim in dims):
        raise ValueError("negative dimensions are not allowed")
    value = as_tensor(fill, dtype).of_kind(np.ndarray)
    target = int_vector(shape)
    if (
        value.const is None
        or value.ndim
        or (target.const is not None and target.const.prod() < 1024)
    ):
        return broadcast_to(value, shape)
    return node("ConstantOfShape", [target], Type(value.dtype, dims), value=value.const.reshape(1))


def full_like(x: Tensor, fill: Operand, dtype: DType | None = None) -> Tensor:
    return full(x.shape, fill, x.dtype if dtype is None else dtype)


def nonzero_step(step: Int, error: Exception) -> Tensor:
    """Runtimes do not all reject a step of zero, least of all where the result is empty."""
    return checked(step, as_tensor(step) != 0, error)


def arange(start: Int, stop: Int, step: Int = 1) -> Tensor:
    """A range of int64."""
    first, last, stride = (dim_of(bound) for bound in (start, stop, step))
    count: Dim | None = None
    step = nonzero_step(step, ZeroDivisionError("the step of a range cannot be zero"))
    if isinstance(stride, int):
        span = last - first if stride > 0 else first - last
        count = (span + abs(stride) - 1) // abs(stride)
        count = count if is_size(span) else sizes.maximum(count, 0)
    return node("Range", [as_tensor(b, INT64) for b in (start, stop, step)], Type(INT64, (count,)))


def random(op: str, shape: Sequence[Int], dtype: DType) -> Tensor:
    """Draws of RandomUniform, in [0, 1), or of the standard RandomNormal."""
    like = full(shape, 0, dtype)
    return node(f"{op}Like", [like], like.value.type)
