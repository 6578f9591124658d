"""Replaces each sequence with two tensors: all its items' elements, and a table of their shapes.

    [[[1, 2]], [[3, 4], [5, 6]]]    becomes    values [1, 2, 3, 4, 5, 6], shapes [[1, 2], [2, 2]]

An input or output whose items differ only in their first axis takes the form that servers know:
the items joined along that axis, and a vector of their lengths.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from ch2o.errors import Unsupported
from ch2o.graph.builder import Scope, current
from ch2o.graph.control import Loop
from ch2o.graph.ir import INT64, Graph, Node, Type, Value
from ch2o.graph.rewriting import Walk, restate_sizes
from ch2o.optimize.rules import transform
from ch2o.tensor import Int, Operand, Tensor, control, ops
from ch2o.tensor.core import as_tensor, nodes
from ch2o.tensor.core import node as emit

import numpy as np


def has_lengths(of: Type) -> bool:
    """Whether such a list enters or leaves the graph with lengths, and not with shapes."""
    return bool(of.shape) and all(isinstance(dim, int) for dim in of.shape[1:])


def join_lists(graph: Graph, results: Sequence[Type]) -> None:
    walk, current().location = _Joining(results), None
    walk.run(graph)
    restate_sizes(graph, walk.lists)
    transform(graph, lambda node: None)  # a length that is now a constant may decide a branch


class _Joined:
    """A list. In its table of shapes, a 0-d item counts as a vector of one element."""

    def __init__(self, values: Tensor, shapes: Tensor) -> None:
        self.values, self.shapes, self.length = values, shapes, ops.length(shapes, 0)
        # These are emitted here, outside any loop that reads the list, and dropped if unused.
        self.sizes = [ops.take(shapes, axis, 1) for axis in range(int(shapes.shape[1]))]
        self.counts = as_tensor(math.prod(self.sizes[1:], start=self.sizes[0]))
        self.ends = ops.cumsum(self.counts, 0)

    def span(self, index: Int) -> tuple[Tensor, Tensor]:
        """Where an item starts and ends among the values."""
        end = ops.take(self.ends, index, 0)
        return end - ops.take(self.counts, index, 0), end


def _flat(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else emit("Reshape", [x, np.array([-1])], Type(x.dtype, (None,)))


def _shaped(x: Tensor, shape: Iterable[Int], like: Value | None = None) -> Tensor:
    """Reshape, keeping what was proven about the sizes of `like`."""
    shape = list(shape)
    dims = [size if isinstance(size, int) else None for size in shape]
    proven = dims if like is None else [None if like.own_symbol(d) else d for d in like.shape]
    return emit("Reshape", [x, ops.int_vector(shape)], Type(x.dtype, tuple(proven)), allowzero=1)


def _table(count: Int, shape: Sequence[Int]) -> Tensor:
    """The shapes of items that are all alike."""
    return ops.broadcast_to(ops.unsqueeze(ops.int_vector(shape or [1]), 0), [count, 1])


def _with_lengths(lengths: Tensor, shape: Sequence[Int], axis: int) -> Tensor:
    columns = [ops.full(lengths.shape, size, INT64) for size in shape]
    return ops.stack([*columns[:axis], lengths, *columns[axis + 1 :]], 1)


def _require(condition: Operand, error: type[Exception], message: str) -> None:
    """Unlike `ops.require`, it neither pins an input nor raises at compile time."""
    if current().truth(as_tensor(condition).value) is not True:
        nodes("Check", [~as_tensor(condition)], [], error=error, message=message)


def _none(mask: Tensor) -> Tensor:
    return ops.reduce("Sum", ops.cast(mask, np.int32)) == 0


def _known(dims: Sequence[object], sizes: Iterable[Tensor]) -> list[Int]:
    return [dim if isinstance(dim, int) else size for dim, size in zip(dims, sizes)]


class _Joining(Walk):
    def __init__(self, results: Sequence[Type]) -> None:
        super().__init__(self._lowered)
        self.results = results
        self.lists: dict[Value, _Joined] = {}
        self.items: dict[Value, list[Int]] = {}  # the sizes of each item that was read

    def enter(self, graph: Graph, owner: Node | None) -> None:
        super().enter(graph, owner)
        given = graph.inputs
        pairs = {x: _declared(x) if owner is None else _fresh(x) for x in given if x.sequence}
        graph.inputs = [part for value in given for part in pairs.get(value, [value])]
        for value, pair in pairs.items():
            self.lists[value] = (_received if owner is None else _Joined)(*map(Tensor, pair))

    def graph(self, graph: Graph, owner: Node | None) -> None:
        super().graph(graph, owner)
        if owner is not None:
            graph.outputs = self._parts(graph.outputs)
            return
        with self.builder.inside(Scope(graph)):
            self.builder.location = None
            graph.outputs = [
                part
                for value, of in zip(graph.outputs, self.results, strict=True)
                for part in (_returned(self.lists[value], of) if value.sequence else [value])
            ]

    def node(self, node: Node) -> None:
        self.builder.location = node.location
        if node.op == "Loop" and (sizes := self._sizes(Loop(node))) is not None:
            self.replace(node.outputs, [sizes.value])
        else:
            super().node(node)

    def _sizes(self, loop: Loop) -> Tensor | None:
        """A loop that only lists one size of each item reads a column of the table instead."""
        body, trips = loop.body.nodes, loop.trips
        if [node.op for node in body] != ["SequenceAt", "Shape", "Squeeze"] or loop.carried:
            return None
        item, shape, size = body
        chain = item.inputs[1], shape.inputs[0], size.inputs[0], *loop.body.outputs[1:]
        if chain != (loop.index, *item.outputs, *shape.outputs, *size.outputs):
            return None
        if trips is None or loop.enter is not None or not loop.is_counted():
            return None
        column = self.lists[item.inputs[0]].sizes[shape.attributes.get("start", 0)]
        is_whole = trips.as_size() == column.dims[0]
        return column if is_whole else ops.take(column, ops.arange(0, Tensor(trips)), 0)

    def _parts(self, values: Sequence[Value]) -> list[Value]:
        return [
            part
            for value in values
            for part in (
                [self.lists[value].values.value, self.lists[value].shapes.value]
                if value in self.lists
                else [value]
            )
        ]

    def _lowered(self, node: Node) -> Sequence[Value] | None:
        if node.op == "Shape" and (sizes := self.items.get(node.inputs[0])):
            start, end = map(node.attributes.get, ("start", "end"))
            return [ops.int_vector(sizes[start:end]).value]
        if not any(value.sequence for value in node.operands + node.outputs):
            return None
        given = node.outputs
        if node.op in ("If", "Loop"):
            pairs = {value: _fresh(value, node) for value in given if value.sequence}
            node.inputs = self._parts(node.inputs)
            node.outputs = [part for value in given for part in pairs.get(value, [value])]
            self.builder.scope.graph.nodes.append(node)
            self.lists |= {value: _Joined(*map(Tensor, pair)) for value, pair in pairs.items()}
            return given
        operands = [self.lists.get(value) or Tensor(value) for value in node.operands]
        if node.op == "SequenceAt":
            item, sizes = _at(node, self.lists[node.inputs[0]], Tensor(node.inputs[1]))
            self.items[item.value] = sizes
            return [item.value]
        if node.op not in _FORMULAS:
            raise _unknown(node)
        result = _FORMULAS[node.op](node, *operands)
        if isinstance(result, Tensor):
            return [result.value]
        self.lists[given[0]] = result
        return given


def _unknown(node: Node) -> Unsupported:
    return Unsupported(
        f"this `{node.op}` on a list has no portable form",
        "Compile for the default target, or work on the list's items one at a time.",
        node.location,
    )


def _fresh(value: Value, node: Node | None = None) -> list[Value]:
    shapes = Type(INT64, (None, len(value.shape) or 1))
    return [Value(Type(value.dtype, (None,)), node), Value(shapes, node)]


def _declared(value: Value) -> list[Value]:
    values, sizes = _fresh(value)
    if has_lengths(value.type):
        values, sizes = (
            Value(Type(value.dtype, (None, *value.shape[1:]))),
            Value(Type(INT64, (None,))),
        )
    values.name = value.name
    return [values, sizes]


def _received(values: Tensor, sizes: Tensor) -> _Joined:
    shapes = _with_lengths(sizes, values.shape, 0) if sizes.ndim == 1 else sizes
    items = _Joined(_flat(values), shapes)
    fits = _none(sizes < 0) & (ops.reduce("Sum", items.counts) == values.size)
    _require(fits, ValueError, f"the sizes of the items of `{values.value.name}` do not add up")
    return items


def _returned(items: _Joined, of: Type) -> list[Value]:
    if not has_lengths(of):
        return [items.values.value, items.shapes.value]
    shape: list[Int] = [ops.reduce("Sum", items.sizes[0])]
    shape += [dim for dim in of.shape[1:] if isinstance(dim, int)]
    return [_shaped(items.values, shape).value, items.sizes[0].value]


def _empty(node: Node) -> _Joined:
    (like,) = node.outputs
    shapes = np.zeros((0, len(like.shape) or 1), INT64)
    return _Joined(as_tensor(np.zeros(0, like.dtype)), as_tensor(shapes))


def _construct(node: Node, *items: Tensor) -> _Joined:
    shapes = ops.concat([_table(1, item.shape) for item in items], 0)
    return _Joined(ops.concat(list(map(_flat, items)), 0), shapes)


def _at(node: Node, items: _Joined, index: Tensor) -> tuple[Tensor, list[Int]]:
    (like,) = node.outputs
    if not like.shape:
        return ops.take(items.values, index, 0), []
    sizes = _known(like.shape, (ops.take(column, index, 0) for column in items.sizes))
    return _shaped(ops.slice_axis(items.values, 0, *items.span(index)), sizes, like), sizes


def _position(items: _Joined, index: Tensor, count: Int) -> Tensor:
    """One of `count` places, counted from the start."""
    index = as_tensor(index, INT64)
    place = ops.where(index < 0, index + items.length, index)
    _require((place >= 0) & (place < count), IndexError, "list index out of range")
    return place


def _spliced(x: Tensor, start: Int, stop: Int, *middle: Tensor) -> Tensor:
    return ops.concat(
        [ops.slice_axis(x, 0, 0, start), *middle, ops.slice_axis(x, 0, stop, None)], 0
    )


def _insert(node: Node, items: _Joined, item: Tensor, index: Tensor | None = None) -> _Joined:
    values, shape = _flat(item), _table(1, item.shape)
    if index is None:
        return _Joined(ops.concat([items.values, values], 0), ops.concat([items.shapes, shape], 0))
    if index.const == 0:
        return _Joined(ops.concat([values, items.values], 0), ops.concat([shape, items.shapes], 0))
    place = _position(items, index, items.length + 1)
    start = ops.take(ops.pad(items.ends, [(1, 0)]), place, 0)
    shapes = _spliced(items.shapes, place, place, shape)
    return _Joined(_spliced(items.values, start, start, values), shapes)


def _erase(node: Node, items: _Joined, index: Tensor | None = None) -> _Joined:
    place = _position(items, as_tensor(-1 if index is None else index), items.length)
    values = _spliced(items.values, *items.span(place))
    return _Joined(values, _spliced(items.shapes, place, place + 1))


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source]
    return ops.transpose(x, [*order[:destination], source, *order[destination:]])


def _split(node: Node, x: Tensor, lengths: Tensor | None = None) -> _Joined:
    axis = node.attributes.get("axis", 0) % x.ndim
    if lengths is None:
        kept = [1] * node.attributes.get("keepdims", 1)
        shape = [*x.shape[:axis], *kept, *x.shape[axis + 1 :]]
        return _Joined(_flat(_moved(x, axis, 0)), _table(x.shape[axis], shape))
    if not lengths.ndim:
        raise _unknown(node)
    lengths = ops.cast(lengths, INT64)
    fits = _none(lengths < 0) & (ops.reduce("Sum", lengths) == x.shape[axis])
    _require(fits, ValueError, "the lengths of the parts do not add up to the axis")
    shapes, ends = _with_lengths(lengths, x.shape, axis), ops.cumsum(lengths, 0)
    if axis == 0:
        return _Joined(_flat(x), shapes)

    def step(i: Tensor, values: Tensor) -> list[Tensor]:
        end = ops.take(ends, i, 0)
        part = ops.slice_axis(x, axis, end - ops.take(lengths, i, 0), end)
        return [ops.concat([values, _flat(part)], 0)]

    (values,) = control.loop(ops.length(lengths, 0), [as_tensor(np.zeros(0, x.dtype))], step)
    return _Joined(values, shapes)


def _concat(node: Node, items: _Joined) -> Tensor:
    (like,), dims = node.outputs, node.inputs[0].shape
    axis, stacks = node.attributes["axis"] % len(like.shape), node.attributes.get("new_axis")
    _require(items.length > 0, ValueError, "need at least one array to join")
    shape = _known(dims, (ops.take(column, 0, 0) for column in items.sizes))
    for other, dim in enumerate(dims):
        if dim is None and (stacks or other != axis):
            same = _none(items.sizes[other] != shape[other])
            _require(same, ValueError, "the arrays' shapes do not match")

    def resized(*sizes: Int) -> list[Int]:
        return [*shape[:axis], *sizes, *shape[axis + (not stacks) :]]

    total = items.length if stacks else ops.reduce("Sum", items.sizes[axis])
    whole = items.values
    if axis and (stacks or dims[axis] is not None):
        whole = _moved(_shaped(whole, [items.length, *shape]), 0, axis)
    elif axis:

        def step(i: Tensor, joined: Tensor) -> list[Tensor]:
            part = ops.slice_axis(items.values, 0, *items.span(i))
            size = ops.take(items.sizes[axis], i, 0)
            return [ops.concat([joined, _shaped(part, resized(size))], axis)]

        (whole,) = control.loop(items.length, [ops.full(resized(0), 0, like.dtype)], step)
    return _shaped(whole, resized(total), like)


_FORMULAS: dict[str, Callable[..., Tensor | _Joined]] = {
    "ConcatFromSequence": _concat,
    "Identity": lambda node, items: items,
    "SequenceConstruct": _construct,
    "SequenceEmpty": _empty,
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda node, items: as_tensor(items.length),
    "SplitToSequence": _split,
    "StopGradient": lambda node, items: items,
}
