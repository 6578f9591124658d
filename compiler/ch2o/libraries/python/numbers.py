"""Arithmetic on bools, ints and floats that are known only at run time.

An int is an int64. Where Python's would outgrow that, the run fails.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import IntOverflow, Unsupported
from ch2o.graph.builder import current
from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.objects import attributes, lists, native_calls
from ch2o.interpreter.registry import attribute, intrinsic, member
from ch2o.interpreter.state.signals import holds
from ch2o.interpreter.state.values import ATOMS, NUMBERS, UNSET, Array, from_tensor, type_of
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Operand, Tensor, ops, overflow
from ch2o.tensor.assembly import python_ints
from ch2o.tensor.core import as_tensor, symbolic
from ch2o.tensor.overflow import LARGE_INT

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_SMALL_STEP = 2**20  # adding it cannot get from LARGE_INT to an overflow in any real run
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def is_number(value: PyValue) -> bool:
    cls = type_of(value)
    return issubclass(cls, NUMBERS) and not issubclass(cls, np.generic)


def number(tensor: Tensor) -> PyValue:
    return from_tensor(tensor.of_kind(PYTHON))


def _operands(vm: Interpreter, *values: PyValue) -> list[Tensor]:
    dtype = FLOAT64 if any(issubclass(type_of(value), float) for value in values) else INT64
    for value in values:
        if isinstance(value, int) and dtype == INT64 and not -(2**63) <= value < 2**63:
            raise Unsupported("an int beyond 64 bits cannot be in a graph", "Use a float.")
    return [as_tensor(value, dtype).of_kind(PYTHON) for value in values]


def _operator(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    compute: Callable[[Tensor, Tensor], Tensor] = getattr(operator, f"__{name}__")
    return compute


def _is_count(x: Tensor) -> bool:
    """Whether an int is made of sizes and trip numbers, and so is far from overflowing."""
    if x.const is not None:
        return abs(int(x.const)) < 2**32
    return x.value.symbolic is not None and overflow.is_count(x.value.symbolic)


def _fitting(result: Tensor, estimate: Tensor) -> Tensor:
    fits = abs(estimate) < float(LARGE_INT)
    return ops.checked(result, fits, IntOverflow("an int has outgrown 64 bits"))


def _growing(vm: Interpreter, name: str, a: Tensor, b: Tensor) -> Tensor:
    compute = _operator(name)
    result = compute(a, b)
    if a.dtype != INT64 or result.const is not None or _is_count(result):
        return result
    limit = 2 if name == "mul" else _SMALL_STEP
    small = any(x.const is not None and abs(int(x.const)) < limit for x in (a, b))
    if name != "mul" and not small:
        small = _is_count(a) and a.const is None or _is_count(b) and b.const is None
    if small and not vm.plan.has_large_ints:
        return result
    return _fitting(result, compute(ops.cast(a, FLOAT64), ops.cast(b, FLOAT64)))


def _dividing(vm: Interpreter, name: str, a: Tensor, b: Tensor) -> Tensor:
    error = ZeroDivisionError("division by zero")
    check = ops.checked_size if b.dtype == INT64 and _is_count(b) else ops.checked
    divisor = check(b, b != 0, error)
    result = _operator(name)(a, as_tensor(divisor))
    if result.const is not None or result.value is a.value:  # `n // n` does not read its divisor
        ops.require(b != 0, error)
    return result


def _power(vm: Interpreter, name: str, a: Tensor, b: Tensor) -> Tensor:
    x, y = ops.cast(a, FLOAT64), ops.cast(b, FLOAT64)
    if a.dtype == INT64 and holds(b >= 0):
        result = a**b
        return result if result.const is None and _is_count(result) else _fitting(result, x**y)
    error = ZeroDivisionError("0 cannot be raised to a negative power")
    x = ops.checked(x, ~((x == 0) & (y < 0) & (y > -math.inf)), error)
    return checked_result(x**y, x, y)


def checked_result(result: Tensor, *operands: Tensor, is_pole: Operand = False) -> Tensor:
    """A float that fails where Python raises: if it is NaN or infinite, and no operand is."""
    is_defined, is_finite = result == result, abs(result) < math.inf
    for operand in operands:
        is_defined |= operand != operand
        is_finite |= ~(abs(operand) < math.inf)
    in_domain = is_defined & (is_finite | ~as_tensor(is_pole))
    result = ops.checked(result, in_domain, ValueError("math domain error"))
    if is_pole is True:
        return result
    return ops.checked(result, is_finite, OverflowError("math range error"))


def _shift(vm: Interpreter, name: str, a: Tensor, b: Tensor) -> Tensor:
    b = ops.checked(b, b >= 0, ValueError("negative shift count"))
    scale = ops.take(as_tensor(2 ** np.arange(63)), ops.minimum(b, 62), 0).of_kind(PYTHON)
    if name == "rshift":
        return a // scale
    return _fitting(a * scale, ops.cast(a, FLOAT64) * ops.cast(scale, FLOAT64))


def _plain(vm: Interpreter, name: str, a: Tensor, b: Tensor) -> Tensor:
    return _operator(name)(a, b)


def _comparing(vm: Interpreter, name: str, a: Tensor, b: Tensor) -> Tensor:
    """A size is tested beside its tensor, so that all such tests, in any branch, share one flag."""
    is_plain = a.dtype == INT64 and b.const is not None and not a.value.made_by("Checked")
    if not is_plain or (axis := ops.axis_in_sight(symbolic(a))) is None:
        return _plain(vm, name, a, b)
    with current().outside(current().depth_of(axis[0].value) or 0):
        return _plain(vm, name, as_tensor(ops.length(*axis)), b)


_ARITHMETIC = {
    **dict.fromkeys(["add", "sub", "mul"], _growing),
    **dict.fromkeys(["truediv", "floordiv", "mod"], _dividing),
    **dict.fromkeys(["lshift", "rshift"], _shift),
    **dict.fromkeys(["and", "or", "xor"], _plain),
    **dict.fromkeys(_COMPARISONS, _comparing),
    "pow": _power,
}


def _operate(name: str, reflected: bool, vm: Interpreter, own: PyValue, other: PyValue) -> PyValue:
    a, b = map(vm.decide, (other, own) if reflected else (own, other))
    if name == "mul" and {type_of(a), type_of(b)} == {int, str}:
        return vm.binary(name, *native_calls.static_value(vm, (a, b), "the length of this text"))
    if not (is_number(a) and is_number(b)):
        return NotImplemented
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        return vm.binary(name, a, b)
    if name == "divmod":
        return vm.binary("floordiv", a, b), vm.binary("mod", a, b)
    if name in ("and", "or", "xor", "lshift", "rshift") and float in (type_of(a), type_of(b)):
        return NotImplemented
    if name in ("and", "or", "xor", "eq", "ne") and type_of(a) is type_of(b) is bool:
        return number(_plain(vm, name, as_tensor(a), as_tensor(b)))
    if name not in _COMPARISONS:
        vm.plan.note_number(a if isinstance(b, Tensor) else b)
    return number(_ARITHMETIC[name](vm, name, *_operands(vm, a, b)))


for _name in (*_ARITHMETIC, "divmod"):
    for _reflected in (False, True) if _name not in _COMPARISONS else (False,):
        _method = f"__{'r' * _reflected}{_name}__"
        intrinsic(*(member(cls, _method) for cls in NUMBERS if _method in vars(cls)))(
            functools.partial(_operate, _name, _reflected)
        )


def _unary(name: str, vm: Interpreter, value: PyValue) -> PyValue:
    if not isinstance(value := vm.decide(value), Tensor):
        return getattr(value, name)()
    (x,) = _operands(vm, value)
    if name == "__abs__" and x.dtype == INT64:
        return number(ops.maximum(x, -x))
    return number(
        x if name == "__pos__" else -1 - x if name == "__invert__" else getattr(x, name)()
    )


for _method in ("__neg__", "__pos__", "__abs__", "__invert__"):
    intrinsic(*(member(cls, _method) for cls in NUMBERS if _method in vars(cls)))(
        functools.partial(_unary, _method)
    )


@intrinsic(attribute(int, "real"), attribute(float, "real"))
def real_part(vm: Interpreter, value: PyValue) -> PyValue:
    return _unary("__pos__", vm, value)


@intrinsic(member(float, "is_integer"))
def is_integer(vm: Interpreter, value: PyValue) -> PyValue:
    x = as_tensor(vm.decide(value))
    return number(x - ops.unary("Floor", x) == 0)


def scalar_of(vm: Interpreter, value: PyValue, cls: type) -> Tensor | None:
    """The one number that a run-time scalar or an ndarray holds."""
    if isinstance(value, Array) and value.tensor.kind is np.ndarray:
        value = vm.contents(value)
        native_calls.run(cls, np.zeros([dim if isinstance(dim, int) else 1 for dim in value.dims]))
        return ops.stop_gradient(ops.reshape(value, ()))
    return ops.stop_gradient(value) if isinstance(value, Tensor) else None


def whole(x: Tensor, rounding: str = "") -> PyValue:
    """A scalar as a Python int, by truncation or by an ONNX operator."""
    if x.dtype.kind != "f":
        return number(ops.cast(x, INT64) if x.kind is PYTHON else python_ints(x))
    x = ops.unary(rounding, x) if rounding else x
    x = ops.checked(x, x == x, ValueError("cannot convert float NaN to integer"))
    fits = ~(abs(ops.cast(x, FLOAT64)) >= float(LARGE_INT))
    x = ops.checked(x, fits, OverflowError("the number is infinite, or is beyond 64 bits"))
    return number(ops.cast(x, INT64))


def _converted(vm: Interpreter, cls: type, value: PyValue, *rest: PyValue) -> PyValue:
    if not isinstance(value, ATOMS):
        for name in (f"__{cls.__name__}__", "__index__"):
            if attributes.class_member(vm, value, name) is not UNSET:
                return vm.special(name, value)
        if type_of(value) is not str:
            raise TypeError(f"{cls.__name__}() needs a number, not {type_of(value).__name__!r}")
    return native_calls.run(cls, *native_calls.static_value(vm, (value, *rest), "this text"))


@intrinsic(int)
def to_int(vm: Interpreter, value: PyValue = 0, *base: PyValue) -> PyValue:
    x = scalar_of(vm, value := vm.decide(value), int)
    return _converted(vm, int, value, *base) if x is None else whole(x)


@intrinsic(float)
def to_float(vm: Interpreter, value: PyValue = 0.0) -> PyValue:
    x = scalar_of(vm, value := vm.decide(value), float)
    return _converted(vm, float, value) if x is None else number(ops.cast(x, FLOAT64))


@intrinsic(bool)
def to_bool(vm: Interpreter, value: PyValue = False) -> PyValue:
    return vm.truth(value)


@intrinsic(operator.index)
def to_index(vm: Interpreter, value: PyValue) -> PyValue:
    index = lists.as_index(vm, value := vm.decide(value))
    x = scalar_of(vm, value, int)
    return index if x is None else whole(x)


@intrinsic(abs)
def absolute(vm: Interpreter, value: PyValue) -> PyValue:
    return vm.special("__abs__", value)


@intrinsic(divmod)
def quotient_and_remainder(vm: Interpreter, a: PyValue, b: PyValue) -> PyValue:
    return vm.binary("divmod", a, b)


@intrinsic(pow)
def power(vm: Interpreter, base: PyValue, exp: PyValue, mod: PyValue = None) -> PyValue:
    if mod is None:
        return vm.binary("pow", base, exp)
    return native_calls.run(
        pow, *native_calls.static_value(vm, (base, exp, mod), "a modular power")
    )


@intrinsic(round)
def rounded(vm: Interpreter, number_: PyValue, ndigits: PyValue = None) -> PyValue:
    value, digits = (
        vm.decide(number_),
        native_calls.static_value(vm, ndigits, "the number of digits"),
    )
    if isinstance(value, ATOMS):
        return native_calls.run(round, value, digits)
    if not isinstance(value, Tensor):
        return vm.special("__round__", value, *([] if digits is None else [digits]))
    if digits is None:
        return whole(value, "Round")
    if value.kind is not PYTHON:
        return vm.call(np.round, [value, digits])
    if value.dtype != FLOAT64 and digits >= 0:
        return whole(value)
    if value.dtype != FLOAT64 or not 0 <= digits <= 15:
        raise Unsupported(f"`round` to {digits} digits", "Use `np.round`.")
    return number(_round_decimal(value, 10.0**digits))


def _round_decimal(x: Tensor, scale: float) -> Tensor:
    """Python rounds the exact product, so a rounded one that looks like a tie may not be one."""

    def halves(value: Tensor) -> tuple[Tensor, Tensor]:
        spread = value * float(2**27 + 1)
        high = spread - (spread - value)
        return high, value - high

    product = x * scale
    (a, b), (c, d) = halves(x), halves(as_tensor(scale))
    error = (a * c - product) + a * d + b * c + b * d
    below = ops.unary("Floor", product)
    false_tie = (product - below == 0.5) & (error != 0)
    nearest = ops.where(
        false_tie, below + ops.cast(error > 0, FLOAT64), ops.unary("Round", product)
    )
    return ops.where(abs(product) < 2.0**52, nearest / scale, x)


def extreme(vm: Interpreter, name: str, values: PyValue) -> PyValue:
    """The "minimum" or "maximum" of Python ints, with what is proven about them; else None."""
    if not all(type_of(value) is int for value in values):
        return None
    for value in values:
        vm.plan.note_number(value)
    return number(functools.reduce(getattr(ops, name), _operands(vm, *values)))


@intrinsic(member(int, "bit_length"))
def bit_length(vm: Interpreter, value: PyValue) -> PyValue:
    if not isinstance(value := vm.decide(value), Tensor):
        return value.bit_length()
    return number(
        ops.reduce("Sum", ops.cast(abs(_operands(vm, value)[0]) >= 2 ** np.arange(63), np.int64))
    )
