"""Puts a `Check` before each node that could fail on its indices or its sizes.

A default graph leaves these failures to the kernels, but the specification does not demand them:
most runtimes answer a `Gather` that is out of range. What is proven of the sizes needs no check.

    y = Gather(x, i)      becomes      Check(i is out of range)
                                       y = Gather(x, Where(i is out of range, 0, i))

With its indices mended in this way, the node cannot fail, and the run may go on to its end.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence

from ch2o.errors import Unsupported
from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.control import Loop
from ch2o.graph.ir import INT64, Graph, Node, Value
from ch2o.graph.operators import ELEMENTWISE, OPERATORS, failures
from ch2o.graph.rewriting import rewrite
from ch2o.graph.sizes import Dim
from ch2o.tensor import Int, Operand, Tensor, ops
from ch2o.tensor.core import as_tensor, nodes

import numpy as np


def state_preconditions(graph: Graph) -> None:
    loops = [Loop(node) for node in graph.walk() if node.op == "Loop"]
    limits = {loop.index: loop.trips for loop in loops if loop.trips is not None}
    rewrite(graph, functools.partial(_check, limits=limits))


def _check(node: Node, limits: dict[Value, Value]) -> Sequence[Value] | None:
    if node.op in ("Check", "Checked", "StopGradient"):
        if node.op != "StopGradient":
            _emit_check(~Tensor(node.inputs[-1]), **node.attributes)
        return node.inputs[: len(node.outputs)]
    errors = failures(node) if node.op in OPERATORS else []
    if errors and (rule := _broadcasts if node.op in ELEMENTWISE else _SIZES.get(node.op)):
        _emit_check(rule(node), operator=node.op, message="the sizes do not fit")
    if IndexError in errors and node.op != "Compress":  # which ignores what is out of range
        _mend_indices(node, limits)
    return None


def _emit_check(holds: Operand, **attributes: object) -> None:
    builder, holds = current(), as_tensor(holds)
    if not builder.truth(holds.value):
        nodes("Check", [~holds], [], **{"error": ValueError} | attributes)
        builder.assume(holds.value, True)


def _mend_indices(node: Node, limits: dict[Value, Value]) -> None:
    x, position = Tensor(node.inputs[0]), 2 if node.op == "RoiAlign" else 1
    indices, axis = Tensor(node.inputs[position]), node.attributes.get("axis", 0)
    if node.op in ("GatherND", "ScatterND") and isinstance(depth := indices.dims[-1], int):
        lengths = x.shape[node.attributes.get("batch_dims", 0) :][:depth]
        length: Int = ops.int_vector(lengths)
    elif node.op in ("Gather", "GatherElements", "RoiAlign", "ScatterElements"):
        lengths = (length := ops.length(x, axis),)
    else:
        raise Unsupported(
            f"the indices of `{node.op}` cannot be checked in a portable graph",
            "Compile for the default target.",
            node.location,
        )
    if len(lengths) == 1 and _are_within(indices.value, ops.dim_of(lengths[0]), limits):
        return
    places = ops.cast(indices, INT64)
    if node.op != "RoiAlign":
        places = ops.where(places < 0, places + length, places)
    outside = (places < 0) | (places >= length)
    inside = ops.reduce("Sum", ops.cast(outside, np.int32)) == 0 if outside.ndim else ~outside
    is_mended = all(sizes.at_most(1, ops.dim_of(each)) for each in lengths)
    _emit_check(inside, operator=node.op, message="an index is out of range", mended=is_mended)
    places = ops.where(outside, 0, places) if is_mended else places
    node.inputs[position] = ops.cast(places, indices.dtype).value


def _are_within(indices: Value, length: Dim, limits: dict[Value, Value]) -> bool:
    """Whether they count up from 0, as a loop or a range does, and stop at `length` or before."""
    while node := indices.made_by("Unsqueeze"):
        indices = node.inputs[0]
    if (node := indices.made_by("Range")) and node.inputs[0].const == 0 and indices.dtype == INT64:
        return bool(node.inputs[2].const == 1) and sizes.at_most(indices.shape[0], length)
    return indices in limits and sizes.at_most(limits[indices].as_size(), length)


def _all(conditions: Iterable[Operand]) -> Tensor:
    return functools.reduce(Tensor.__and__, conditions, as_tensor(True))


def _equal(a: Int, b: Int) -> Tensor:
    return ops.compare("Equal", a, b)


def _elements(vector: Value) -> list[Int]:
    """The elements of a shape, as the scalars that it was made of if they can be found."""
    if vector.const is not None:
        return list(map(int, vector.const))
    if node := vector.made_by("Concat"):
        return [each for part in node.inputs for each in _elements(part)]
    if node := vector.made_by("Unsqueeze"):
        return [Tensor(node.inputs[0])]
    if node := vector.made_by("Shape"):
        start, end = map(node.attributes.get, ("start", "end"))
        return list(Tensor(node.inputs[0]).shape[start:end])
    return list(Tensor(vector))


def _broadcast(*shapes: Sequence[Int]) -> Tensor:
    return _all(
        _equal(a, b) | _equal(a, 1) | _equal(b, 1)
        for i, shape in enumerate(shapes)
        for earlier in shapes[:i]
        for a, b in zip(earlier[::-1], shape[::-1])
    )


def _shapes(node: Node) -> list[tuple[Int, ...]]:
    return [Tensor(value).shape for value in node.operands]


def _broadcasts(node: Node) -> Tensor:
    return _broadcast(*_shapes(node))


def _concatenates(node: Node) -> Tensor:
    first, *others = _shapes(node)
    axes = set(range(len(first))) - {node.attributes["axis"] % len(first)}
    return _all(_equal(first[axis], shape[axis]) for shape in others for axis in sorted(axes))


def _multiplies(node: Node) -> Tensor:
    a, b, *added = _shapes(node)
    if node.op == "MatMul":
        return _equal(a[-1], b[-2:][0]) & _broadcast(a[:-2], b[:-2])
    a, b = (x[::-1] if node.attributes.get(f"trans{n}") else x for x, n in ((a, "A"), (b, "B")))
    pairs = [pair for c in added for pair in zip(c[::-1], (b[1], a[0]))]
    return _equal(a[1], b[0]) & _all(_equal(c, full) | _equal(c, 1) for c, full in pairs)


def _with_list(rule: Callable[[Node, Tensor, list[Int]], Operand]) -> Callable[[Node], Operand]:
    """For an operator whose last operand lists sizes or axes."""

    def apply(node: Node) -> Operand:
        vector = node.inputs[-1]
        is_listed = len(node.inputs) == 1 + (node.op != "ConstantOfShape") and vector is not None
        if not is_listed or not isinstance(vector.shape[0], int):
            return True
        return rule(node, Tensor(node.inputs[0]), _elements(vector))

    return apply


def _are_lengths(lengths: Sequence[Int]) -> Tensor:
    return _all(length >= 0 for length in lengths)


def _reshapes(node: Node, x: Tensor, target: list[Int]) -> Operand:
    if not node.attributes.get("allowzero"):  # a 0 keeps the size
        target = [ops.where(_equal(n, 0), kept, n) for n, kept in zip(target, x.shape)] + target[
            x.ndim :
        ]
    inferred = [ops.compare("Less", size, 0) for size in target]
    known = math.prod(ops.where(*pair) for pair in zip(inferred, [1] * len(target), target))
    divides = (known > 0) & _equal(x.size % ops.maximum(known, 1), 0)
    is_whole = _all(~each for each in inferred)
    return is_whole & _equal(known, x.size) | ~is_whole & divides


def _squeezes(node: Node, x: Tensor, axes: list[Int]) -> Operand:
    return _all(_equal(x.shape[axis], 1) for axis in axes if isinstance(axis, int))


def _splits(node: Node, x: Tensor, lengths: list[Int]) -> Operand:
    return _are_lengths(lengths) & _equal(sum(lengths), x.shape[node.attributes.get("axis", 0)])


def _has_as_many(node: Node, x: Tensor, counts: list[Int]) -> Operand:
    return _are_lengths([counts[0], ops.length(x, node.attributes.get("axis", -1)) - counts[0]])


def _has_elements(node: Node) -> Operand:
    return ops.length(Tensor(node.inputs[0]), node.attributes.get("axis", 0)) > 0


def _updates_fit(node: Node) -> Tensor:
    data, indices, updates = _shapes(node)
    if node.op == "ScatterND":
        indices = indices[:-1] + data[len(data) - len(updates) + len(indices) - 1 :]
    return _all(map(_equal, indices, updates))


_SIZES: dict[str, Callable[[Node], Operand]] = {
    "ArgMax": _has_elements,
    "ArgMin": _has_elements,
    "Concat": _concatenates,
    "ConstantOfShape": _with_list(lambda node, x, shape: _are_lengths(shape)),
    "Expand": _with_list(lambda node, x, shape: _are_lengths(shape) & _broadcast(x.shape, shape)),
    "Gemm": _multiplies,
    "MatMul": _multiplies,
    "Reshape": _with_list(_reshapes),
    "ScatterElements": _updates_fit,
    "ScatterND": _updates_fit,
    "Split": _with_list(_splits),
    "Squeeze": _with_list(_squeezes),
    "Tile": _with_list(lambda node, x, counts: _are_lengths(counts)),
    "TopK": _with_list(_has_as_many),
}
