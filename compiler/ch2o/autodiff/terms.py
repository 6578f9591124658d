"""The terms that add up to a gradient.

A term is a value, or one of the forms below, which cost less to collect than to add one by one.

The gradient of a sequence is a sequence of the same length, in which an element that is all zeros
may have size 1 on every axis. That way, making one needs only the length.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from ch2o.graph.ir import INT64, Type, Value
from ch2o.tensor import Int, Tensor, TensorList, nn, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.indexing.reading import move_axes

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """A sum over the first axis of `parts`. Such terms are added by joining their parts.

    So branches and trips hand on only their rows, and one large operation does the work at the end.
    """

    parts: tuple[Tensor, ...]

    @property
    def form(self) -> Hashable:
        """Equal for terms that can be joined."""
        return type(self).__name__

    def row_shapes(self, x: Tensor) -> list[list[Int]]:
        """The shape of a row of each part, in a term of the gradient of `x`."""
        raise NotImplementedError

    def total(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def with_parts(self, parts: Sequence[Tensor]) -> Rows:
        return dataclasses.replace(self, parts=tuple(parts))


class Outer(Rows):
    """The sum of the outer products of the rows of two matrices."""

    def row_shapes(self, x: Tensor) -> list[list[Int]]:
        return [[size] for size in x.shape]

    def total(self, x: Tensor) -> Tensor:
        left, right = self.parts
        return nn.gemm(left, right, trans_a=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Placed(Rows):
    """Zeros, with rows added at int64 places along an axis."""

    axis: int

    @staticmethod
    def of(g: Tensor, indices: Tensor, axis: int) -> Placed:
        """The gradient of `ops.take(x, indices, axis)`."""
        front = move_axes(g, range(axis, axis + indices.ndim), 0)
        places = ops.reshape(as_tensor(indices, INT64), [indices.size])
        return Placed(
            (places, ops.reshape(front, [places.size, *front.shape[indices.ndim :]])), axis
        )

    @property
    def form(self) -> Hashable:
        return Placed, self.axis

    def row_shapes(self, x: Tensor) -> list[list[Int]]:
        return [[], [size for axis, size in enumerate(x.shape) if axis != self.axis]]

    def total(self, x: Tensor) -> Tensor:
        return self.spread(ops.length(x, self.axis))

    def spread(self, size: Int) -> Tensor:
        """The sum, on an axis of this size."""
        places, rows = self.parts
        distinct = _is_cut_from_range(places.value)
        if places.const is not None and isinstance(size, int) and size:
            known = places.const % size
            distinct = np.unique(known).size == known.size
            if distinct and known.size == size:
                ordered = (np.diff(known) > 0).all()
                rows = rows if ordered else ops.take(rows, np.argsort(known), 0)
                return move_axes(rows, [0], self.axis)
        zeros = ops.full([size, *rows.shape[1:]], 0, rows.dtype)
        whole = ops.scatter_nd(zeros, ops.unsqueeze(places, 1), rows, None if distinct else "add")
        return move_axes(whole, [0], self.axis)


def _is_cut_from_range(places: Value) -> bool:
    """Then no place occurs twice, provided that none counts from the end."""
    cut = places.made_by("Slice")
    counting = cut and cut.inputs[0].made_by("Range")
    return counting is not None and all(ops.is_size(ops.dim_of(Tensor(v))) for v in counting.inputs)


@dataclasses.dataclass(frozen=True, eq=False)
class Element:
    """The gradient of one element of a sequence."""

    index: Tensor
    gradient: Tensor


Term: TypeAlias = Value | Rows | Element


def joined(terms: Sequence[Term]) -> list[Rows]:
    """The `Rows` among the terms, as one of each form, with rows in the forward pass's order."""
    groups: dict[Hashable, list[Rows]] = {}
    for term in terms:
        if isinstance(term, Rows):
            groups.setdefault(term.form, []).append(term)
    return [
        group[0].with_parts([ops.concat(each, 0) for each in zip(*(t.parts for t in group[::-1]))])
        for group in groups.values()
    ]


def tensor_sum(x: Tensor, terms: Sequence[Term]) -> Tensor:
    """The gradient of `x`."""
    parts = [Tensor(term) for term in terms if isinstance(term, Value)]
    parts += [rows.total(x) for rows in joined(terms)]
    return functools.reduce(ops.add, parts) if parts else ops.full_like(x, 0)


def sequence_type(of: Value) -> Type:
    """The type of a sequence's gradient."""
    return Type(of.dtype, (None,) * len(of.shape), sequence=True)


def zero_element(of: Value) -> Tensor:
    return as_tensor(np.zeros([1] * len(of.shape), of.dtype))


def zero_sequence(of: Value, length: Int) -> Value:
    return TensorList.unstack(ops.full([length, *[1] * len(of.shape)], 0, of.dtype)).value


def sequence_sum(terms: Sequence[Term]) -> Value:
    """The gradient of a sequence, from terms of which at least one is whole."""
    total, *others = (TensorList.of_value(term) for term in terms if isinstance(term, Value))
    for other in others:
        total = _added(total, other)
    for term in terms:
        if isinstance(term, Element):
            place = natural_index(term.index, total.length)
            total = total.erase(place).insert(total.at(place) + term.gradient, place)
    return total.value


def _added(a: TensorList, b: TensorList) -> TensorList:
    return TensorList.generate(a.length, lambda i: a.at(i) + b.at(i))


def natural_index(index: Tensor, length: Int) -> Tensor:
    """The index as one that counts from the start."""
    place = as_tensor(index, INT64)
    return ops.where(place < 0, place + length, place)
