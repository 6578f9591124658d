"""Spells computations as the operators that onnxruntime runs fastest, or fuses with others."""

from __future__ import annotations

from ch2o.graph.ir import FLOAT32, FLOAT64, Node, Value
from ch2o.graph.operators import stretches
from ch2o.optimize.rules import Readers, emit_like
from ch2o.tensor import Tensor, ops

import numpy as np


def fusable_form(node: Node, readers: Readers) -> Tensor | None:
    if not node.outputs or node.outputs[0].dtype not in (FLOAT32, FLOAT64):
        return None
    if node.op == "Add":
        return _into_product(node, readers)
    return _into_clip(node) if node.op in ("Max", "Min") else None


def _into_product(node: Node, readers: Readers) -> Tensor | None:
    """`Gemm` adds a term for free."""
    shape = node.outputs[0].shape
    for product, term in (node.inputs[::-1], node.inputs):
        gemm = readers.private(product, "Gemm", "MatMul")
        if gemm is None or any(gemm.inputs[2:]) or "beta" in gemm.attributes:
            continue
        matrices = all(len(x.shape) == 2 for x in gemm.inputs[:2]) and product.shape == shape
        if matrices and stretches(term.shape, shape):
            return emit_like(product, "Gemm", [*gemm.inputs[:2], term], **gemm.attributes)
    return None


def _into_clip(node: Node) -> Tensor | None:
    """`Relu` and `Clip` merge into the convolution or the product before them."""
    x, bound = _bounded(node)
    if bound is None:
        return None
    if inner := x.made_by("Max" if node.op == "Min" else "Min"):
        x, other = _bounded(inner)
    elif (inner := x.made_by("Relu")) and node.op == "Min":
        x, other = inner.inputs[0], 0.0
    else:
        return ops.unary("Relu", Tensor(x)) if (node.op, bound) == ("Max", 0) else None
    if other is None or not (other <= bound if node.op == "Min" else bound <= other):
        return None
    return ops.clip(Tensor(x), min(bound, other), max(bound, other))


def _bounded(node: Node) -> tuple[Value, float | None]:
    for x, bound in (node.inputs, node.inputs[::-1]) if len(node.inputs) == 2 else ():
        if bound.const is not None and not bound.shape and np.isfinite(bound.const):
            return x, float(bound.const)
    return node.inputs[0], None
