"""Mends small errors of kernels, in the nodes where a later one could magnify them.

    y = Sigmoid(x)     is off by up to 1e-7, which is all of a small `y`
    z = Log(y)         would show that, and so might the caller
    z = MatMul(y, W)   would not: it adds terms of both signs, so only absolute errors count

The mends cost time and keep onnxruntime from fusing, so a node gets one only if its result reaches
a logarithm, a division or an output of the graph, along a path that does not absorb the error.
"""

from __future__ import annotations

from collections.abc import Sequence

from ch2o.backend.legalize.editing import keep, values
from ch2o.graph.ir import FLOAT32, FLOAT64, Graph, Node, Value
from ch2o.graph.rewriting import needed, rewrite
from ch2o.tensor import Tensor, ops
from ch2o.tensor.elementary import exp

import numpy as np

_MOVES = frozenset(
    """Cast Concat Expand Flatten Gather Identity Reshape Slice Split Squeeze Transpose
    Unsqueeze""".split()
)
_PRODUCTS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
_ABSORBING = frozenset(
    "BatchNormalization Exp GRU LSTM LogSoftmax RNN Shape Sigmoid Softmax Softplus".split()
)
_MAGNIFYING = frozenset({"Div", "Log", "Pow", "Reciprocal", "Sqrt"})
_SQUASHING = frozenset({"LSTM", "Sigmoid", "Tanh"})
_WEIGHTS_SAMPLED = 256


def keep_precision(graph: Graph) -> None:
    nodes = list(graph.walk())
    if any(node.op in _SQUASHING for node in nodes):
        magnified = [x for node in nodes if node.op in _MAGNIFYING for x in node.inputs]
        exposed = needed(graph.nodes, magnified, _showing_errors)
        exposed |= needed(graph.nodes, graph.outputs, _shown_to_the_caller)
        rewrite(graph, lambda node: _squash_exactly(node) if node in exposed else None)
        nodes = list(graph.walk())
    if any(node.op == "Where" for node in nodes):
        divisors = [x for node in nodes if (x := _divisor(node)) is not None]
        signed = needed(graph.nodes, divisors, _giving_sign)
        rewrite(graph, lambda node: _keep_negative_zero(node) if node in signed else None)


def _showing_errors(node: Node) -> Sequence[Value | None]:
    """The operands whose small errors its results may show."""
    if node.op in _PRODUCTS and any(map(_has_both_signs, node.inputs[:2])):
        return node.inputs[2:]
    return [] if node.op in _ABSORBING else node.inputs


def _shown_to_the_caller(node: Node) -> Sequence[Value | None]:
    """Stopping at `Tanh` spares the gates of a recurrent cell whose state is returned."""
    return [] if node.op == "Tanh" else _showing_errors(node)


def _has_both_signs(weights: Value) -> bool:
    while weights.node is not None and weights.node.op in _MOVES:
        weights = weights.node.inputs[0]
    sample = np.zeros(0) if weights.stored is None else weights.stored.flat[:_WEIGHTS_SAMPLED]
    return bool((sample < 0).any() and (sample > 0).any())


def _squash_exactly(node: Node) -> Sequence[Value] | None:
    """`Sigmoid` is 0 below -18, and in float32 both it and `Tanh` can exceed 1."""
    if node.op not in _SQUASHING or node.inputs[0].dtype not in (FLOAT32, FLOAT64):
        return None  # rounding to float16 hides both faults
    x = Tensor(node.inputs[0])
    if node.op == "Sigmoid":
        return [ops.unary("Reciprocal", exp(-x) + 1).value]
    if node.attributes.get("activations") or (node.op == "Tanh" and x.dtype == FLOAT64):
        return None
    results = keep(node)
    return values([*(ops.clip(y, -1, 1) for y in results[:2]), *results[2:]])  # not an LSTM's cell


def _divisor(node: Node) -> Value | None:
    return node.inputs[-1] if node.op in ("Div", "Reciprocal") else None


def _giving_sign(node: Node) -> Sequence[Value | None]:
    """The operands from which a zero in its result may have its sign."""
    return node.inputs if node.op in _MOVES or node.op in ("Div", "Mul", "Neg", "Where") else []


def _keep_negative_zero(node: Node) -> Sequence[Value] | None:
    """`Where` turns -0.0 from its first choice into 0.0, which a division by it shows."""
    if node.op != "Where" or node.outputs[0].dtype.kind != "f":
        return None
    mask, x, y = map(Tensor, node.inputs)
    if x.const is not None and not np.signbit(x.const[x.const == 0]).any():
        return None
    # With `Not` in place of `Xor`, onnxruntime would swap the choices back.
    return [(ops.where(mask, 1, y) * ops.where(mask ^ True, 1, x)).value]
