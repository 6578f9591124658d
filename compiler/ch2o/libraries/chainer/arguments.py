"""Checks and conversions of the arguments of Chainer's functions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence

from ch2o.errors import ShapeMismatch
from ch2o.interpreter.registry import Function, Memory
from ch2o.libraries.chainer.history import Kept
from ch2o.libraries.chainer.rules import rule
from ch2o.tensor import (
    PYTHON,
    SCALAR,
    Int,
    Operand,
    Tensor,
    TensorList,
    ops,
)
from ch2o.tensor.core import as_tensor

import numpy as np
from chainer.utils.type_check import InvalidType

Sizes = Sequence[Int] | TensorList
PerAxis = Int | Sizes  # one size for all the axes of space, or one for each


def is_scalar(operand: object) -> bool:
    """Whether it is a Python or NumPy scalar, as opposed to an array of any rank."""
    return operand.kind in (PYTHON, SCALAR) if isinstance(operand, Tensor) else np.isscalar(operand)


def expect_arrays(*xs: Tensor) -> None:
    """Raise as Chainer does unless these are arrays or Variables of one dtype."""
    for x in xs:
        if not isinstance(x, Tensor) or is_scalar(x):
            given = x.python_type if isinstance(x, Tensor) else type(x)
            raise TypeError(f"expected an array or a Variable, not {given.__name__}")
        if x.dtype != xs[0].dtype:
            raise InvalidType("operands of one dtype", f"{xs[0].dtype} and {x.dtype}")


def expect_floats(*xs: Tensor) -> None:
    expect_arrays(*xs)
    if xs[0].dtype.kind != "f":
        raise InvalidType("a float operand", str(xs[0].dtype))


def expect_one_shape(x: Tensor, *others: Tensor) -> None:
    """Report shapes that are known to differ, which ONNX would broadcast."""
    for y in others:
        fixed = [(a, b) for a, b in zip(x.dims, y.dims) if type(a) is type(b) is int]
        if x.ndim != y.ndim or any(a != b for a, b in fixed):
            raise ShapeMismatch(f"{x.value.type} and {y.value.type} must have one shape")


def expect_integers(t: Tensor) -> None:
    expect_arrays(t)
    if t.dtype.kind != "i":
        raise InvalidType("an operand of signed integers", str(t.dtype))


def labels_for(t: Tensor, x: Tensor, class_axis: int | None = 1) -> Tensor:
    """`t`, which fails unless it has the shape of `x` without the axis of the classes."""
    expect_integers(t)
    axes = [axis for axis in range(x.ndim) if axis != class_axis]
    message = f"the labels {t.value.type} do not fit {x.value.type}"
    if t.ndim != len(axes):
        raise ShapeMismatch(message)
    fits = as_tensor(True)
    for own, axis in enumerate(axes):
        fits &= as_tensor(ops.length(t, own)) == ops.length(x, axis)
    wide = ops.cast(t, np.promote_types(t.dtype, np.int32))  # to hold any ignored label
    return ops.checked(wide, fits, ShapeMismatch(message))


def expect_rank(x: Tensor, rank: int) -> None:
    if x.ndim != rank:
        raise ShapeMismatch(f"expected an array of rank {rank}, but got {x.value.type}")


def expect_choice(name: str, value: object, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def float_rule(
    *targets: Hashable,
    operands: int = 1,
    one_shape: bool = False,
    memory: Memory = Memory.FRESH,
    keeps: Kept | None = None,
) -> Callable[[Function], Function]:
    """A `rule` whose first `operands` parameters take floats of one dtype."""

    def define(function: Function) -> Function:
        names = list(inspect.signature(function).parameters)[:operands]

        @functools.wraps(function)
        def checking(*args: Tensor, **keywords: Tensor) -> object:
            given = keywords | dict(zip(names, args))
            if xs := [given[name] for name in names if name in given]:
                expect_floats(*xs)
                if one_shape:
                    expect_one_shape(*xs)
            return function(*args, **keywords)

        rule(*targets, memory=memory, keeps=keeps)(checking)
        return function

    return define


def like(x: Tensor, operand: Operand) -> Tensor:
    """`operand` in the dtype of `x`, which a NumPy scalar would otherwise widen."""
    return as_tensor(operand, x.dtype)


def fits_attribute(x: Tensor, *numbers: Operand) -> bool:
    """Whether ONNX attributes, which are float32 constants, hold these well enough for `x`."""
    return not any(
        isinstance(number, Tensor) or (x.dtype.itemsize > 4 and float(np.float32(number)) != number)
        for number in numbers
    )


def divisor(number: Operand) -> Tensor:
    """A scalar that Python is about to divide by."""
    value = as_tensor(number)
    if value.kind is not PYTHON:
        return value
    return ops.checked(value, value != 0, ZeroDivisionError("division by zero"))


def aligned(w: Tensor, x: Tensor, axis: int = 1) -> Tensor:
    """`w`, ready to broadcast against the axes of `x` that start at `axis`."""
    if axis + w.ndim > x.ndim:
        raise ShapeMismatch(f"{w.value.type} does not fit {x.value.type} from axis {axis}")
    return ops.unsqueeze(w, range(w.ndim, x.ndim - axis)) if w.ndim else w
