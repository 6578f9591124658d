"""Turns rounded weights back into floats: rows as they are looked up, and the rest on loading."""

from __future__ import annotations

from collections.abc import Callable

from ch2o.backend.quantize.products import rotate
from ch2o.backend.quantize.rounding import round_rows
from ch2o.backend.quantize.weights import Stored, Weights
from ch2o.graph.builder import Scope, current
from ch2o.graph.ir import Graph, Node, Type, Value
from ch2o.graph.rewriting import substitute
from ch2o.tensor import Tensor, ops
from ch2o.tensor.core import node as emit

import numpy as np


def look_up(node: Node, weights: Weights) -> list[Value] | None:
    """An embedding stays in 8 bits in memory too."""
    if node.op != "Gather" or node.attributes.get("axis"):
        return None
    table, indices = node.inputs
    if indices.const is not None or (array := weights.contents(table)) is None:
        return None

    def rows(part: Tensor) -> Tensor:
        return emit("Gather", [part, indices], Type(part.dtype, (*indices.shape, *part.dims[1:])))

    return [_restored(weights.store(table, array, round_rows), table.dtype, rows).value]


def restore_on_loading(graph: Graph, weights: Weights) -> None:
    """For convolutions, small layers and every other reader, which then runs as it did.

    onnxruntime folds a `Cast` and a `Mul` of initializers, but would run a `DequantizeLinear`.
    """
    restored, start = {}, Graph()
    current().location = None
    with current().inside(Scope(start)):
        for value in graph.captures():
            if (array := weights.contents(value)) is None:
                continue
            if array.ndim == 2 and not weights.find(array) and (copy := weights.find(array.T)):
                restored[value] = ops.transpose(_restored(copy, value.dtype), [1, 0]).value
            else:
                copy = weights.store(value, array, round_rows)
                restored[value] = _restored(copy, value.dtype).value
    substitute(graph, restored)
    graph.nodes[:0] = start.nodes


def _restored(
    copy: Stored, dtype: np.dtype, rows: Callable[[Tensor], Tensor] = lambda part: part
) -> Tensor:
    rounded = copy.rounded
    scale = rows(copy.part("scale", rounded.scale))
    x = ops.cast(rows(copy.integers), scale.dtype) * scale
    if rounded.rotation is not None:
        x = rotate(x, rounded.rotation.T)
    if rounded.spread is not None and rounded.mean is not None:
        x = x * copy.part("spread", rounded.spread) + copy.part("mean", rounded.mean)
    return ops.cast(x, dtype)
