"""Complex tensors, `torch.fft` and the short-time transform."""

from __future__ import annotations

from ch2o.errors import Unsupported
from ch2o.graph.ir import FLOAT32, FLOAT64
from ch2o.interpreter.registry import Memory, attribute, takes_complex
from ch2o.libraries.torch.rules import methods, operator, rule, targets
from ch2o.libraries.torch.values import (
    Number,
    default_float,
    expect,
    expect_floats,
    expect_rank,
    expect_shape,
)
from ch2o.tensor import Int, Tensor, complexes, fourier, ops
from ch2o.tensor.arrangement import swap_axes
from ch2o.tensor.core import as_tensor
from ch2o.tensor.fourier import Kind
from ch2o.tensor.windows import pad_axis, simplest

import numpy as np
import torch

_ANY_LAYOUT = Memory.FRESH_ANY_LAYOUT
_SHARED = Memory.MAYBE_SHARED_ANY_LAYOUT

# A name joins this list with a test: a rule that assumes real numbers may be silently wrong.
OPERATORS = """
    abs add angle bmm cat chunk clone conj conj_physical contiguous cos cumsum detach div einsum eq
    exp expand fft_fftshift fft_ifftshift flatten flip imag index_select istft log matmul mean mm
    movedim mul narrow ne neg ones ones_like permute pow real reciprocal repeat reshape resolve_conj
    roll select sin split sqrt square squeeze stack stft sub sum t to transpose type_as unbind
    unsqueeze view view_as_complex view_as_real where zeros zeros_like new_zeros complex polar
    full
""".split()
_ARITHMETIC = "add sub mul truediv pow matmul".split()
_METHODS = """
    __abs__ __neg__ __eq__ __ne__ __getitem__ __setitem__ __len__ __iter__ size dim numel cpu numpy
    is_complex is_floating_point cfloat cdouble
""".split()
_ATTRIBUTES = "shape ndim dtype device real imag T mT is_cuda is_sparse".split()

takes_complex(
    *(target for name in OPERATORS for target in (*targets(name), *targets(f"{name}_"))),
    *methods(*(f"__{form}{name}__" for name in _ARITHMETIC for form in ("", "r", "i"))),
    *methods(*OPERATORS, *_METHODS),
    *(attribute(torch.Tensor, name) for name in _ATTRIBUTES),
    *(torch.is_complex, torch.is_floating_point, torch.from_numpy),
)


def _expect_complex(x: Tensor) -> None:
    expect(complexes.is_complex(x), "expected a complex tensor")


def _expect_parts(*parts: Tensor) -> None:
    expect_floats(*parts)
    if parts[0].dtype not in (FLOAT32, FLOAT64):
        raise Unsupported("complex numbers of float16", "Convert the parts with `.float()`.")


@rule(attribute(torch.Tensor, "imag"), memory=_SHARED)
@operator("imag", memory=_SHARED)
def imag(x: Tensor) -> Tensor:
    _expect_complex(x)
    return complexes.imag(x)


@operator("complex")
def of_parts(real: Tensor, imag: Tensor) -> Tensor:
    _expect_parts(real, imag)
    return complexes.of_parts(real, imag)


@operator("polar")
def polar(size: Tensor, angle: Tensor) -> Tensor:
    _expect_parts(size, angle)
    return complexes.polar(size, angle)


@operator("view_as_real", memory=_SHARED)
def view_as_real(x: Tensor) -> Tensor:
    _expect_complex(x)
    return ops.stack([complexes.real(x), complexes.imag(x)], -1)


@operator("view_as_complex", memory=_SHARED)
def view_as_complex(x: Tensor) -> Tensor:
    _expect_parts(x)
    expect(ops.length(x, -1) == 2, "the last dimension must have size 2")
    return complexes.of_parts(ops.take(x, 0, -1), ops.take(x, 1, -1))


def _signal(x: Tensor) -> Tensor:
    expect(x.dtype != np.float16, "an FFT does not take float16")
    expect(x.size > 0, "an FFT does not take an empty tensor")
    return x if x.dtype.kind in "fc" else ops.cast(x, default_float())


def _define(name: str, kind: Kind, inverse: bool) -> None:
    @operator(f"fft_{name}", memory=_ANY_LAYOUT)
    def along(x: Tensor, n: Int | None, dim: int, norm: str | None) -> Tensor:
        return fourier.transform(_signal(x), [n], [dim], kind, inverse, norm)

    @operator(f"fft_{name}n", f"fft_{name}2", memory=_ANY_LAYOUT)
    def over(x: Tensor, s: list[Int] | None, dim: list[int] | None, norm: str | None) -> Tensor:
        axes = ops.normalize_axes(range(-len(s), 0) if dim is None and s else dim, x.ndim)
        if not axes:
            raise Unsupported("an FFT over no dimensions", "Leave the call out.")
        sizes: list[Int | None] = [None] * len(axes)
        if s is not None:
            sizes = [None if ops.dim_of(size) == -1 else size for size in s]
        return fourier.transform(_signal(x), sizes, axes, kind, inverse, norm)

    takes_complex(*(each for end in ("", "n", "2") for each in targets(f"fft_{name}{end}")))


for _name, (_kind, _inverse) in fourier.TRANSFORMS.items():
    _define(_name, _kind, _inverse)


def _frequencies(name: str, onesided: bool) -> None:
    @operator(name)
    def frequencies(n: Int, d: Number, dtype: np.dtype | None) -> Tensor:
        dtype = default_float() if dtype is None else dtype
        expect(dtype.kind == "f", "frequencies need a floating point dtype")
        expect(n >= 0, "the length must not be negative")
        return ops.cast(fourier.frequencies(n, d, onesided), dtype)


_frequencies("fft_fftfreq", onesided=False)
_frequencies("fft_rfftfreq", onesided=True)


def _framing(
    size: Int, hop: Int | None, length: Int | None, window: Tensor | None, dtype: np.dtype
) -> tuple[Int, Tensor]:
    """The hop, and the window in the middle of a frame."""
    hop, length = size // 4 if hop is None else hop, size if length is None else length
    expect(as_tensor(hop > 0) & (length > 0) & (length <= size), "bad hop_length or win_length")
    window = ops.full([length], 1, dtype) if window is None else window
    expect_shape(window, [length])
    before = (size - length) // 2
    return hop, ops.reshape(pad_axis(window, 0, (before, size - length - before)), [size])


def _places(count: Int, hop: Int, size: Int) -> Tensor:
    return ops.unsqueeze(ops.arange(0, count) * hop, 1) + ops.arange(0, size)


@operator("stft", memory=_ANY_LAYOUT)
def stft(
    x: Tensor,
    n_fft: Int,
    hop_length: Int | None,
    win_length: Int | None,
    window: Tensor | None,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
) -> Tensor:
    """`torch.stft` has already padded the signal, in Python."""
    expect_rank(x, 1, 2)
    expect(x.dtype.kind in "fc", "expected a floating point or complex tensor")
    hop, window = _framing(n_fft, hop_length, win_length, window, x.dtype)
    length = ops.length(x, -1)
    expect(length >= n_fft, "the signal is shorter than n_fft")
    places = _places(simplest((length - n_fft) // hop + 1), hop, n_fft)
    if window.dtype != x.dtype and not (window.dtype.kind == "f" and complexes.is_complex(x)):
        raise Unsupported("a window of another dtype", "Give it the dtype of the signal.")
    frames = ops.take(_signal(x), places, -1) * window
    is_complex = complexes.is_complex(frames)
    expect(return_complex is not None or is_complex, "stft requires return_complex")
    expect(not (onesided and is_complex), "a complex signal has no one-sided transform")
    kind = Kind.COMPLEX if is_complex or onesided is False else Kind.FROM_REAL
    y = fourier.transform(frames, [n_fft], [-1], kind, False, "ortho" if normalized else None)
    y = swap_axes(y, -1, -2)
    return view_as_real(y) if return_complex is False else y


@operator("istft", memory=_ANY_LAYOUT)
def istft(
    x: Tensor,
    n_fft: Int,
    hop_length: Int | None,
    win_length: Int | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: Int | None,
) -> Tensor:
    _expect_complex(x)
    expect_rank(x, 2, 3)
    dtype = complexes.part_dtype(x.dtype)
    hop, window = _framing(n_fft, hop_length, win_length, window, dtype)
    if window.dtype != dtype:
        raise Unsupported("a window of another dtype", "Give it the dtype of the signal.")
    expect(hop <= (n_fft if win_length is None else win_length), "the hop exceeds the window")
    *batch, bins, count = x.shape
    fits = as_tensor(bins == n_fft // 2 + 1) & (onesided is not False)
    expect(fits | (as_tensor(bins == n_fft) & (not onesided)), "wrong number of frequencies")
    norm = "ortho" if normalized else None
    frames = fourier.transform(
        swap_axes(_signal(x), -1, -2), [n_fft], [-1], Kind.TO_REAL, True, norm
    )
    total, places = n_fft + hop * (count - 1), ops.reshape(_places(count, hop, n_fft), [-1])
    start = n_fft // 2 if center else 0

    def overlapped(parts: Tensor, *lead: Int) -> Tensor:
        terms = ops.reshape(ops.broadcast_to(parts, [count, 1]), [*lead, count * n_fft])
        zeros = ops.full([*lead, total], 0, dtype)
        sums = ops.scatter_elements(zeros, ops.broadcast_to(places, terms.shape), terms, -1, "add")
        return ops.slice_axis(sums, -1, start, total - start if length is None else start + length)

    envelope = overlapped(window * window)
    expect(as_tensor(envelope.size > 0) & (length is None or length > 0), "the signal is empty")
    expect(~(ops.reduce("Min", envelope) < 1e-11), "the windows' overlap must not be zero")
    y = overlapped(frames * window, *batch) / envelope
    return y if length is None else pad_axis(y, y.ndim - 1, (0, length - ops.length(y, -1)))
