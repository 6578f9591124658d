"""Finds the layers of a transformer by their arithmetic, whichever library or user wrote it."""

from __future__ import annotations

import functools

from ch2o.graph.ir import FLOAT32, Graph, Node
from ch2o.graph.rewriting import remove_dead
from ch2o.optimize.local.simplify import simplify
from ch2o.optimize.rules import Readers, absorb
from ch2o.optimize.transformer.attention import fuse_attention
from ch2o.optimize.transformer.gelu import fuse_gelu
from ch2o.optimize.transformer.normalization import fuse_normalization
from ch2o.optimize.transformer.rotary import fuse_rotary
from ch2o.tensor import Tensor

_ATTENTION_KERNELS = 23, 24  # in later opsets, onnxruntime expands it into fifty nodes
_LANDMARKS = frozenset({"Erf", "Neg", "Pow", "Softmax", "Sqrt", "Tanh"})  # each layer has one


def fuse_layers(graph: Graph, opset: int) -> None:
    if not any(node.op in _LANDMARKS for node in graph.walk()):
        return
    has_attention = opset in _ATTENTION_KERNELS
    absorb(graph, functools.partial(_layer, opset=opset, has_attention=has_attention))
    (simplify if has_attention else remove_dead)(graph)  # the keys are transposed back


def _layer(node: Node, readers: Readers, opset: int, has_attention: bool) -> Tensor | None:
    if len(node.outputs) != 1 or node.outputs[0].dtype != FLOAT32 or not node.outputs[0].shape:
        return None
    if node.op == "MatMul":
        return fuse_attention(node, readers) if has_attention else None
    if node.op not in ("Add", "Div", "Mul"):
        return None
    if (result := fuse_normalization(node, readers)) is not None:
        return result
    return fuse_rotary(node, readers, opset) if node.op == "Add" else fuse_gelu(node, readers)
