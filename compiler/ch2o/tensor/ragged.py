"""Lists of matrices with unequal numbers of rows, as one padded batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ch2o.errors import ShapeMismatch
from ch2o.graph.ir import INT64
from ch2o.tensor import nn, ops
from ch2o.tensor.aliases import Int
from ch2o.tensor.core import Tensor
from ch2o.tensor.sequences import TensorList

Ragged = Sequence[Tensor] | TensorList


class Batch(NamedTuple):
    padded: Tensor  # [time, batch, features]; what lies past a sequence's end is arbitrary
    lengths: Tensor | None  # None if all sequences are proven to be of full length
    restore: Callable[[Tensor], Ragged]  # from a result laid out as `padded` to a list


def of_sequences(xs: Ragged) -> Batch:
    """From a matrix of [time, features] for each member of the batch."""
    xs = _matrices(xs)
    if _are_even(xs):
        return _stacked(xs, 1)
    lengths = _row_counts(xs)
    lengths = _unless_empty(lengths, ops.reduce("Min", lengths))
    steps, size = ops.reduce("Max", lengths), ops.length(lengths, 0)
    members, times = _cells_within(lengths, steps)
    return _gathered(xs, times * size + members, steps, size, lengths)


def of_steps(xs: Ragged | Tensor) -> Batch:
    """From a matrix of [batch, features] for each step. A member with no row sits it out."""
    xs = _matrices(TensorList.unstack(xs) if isinstance(xs, Tensor) else xs)
    if _are_even(xs):
        return _stacked(xs, 0)
    counts = _row_counts(xs)
    steps, size = ops.length(counts, 0), ops.reduce("Max", counts)
    size = _unless_empty(size, size)
    present = ops.cast(_within(counts, size), INT64)
    times, members = _cells_within(counts, size)
    turns = ops.gather_nd(ops.cumsum(present, 0, exclusive=True), ops.stack([times, members], 1))
    return _gathered(xs, turns * size + members, steps, size, ops.reduce("Sum", present, 0))


def _matrices(xs: Ragged) -> Ragged:
    """With any further axes flattened, as a dense layer would."""
    if not isinstance(xs, TensorList) and not xs:
        raise ValueError("a recurrent layer cannot take an empty list")
    ranks = {len(xs.element.shape)} if isinstance(xs, TensorList) else {x.ndim for x in xs}
    if min(ranks) < 2:
        raise ShapeMismatch("a recurrent layer takes a list of matrices")
    if ranks == {2}:
        return xs
    flatten = functools.partial(nn.flatten, axis=1)
    return xs.map(flatten) if isinstance(xs, TensorList) else [flatten(x) for x in xs]


def _unless_empty(x: Tensor, count: Int) -> Tensor:
    """On an empty batch, onnxruntime's recurrent kernels abort the process."""
    return ops.checked(x, count > 0, ValueError("a recurrent layer cannot take an empty input"))


def _are_even(xs: Ragged) -> bool:
    if isinstance(xs, TensorList):
        return xs.element.shape[0] is not None
    return all(x.dims[0] == xs[0].dims[0] for x in xs)


def _stacked(xs: Ragged, axis: int) -> Batch:
    def restore(y: Tensor) -> Ragged:
        if isinstance(xs, TensorList):
            return TensorList.unstack(y, axis)
        return [ops.squeeze(part, axis) for part in ops.split(y, [1] * len(xs), axis)]

    padded = xs.stack(axis) if isinstance(xs, TensorList) else ops.stack(xs, axis)
    return Batch(_unless_empty(padded, math.prod(padded.shape[:2])), None, restore)


def _row_counts(xs: Ragged) -> Tensor:
    if isinstance(xs, TensorList):
        return xs.sizes(0)
    return ops.int_vector(ops.length(x, 0) for x in xs)


def _within(counts: Tensor, most: Int) -> Tensor:
    return ops.arange(0, most) < ops.unsqueeze(counts, 1)


def _cells_within(counts: Tensor, most: Int) -> tuple[Tensor, Tensor]:
    """For each row of the joined matrices, which matrix it is from and which row of it."""
    cells = ops.nonzero(_within(counts, most))
    return ops.take(cells, 0, 0), ops.take(cells, 1, 0)


def _gathered(xs: Ragged, places: Tensor, steps: Int, size: Int, lengths: Tensor) -> Batch:
    """`places` says where each row of the joined matrices goes in [time * batch]."""
    joined = xs.concat(0) if isinstance(xs, TensorList) else ops.concat(xs, 0)
    numbers = ops.arange(0, ops.length(places, 0))
    rows = ops.scatter_elements(ops.full([steps * size], 0, INT64), places, numbers, 0)
    padded = ops.take(joined, ops.reshape(rows, (steps, size)), 0)

    def restore(y: Tensor) -> Ragged:
        results = ops.take(nn.flatten(y, 2), places, 0)
        if isinstance(xs, TensorList):
            return TensorList.split(results, xs.sizes(0))
        return ops.split(results, [ops.length(x, 0) for x in xs], 0)

    return Batch(padded, lengths, restore)
