"""Complex tensors, `torch.fft` and the short-time transform."""

import inspect

from ch2o.libraries.torch.fourier import OPERATORS

import pytest
import torch

from support import assert_matches, refusal


def arithmetic(z, w):
    y = z.clone()
    y[0] *= 1j
    y += w
    return (
        *(y, z + w, z - 2, 1j * z, z / w, 2 / z, -z, z**2, z.pow(w), z.abs(), abs(z), z.angle()),
        *(z.add(w, alpha=2), z.sub(w), z.mul(w), z.div(w), z.neg(), z.eq(w), z.ne(w), z == w),
        *(z.exp(), z.log(), z.sqrt(), z.sin(), z.cos(), z.square(), z.reciprocal(), z.conj()),
        *(z.conj_physical().resolve_conj(), torch.real(z), z.imag, torch.polar(z.real, w.imag)),
        *(z @ w.T, z.matmul(w.mT), z.mm(w.t()), z[None].bmm(w.T[None]), z.sum(0), z.mean()),
        *(z.cumsum(1), torch.einsum("ij,kj->ik", z, w), torch.exp(1j * z.real)),
    )


def movement(z, w):
    return (
        *(torch.cat([z, w]), torch.stack([z, w]), z.chunk(3, 1)[1], z.split(1, 1)[2], z.flip(0)),
        *(z.T.contiguous().detach(), z[:1].expand(2, 3), z.flatten(), z.movedim(0, 1), z.view(-1)),
        *(torch.fft.fftshift(z), torch.fft.ifftshift(z), z.index_select(1, torch.tensor([2]))),
        *(z.narrow(1, 1, 2), z.permute(1, 0), z.repeat(2, 1), z.reshape(-1), z.roll(1, 0)),
        *(z.select(1, 0), z.unsqueeze(0).squeeze(0), z.transpose(0, 1), z.unbind(1)[0]),
        *(z.to(torch.cdouble), z.real.cfloat(), z.real.type_as(w), torch.where(z.real > 0, z, w)),
        *(torch.zeros(len(z), dtype=z.dtype), torch.ones(len(z), dtype=z.dtype), z.new_zeros(2)),
        *(torch.full((len(z),), 2j, dtype=z.dtype), torch.full((len(z),), 2j)),
        *(torch.zeros_like(z), torch.ones_like(z), torch.view_as_complex(torch.view_as_real(z))),
    )


def transforms(z, w):
    fft, x = torch.fft, z.real
    return (
        *(fft.fft(z), fft.ifft(z, 5, 0), fft.rfft(x, norm="ortho"), fft.ihfft(x), fft.fft2(x)),
        *(fft.ifftn(z, (2, 4)), fft.rfftn(x), fft.irfft2(z), fft.hfft2(z), fft.ihfftn(x)),
        *(fft.fftfreq(len(x), 0.5), fft.rfftfreq(len(x))),
    )


def short_time(z, w):
    wave, window = torch.cat([z.real, w.imag]).flatten(), torch.hann_window(6)
    spectrum = torch.stft(wave, 8, 2, 6, window, return_complex=True)
    return (
        spectrum,
        torch.stft(z.flatten()[None], 4, window=window[1:5], center=False, normalized=True),
        torch.istft(spectrum, 8, 2, 6, window),
        torch.istft(spectrum[None] * 1j, 8, 2, 6, window, normalized=True, length=len(wave) - 3),
    )


PROGRAMS = [arithmetic, movement, transforms, short_time]


@pytest.mark.parametrize("program", PROGRAMS)
def test_complex_programs(program):
    def model(x):
        results = program(torch.complex(x[0], x[1]), x[2] + 1j * x[3])
        return [(y.real, y.imag.clone()) if y.is_complex() else y for y in results]

    torch.manual_seed(0)
    assert_matches(model, (torch.randn(4, 3, 3),), (torch.randn(4, 6, 3),))


def test_each_operator_that_takes_complex_numbers_is_tried():
    source = "".join(map(inspect.getsource, [test_complex_programs, *PROGRAMS]))
    assert [name for name in OPERATORS if f".{name.removeprefix('fft_')}" not in source] == []


class SpectralLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(2, 2, 3, dtype=torch.cfloat))
        self.register_buffer("turns", torch.polar(torch.ones(3), torch.arange(3.0)))

    def forward(self, x):
        spectrum = torch.fft.rfft(x)
        kept = torch.zeros(spectrum.shape, dtype=torch.cfloat)
        kept[..., :3] = torch.einsum("bix,iox->box", spectrum[..., :3] * self.turns, self.weight)
        return torch.fft.irfft(kept, n=x.size(-1))


def test_complex_parameters_and_buffers():
    assert_matches(SpectralLayer().eval(), (torch.randn(1, 2, 8),), (torch.randn(3, 2, 11),))


@pytest.mark.parametrize("function", [lambda z: z.std(), lambda z: z.mH.abs(), lambda z: z.float()])
def test_what_assumes_real_numbers_is_refused(function):
    assert "complex" in refusal(lambda x: function(x * 1j), [torch.ones(2, 2)])
