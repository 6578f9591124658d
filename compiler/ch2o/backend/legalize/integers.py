"""Integer operators that have no kernel, or one that rounds, saturates or crashes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ch2o.backend.legalize.editing import operands
from ch2o.graph import sizes
from ch2o.graph.ir import FLOAT32, INT64, Node, Type, Value
from ch2o.tensor import Tensor, control, ops
from ch2o.tensor.core import as_tensor
from ch2o.tensor.core import node as emit
from ch2o.tensor.elementary import log

import numpy as np


def _never(x: Tensor, **_: int) -> Tensor:
    return x < x


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = (ops.transpose(x) if turned else x for x, turned in ((a, transA), (b, transB)))
    product = emit("MatMul", [a, b], Type(a.dtype, (a.dims[0], b.dims[1])))
    product = product if alpha == 1 else product * as_tensor(alpha, a.dtype)
    return product if c is None else product + c * as_tensor(beta, a.dtype)


FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Ceil": lambda x: x,
    "Floor": lambda x: x,
    "Gemm": _gemm,
    "IsInf": _never,
    "IsNaN": _never,
    "Relu": lambda x: ops.maximum(x, 0),
    "Round": lambda x: x,
}


def make_exact(node: Node) -> Sequence[Value] | None:
    repair = _REPAIRS.get(node.op)
    if repair is None or node.inputs[0].dtype not in (np.int32, INT64):
        return None
    result = repair(node, *operands(node))
    return None if result is None else [result.value]


def _is_never_below(x: Tensor, least: int) -> bool:
    if x.const is not None:
        return bool((x.const >= least).all())
    return x.value.symbolic is not None and sizes.at_most(least, x.value.symbolic)


def _truncated(a: Tensor, b: Tensor) -> Tensor:
    return emit("Div", [a, b], Type(a.dtype, sizes.broadcast(a.dims, b.dims)))


def _divide(node: Node, a: Tensor, b: Tensor) -> Tensor | None:
    """The least integer divided by -1 would kill the process."""
    if b.const is not None and (b.const != -1).all():
        return None
    if _is_never_below(b, 0) or _is_never_below(a, np.iinfo(a.dtype).min + 1):
        return None
    negates = b == -1
    return ops.where(negates, ops.unary("Neg", a), _truncated(a, ops.where(negates, 1, b)))


def _power(node: Node, base: Tensor, exponent: Tensor) -> Tensor | None:
    """By squaring, as the kernel goes through float64. The exponent is not negative."""
    if exponent.dtype != base.dtype:
        return None
    if exponent.const is not None and not exponent.ndim and exponent.const > 0:
        result = base
        for bit in bin(int(exponent.const))[3:]:
            result = result * result * base if bit == "1" else result * result
        return result

    def step(_: Tensor, result: Tensor, square: Tensor, rest: Tensor) -> list[Tensor]:
        result = ops.where((rest & 1) == 1, result * square, result)
        return [result, square * square, _truncated(rest, as_tensor(2, rest.dtype))]

    largest = ops.maximum(ops.cast(ops.reduce("Max", exponent), FLOAT32), 1)
    bits = ops.cast(log(largest) * 1.45 + 2, INT64)  # at least its log2, plus 1
    return control.loop(bits, [(base + exponent) * 0 + 1, base, exponent], step)[0]


def _sum(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor | None:
    """As the end of a running sum, since the kernel goes through float64 and saturates."""
    widened = x.value.made_by("Cast")
    if widened and widened.inputs[0].dtype.itemsize <= x.dtype.itemsize // 4:
        return None  # its terms are too small for that
    if axes is None or axes.const is None or not axes.const.size:
        return None
    reduced = ops.normalize_axes(axes.const.tolist(), x.ndim)
    for axis in reduced:
        padded = ops.pad(x, [(int(each == axis), 0) for each in range(x.ndim)])  # it may be empty
        x = ops.take(ops.cumsum(padded, axis), np.array([-1]), axis)
    return x if node.attributes.get("keepdims", 1) else ops.squeeze(x, reduced)


_REPAIRS: dict[str, Callable[..., Tensor | None]] = {
    "Div": _divide,
    "Pow": _power,
    "ReduceSum": _sum,
}
