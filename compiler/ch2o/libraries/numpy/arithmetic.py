"""The ufuncs that keep integers exact, on operands of one dtype."""

from __future__ import annotations

from collections.abc import Callable

from ch2o.graph import sizes
from ch2o.graph.ir import BOOL, Type
from ch2o.libraries.numpy.arguments import ensure
from ch2o.tensor import Tensor, control, ops
from ch2o.tensor.core import as_tensor, node
from ch2o.tensor.elementary import trunc

import numpy as np

Binary = Callable[[Tensor, Tensor], Tensor]


def _division(divide: Binary) -> Binary:
    """NumPy gives 0 for an integer divided by zero."""

    def total(a: Tensor, b: Tensor) -> Tensor:
        if a.dtype.kind == "f" or (b.const is not None and b.const.all()):
            return divide(a, b)
        zero = b == 0
        return ops.where(zero, 0, divide(a, ops.where(zero, 1, b)))

    return total


remainder = _division(ops.remainder)


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    if base.dtype.kind == "i":
        error = ValueError("Integers to negative integer powers are not allowed.")
        if exponent.const is None or not (exponent.const >= 0).all():
            # Only the elements of the result are checked, and there may be none.
            is_allowed = (exponent >= 0) | (as_tensor(base.size) == 0)
            exponent = ops.maximum(ensure(exponent, is_allowed, error), 0)
    elif base.dtype == np.uint64:  # powers repeat with this period, and are computed in int64
        period = np.uint64(2**62)
        exponent = ops.where(exponent < period, exponent, exponent % period + period)
    elif exponent.const is not None and not exponent.ndim and exponent.const == 0.5:
        root = ops.unary("Sqrt", base)  # for a scalar, NumPy calls `pow`, which differs at -inf
        return root if base.ndim else ops.where(base == -np.inf, np.inf, root)
    elif base.dtype.kind == "f" and exponent.const is not None and exponent.const.tolist() == -1:
        return _reciprocal(base)
    return base**exponent


def _shifted(x: Tensor, bits: Tensor, direction: str) -> Tensor:
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    width = 8 * x.dtype.itemsize
    count = ops.cast(bits, unsigned)
    operands = [ops.cast(x, unsigned), ops.minimum(count, width - 1)]
    result = Type(unsigned, sizes.broadcast(x.dims, bits.dims))
    moved = ops.cast(node("BitShift", operands, result, direction=direction), x.dtype)
    return ops.where(count < width, moved, 0)


def _right_shift(x: Tensor, bits: Tensor) -> Tensor:
    if x.dtype.kind == "u":
        return _shifted(x, bits, "RIGHT")
    sign = -ops.cast(x < 0, x.dtype)
    return _shifted(x ^ sign, bits, "RIGHT") ^ sign


def _magnitude(x: Tensor) -> Tensor:
    """Unsigned, since the most negative integer has no absolute value in its own dtype."""
    return ops.cast(abs(x), f"u{x.dtype.itemsize}")


def _unsigned_gcd(a: Tensor, b: Tensor) -> Tensor:
    zeros = (a + b) * 0
    return control.loop(
        None,
        [a + zeros, b + zeros],
        lambda _, x, y: [ops.where(y == 0, x, y), remainder(x, y)],
        lambda _, y: ops.reduce("Max", y != 0),
    )[0]


def _gcd(a: Tensor, b: Tensor) -> Tensor:
    return ops.cast(_unsigned_gcd(_magnitude(a), _magnitude(b)), a.dtype)


def _lcm(a: Tensor, b: Tensor) -> Tensor:
    x, y = _magnitude(a), _magnitude(b)
    return ops.cast(x // ops.maximum(_unsigned_gcd(x, y), 1) * y, a.dtype)


def _reciprocal(x: Tensor) -> Tensor:
    return ops.unary("Reciprocal", x) if x.dtype.kind == "f" else ops.cast(1 / x, x.dtype)


def is_nan(x: Tensor) -> Tensor:
    return ops.unary("IsNaN", x) if x.dtype.kind == "f" else ops.full_like(x, False, BOOL)


def _skipping_nan(pick: Binary) -> Binary:
    def skipping(a: Tensor, b: Tensor) -> Tensor:
        if a.dtype.kind != "f":
            return pick(a, b)
        return pick(ops.where(is_nan(a), b, a), ops.where(is_nan(b), a, b))

    return skipping


def _unary(op: str) -> Callable[[Tensor], Tensor]:
    return lambda x: ops.unary(op, x)


def _add(a: Tensor, b: Tensor) -> Tensor:
    return a | b if a.dtype == BOOL else a + b


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    return a & b if a.dtype == BOOL else a * b


# Each takes its operands in the dtype of its result.
FUNCTIONS: dict[np.ufunc, Callable[..., Tensor]] = {
    np.absolute: abs,
    np.add: _add,
    np.bitwise_and: Tensor.__and__,
    np.bitwise_or: Tensor.__or__,
    np.bitwise_xor: Tensor.__xor__,
    np.ceil: _unary("Ceil"),
    np.conjugate: as_tensor,
    np.divide: ops.divide,
    np.fabs: abs,
    np.float_power: _power,
    np.floor: _unary("Floor"),
    np.floor_divide: _division(ops.floor_divide),
    np.fmax: _skipping_nan(ops.maximum),
    np.fmin: _skipping_nan(ops.minimum),
    np.fmod: _division(ops.fmod),
    np.gcd: _gcd,
    np.invert: ops.invert,
    np.lcm: _lcm,
    np.left_shift: lambda x, bits: _shifted(x, bits, "LEFT"),
    np.logical_and: Tensor.__and__,
    np.logical_not: ops.invert,
    np.logical_or: Tensor.__or__,
    np.logical_xor: Tensor.__xor__,
    np.maximum: ops.maximum,
    np.minimum: ops.minimum,
    np.multiply: _multiply,
    np.negative: ops.negative,
    np.positive: as_tensor,
    np.power: _power,
    np.reciprocal: _reciprocal,
    np.remainder: remainder,
    np.right_shift: _right_shift,
    np.rint: _unary("Round"),
    np.sign: _unary("Sign"),
    np.square: lambda x: x * x,
    np.subtract: ops.subtract,
    np.trunc: trunc,
}
