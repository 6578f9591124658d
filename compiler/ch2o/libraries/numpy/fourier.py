"""`np.fft`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT32, FLOAT64
from ch2o.interpreter.registry import Memory, takes_complex
from ch2o.libraries.numpy.arguments import VALUE_BASED, array, ensure, integer, natural
from ch2o.libraries.numpy.rules import array_rule
from ch2o.tensor import ArrayLike, Axes, Axis, Int, Operand, Tensor, fourier, ops, static
from ch2o.tensor.core import as_tensor

import numpy as np


def _signal(a: ArrayLike) -> Tensor:
    """In the precision of the result. NumPy 1 has only one."""
    x = array(a)
    if x.dtype == np.float16:
        raise Unsupported("an FFT of float16", "Convert it with `astype(np.float32)`.")
    is_single = x.dtype in (FLOAT32, np.complex64) and not VALUE_BASED
    return x if is_single else ops.cast(x, np.promote_types(x.dtype, FLOAT64))


def define_transforms(
    targets: Callable[[str], Sequence[Callable[..., object]]], signal: Callable[[ArrayLike], Tensor]
) -> None:
    """Define the functions that `targets` gives for each of NumPy's names."""

    def define(name: str, kind: fourier.Kind, inverse: bool) -> None:
        def along(
            a: ArrayLike, n: Int | None = None, axis: Axis = -1, norm: str | None = None
        ) -> Tensor:
            size = None if n is None else integer(n)
            return fourier.transform(signal(a), [size], [static(axis)], kind, inverse, norm)

        def over(
            a: ArrayLike, s: Sequence[Int] | None = None, axes: Axes = None, norm: str | None = None
        ) -> Tensor:
            x = signal(a)
            places = ops.normalize_axes(range(-len(s), 0) if axes is None and s else axes, x.ndim)
            sizes = [None] * len(places) if s is None else [integer(each) for each in s]
            if not places or any(each is not None and ops.dim_of(each) == -1 for each in sizes):
                raise Unsupported("an FFT over no axes, or of size -1", "Name the axes and sizes.")
            return fourier.transform(x, sizes, places, kind, inverse, norm)

        def over_two(
            a: ArrayLike,
            s: Sequence[Int] | None = None,
            axes: Axes = (-2, -1),
            norm: str | None = None,
        ) -> Tensor:
            return over(a, s, axes, norm)

        for suffix, function in ("", along), ("n", over), ("2", over_two):
            array_rule(*targets(name + suffix), memory=Memory.FRESH_ANY_LAYOUT)(function)
            takes_complex(*targets(name + suffix))

    for name, (kind, inverse) in fourier.TRANSFORMS.items():
        define(name, kind, inverse)


define_transforms(lambda name: [vars(np.fft)[name]] if name in vars(np.fft) else [], _signal)


def _frequencies(onesided: bool) -> Callable[..., Tensor]:
    def frequencies(n: Int, d: Operand = 1.0) -> Tensor:
        size = integer(n) if onesided else natural(n, "the length")
        spacing = as_tensor(d, FLOAT64)
        spacing = ensure(spacing, spacing * size != 0, ZeroDivisionError("division by zero"))
        return fourier.frequencies(size, spacing, onesided)

    return frequencies


array_rule(np.fft.fftfreq)(_frequencies(onesided=False))
array_rule(np.fft.rfftfreq)(_frequencies(onesided=True))
