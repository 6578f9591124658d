"""Finds the inputs and loop variables that keep a value from being known at compile time.

    len(x) // 2 + n            depends on axis 0 of `x`, and on the value of `n`
    len(x[x > 0])              depends on the value of `x`

It searches back from the value. A proven size leads straight to its symbols; otherwise the operator
tells which aspects of its operands matter.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from ch2o.graph.builder import current
from ch2o.graph.ir import INT64, Node, Value
from ch2o.graph.sizes import Size, symbols

# An axis of a value, its "value", or a sequence's "length".
Aspect: TypeAlias = tuple[Value, int | str]

_SIZED_BY_CONTENTS = frozenset(
    {"Compress", "ConstantOfShape", "NonMaxSuppression", "NonZero", "Range", "Unique"}
)
_SIZED_BY_OPERANDS = frozenset(
    {"Reshape", "Expand", "Slice", "Pad", "Tile", "TopK", "Split", "SplitToSequence", "Resize"}
)


def sources(*aspects: Aspect) -> list[Aspect]:
    """The aspects of graph inputs and loop variables that the given ones may depend on."""
    pending, seen, found = list(aspects), set(aspects), []
    while pending:
        aspect = pending.pop()
        value = aspect[0]
        if value.stored is not None:
            continue
        causes = _proven_causes(*aspect)
        if causes is None and value.node is not None:
            causes = list(_causes(value.node, *aspect))
        elif causes is None:
            found.append(aspect)
            start = current().starts_as.get(value)
            causes = [] if start is None else [(start, aspect[1])]
        pending.extend(cause for cause in causes if cause not in seen)
        seen.update(causes)
    return found


def _proven_causes(value: Value, aspect: int | str) -> list[Aspect] | None:
    """The symbols that the aspect is a function of; None if it is a symbol itself."""
    size = value.shape[aspect] if isinstance(aspect, int) else value.symbolic
    if isinstance(size, int):
        return []
    if not isinstance(size, Size):
        return None
    causes: list[Aspect] = [
        (symbol.source, "value" if symbol.axis is None else symbol.axis) for symbol in symbols(size)
    ]
    return None if causes == [(value, aspect)] else causes


def _causes(node: Node, value: Value, aspect: int | str) -> Iterator[Aspect]:
    operands = node.operands
    if node.subgraphs:
        position = node.outputs.index(value) + (node.op == "Loop")
        yield from ((each, "value") for each in node.inputs[:2] if each is not None)
        results = [graph.outputs[position] for graph in node.subgraphs]
        results += node.inputs[position + 1 : position + 2]
        for result in results:
            if not isinstance(aspect, int) or len(result.shape) == len(value.shape):
                yield result, aspect
    elif node.op == "Shape":
        axes = range(len(operands[0].shape))
        if aspect == "value":
            span = slice(node.attributes.get("start"), node.attributes.get("end"))
            yield from ((operands[0], axis) for axis in axes[span])
    elif node.op == "SequenceLength":
        yield operands[0], "length"
    elif aspect == "value" or node.op in _SIZED_BY_CONTENTS:
        yield from ((operand, "value") for operand in operands)
    elif isinstance(aspect, int) and operands and len(operands[0].shape) == len(value.shape):
        yield from _size_operands(node)
        if node.op in ("Reshape", "Transpose"):
            yield from _all_axes(operands[:1])
        else:
            yield from ((o, aspect) for o in operands if len(o.shape) == len(value.shape))
    else:
        yield from _size_operands(node)
        yield from _all_axes(operands)
        yield from ((operand, "length") for operand in operands if operand.sequence)


def _size_operands(node: Node) -> Iterator[Aspect]:
    if node.op in _SIZED_BY_OPERANDS:
        yield from ((v, "value") for v in node.inputs[1:] if v is not None and v.dtype == INT64)


def _all_axes(values: list[Value]) -> Iterator[Aspect]:
    return ((value, axis) for value in values for axis in range(len(value.shape)))
