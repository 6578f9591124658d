"""Integer operators that have no kernel, or one that rounds, saturates or crashes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ch2o.backend.legalize.terms import Term, constant, emit, repeat, where
from ch2o.graph import sizes
from ch2o.graph.ir import BOOL, INT64, Node, Type, Value

import numpy as np


def _never(x: Term, **_: int) -> Term:
    return x < x


def _gemm(
    a: Term,
    b: Term,
    c: Term | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Term:
    a, b = (
        emit("Transpose", [x], Type(x.dtype, x.shape[::-1]), perm=[1, 0]) if transposed else x
        for x, transposed in ((a, transA), (b, transB))
    )
    product = emit("MatMul", [a, b], Type(a.dtype, (a.shape[0], b.shape[1])))
    product = product if alpha == 1 else product * alpha
    return product if c is None else product + c * beta


FORMULAS: dict[str, Callable[..., Term]] = {
    "Ceil": lambda x: x,
    "Floor": lambda x: x,
    "Gemm": _gemm,
    "IsInf": _never,
    "IsNaN": _never,
    "Relu": lambda x: x.apply("Max", 0),
    "Round": lambda x: x,
}


def make_exact(node: Node) -> Sequence[Value] | None:
    repair = _REPAIRS.get(node.op)
    if repair is None or node.inputs[0].dtype not in (np.int32, INT64):
        return None
    result = repair(node, *map(Term, node.inputs))
    return None if result is None else [result.value]


def _is_never_below(value: Value, least: int) -> bool:
    if value.const is not None:
        return bool((value.const >= least).all())
    return value.symbolic is not None and sizes.at_most(least, value.symbolic)


def _divide(node: Node, a: Term, b: Term) -> Term | None:
    """The least integer divided by -1 would kill the process."""
    if b.value.const is not None and (b.value.const != -1).all():
        return None
    if _is_never_below(b.value, 0) or _is_never_below(a.value, np.iinfo(a.dtype).min + 1):
        return None
    negates = b.apply("Equal", -1)
    return where(negates, a.apply("Neg"), a / where(negates, 1, b))


def _power(node: Node, base: Term, exponent: Term) -> Term | None:
    """By squaring, as the kernel goes through float64. The exponent is not negative."""
    if exponent.dtype != base.dtype:
        return None
    known = exponent.value.const
    if known is not None and not known.ndim and known > 0:
        result = base
        for bit in bin(int(known))[3:]:
            result = result * result * base if bit == "1" else result * result
        return result

    def step(_: Term, result: Term, square: Term, rest: Term) -> list[Term]:
        odd = rest.apply("BitwiseAnd", 1).cast(BOOL)
        return [where(odd, result * square, result), square * square, rest / 2]

    largest = exponent
    if axes := range(len(exponent.shape)):
        largest = emit("ReduceMax", [exponent, constant(axes)], Type(base.dtype, ()), keepdims=0)
    bits = (largest.cast(np.float32).apply("Max", 1).apply("Log") * 1.45 + 2).cast(
        INT64
    )  # log2, rounded up
    return repeat(bits, [(base + exponent) * 0 + 1, base, exponent], step)


def _sum(node: Node, x: Term, axes: Term | None = None) -> Term | None:
    """As the end of a running sum, since the kernel goes through float64 and saturates."""
    widened = x.value.made_by("Cast")
    if widened and widened.inputs[0].dtype.itemsize <= x.dtype.itemsize // 4:
        return None  # its terms are too small for that
    if axes is None or axes.value.const is None:
        return None
    for axis in axes.value.const % len(x.shape):
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        pads = constant(np.arange(2 * len(x.shape)) == axis)
        x = emit("Pad", [x, pads], Type(x.dtype, (*before, None, *after)))
        x = emit("CumSum", [x, constant(axis)], x.value.type)
        x = emit("Gather", [x, constant([-1])], Type(x.dtype, (*before, 1, *after)), axis=int(axis))
    if node.attributes.get("keepdims", 1):
        return x
    return emit("Squeeze", [x, axes], node.outputs[0].type)


_REPAIRS: dict[str, Callable[..., Term | None]] = {"Div": _divide, "Pow": _power, "ReduceSum": _sum}
