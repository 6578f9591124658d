"""Turns normalisations of the last axis into `RMSNormalization` and `LayerNormalization`.

The node appears where the division is complete, and takes in a scale and a shift that follow:

    d = x - mean(x)
    n = d / sqrt(mean(d * d) + eps)        LayerNormalization(x, ones, zeros)
    y = n * gamma                          LayerNormalization(x, gamma, zeros)
    z = y + beta                           LayerNormalization(x, gamma, beta)

If `d` is anything else, it is `RMSNormalization(d, gamma)`, which has no shift. The width must be
known, so no node that goes can have failed.
"""

from __future__ import annotations

from ch2o.graph.ir import Node, Value
from ch2o.optimize.rules import Readers, emit_like
from ch2o.optimize.transformer.terms import either_way, is_near, number, product_at, unexpanded
from ch2o.tensor import Tensor, ops

_NORMALIZATIONS = "LayerNormalization", "RMSNormalization"


def fuse_normalization(node: Node, readers: Readers) -> Tensor | None:
    shape = node.outputs[0].shape
    if len(shape) < 2 or not isinstance(shape[-1], int) or shape[-1] < 2:
        return None
    if node.op != "Div" and (result := _with_parameter(node, readers)) is not None:
        return result
    return None if node.op == "Add" else _divided(node, readers)


def _with_parameter(node: Node, readers: Readers) -> Tensor | None:
    """Puts a factor in the place of a scale of ones, or a term in that of a shift of zeros."""
    position, neutral = (1, 1) if node.op == "Mul" else (2, 0)
    for y, parameter in either_way(node):
        layer = readers.private(y, *_NORMALIZATIONS)
        if layer is None or layer.outputs != [y] or "axis" in layer.attributes:
            continue
        unused = [_is_all(x, n) for x, n in zip(layer.operands[position:], (neutral, 0))]
        if unused and all(unused) and (vector := _as_vector(parameter, y)) is not None:
            inputs = [*layer.inputs[:position], vector, *layer.inputs[position + 1 :]]
            return emit_like(node.outputs[0], layer.op, inputs, **layer.attributes)
    return None


def _is_all(value: Value, fill: int) -> bool:
    filling = value.made_by("ConstantOfShape")
    contents = filling.attributes["value"] if filling else value.const
    return contents is not None and bool((contents == fill).all())


def _as_vector(parameter: Value, x: Value) -> Tensor | None:
    """The parameter, if it has one number for each column of `x`."""
    small = unexpanded(parameter)
    fits = len(parameter.shape) <= len(x.shape) and set(small.shape[:-1]) <= {1}
    if not fits or small.shape[-1:] != x.shape[-1:]:
        return None
    if any(dim not in (1, full) for dim, full in zip(parameter.shape[::-1], x.shape[::-1])):
        return None
    return ops.reshape(Tensor(small), x.shape[-1:])


def _divided(node: Node, readers: Readers) -> Tensor | None:
    scale, above, below = product_at(node, readers)
    roots = [(x, _under_root(x, 0.5, readers)) for x in below]
    roots += [(x, _under_root(x, -0.5, readers)) for x in above if not below]
    for root, total in roots if scale == 1 and len(below) < 2 else ():
        for mean, floor in either_way(total):
            epsilon, d = number(floor), _squared(_averaged(mean))
            if epsilon is not None and epsilon > 0 and d is not None and d in above:
                others = above + below
                others.remove(root)
                others.remove(d)
                return _layer(node.outputs[0], d, others, epsilon)
    return None


def _layer(result: Value, d: Value, factors: list[Value], epsilon: float) -> Tensor | None:
    if d.shape != result.shape or len(factors) > 1:
        return None
    width = d.shape[-1:]
    gamma = _as_vector(factors[0], d) if factors else ops.full(width, 1, d.dtype)
    if gamma is None:
        return None
    if centring := d.made_by("Sub"):
        x, mean = centring.inputs
        if x.shape == d.shape and _averaged(mean) is x:
            operands = [x, gamma, ops.full(width, 0, d.dtype)]
            return emit_like(result, "LayerNormalization", operands, epsilon=epsilon)
    return emit_like(result, "RMSNormalization", [d, gamma], epsilon=epsilon)


def _under_root(value: Value, power: float, readers: Readers) -> Node | None:
    """The sum that a value is the given power of."""
    root = readers.private(unexpanded(value), "Pow", "Sqrt")
    if root is None or (0.5 if root.op == "Sqrt" else number(root.inputs[1])) != power:
        return None
    return unexpanded(root.inputs[0]).made_by("Add")


def _averaged(mean: Value) -> Value | None:
    """What a value is the mean of, over the last axis, which it keeps."""
    value, scale = unexpanded(mean), 1.0
    shape = value.shape
    while (node := value.node) is not None and node.op in ("Div", "Mul", "Unsqueeze"):
        value, other = node.inputs
        if node.op != "Unsqueeze":
            if not (factor := number(other)):
                return None
            scale *= factor if node.op == "Mul" else 1 / factor
    if node is None or node.op not in ("ReduceMean", "ReduceSum") or len(node.operands) != 2:
        return None
    x: Value = node.inputs[0]
    axes, width = node.inputs[1].const, x.shape[-1:]
    if axes is None or axes.tolist() not in ([-1], [len(x.shape) - 1]):
        return None
    if not isinstance(width[0], int) or shape != (*x.shape[:-1], 1):
        return None
    return x if is_near(scale * (width[0] if node.op == "ReduceSum" else 1), 1) else None


def _squared(value: Value | None) -> Value | None:
    """What a value is the square of."""
    node = None if value is None else value.node
    if node is None or node.op not in ("Mul", "Pow"):
        return None
    base: Value = node.inputs[0]
    is_square = node.inputs[1] is base if node.op == "Mul" else number(node.inputs[1]) == 2
    return base if is_square else None
