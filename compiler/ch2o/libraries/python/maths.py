"""The `math` module on run-time numbers."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import intrinsic, replacement
from ch2o.interpreter.state.values import ATOMS, type_of
from ch2o.libraries.python.numbers import checked_result, number, scalar_of, to_float, whole
from ch2o.pyvalue import PyValue
from ch2o.tensor import SCALAR, Tensor, ops, special
from ch2o.tensor.core import as_tensor, symbolic

import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_AS_IN_NUMPY = """
    cbrt copysign cos cosh degrees exp exp2 expm1 fabs fmod hypot isfinite isinf isnan log10 log1p
    log2 radians sin sinh sqrt tan tanh
""".split()
_UFUNCS = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY},
    **{f"a{n}": getattr(np, f"arc{n}") for n in "cos cosh sin sinh tan tan2 tanh".split()},
    "pow": np.power,
}
# From finite operands, the others give an infinity only at a pole.
_OVERFLOWING = (np.cosh, np.degrees, np.exp, np.exp2, np.expm1, np.hypot, np.sinh)


def _real(vm: Interpreter, function: Callable[..., object], value: PyValue) -> Tensor:
    """A scalar of a number, or of an object that has `__float__` or `__index__`."""
    if type_of(value) is str:
        raise TypeError(f"math.{function.__name__} needs a real number")
    if isinstance(value, int | float | np.generic):
        return as_tensor(value)
    scalar = scalar_of(vm, value, float)
    return as_tensor(vm.decide(to_float(vm, value))) if scalar is None else scalar


def _define(function: Callable[..., PyValue], compute: Callable[..., PyValue]) -> None:
    """`compute` gets the interpreter and scalar tensors."""

    def call(vm: Interpreter, *args: PyValue) -> PyValue:
        values = [vm.decide(arg) for arg in args]
        if all(isinstance(value, ATOMS) for value in values):
            return native_calls.run(function, *values)
        tensors = [_real(vm, function, value) for value in values]
        constants = [tensor.const for tensor in tensors if tensor.const is not None]
        if len(constants) == len(tensors):
            return native_calls.run(function, *(constant.item() for constant in constants))
        return compute(vm, *tensors)

    intrinsic(function)(call)


def _by_ufunc(ufunc: np.ufunc, vm: Interpreter, *args: Tensor) -> PyValue:
    floats = [ops.cast(x, FLOAT64).of_kind(SCALAR) for x in args]
    result = vm.decide(vm.call(ufunc, floats))
    of_size = ufunc is np.sqrt and args[0].dtype == INT64 and ops.is_size(symbolic(args[0]))
    if result.dtype != FLOAT64 or of_size:
        return number(result)
    is_pole = floats[0] == 0 if ufunc is np.power else ufunc not in _OVERFLOWING
    return number(checked_result(result, *floats, is_pole=is_pole))


def _logarithm(vm: Interpreter, x: Tensor, *base: Tensor) -> PyValue:
    logs = [_by_ufunc(np.log, vm, each) for each in (x, *base)]
    return vm.binary("truediv", *logs) if base else logs[0]


def _by_formula(formula: Callable[[Tensor], Tensor], vm: Interpreter, x: Tensor) -> PyValue:
    x = ops.cast(x, FLOAT64)
    return number(checked_result(formula(x), x, is_pole=x <= 0))


for _name, _ufunc in _UFUNCS.items():
    _define(getattr(math, _name), functools.partial(_by_ufunc, _ufunc))
for _name in ("erf", "erfc", "lgamma"):
    _define(getattr(math, _name), functools.partial(_by_formula, getattr(special, _name)))
_define(math.log, _logarithm)
_define(math.floor, lambda vm, x: whole(x, "Floor"))
_define(math.ceil, lambda vm, x: whole(x, "Ceil"))
_define(math.trunc, lambda vm, x: whole(x))


@replacement(math.prod)
def prod(iterable: PyValue, /, *, start: PyValue = 1) -> PyValue:
    for item in iterable:
        start = start * item
    return start


@replacement(math.fsum)
def fsum(iterable: PyValue, /) -> float:
    total = lost = 0.0
    for item in iterable:
        value = float(item)
        grown = total + value
        lost += (total - grown) + value if abs(total) >= abs(value) else (value - grown) + total
        total = grown
    return total + lost if math.isfinite(total) else total


@replacement(math.isclose)
def isclose(a: float, b: float, *, rel_tol: float = 1e-09, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    gap = abs(a - b)
    return a == b or (gap < math.inf and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


@replacement(math.gcd)
def gcd(*integers: int) -> int:
    divisor = 0
    for integer in integers:
        other = abs(int(integer))
        while other:
            divisor, other = other, divisor % other
    return divisor


@replacement(math.factorial)
def factorial(n: int, /) -> int:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return math.prod(range(1, n + 1))


@replacement(math.dist)
def dist(p: PyValue, q: PyValue, /) -> float:
    return math.sqrt(sum([(float(a) - float(b)) ** 2 for a, b in zip(p, q, strict=True)], 0.0))
