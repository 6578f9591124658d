"""Operators that read or write the places that a mask or a tensor of indices names."""

from __future__ import annotations

from ch2o.graph.ir import BOOL, INT64
from ch2o.interpreter.registry import Memory, replacement
from ch2o.libraries.numpy.arguments import on_axis, resized
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.torch import shapes
from ch2o.libraries.torch.creation import offsets
from ch2o.libraries.torch.elementwise import scaled
from ch2o.libraries.torch.reductions import p_norm
from ch2o.libraries.torch.rules import methods, operator, rule
from ch2o.libraries.torch.values import (
    Number,
    along,
    as_ranked,
    expect,
    expect_floats,
    expect_rank,
    expect_same_dtype,
    expect_shape,
    filling,
    number_dtype,
    promoted,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int, Tensor, ops
from ch2o.tensor.arrangement import at_least, flatten, owners, unstack
from ch2o.tensor.core import as_tensor, is_weak
from ch2o.tensor.indexing import get_item, set_item

import numpy as np
import torch

_FAR = np.iinfo(np.int32).max
_REDUCTIONS = {
    **dict.fromkeys(("sum", "add", "mean"), "add"),
    **dict.fromkeys(("prod", "multiply"), "mul"),
    **dict.fromkeys(("amax", "max"), "max"),
    **dict.fromkeys(("amin", "min"), "min"),
}


def places(index: Tensor) -> Tensor:
    """ONNX would count a negative index from the end. This one fails, as in PyTorch."""
    expect(index.dtype in (INT64, np.int32), "expected dtype int32 or int64 for an index")
    if index.const is not None and (index.const < 0).any():
        raise IndexError("index out of range in self")
    counting = index.value.made_by("Range")
    if counting and all(ops.is_size(ops.dim_of(Tensor(each))) for each in counting.inputs[::2]):
        return index
    return ops.where(index < 0, _FAR, index)


def _is_surely_empty(index: Tensor) -> bool:
    """PyTorch takes an empty index of any dtype."""
    if index.dtype in (INT64, np.int32):
        return 0 in index.dims
    expect(index.size == 0, "expected dtype int32 or int64 for an index")
    return True


def _expect_mask(mask: Tensor) -> None:
    expect(mask.dtype == BOOL, f"expected a mask of bools, but got {mask.dtype}")


def _nonzero(x: Tensor) -> Tensor:
    return ops.nonzero(ops.cast(at_least(x, 1), BOOL))


@operator("where")
def where(condition: Tensor, x: Number | None = None, other: Number | None = None) -> object:
    if x is None or other is None:
        return unstack(_nonzero(condition), 0)
    expect(condition.dtype in (BOOL, np.uint8), "where expected condition to be a boolean tensor")
    if is_weak(x) and is_weak(other):
        x = as_tensor(x, number_dtype(x, other)).of_kind(np.ndarray)
    return ops.where(condition, *promoted(x, other))


@rule(
    torch.nonzero, *methods("nonzero", "argwhere"), torch.argwhere, memory=Memory.FRESH_ANY_LAYOUT
)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> object:
    return (
        where(ops.cast(input, BOOL)) if as_tuple else ops.transpose(_nonzero(input)[: input.ndim])
    )


@operator("masked_fill", memory=Memory.FRESH_CONTIGUOUS)
def masked_fill(x: Tensor, mask: Tensor, value: Number) -> Tensor:
    _expect_mask(mask)
    return ops.where(mask, filling(value, x.dtype), x)


@operator("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    _expect_mask(mask)
    x, mask = map(flatten, shapes.broadcast_together([x, mask]))
    return get_item(x, mask)


@operator("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    _expect_mask(mask)
    expect_same_dtype(x, source)
    x, mask = shapes.broadcast_together([x, mask])
    chosen = ops.take(ops.nonzero(flatten(mask)), 0, 0)
    values = ops.take(flatten(source), ops.arange(0, chosen.size), 0)
    return ops.reshape(ops.scatter_elements(flatten(x), chosen, values, 0), x.shape)


@operator("gather", memory=Memory.FRESH_CONTIGUOUS)
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    rows, axis = along(x, dim)
    if _is_surely_empty(index):
        return ops.full_like(index, 0, x.dtype)
    expect_rank(at_least(index, 1), rows.ndim)
    return as_ranked(ops.gather_elements(rows, places(at_least(index, 1)), axis), index)


@operator("take_along_dim")
def take_along_dim(x: Tensor, indices: Tensor, dim: int | None) -> Tensor:
    expect(indices.dtype == INT64, "dtype of indices should be Long")
    if dim is None:
        return gather(flatten(x), 0, flatten(indices))
    expect_rank(indices, x.ndim)
    axis = ops.normalize_axis(dim, x.ndim)
    x = ops.broadcast_to(x, resized(indices, axis, 1))
    indices = ops.broadcast_to(indices, resized(x, axis, 1))
    return ops.gather_elements(x, indices % ops.maximum(ops.length(x, axis), 1), axis)


@operator("index_select", memory=Memory.FRESH_CONTIGUOUS)
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    expect_rank(index, 0, 1)
    rows, axis = along(x, dim)
    return as_ranked(ops.take(rows, places(at_least(index, 1)), axis), x)


@operator("take")
def take(x: Tensor, index: Tensor) -> Tensor:
    expect(index.dtype == INT64, "expected a long tensor for index")
    return ops.take(flatten(x), index, 0)


@operator("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    expect_same_dtype(x, source)
    values, how = ops.reshape(source, [index.size]), "add" if accumulate else None
    return ops.reshape(set_item(flatten(x), flatten(index), values, how), x.shape)


@operator("embedding", memory=Memory.FRESH_CONTIGUOUS)
def embedding(weight: Tensor, indices: Tensor, padding_idx: Int, sparse: bool) -> Tensor:
    """The last two options only shape the gradient."""
    expect_rank(weight, 2)
    return ops.take(weight, places(indices), 0)


@operator("embedding_renorm_", memory=Memory.UPDATES_AND_RETURNS)
def embedding_renorm(x: Tensor, indices: Tensor, max_norm: Number, norm_type: Number) -> Tensor:
    rows = ops.take(x, flatten(indices), 0)
    size = p_norm(rows, norm_type, 1, True)
    return set_item(
        x, flatten(indices), rows * ops.where(size > max_norm, max_norm / (size + 1e-7), 1)
    )


@operator("one_hot")
def one_hot(x: Tensor, num_classes: Int) -> Tensor:
    expect(x.dtype == INT64, "one_hot is only applicable to an index tensor of type LongTensor")
    count = ops.where(num_classes == -1, ops.reduce("Max", x) + 1, num_classes)
    expect(ops.reduce("Min", (x >= 0) & (x < count)), "class values must be within num_classes")
    expect((count > 0) & ((num_classes != -1) | (x.size > 0)), "cannot infer the number of classes")
    return ops.cast(ops.unsqueeze(x, -1) == ops.arange(0, count), INT64)


def _scattered(
    x: Tensor, axis: int, index: Tensor, values: Tensor, reduce: str | None, include_self: bool
) -> Tensor:
    """`index` and `values` have one shape."""
    if reduce is None:
        return ops.scatter_elements(x, index, values, axis)
    expect(reduce in _REDUCTIONS, f"unknown reduction {reduce!r}")
    how = _REDUCTIONS[reduce]
    if x.dtype == BOOL:
        how = {"add": "max", "mul": "min"}.get(how, how)
    start = x
    if not include_self:  # any of the values that arrive is neutral to their maximum
        neutral = {"add": 0, "mul": 1}.get(how)
        first = values if neutral is None else ops.full_like(values, neutral)
        start = ops.scatter_elements(x, index, first, axis)
    y = ops.scatter_elements(start, index, values, axis, how)

    def tally(amounts: Tensor) -> Tensor:
        return ops.scatter_elements(ops.full_like(x, 0), index, amounts, axis, "add")

    if reduce == "mean":
        count = ops.maximum(tally(ops.full_like(values, 1)) + int(include_self), 1)
        return y / count if x.dtype.kind == "f" else y // count
    if how in ("max", "min") and x.dtype.kind == "f":  # onnxruntime's may skip a NaN
        return y + tally(ops.where(is_nan(values), values, 0))
    return y


@operator("scatter", "scatter_reduce")
def scatter(
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | None = None,
    value: Number = 0,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    expect_same_dtype(x, src)
    rows, axis = along(x, dim)
    if _is_surely_empty(index):
        return x
    index = places(at_least(index, 1))
    expect_rank(index, rows.ndim)
    if src is None:
        values = ops.full_like(index, filling(value, x.dtype), x.dtype)
    else:
        expect_rank(values := at_least(src, 1), rows.ndim)
        values = get_item(values, tuple(slice(size) for size in index.shape))
    return as_ranked(_scattered(rows, axis, index, values, reduce, include_self), x)


operator("scatter_add")(lambda x, dim, index, src: scatter(x, dim, index, src, reduce="add"))


@operator("index_copy", "index_reduce")
def index_reduce(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    expect_same_dtype(x, source)
    expect_rank(index, 0, 1)
    (rows, axis), values = along(x, dim), at_least(source, 1)
    expect_shape(values, resized(rows, axis, index.size))
    spread = ops.broadcast_to(on_axis(places(flatten(index)), axis, rows.ndim), values.shape)
    return as_ranked(_scattered(rows, axis, spread, values, reduce, include_self), x)


@operator("index_add")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Number) -> Tensor:
    return index_reduce(x, dim, index, scaled(source, alpha), "add")


@operator("index_fill")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Number) -> Tensor:
    expect_rank(index, 0, 1)
    rows, axis = along(x, dim)
    unmarked, index = ops.full([ops.length(rows, axis)], False, BOOL), flatten(index)
    marked = ops.scatter_elements(unmarked, index, ops.full_like(index, True, BOOL), 0)
    return as_ranked(ops.where(on_axis(marked, axis, rows.ndim), filling(value, x.dtype), rows), x)


@rule(*methods("fill_diagonal_"), memory=Memory.UPDATES_AND_RETURNS)
def fill_diagonal(x: Tensor, fill_value: Number) -> Tensor:
    expect_rank(x, 2)
    return ops.where(offsets(*x.shape) == 0, filling(fill_value, x.dtype), x)


def _pasted(x: Tensor, dim: int, part: Int | slice, src: Tensor) -> Tensor:
    index = (*[slice(None)] * ops.normalize_axis(dim, x.ndim), part)
    expect_shape(src, get_item(x, index).shape)
    return set_item(x, index, src)


operator("select_scatter")(lambda x, src, dim, index: _pasted(x, dim, index, src))
operator("slice_scatter")(
    lambda x, src, dim, start, end, step: _pasted(x, dim, slice(start, end, step), src)
)


@replacement(torch.diagonal_scatter, *methods("diagonal_scatter"))
def diagonal_scatter(
    input: torch.Tensor, src: torch.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> torch.Tensor:
    result = input.clone()
    diagonal = result.diagonal(offset, dim1, dim2)
    if diagonal.shape != src.shape:
        raise RuntimeError("expected src to have a size equal to the diagonal's")
    diagonal.copy_(src)
    return result


def _bags(
    weight: Tensor,
    indices: Tensor,
    starts: Tensor,
    mode: int,
    scales: Tensor | None,
    has_end: bool,
    padding_idx: Int | None,
) -> Tensor:
    """The rows from each start to the next, combined. An empty bag gives zeros."""
    expect_floats(weight, scales)
    expect_rank(indices, 1)
    starts, count = ops.cast(starts, INT64), starts.size - has_end
    ends = ops.pad(starts, [(0, 1)], indices.size)[1:]
    valid = ops.reduce("Min", starts[:1] == 0) & ops.reduce("Min", starts <= ends)
    expect(valid, "offsets must start at 0, and rise to at most the length of the input")
    rows, bags = embedding(weight, indices, -1, False), owners(ends - starts, indices.size)
    if scales is not None:
        rows = rows * ops.unsqueeze(scales, 1)
    if padding_idx is not None:  # what is left out goes to one more bag, which is dropped
        bags = ops.where(indices == padding_idx % ops.length(weight, 0), count, bags)
    empty = ops.full([count + 1, ops.length(weight, 1)], 0, weight.dtype)
    reduce = ("sum", "mean", "amax")[mode]
    return index_reduce(empty, 0, ops.where(starts.size > 0, bags, 0), rows, reduce, False)[:count]


rule(_bags)(_bags)


@replacement(torch.embedding_bag)
def embedding_bag(
    weight: PyValue,
    indices: PyValue,
    offsets: PyValue,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: PyValue = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Tensor, None, None, None]:
    """The other three results serve only the backward pass."""
    options = mode, per_sample_weights, include_last_offset, padding_idx
    return _bags(weight, indices, offsets, *options), None, None, None
