"""Before lowering, puts each wide layer in the form of a product with a parameter.

Standard ONNX has no integer `LSTM`, `GRU` or `RNN`, so a wide one is spelt out as a loop.
"""

from __future__ import annotations

import math

from ch2o.autodiff.recurrent import can_expand, expand_recurrent
from ch2o.backend.packing import pack_weights
from ch2o.backend.quantize.products import is_worth_integers
from ch2o.backend.quantize.weights import Weights, is_large, parameter
from ch2o.graph.ir import FLOAT32, Graph, Node, Value
from ch2o.graph.operators import RECURRENT, is_static
from ch2o.graph.passes import run_passes
from ch2o.graph.rewriting import remove_dead
from ch2o.optimize.local.convolutions import as_product
from ch2o.optimize.rules import transform
from ch2o.tensor import Tensor

_WIDE_RECURRENCE = 2**19  # weights of a step; with fewer, the float kernel beats a loop


def expose_products(graph: Graph) -> None:
    # Beside parameters, a constant is a mask, a window or a table that should stay exact.
    # Plain NumPy has no parameters, and there nothing tells a weight from those.
    if all(value.weights is None for value in graph.captures()):
        for value in graph.captures():
            _make_parameter(value)
    wide = [node for node in graph.walk() if _is_wide_recurrence(node)]
    pack_weights(Graph(nodes=wide))
    for node in wide:
        for value in node.inputs[1:3]:
            _make_parameter(value)
    spelt = {node.outputs[0] for node in wide if node.inputs[2].stored is not None}
    run_passes(graph, expand_recurrent(spelt))
    transform(graph, _wide_convolution)
    _compute_factors(graph)
    remove_dead(graph)


def _make_parameter(value: Value) -> None:
    if value.const is not None and is_large(value.const):
        value.const, value.weights = None, value.const


def _is_wide_recurrence(node: Node) -> bool:
    if node.op not in RECURRENT or not is_static(r := node.inputs[2]):
        return False
    return r.dtype == FLOAT32 and math.prod(r.shape[1:]) >= _WIDE_RECURRENCE and can_expand(node)


def _wide_convolution(node: Node) -> Tensor | None:
    """`ConvInteger` is slower than float, but one along a single axis can be a product."""
    if node.op != "Conv" or (w := node.inputs[1].weights) is None:
        return None
    pays = is_large(w) and is_worth_integers(w.swapaxes(1, 2).reshape(len(w) * w.shape[2], -1))
    return as_product(node) if pays else None


def _compute_factors(graph: Graph) -> None:
    """The portable target would hide a computed one, by passing it out of an `If`."""
    weights = Weights(graph)
    for node in graph.walk():
        for position, value in enumerate(node.inputs[:2] if node.op in ("Gemm", "MatMul") else ()):
            array = weights.contents(value) if value.node else None
            if array is not None and is_worth_integers(array):
                node.inputs[position] = parameter(array, weights.name_of(value)).value
