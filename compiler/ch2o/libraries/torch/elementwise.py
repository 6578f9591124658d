"""Arithmetic, logic and comparison, and the Python operators that spell them."""

from __future__ import annotations

import functools
import inspect
import math
import operator as python
from collections.abc import Callable

from ch2o.graph.ir import BOOL, FLOAT32, FLOAT64
from ch2o.interpreter import registry
from ch2o.libraries.numpy import arithmetic, transcendental
from ch2o.libraries.numpy.arguments import ensure
from ch2o.libraries.numpy.arithmetic import is_nan
from ch2o.libraries.numpy.transcendental import is_finite, sign_bit
from ch2o.libraries.torch.rules import RULES, Function, methods, operator, python_operator, sampled
from ch2o.libraries.torch.values import Number, expect, expect_same_dtype, is_known, promoted
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, complexes, ops, special
from ch2o.tensor.core import as_tensor, is_weak
from ch2o.tensor.elementary import log, log1p, sqrt, trunc

import numpy as np
import torch

_UFUNCS = arithmetic.FUNCTIONS | transcendental.FUNCTIONS


def _working(result: np.dtype) -> np.dtype:
    return np.promote_types(result, FLOAT32) if result.kind == "f" else result


def elementwise(*names: str) -> Callable[[Function], Function]:
    """As `sampled`, with each tensor and number in the result's dtype, or float32 for float16.

    Keyword-only parameters are options, and are left as they are.
    """

    def define(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = signature.parameters

        def in_one_dtype(result: np.dtype, **arguments: PyValue) -> object:
            for name, value in arguments.items():
                if (
                    value is not None
                    and parameters[name].kind is not inspect.Parameter.KEYWORD_ONLY
                ):
                    arguments[name] = as_tensor(value, _working(result))
            return function(**arguments)

        last = inspect.Parameter("result", inspect.Parameter.KEYWORD_ONLY)
        vars(in_one_dtype)["__signature__"] = signature.replace(
            parameters=[*parameters.values(), last]
        )
        in_one_dtype.__module__ = function.__module__  # the manual lists operators by it
        sampled(*names)(in_one_dtype)
        return function

    return define


def _unary(names: str, function: Callable[[Tensor], Tensor]) -> None:
    elementwise(*names.split())(lambda x: function(x))


def _binary(names: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    elementwise(*names.split())(lambda x, other: function(x, other))


def _of_floats(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """A rounding, which leaves integers as they are."""
    return lambda x: function(x) if x.dtype.kind == "f" else x


# These mean what NumPy's do, once the operands have one dtype.
for _ufunc, _names in {
    np.negative: "neg negative",
    np.invert: "bitwise_not",
    np.exp2: "exp2 special_exp2",
    np.expm1: "expm1 special_expm1",
    np.log1p: "log1p special_log1p",
    **{getattr(np, f"arc{each}"): f"a{each} arc{each}" for each in "sin cos tan".split()},
    **{getattr(np, f"arc{each}"): f"a{each} arc{each}" for each in "sinh cosh tanh".split()},
    **{
        getattr(np, each): each
        for each in "exp log log2 log10 sqrt square reciprocal deg2rad rad2deg "
        "sin cos tan sinh cosh tanh".split()
    },
}.items():
    _unary(_names, _UFUNCS[_ufunc])
for _ufunc, _names in {
    np.multiply: "mul multiply",
    np.arctan2: "atan2 arctan2",
    np.left_shift: "bitwise_left_shift",
    np.right_shift: "bitwise_right_shift",
    **{
        getattr(np, each): each
        for each in "maximum minimum fmax fmin hypot copysign logaddexp logaddexp2 gcd lcm "
        "bitwise_and bitwise_or bitwise_xor".split()
    },
}.items():
    _binary(_names, _UFUNCS[_ufunc])
for _name in "erf erfc erfinv digamma".split():
    _unary(f"{_name} special_{_name}", getattr(special, _name))
for _name in "erfcx ndtr ndtri log_ndtr".split():
    _unary(f"special_{_name}", getattr(special, _name))
_unary("special_psi", special.digamma)
_unary("floor", _of_floats(_UFUNCS[np.floor]))
_unary("ceil", _of_floats(_UFUNCS[np.ceil]))
_unary("trunc fix", _of_floats(trunc))
_unary("frac", lambda x: x - trunc(x))
_unary("rsqrt", lambda x: ops.unary("Reciprocal", sqrt(x)))
_unary(
    "sign sgn",
    lambda x: x if x.dtype == BOOL else ops.cast(x > 0, x.dtype) - ops.cast(x < 0, x.dtype),
)
_unary("sigmoid special_expit", functools.partial(ops.unary, "Sigmoid"))
_unary(
    "sinc special_sinc",
    lambda x: ops.where(x == 0, 1, ops.unary("Sin", x * math.pi) / (x * math.pi)),
)
_unary("special_entr", lambda x: ops.where(x < 0, -math.inf, ops.where(x == 0, 0, -x * log(x))))
_binary("ldexp", lambda x, other: x * 2**other)
_binary("special_zeta", special.zeta)
_binary("special_xlog1py", lambda x, y: ops.where((x == 0) & ~is_nan(y), 0, x * log1p(y)))


@sampled("abs", "absolute")
def absolute(x: Tensor, result: np.dtype) -> Tensor:
    return complexes.magnitude(x if complexes.is_complex(x) else ops.cast(x, _working(result)))


@sampled("angle")
def angle(x: Tensor, result: np.dtype) -> Tensor:
    if complexes.is_complex(x):
        return complexes.angle(x)
    x = ops.cast(x, _working(result))
    return ops.where(is_nan(x), x, ops.cast(x < 0, x.dtype) * math.pi)


@elementwise("lgamma", "special_gammaln")
def lgamma(x: Tensor) -> Tensor:
    return ops.where(x == -math.inf, math.inf, special.lgamma(x))


@elementwise("xlogy", "special_xlogy")
def xlogy(x: Tensor, other: Tensor) -> Tensor:
    return ops.where((x == 0) & ~is_nan(other), 0, x * log(other))


def scaled(x: Tensor, factor: Number) -> Tensor:
    return x if is_known(factor, 1) else _UFUNCS[np.multiply](x, as_tensor(factor, x.dtype))


@elementwise("add")
def add(x: Tensor, other: Tensor, alpha: Tensor) -> Tensor:
    return _UFUNCS[np.add](x, scaled(other, alpha))


@elementwise("sub", "subtract")
def sub(x: Tensor, other: Tensor, alpha: Tensor) -> Tensor:
    return x - scaled(other, alpha)


@elementwise("rsub")
def rsub(x: Tensor, other: Tensor, alpha: Tensor) -> Tensor:
    return sub(other, x, alpha)


def _divisor(x: Tensor, other: Tensor) -> Tensor:
    if other.dtype.kind in "fc" or (other.const is not None and other.const.all()):
        return other
    error = RuntimeError("ZeroDivisionError")
    return ops.where(ensure(other == 0, (other != 0) | (x.size == 0), error), 1, other)


@elementwise("div", "divide", "true_divide")
def div(x: Tensor, other: Tensor, *, rounding_mode: str | None = None) -> Tensor:
    other = _divisor(x, other)
    if rounding_mode is None:
        return x / other
    if rounding_mode == "floor":
        return x // other
    return trunc(x / other) if x.dtype.kind == "f" else (x - ops.fmod(x, other)) // other


_binary("floor_divide", functools.partial(div, rounding_mode="floor"))
_binary("remainder", lambda x, other: x % _divisor(x, other))
_binary("fmod", lambda x, other: ops.fmod(x, _divisor(x, other)))


@sampled("pow", "float_power")
def power(x: Number, exponent: Number, result: np.dtype) -> Tensor:
    if result.kind == "c":
        return as_tensor(x, result) ** as_tensor(exponent, result)
    if result.kind != "f" and is_weak(exponent):
        expect(exponent >= 0, "integers to negative integer powers are not allowed")
    x, exponent = (as_tensor(each, _working(result)) for each in (x, exponent))
    if x.dtype.kind == "f":
        if is_known(exponent, -0.5):
            return ops.unary("Reciprocal", sqrt(x))
        return x * x * x if is_known(exponent, 3) else _UFUNCS[np.power](x, exponent)
    if x.dtype == BOOL:
        return x | ~exponent
    # A negative power is a fraction, which is truncated.
    whole = x ** ops.where(exponent < 0, exponent % 2, exponent)
    return ops.where((exponent < 0) & (abs(x) != 1), 0, whole)


@elementwise("round", "special_round")
def round_(x: Tensor, *, decimals: int = 0) -> Tensor:
    if x.dtype.kind != "f":
        return x
    scale = 10.0 ** abs(digits := int(decimals))
    if digits < 0:
        return ops.unary("Round", x / scale) * scale
    return ops.unary("Round", x * scale) / scale if digits else ops.unary("Round", x)


@elementwise("clamp", "clip", "clamp_min", "clamp_max")
def clamp(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    if min is not None and max is not None and min.const is not None and max.const is not None:
        if not min.ndim and not max.ndim and min.const <= max.const:
            return ops.clip(x, min, max)
    x = x if min is None else ops.maximum(x, min)
    return x if max is None else ops.minimum(x, max)


@elementwise("lerp")
def lerp(x: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """From the nearer end, so that both ends are exact."""
    span = end - x
    return ops.where(abs(weight) < 0.5, x + weight * span, end - span * (1 - weight))


@elementwise("addcmul")
def addcmul(x: Tensor, tensor1: Tensor, tensor2: Tensor, value: Tensor) -> Tensor:
    return x + scaled(tensor1, value) * tensor2


@elementwise("addcdiv")
def addcdiv(x: Tensor, tensor1: Tensor, tensor2: Tensor, value: Tensor) -> Tensor:
    return x + scaled(tensor1, value) / tensor2


@sampled("nextafter")
def nextafter(x: Tensor, other: Tensor, result: np.dtype) -> Tensor:
    """A step of a little over half the gap to a neighbour rounds to that neighbour."""
    x, other, limits = ops.cast(x, result), ops.cast(other, result), np.finfo(result)
    start = ops.cast(ops.clip(x, -float(limits.max), float(limits.max)), FLOAT64)
    step = ops.maximum(abs(start) * (float(limits.eps) * 0.5001), float(limits.smallest_subnormal))
    moved = ops.cast(ops.where(other > x, start + step, start - step), result)
    moved = ops.where(is_finite(x), moved, ops.cast(start, result))
    return ops.where(is_nan(x) | is_nan(other), math.nan, ops.where(x == other, other, moved))


@elementwise("heaviside")
def heaviside(x: Tensor, values: Tensor) -> Tensor:
    return ops.where(x == 0, values, ops.cast(x > 0, x.dtype))


@elementwise("logit", "special_logit")
def logit(x: Tensor, eps: Tensor | None) -> Tensor:
    if eps is not None:
        x = ops.where(eps < 0, x, ops.where(x < eps, eps, ops.where(x > 1 - eps, 1 - eps, x)))
    return log(x / (1 - x))


@sampled("polygamma", "special_polygamma")
def polygamma(x: Tensor, n: int, result: np.dtype) -> Tensor:
    x = ops.cast(x, result)
    return special.polygamma(as_tensor(n), x) if n else special.digamma(x)


@operator("mvlgamma", "special_multigammaln")
def mvlgamma(x: Tensor, p: int) -> Tensor:
    expect(p >= 1, "p has to be greater than or equal to 1")
    (x, _), count = promoted(x, 0.5), int(p)
    terms = lgamma(ops.unsqueeze(x, -1) - as_tensor(np.arange(count) / 2, x.dtype))
    return ops.reduce("Sum", terms, -1) + count * (count - 1) * math.log(math.pi) / 4


@operator("nan_to_num")
def nan_to_num(
    x: Tensor, nan: Number | None, posinf: Number | None, neginf: Number | None
) -> Tensor:
    if x.dtype.kind != "f":
        return x
    most, y = float(np.finfo(x.dtype).max), x
    for found, given, default in (
        (is_nan(x), nan, 0.0),
        (x == math.inf, posinf, most),
        (x == -math.inf, neginf, -most),
    ):
        y = ops.where(found, as_tensor(default if given is None else given, x.dtype), y)
    return y


# Those that give bools


def _comparison(names: str, compare: Callable[[Tensor, Tensor], Tensor]) -> None:
    operator(*names.split())(lambda x, other: compare(*promoted(x, other)))


for _names in "eq", "ne not_equal", "lt less", "le less_equal", "gt greater", "ge greater_equal":
    _comparison(_names, getattr(python, _names[:2]))
for _name in "and", "or", "xor":
    operator(f"logical_{_name}")(
        (lambda op: lambda x, other: ops.bitwise(op, ops.cast(x, BOOL), ops.cast(other, BOOL)))(
            _name.title()
        )
    )
operator("logical_not")(lambda x: ~ops.cast(x, BOOL))
operator("isnan")(lambda x: is_nan(x))
operator("isfinite")(lambda x: is_finite(x))
operator("isinf")(lambda x: ~is_finite(x) & ~is_nan(x))
operator("isposinf")(lambda x: ~is_finite(x) & (x > 0))
operator("isneginf")(lambda x: ~is_finite(x) & (x < 0))
operator("isreal")(lambda x: ops.full_like(x, True, BOOL))
operator("signbit")(lambda x: sign_bit(x))


@operator("isclose")
def isclose(x: Tensor, other: Tensor, rtol: Number, atol: Number, equal_nan: bool) -> Tensor:
    expect_same_dtype(x, other)
    expect((as_tensor(rtol) >= 0) & (atol >= 0), "rtol and atol must not be negative")
    a, b, relative, absolute = promoted(
        x, other, as_tensor(rtol, FLOAT64), as_tensor(atol, FLOAT64)
    )
    error = abs(a - b)
    close = (x == other) | (is_finite(error) & (error <= absolute + abs(relative * b)))
    return close | (is_nan(a) & is_nan(b)) if equal_nan else close


@registry.rule(torch.allclose, *methods("allclose"))
def allclose(
    input: Tensor, other: Tensor, rtol: Number = 1e-5, atol: Number = 1e-8, equal_nan: bool = False
) -> Tensor:
    return ops.reduce("Min", isclose(input, other, rtol, atol, equal_nan)).of_kind(PYTHON)


@registry.rule(torch.equal, *methods("equal"))
def equal(input: Tensor, other: Tensor) -> Tensor | bool:
    if input.ndim != other.ndim:
        return False
    same = as_tensor(True)
    a, b = promoted(input, other)
    for axis, (m, n) in enumerate(zip(input.shape, other.shape, strict=True)):
        same &= as_tensor(m) == n
        a, b = ops.slice_axis(a, axis, None, n), ops.slice_axis(b, axis, None, m)
    return (same & ops.reduce("Min", a == b)).of_kind(PYTHON)


# PyTorch writes the reflected operators that are left out here in Python.
for _symbol, _name in {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}.items():
    python_operator(_symbol, _name, reflected=True)
for _symbol, _name in {
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
    **{each: each for each in "eq ne lt le gt ge".split()},
}.items():
    python_operator(_symbol, _name)
for _symbol, _name in {"neg": "neg", "abs": "abs", "invert": "bitwise_not"}.items():
    registry.rule(*methods(f"__{_symbol}__"))(functools.partial(RULES[_name], False))
