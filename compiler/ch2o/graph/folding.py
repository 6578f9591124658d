"""Evaluation of nodes whose operands are all constants."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence

from ch2o.graph.ir import Type, Value

import numpy as np
from numpy.typing import ArrayLike

_Evaluator = Callable[..., ArrayLike]
_MOST_GROWTH = 4096  # elements; a larger result is cheaper to compute than to store


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


def _slice(x: np.ndarray, *operands: np.ndarray) -> np.ndarray:
    starts, ends = operands[:2]
    axes = operands[2] if len(operands) > 2 else range(len(starts))
    steps = operands[3] if len(operands) > 3 else [1] * len(starts)
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        index[axis] = slice(max(int(start), -x.shape[axis]), int(end), int(step))
    return x[tuple(index)]


def _reduction(function: _Evaluator) -> _Evaluator:
    return lambda x, axes, keepdims: function(x, axis=tuple(axes), keepdims=bool(keepdims))


_EVALUATORS: dict[str, _Evaluator] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Cast": lambda x, to: x.astype(to),
    "Ceil": np.ceil,
    "Concat": lambda *xs, axis: np.concatenate(xs, axis),
    "Div": _divide,
    "Equal": np.equal,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Floor": np.floor,
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Max": lambda *xs: functools.reduce(np.maximum, xs),
    "Min": lambda *xs: functools.reduce(np.minimum, xs),
    "Mod": lambda a, b, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Range": np.arange,
    "ReduceL1": _reduction(lambda x, **options: np.sum(np.abs(x), **options)),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "Reshape": lambda x, shape, allowzero=0: x.reshape(shape),
    "Slice": _slice,
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes: np.squeeze(x, tuple(axes)),
    "StopGradient": np.asarray,
    "Sub": np.subtract,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Where": np.where,
    "Xor": np.logical_xor,
}


def fold(
    op: str, inputs: Sequence[Value | None], result: Type, attributes: Mapping[str, object]
) -> np.ndarray | None:
    """The node's result, or None if it has to be computed at run time."""
    if op not in _EVALUATORS:
        return None
    arrays = [value.const for value in inputs if value is not None and value.const is not None]
    if len(arrays) < len(inputs):
        return None
    if op in ("Expand", "Range") and not all(isinstance(dim, int) for dim in result.shape):
        return None  # it may be vast
    size = math.prod(dim for dim in result.shape if isinstance(dim, int))
    if size > sum(array.size for array in arrays) + _MOST_GROWTH:
        return None
    try:
        with np.errstate(all="ignore"):
            return np.asarray(_EVALUATORS[op](*arrays, **attributes), result.dtype)
    except (ArithmeticError, IndexError, ValueError):
        return None  # the node fails at run time, if it is reached
    except TypeError:
        return None  # a user's rule gave it an attribute or operand that ours never do
