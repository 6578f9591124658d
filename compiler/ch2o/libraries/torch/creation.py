"""New tensors of a given shape. Those that PyTorch leaves uninitialised hold zeros."""

from __future__ import annotations

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.torch.rules import operator
from ch2o.libraries.torch.values import (
    Number,
    default_float,
    expect,
    filling,
    number_dtype,
)
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.core import as_tensor

import numpy as np

_NEW = Memory.FRESH_CONTIGUOUS


@operator("full", memory=_NEW)
def full(size: list[Int], fill_value: Number, dtype: np.dtype | None) -> Tensor:
    dtype = dtype or number_dtype(fill_value)
    return ops.full(size, filling(fill_value, dtype), dtype)


@operator("new_full", memory=_NEW)
def new_full(x: Tensor, size: list[Int], fill_value: Number, dtype: np.dtype | None) -> Tensor:
    return full(size, fill_value, dtype or x.dtype)


@operator("full_like")
def full_like(x: Tensor, fill_value: Number, dtype: np.dtype | None = None) -> Tensor:
    return full(list(x.shape), fill_value, dtype or x.dtype)


@operator("fill")
def fill(x: Tensor, value: Number) -> Tensor:
    return full_like(x, value)


@operator("zero_", memory=Memory.UPDATES_AND_RETURNS)
def zero(x: Tensor) -> Tensor:
    return full_like(x, 0)


def _define_constant(name: str, value: float) -> None:
    operator(name, memory=_NEW)(lambda size, dtype: full(size, value, dtype))
    operator(f"new_{name}", memory=_NEW)(lambda x, size, dtype: new_full(x, size, value, dtype))
    operator(f"{name}_like")(lambda x, dtype: full_like(x, value, dtype))


for _name, _value in {"zeros": 0.0, "ones": 1.0, "empty": 0.0}.items():
    _define_constant(_name, _value)


@operator("scalar_tensor")
def scalar_tensor(s: Number, dtype: np.dtype | None) -> Tensor:
    return filling(s, dtype or default_float())


@operator("arange")
def arange(
    end: Number, start: Number = 0, step: Number = 1, dtype: np.dtype | None = None
) -> Tensor:
    bounds = [as_tensor(each) for each in (start, end, step)]
    is_whole = all(each.dtype.kind != "f" for each in bounds)
    first, last, stride = (ops.cast(each, INT64 if is_whole else FLOAT64) for each in bounds)
    ordered = ((stride > 0) & (last >= first)) | ((stride < 0) & (last <= first))
    expect(ordered, "upper bound and lower bound inconsistent with step sign")
    if is_whole:
        return ops.cast(ops.arange(first, last, stride), dtype or INT64)
    count = ops.cast(ops.unary("Ceil", (last - first) / stride), INT64)
    if dtype is not None and dtype.kind != "f":  # PyTorch truncates the bounds, not the elements
        first, last, stride = (ops.cast(each, INT64) for each in (first, last, stride))
        if dtype == INT64:
            return arange(last, first, stride)
    return ops.cast(
        first + ops.cast(ops.arange(0, count), first.dtype) * stride, dtype or default_float()
    )


@operator("linspace")
def linspace(start: Number, end: Number, steps: Int, dtype: np.dtype | None) -> Tensor:
    """Each half is counted from its own end, so that both ends are exact."""
    expect(steps >= 0, "number of steps must be non-negative")
    dtype = dtype or default_float()
    work = FLOAT64 if dtype.kind != "f" else np.promote_types(dtype, np.float32)
    first, last = (ops.cast(filling(each, dtype), work) for each in (start, end))
    places = ops.arange(0, steps)
    stride = (last - first) / ops.cast(ops.maximum(steps - 1, 1), work)
    forward = first + stride * ops.cast(places, work)
    backward = last - stride * ops.cast(steps - 1 - places, work)
    return ops.cast(ops.where((places < steps // 2) | (steps == 1), forward, backward), dtype)


@operator("logspace")
def logspace(
    start: Number, end: Number, steps: Int, base: Number, dtype: np.dtype | None
) -> Tensor:
    powers = as_tensor(base, FLOAT64) ** linspace(start, end, steps, FLOAT64)
    return ops.cast(powers, dtype or default_float())


def offsets(rows: Int, columns: Int) -> Tensor:
    """For each cell of a matrix, how far it is to the right of the diagonal."""
    return ops.arange(0, columns) - ops.unsqueeze(ops.arange(0, rows), 1)


@operator("eye", memory=_NEW)
def eye(n: Int, m: Int | None = None, dtype: np.dtype | None = None) -> Tensor:
    m = n if m is None else m
    expect((as_tensor(n) >= 0) & (m >= 0), "the sizes must not be negative")
    return ops.cast(offsets(n, m) == 0, dtype or default_float())


@operator("tril_indices", memory=_NEW)
def tril_indices(row: Int, col: Int, offset: Int, dtype: np.dtype | None) -> Tensor:
    return ops.cast(ops.nonzero(offsets(row, col) <= offset), dtype or INT64)


@operator("triu_indices", memory=_NEW)
def triu_indices(row: Int, col: Int, offset: Int, dtype: np.dtype | None) -> Tensor:
    return ops.cast(ops.nonzero(offsets(row, col) >= offset), dtype or INT64)
