"""Broadcasting arithmetic, logic and comparison.

Python scalars take the dtype of the tensor beside them. Nothing is checked: division by zero and
overflow are the caller's to handle, by the rules of the user's library.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from ch2o.graph import sizes
from ch2o.graph.builder import current
from ch2o.graph.ir import BOOL, FLOAT64, INT64, Type
from ch2o.graph.sizes import Dim
from ch2o.tensor import overflow
from ch2o.tensor.aliases import DType
from ch2o.tensor.core import (
    PYTHON,
    PYTHON_TYPES,
    Operand,
    Tensor,
    as_tensor,
    expect_no_loss,
    is_weak,
    node,
    symbolic,
)

import numpy as np

_RANK_OF_KIND = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def cast(x: Tensor, dtype: DType) -> Tensor:
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    expect_no_loss(x.dtype, dtype)
    result = node("Cast", [x], Type(dtype, x.dims), to=dtype)
    if x.kind is not PYTHON:
        result.kind = x.kind
    return result


def promote(*operands: Operand) -> list[Tensor]:
    """The operands in one dtype."""
    tensors = [as_tensor(operand) for operand in operands]
    if all(x.dtype == tensors[0].dtype for x in tensors):
        return tensors
    strong = [x.dtype for x in tensors if not is_weak(x)]
    dtype = np.result_type(*strong) if strong else BOOL
    for x in tensors:
        if _RANK_OF_KIND[x.dtype.kind] > _RANK_OF_KIND[dtype.kind]:
            is_narrow = x.dtype.kind == "c" and dtype.kind == "f"
            dtype = np.promote_types(dtype, np.complex64) if is_narrow else x.dtype
    return [cast(x, dtype) for x in tensors]


def unary(op: str, x: Tensor, **attributes: object) -> Tensor:
    """An ONNX operator whose result has its operand's shape: Exp, Relu, IsNaN, Softmax..."""
    dtype = BOOL if op in ("IsNaN", "IsInf") else x.dtype
    return node(op, [x], Type(dtype, x.dims), **attributes)


def _binary(
    op: str, a: Tensor, b: Tensor, dtype: np.dtype | None = None, **attributes: object
) -> Tensor:
    result = Type(a.dtype if dtype is None else dtype, sizes.broadcast(a.dims, b.dims))
    return node(op, [a, b], result, **attributes)


def _are_counts(*operands: Tensor) -> bool:
    return all(x.dtype == INT64 and not x.ndim for x in operands)


def _scalar_like(value: Operand, *operands: Tensor) -> Tensor:
    return as_tensor(value).of_kind(PYTHON if all(map(is_weak, operands)) else np.ndarray)


def _tracked(
    on_sizes: Callable[[Dim, Dim], Dim], a: Tensor, b: Tensor, emit: Callable[[], Tensor]
) -> Tensor:
    """Emit an operation, keeping what is proven about integer scalars."""
    if not _are_counts(a, b) or (a.const is not None and b.const is not None):
        return emit()
    proven = on_sizes(symbolic(a), symbolic(b))
    if isinstance(proven, int):
        return _scalar_like(proven, a, b)
    for operand in (a, b):
        if proven == symbolic(operand):
            return _scalar_like(operand, a, b)
    result = emit()
    grows = on_sizes in (operator.add, operator.sub, operator.mul) or symbolic(b) == -1
    exact = sizes.is_tractable(proven) and (not grows or overflow.fits(proven))
    if result.value.symbolic is None and exact:
        result.value.symbolic = proven
    return result


def add(x: Operand, y: Operand) -> Tensor:
    a, b = promote(x, y)
    return _tracked(operator.add, a, b, lambda: _binary("Add", a, b))


def subtract(x: Operand, y: Operand) -> Tensor:
    a, b = promote(x, y)
    return _tracked(operator.sub, a, b, lambda: _binary("Sub", a, b))


def multiply(x: Operand, y: Operand) -> Tensor:
    a, b = promote(x, y)
    return _tracked(operator.mul, a, b, lambda: _binary("Mul", a, b))


def negative(x: Tensor) -> Tensor:
    return subtract(0, x) if _are_counts(x) or x.dtype.kind == "u" else unary("Neg", x)


def divide(x: Operand, y: Operand) -> Tensor:
    """True division: integers give float64."""
    a, b = promote(x, y)
    if a.dtype.kind not in "fc":
        a, b = cast(a, FLOAT64), cast(b, FLOAT64)
    return _binary("Div", a, b)


def _is_natural(x: Tensor) -> bool:
    if x.const is not None:
        return bool((x.const >= 0).all())
    if not _are_counts(x):
        return x.dtype.kind == "u"
    size = symbolic(x)
    return sizes.at_most(0, size) or (isinstance(size, sizes.Size) and current().holds_size(size))


def floor_divide(x: Operand, y: Operand) -> Tensor:
    a, b = promote(x, y)
    if a.dtype.kind == "f":
        # From the exact remainder, since 1 / 0.1 rounds to 10 and 1 // 0.1 is 9.
        rest = fmod(a, b)
        quotient = unary("Round", (a - rest) / b) - cast(_signs_differ(rest, b), a.dtype)
        # A zero has the sign of the true quotient.
        return where((b == 0) | (quotient == 0), unary("Floor", a / b), quotient)

    def emit() -> Tensor:
        truncated = _binary("Div", a, b)
        if _is_natural(a) and _is_natural(b):
            return truncated
        rest = _binary("Sub", a, _binary("Mul", truncated, b))
        return _binary("Sub", truncated, cast(_signs_differ(rest, b), a.dtype))

    return _tracked(operator.floordiv, a, b, emit)


def _signs_differ(rest: Tensor, divisor: Tensor) -> Tensor:
    if _is_natural(divisor):
        return rest < 0
    return (rest != 0) & ((rest < 0) ^ (divisor < 0))


def remainder(x: Operand, y: Operand) -> Tensor:
    """The remainder with the divisor's sign, as Python's `%`."""
    a, b = promote(x, y)
    if a.dtype.kind == "f":
        rest = fmod(a, b)
        return where(_signs_differ(rest, b), rest + b, rest)
    return _tracked(operator.mod, a, b, lambda: _binary("Mod", a, b))


def fmod(x: Operand, y: Operand) -> Tensor:
    """The remainder with the dividend's sign."""
    a, b = promote(x, y)
    if a.dtype.kind == "f":
        return _binary("Mod", a, b, fmod=1)
    return a - _binary("Div", a, b) * b  # onnxruntime's integer fmod goes through float64


def power(x: Operand, y: Operand) -> Tensor:
    a, b = promote(x, y)
    if b.const is not None and not b.ndim and b.const == 2:
        return a * a
    return _binary("Pow", a, b)


def maximum(x: Operand, y: Operand) -> Tensor:
    a, b = promote(x, y)
    return _tracked(sizes.maximum, a, b, lambda: _binary("Max", a, b))


def minimum(x: Operand, y: Operand) -> Tensor:
    a, b = promote(x, y)
    return _tracked(sizes.minimum, a, b, lambda: _binary("Min", a, b))


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    x, least, most = promote(x, low, high)
    if least.ndim or most.ndim or _are_counts(x):
        return minimum(maximum(x, least), most)
    return node("Clip", [x, least, most], x.value.type)


def proven_comparison(op: str, a: Dim, b: Dim) -> bool | None:
    """The result of a comparison of sizes, if it is known."""
    if op == "Equal":
        if a == b:
            return True
        return False if sizes.at_most(a + 1, b) or sizes.at_most(b + 1, a) else None
    if op.startswith("Greater"):
        a, b = b, a
    if not op.endswith("OrEqual"):
        a = a + 1
    slack = b - a
    if sizes.at_most(a, b) or (isinstance(slack, sizes.Size) and current().holds_size(slack)):
        return True
    excess = -slack - 1
    if sizes.at_most(b + 1, a) or (isinstance(excess, sizes.Size) and current().holds_size(excess)):
        return False
    return None


def compare(op: str, x: Operand, y: Operand) -> Tensor:
    """Equal, Less, LessOrEqual, Greater or GreaterOrEqual."""
    a, b = promote(x, y)
    if _are_counts(a, b) and (known := proven_comparison(op, symbolic(a), symbolic(b))) is not None:
        return _scalar_like(known, a, b)
    return _binary(op, a, b, BOOL)


def invert(x: Tensor) -> Tensor:
    if x.dtype != BOOL:
        return unary("BitwiseNot", x)
    if negation := x.value.made_by("Not"):
        return Tensor(negation.inputs[0], x.kind)
    return unary("Not", x)


def bitwise(op: str, x: Operand, y: Operand) -> Tensor:
    """And, Or or Xor, of bools or of integers' bits."""
    a, b = promote(x, y)
    if a.dtype != BOOL:
        return _binary(f"Bitwise{op}", a, b)
    for known, other in ((a, b), (b, a)):
        if known.const is not None and not known.ndim and op != "Xor":
            if bool(known.const) == (op == "And"):
                return _scalar_like(other, a, b)
            if not other.ndim:
                return _scalar_like(known, a, b)
    return _binary(op, a, b)


def where(condition: Operand, x: Operand, y: Operand) -> Tensor:
    mask = as_tensor(condition, BOOL)
    a, b = promote(x, y)
    dims = sizes.broadcast(mask.dims, a.dims, b.dims)
    if mask.const is not None and not mask.ndim and (chosen := a if mask.const else b).dims == dims:
        return chosen
    result = node("Where", [mask, a, b], Type(a.dtype, dims))
    if not dims and is_weak(a) and is_weak(b) and a.dtype in PYTHON_TYPES:
        result.kind = PYTHON
    return result
