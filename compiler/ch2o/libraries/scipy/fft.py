"""`scipy.fft`, and the cosine transforms of `scipy.fftpack`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.graph.ir import FLOAT32, FLOAT64
from ch2o.interpreter.calls import dispatch
from ch2o.interpreter.registry import Memory, pure
from ch2o.interpreter.state.values import UNSET
from ch2o.libraries.numpy.arguments import array, ensure_size, expect_option, integer
from ch2o.libraries.numpy.fourier import define_transforms
from ch2o.libraries.numpy.rules import array_rule
from ch2o.pyvalue import PyValue
from ch2o.tensor import ArrayLike, Axis, Int, Tensor, ops, static
from ch2o.tensor.arrangement import move_axis
from ch2o.tensor.elementary import sqrt

import numpy as np
import scipy.fft
import scipy.fftpack

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@pure
def is_pure(function: object) -> bool:
    return function is scipy.fft.next_fast_len


def _without_hints(
    vm: Interpreter, function: PyValue, args: list[PyValue], keywords: dict[str, PyValue]
) -> PyValue:
    """These options only allow SciPy to be faster."""
    rest = {name: each for name, each in keywords.items() if name not in ("overwrite_x", "workers")}
    return vm.call(function, args, rest) if len(rest) < len(keywords) else UNSET


dispatch.ADAPTERS["uarray"] = _without_hints


def _signal(a: ArrayLike) -> Tensor:
    """In the precision of the result."""
    x = array(a)
    return ops.cast(x, np.promote_types(x.dtype, FLOAT32) if x.dtype.kind in "fc" else FLOAT64)


define_transforms(lambda name: [getattr(scipy.fft, name)], _signal)


def _cosines(size: Int, kind: int, norm: str) -> Tensor:
    """The matrix that a row is multiplied by, for type 2 or 3. Each is the other's transpose."""
    places, count = ops.arange(0, size), array(size, FLOAT64)
    steps = (2 * ops.unsqueeze(places, 1) + 1) * places % (4 * size)
    waves = 2 * ops.unary("Cos", ops.cast(steps, FLOAT64) * (math.pi / 2 / count))
    first = math.sqrt(0.5) if norm == "ortho" else 1.0 if kind == 2 else 0.5
    waves = ops.where(places == 0, waves * first, waves)
    if norm != "backward":
        waves /= sqrt(2 * count) if norm == "ortho" else 2 * count
    return waves if kind == 2 else ops.transpose(waves)


def _dct(
    norms: dict[str | None, str],
    is_inverse: bool,
    x: ArrayLike,
    type: int = 2,
    n: Int | None = None,
    axis: Axis = -1,
    norm: str | None = None,
) -> Tensor:
    """`norms` has the scaling that each name stands for."""
    expect_option("type", type, 2, 3)
    expect_option("norm", norm, *norms)
    signal = move_axis(_signal(x), static(axis), -1)
    size = ops.length(signal, -1) if n is None else integer(n)
    size = ensure_size(size, size > 0, ValueError("a transform needs at least one point"))
    matrix = _cosines(size, 5 - type if is_inverse else type, norms[norm])
    if n is not None:  # the signal is cut short, or padded with zeros
        signal = signal[..., :size]
        matrix = matrix[: ops.length(signal, -1)]
    return move_axis(signal @ ops.cast(matrix, signal.dtype), -1, axis)


def _define(target: Callable[..., object], norms: dict[str | None, str]) -> None:
    transform = functools.partial(_dct, norms, target.__name__ == "idct")
    array_rule(target, memory=Memory.FRESH_ANY_LAYOUT)(transform)


_UNSCALED: dict[str | None, str] = {None: "backward", "ortho": "ortho"}
_define(scipy.fftpack.dct, _UNSCALED)
_define(scipy.fftpack.idct, _UNSCALED)
_define(scipy.fft.dct, _UNSCALED | {"backward": "backward", "forward": "forward"})
_define(
    scipy.fft.idct,
    {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"},
)
