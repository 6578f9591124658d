"""Reads a matrix as some columns of a sum of products with weights.

    (x @ W + h @ U + b)[:, 4:8]          columns 4 to 7 of `x @ W`, of `h @ U` and of `b`

The nodes that it looks through are then dropped, so it looks only through those that cannot fail.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ch2o.graph.ir import Node, Value
from ch2o.graph.operators import is_fixed, is_static, is_unchecked
from ch2o.tensor import Tensor, ops

import numpy as np

_MOST_TERMS = 16


class Projection(NamedTuple):
    """Columns of `source @ weights`, or of the bias `weights` if there is no source."""

    source: Value | None
    weights: Value
    columns: np.ndarray
    transposed: bool = False  # as [output, input]
    inputs: slice = slice(None)  # the rows of the weights that meet the source

    @property
    def width(self) -> int:
        """How many columns the source must have."""
        return len(range(self.weights.shape[self.transposed])[self.inputs])

    def matrix(self) -> Tensor:
        """The weights as [column, input]."""
        weights = Tensor(self.weights)
        rows = self.chosen(weights if self.transposed else ops.transpose(weights))
        return ops.slice_axis(rows, 1, self.inputs.start, self.inputs.stop)

    def vector(self) -> Tensor:
        bias = ops.reshape(Tensor(self.weights), [-1])
        return (
            ops.broadcast_to(bias, self.columns.shape) if bias.dims == (1,) else self.chosen(bias)
        )

    def chosen(self, rows: Tensor) -> Tensor:
        if (np.diff(self.columns) == 1).all():
            return ops.slice_axis(rows, 0, int(self.columns[0]), int(self.columns[-1]) + 1)
        return ops.take(rows, self.columns, 0)


def selection(value: Value) -> tuple[Value, np.ndarray] | None:
    """A matrix that a value is cut from, row by row, and the columns that one row holds."""
    if len(value.shape) == 2 and isinstance(value.shape[1], int):
        source, columns = _selection(value)
        if columns is not None and columns.ndim == 1:
            return source, columns
        return value, np.arange(value.shape[1])
    return None


def _selection(value: Value) -> tuple[Value, np.ndarray | None]:
    node = value.node
    if not value.shape or not all(isinstance(dim, int) and dim for dim in value.shape[1:]):
        return value, None
    if node is not None and node.op in ("Gather", "Reshape", "Slice", "Split", "Squeeze"):
        source, columns = _selection(node.inputs[0])
        if columns is not None and (chosen := _chosen(node, value, columns)) is not None:
            return source, chosen
    return value, np.arange(value.shape[1]) if len(value.shape) == 2 else None


def _chosen(node: Node, value: Value, columns: np.ndarray) -> np.ndarray | None:
    """What a node that leaves axis 0 alone makes of one row."""
    operands = [each and each.const for each in node.inputs[1:]]
    if node.op == "Reshape":
        keeps_rows = value.shape[0] == node.inputs[0].shape[0] and is_unchecked(node.inputs[1])
        fits = keeps_rows and math.prod(value.shape[1:]) == columns.size
        return columns.reshape(value.shape[1:]) if fits else None
    if not operands or any(operand is None for operand in operands):
        return None
    rank = columns.ndim + 1
    if node.op == "Squeeze":
        return columns.reshape(value.shape[1:]) if (operands[0] % rank).all() else None
    if node.op == "Slice":
        if len(operands) < 3 or len(operands[2]) > 1 or (len(operands) > 3 and operands[3] < 1):
            return None
        start, stop, axis, step, *_ = (*(int(operand[0]) for operand in operands), 1)
        places = np.arange(columns.shape[axis % rank - 1])[start:stop:step]
    else:
        axis = node.attributes.get("axis", 0)
        places = operands[0]
        if node.op == "Split":
            ends = np.cumsum([0, *places])[node.outputs.index(value) :]
            places = np.arange(ends[0], ends[1])
    size = columns.shape[axis % rank - 1]
    if axis % rank == 0 or not ((-size <= places) & (places < size)).all():
        return None
    return np.take(columns, places, axis % rank - 1)


def terms(value: Value, columns: np.ndarray) -> list[Projection] | None:
    """Terms that add up to these columns of a matrix, if it is a sum of products and biases."""
    found: list[Projection] = []
    pending = [(value, columns, value.shape[-1])]
    while pending and len(found) + len(pending) < _MOST_TERMS:
        value, columns, width = pending.pop()
        if is_static(value) and math.prod(value.shape[:-1]) == 1 and is_fixed(value):
            found.append(Projection(None, value, columns))
            continue
        cut = selection(value)
        if cut is None or value.shape[1] != width or (node := cut[0].node) is None:
            return None
        columns, width = cut[1][columns], cut[0].shape[1]
        if node.op == "Add":
            pending += [(operand, columns, width) for operand in reversed(node.inputs)]
        elif (products := _products(node, columns)) is not None:
            found += products
            pending += [(bias, columns, width) for bias in node.inputs[2:] if bias is not None]
        else:
            return None
    return None if pending else found


def _products(node: Node, columns: np.ndarray) -> list[Projection] | None:
    options = {name for name, value in node.attributes.items() if value is not None}
    if node.op not in ("Gemm", "MatMul") or options - {"transB"}:
        return None
    source, weights = node.inputs[:2]
    if (len(source.shape), len(weights.shape)) != (2, 2):
        return None
    if not is_static(weights) or not is_fixed(weights):
        return None
    whole = Projection(source, weights, columns, bool(node.attributes.get("transB")))
    joined = source.made_by("Concat")
    if joined is None or joined.attributes["axis"] % 2 != 1:
        return [whole]
    if len({part.shape[0] for part in joined.inputs}) > 1:
        return [whole]  # separate products would broadcast, where joining fails
    widths = [part.shape[1] for part in joined.inputs]
    static = [width for width in widths if isinstance(width, int)]
    spare = weights.shape[whole.transposed] - sum(static)
    if len(widths) - len(static) != (spare > 0) or spare < 0:
        return [whole]
    ends = np.cumsum([0, *(width if isinstance(width, int) else spare for width in widths)])
    spans = zip(joined.inputs, ends.tolist(), ends[1:].tolist())
    return [whole._replace(source=part, inputs=slice(start, stop)) for part, start, stop in spans]
