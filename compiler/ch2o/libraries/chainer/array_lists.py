"""Functions that take or give a list of arrays, whose length may be known only at run time."""

from __future__ import annotations

import dataclasses

from ch2o.graph.ir import INT64
from ch2o.interpreter.registry import Memory
from ch2o.libraries.chainer.arguments import expect_arrays
from ch2o.libraries.chainer.history import nothing
from ch2o.libraries.chainer.rules import rule
from ch2o.tensor import (
    Int,
    Operand,
    Shape,
    Tensor,
    TensorList,
    arrangement,
    control,
    ops,
)
from ch2o.tensor.arrangement import Parts
from ch2o.tensor.core import as_tensor

import chainer.functions as F


def as_parts(xs: Parts | Tensor) -> Parts:
    if isinstance(xs, Tensor):
        raise TypeError("expected a list or a tuple of arrays, not one array")
    if isinstance(xs, TensorList):
        return xs
    expect_arrays(*(parts := list(xs)))
    return parts


def as_tuple(parts: Parts) -> Parts:
    if isinstance(parts, TensorList):
        return dataclasses.replace(parts, container=tuple)
    return tuple(parts)


def lengths_of(parts: Parts) -> Tensor:
    if isinstance(parts, TensorList):
        return parts.sizes(0)
    return ops.int_vector(ops.length(part, 0) for part in parts)


def cut(x: Tensor, lengths: Tensor) -> Parts:
    """Split the first axis into parts of these lengths."""
    count = lengths.dims[0]
    if isinstance(count, int) and count <= arrangement.MOST_STATIC_PARTS:
        return ops.split(x, list(lengths), 0) if count else []
    return TensorList.split(x, lengths)


@rule(F.concat, keeps=nothing)
def concat(xs: Parts, axis: int = 1) -> Tensor:
    return arrangement.join(as_parts(xs), axis)


@rule(F.stack, keeps=nothing)
def stack(xs: Parts, axis: int = 0) -> Tensor:
    return arrangement.stack(as_parts(xs), axis)


@rule(F.vstack, keeps=nothing)
def vstack(xs: Parts) -> Tensor:
    return arrangement.join_at_rank(as_parts(xs), 2, 0)


@rule(F.hstack, keeps=nothing)
def hstack(xs: Parts) -> Tensor:
    parts = as_parts(xs)
    if not isinstance(parts, TensorList) and not parts:
        return arrangement.join(parts, 0)
    rank = len(parts.element.shape) if isinstance(parts, TensorList) else parts[0].ndim
    return arrangement.join_at_rank(parts, 1, int(rank > 1))


@rule(F.dstack, keeps=nothing)
def dstack(xs: Parts) -> Tensor:
    return arrangement.join_at_rank(as_parts(xs), 3, 2)


@rule(F.separate, memory=Memory.MAYBE_SHARED)
def separate(x: Tensor, axis: int = 0) -> Parts:
    error = ZeroDivisionError("F.separate cannot take an empty axis")
    ops.require(as_tensor(ops.length(x, axis)) > 0, error)
    return as_tuple(arrangement.unstack(x, axis))


@rule(F.split_axis, memory=Memory.MAYBE_SHARED)
def split_axis(
    x: Tensor, indices_or_sections: Shape, axis: int, force_tuple: bool = True
) -> Parts | Tensor:
    parts = arrangement.split(x, indices_or_sections, axis)
    if not force_tuple and len(parts) == 1:
        return next(iter(parts))
    return as_tuple(parts)


@rule(F.pad_sequence, keeps=nothing)
def pad_sequence(xs: Parts, length: Int | None = None, padding: Operand = 0) -> Tensor:
    parts = as_parts(xs)
    joined, lengths = arrangement.join(parts, 0), lengths_of(parts)
    longest = ops.reduce("Max", lengths)
    if length is not None:
        error = ValueError("a sequence is longer than the length to pad to")
        lengths = ops.checked(lengths, longest <= length, error)
    steps = ops.arange(0, longest if length is None else length)
    rows = ops.unsqueeze(ops.cumsum(lengths, 0, exclusive=True), 1) + steps
    filler = ops.full([1, *joined.shape[1:]], padding, joined.dtype)
    rows = ops.where(steps < ops.unsqueeze(lengths, 1), rows, -1)
    return ops.take(ops.concat([joined, filler], 0), rows, 0)


def sorted_lengths(parts: Parts) -> Tensor:
    """The parts' lengths, which fail unless none is greater than the one before it."""
    lengths = lengths_of(parts)
    rises = ops.slice_axis(lengths, 0, 1, None) > ops.slice_axis(lengths, 0, None, -1)
    error = ValueError("the sequences must be sorted by length, the longest first")
    return ops.checked(lengths, ops.reduce("Sum", ops.cast(rises, INT64)) == 0, error)


def _joined_or_empty(parts: Parts) -> Tensor:
    if not isinstance(parts, TensorList):
        return arrangement.join(parts, 0)
    shape = [0, *(dim if isinstance(dim, int) else 0 for dim in parts.element.shape[1:])]
    return control.cond(
        parts.length > 0, lambda: [parts.concat(0)], lambda: [ops.full(shape, 0, parts.dtype)]
    )[0]


@rule(F.transpose_sequence, keeps=nothing)
def transpose_sequence(xs: Parts) -> Parts:
    parts = as_parts(xs)
    if not isinstance(parts, TensorList) and not parts:
        return ()
    lengths = sorted_lengths(parts)
    longest = ops.reduce("Sum", ops.slice_axis(lengths, 0, None, 1))
    present = ops.unsqueeze(ops.arange(0, longest), 1) < lengths
    steps, members = ops.nonzero(present)
    rows = ops.take(ops.cumsum(lengths, 0, exclusive=True), members, 0) + steps
    counts = ops.reduce("Sum", ops.cast(present, INT64), 1)
    return as_tuple(cut(ops.take(_joined_or_empty(parts), rows, 0), counts))
