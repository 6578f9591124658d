"""Turns either formula of GELU into one `Gelu`, which onnxruntime runs in a single sweep.

    0.5 * x * (1 + erf(x / sqrt(2)))
    0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))

onnxruntime knows a few spellings of each. Here the argument of `erf` or `tanh` is multiplied out
into a polynomial in `x`, so `0.79788456 * x * (1 + 0.044715 * x * x)` is found too.
"""

from __future__ import annotations

import math

from ch2o.graph.ir import Node, Value
from ch2o.optimize.rules import Readers, emit_like
from ch2o.optimize.transformer.terms import either_way, is_near, number, product_at
from ch2o.tensor import Tensor

import numpy as np

_SLOPE = math.sqrt(2 / math.pi)
# The `approximate` attribute, and the argument's coefficients from the highest power down.
_FORMULAS = {
    "Erf": (None, [math.sqrt(0.5), 0]),
    "Tanh": ("tanh", [_SLOPE * 0.044715, 0, _SLOPE, 0]),
}
_DEPTH = 6  # of the nodes in an argument


def fuse_gelu(node: Node, readers: Readers) -> Tensor | None:
    scale, above, below = product_at(node, readers)
    if below or len(above) != 2 or not is_near(scale, 0.5):
        return None
    for x, gate in (above, above[::-1]):
        for one, squashed in either_way(readers.private(gate, "Add")):
            if number(one) == 1 and (curve := readers.private(squashed, *_FORMULAS)):
                approximate, wanted = _FORMULAS[curve.op]
                found = _polynomial(curve.inputs[0], x, _DEPTH)
                if len(found) == len(wanted) and all(map(is_near, found, wanted)):
                    return emit_like(node.outputs[0], "Gelu", [x], approximate=approximate)
    return None


def _polynomial(value: Value, x: Value, depth: int) -> np.ndarray:
    """Its coefficients in `x`. They hold NaN if it is no polynomial."""
    if value is x:
        return np.array([1.0, 0.0])
    node, constant = value.node, number(value)
    if node is None or not depth or node.op not in ("Add", "Div", "Mul", "Pow"):
        return np.array([math.nan if constant is None else constant])
    a, b = (_polynomial(each, x, depth - 1) for each in node.inputs)
    with np.errstate(all="ignore"):
        if node.op in ("Add", "Mul"):
            return np.polyadd(a, b) if node.op == "Add" else np.convolve(a, b)
        if node.op == "Div" and len(b) == 1:
            return np.asarray(a / b)
        if node.op == "Pow" and b.tolist() == [3]:
            return np.convolve(a, np.convolve(a, a))
    return np.array([math.nan])
