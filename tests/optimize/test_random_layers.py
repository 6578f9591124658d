"""Random spellings of a transformer's layers, and of code that is nearly one, against PyTorch.

In a template, `<a|b|c>` is any of the three, and `<a|b!c|d>` is seldom `c` or `d`, which make it
something else. Set CH2O_RANDOM_LAYERS to run more seeds.
"""

import os
import random
import re
import runpy

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from support import assert_matches

PREAMBLE = """\
import math
import torch
import torch.nn.functional as F

g, b = torch.linspace(-1, 2, 4), torch.linspace(3, 1, 4)
angles = torch.arange(40.0).view(20, 2)
doubled, uneven = torch.cat([angles, angles], -1), torch.cat([angles, -angles], -1)

def program(x, y, m, n):
    x, y = x * g.abs().sqrt().add(0.5), y - b / 4
"""
PLACES = ["", "", "for _ in range(n):", "if n:"]
LAYERS = [
    """
    x = <x|x + y[:, :, :1]|x + x|x.double().float()>
    mean = <x.mean(-1, True)|x.sum(-1, True) / 4|x.mean(3)[..., None]
        !x.mean(2, True)|x.sum(3, True)>
    d = <x - mean|x - mean.expand_as(x)|x!mean - x|x - x.mean()|y[:, :, :1] - mean>
    v = (<d * d|d**2|d.square()
        !d**4|d * x|x * x>)<.mean(-1, True)|.sum(3, True) * 0.25!.mean(1, True)>
    v = <v + 1e-2|0.5 + v|v.expand_as(d) + 0.1!v + g.abs()|v * 2 + 1|v + v + 1>
    r = <v.rsqrt()|1 / v.sqrt()|v**-0.5!v.sqrt()|1 / v|v.rsqrt() * 2|v.rsqrt() * v.rsqrt()>
    x = <d * r|r * d|d / v.sqrt()|g * d * r|(d * g) / v.sqrt()!v.sqrt() * d|d * d * r|g * b * d * r>
    x = <x|x * g|(1 + g) * x|x * g[None, None]|x * g + b|b + x|(x + b) * g!x * g[:1]|x * x|x / b>
    x = <x|x + b|x * b|F.layer_norm(x + y[:, :, :1], (4,), eps=0.1) * g|F.rms_norm(x, (4,), g, 0.1)>
    """,
    """
    u = <x / math.sqrt(2)|x * 0.70710678!x / 1.41|x|-x / math.sqrt(2)|x / math.sqrt(2) + 1>
    w = <0.7978845608 * (x + 0.044715 * x**3)|x * 0.7978846 * (x * x * 0.044715 + 1)!x * 0.8|u>
    gate = <1 + u.erf()|u.erf() + 1|1 + w.tanh()|w.tanh() + 1!1 - u.erf()|2 + w.tanh()|1 + w.erf()>
    x = <0.5 * x * gate|x * (gate / 2)|gate * x * 0.5!x * gate|0.5 * u * gate|x * gate * gate / 2>
    """,
    """
    t = <doubled[: x.shape[2]]|doubled[None, None, n : n + 1]|doubled[torch.arange(x.shape[2])]
        !uneven[1]>
    t = <t|t|torch.cat([y[:, :1, :, :2]] * 2, -1)
        !torch.cat([y[..., :2]] * 2, -1)|y[:, :1]|t[..., :1]>
    p, q = <x.chunk(2, -1)|(x[..., :2], x[..., 2:])|(x[..., :-2], x[..., -2:])
        !(x[..., ::2], x[..., 1::2])>
    turned = torch.cat(<[-q, p]
        ![q, -p]|[-p, q]|[-q, q]|[-x[..., 1:3], p]|[-q, x.flip(3)[..., :2]]>, -1)
    x = <x * t.cos() + turned * t.sin()|t.sin() * turned + t.cos() * x
        !-x * t.cos() + turned * t.sin()>
    """,
    """
    k, v = <y, y * 2|y * 2, y|y[:, :1], y[:, :1]!y, y[:, :1]|y[:1], y|y, y[:, :, :3]>
    <pass|pass|if n < k.shape[2]: k, v = k[:, :, :n], v[:, :, :n]|if n == 1: k = k * 2>
    hidden = m[..., : k.shape[2]]
    s = <x @ k.mT|x / 2 @ k.mT>
    s = <s|s * 0.3|s / math.sqrt(x.shape[2] + 1)|s / 2 * n
        !s * -1|s * s|s * hidden.sigmoid()|2 / s.exp()>
    s = <s|s + hidden|hidden[0, 0] + s|s + hidden[..., :1, :]
        !s + hidden[..., :1]|s - hidden.sigmoid()>
    x = <s.softmax(-1) @ v|(s.flatten(0, 1).softmax(2) @ v.flatten(0, 1)).view_as(x)
        !s.softmax(2) @ v>
    """,
    """
    k = <y|y[:, :1]>
    q = <x|x.repeat(1, 3, 1, 1)>
    mask = <None|m|m.isfinite()|m[0, 0]|m[..., :1, :].isfinite()>
    mask = mask if mask is None else mask[..., : k.shape[2]]
    causal = mask is None and <True|False|n == 1>
    x = F.scaled_dot_product_attention(q, k, k * 2, mask, 0.0, causal, enable_gqa=True)[:, :2]
    """,
    """
    q, k = x.flatten(0, 1), y.flatten(0, 1)
    s = torch.bmm(q, k.mT) <* 0.5|+ m[0]|+ m[0, 0]|/ 2 + m.expand(-1, 2, -1, -1).flatten(0, 1)>
    x = torch.bmm(s.softmax(-1), k).view(x.shape)
    """,
]


def source(generator):
    def choose(match):
        usual, _, other = match[1].partition("!")
        return generator.choice((other if other and generator.random() < 0.1 else usual).split("|"))

    place, layer = generator.choice(PLACES), generator.choice(LAYERS)
    layer = re.sub(r"\n +(?=[!|])", "", layer)
    lines = re.sub(r"<(?! )(.*?)>", choose, layer).strip("\n ").split("\n    ")
    body = [place, *("    " + line for line in lines)] if place else lines
    return PREAMBLE + "".join(f"    {line}\n" for line in [*body, "return x"])


def calls(seed):
    generator = torch.Generator().manual_seed(seed)

    def arguments(batch, rows, seen, n, special=None):
        shapes = (batch, 2, rows, 4), (batch, 2, seen, 4), (batch, 1, rows, seen)
        arrays = [torch.randn(shape, generator=generator) for shape in shapes]
        if special is not None:
            position, index, value = special
            arrays[position][index] = value
        return *arrays, n

    row, lowest = (0, 0, 1), torch.finfo().min
    specials = [(2, row, -torch.inf), (2, row, lowest), (2, (*row, 0), -torch.inf)]
    specials += [(position, (*row, 1), torch.nan) for position in range(3)]
    sizes = [(2, 3, 3, 2), (1, 1, 4, 1), (3, 4, 2, 9), (2, 2, 2, 0)]
    sizes += [(0, 2, 2, 1), (1, 0, 2, 1), (1, 2, 0, 1)]
    return [arguments(*each) for each in sizes] + [arguments(2, 3, 3, 1, x) for x in specials]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CH2O_RANDOM_LAYERS", 40))))
def test_a_random_layer_matches_pytorch(seed, tmp_path):
    generator, path = random.Random(seed), tmp_path / "program.py"
    while True:
        path.write_text(source(generator))
        program, inputs = runpy.run_path(str(path))["program"], calls(seed)
        try:
            program(*inputs[0])
            break
        except RuntimeError:
            continue
    print(path.read_text())
    opset, target = (
        generator.choice([18, 20, 23, 23, 24]),
        generator.choice([None] * 4 + ["portable"]),
    )
    options = {"target": target} if target else {}
    axes = {"x": [0, 2], "y": [0, 2], "m": [0, 2, 3]}
    with sdpa_kernel(SDPBackend.MATH):  # the fast kernel gives 0 for NaN, if the keys are few
        assert_matches(program, *inputs, tolerance=1e-3, opset=opset, dynamic_axes=axes, **options)
