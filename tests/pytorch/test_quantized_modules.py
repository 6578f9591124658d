"""Random stacks of wide PyTorch layers, under loops and branches, with `quantize="int8"`."""

import os

import ch2o
from ch2o.backend.saving import weight_bytes

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from support import assert_matches, op_types

WIDTH = 384
PROGRAMS = int(os.environ.get("CH2O_RANDOM_QUANTIZED", 4))


class Step(nn.Module):
    def __init__(self, layer, function):
        super().__init__()
        self.layer, self.function = layer, function

    def forward(self, x):
        return self.function(self.layer, x)


def linear():
    return nn.Linear(WIDTH, WIDTH)


def scaled(layer, x):
    return torch.addmm(x[0], x[0], layer.weight, beta=0.5, alpha=2)[None]


# Each takes and gives [batch, time, WIDTH].
LAYERS = [
    (linear, lambda layer, x: layer(x).relu()),
    (linear, lambda layer, x: layer(x) @ layer.weight),
    (linear, lambda layer, x: (layer.weight @ x.mT).mT),
    (linear, lambda layer, x: torch.einsum("btk,nk->btn", x, layer.weight)),
    (linear, lambda layer, x: x + layer.weight[: x.shape[1]] + layer(x[0, 0])),
    (linear, scaled),
    (lambda: nn.LSTM(WIDTH, WIDTH, batch_first=True), lambda layer, x: layer(x)[0]),
    (lambda: nn.GRU(WIDTH, WIDTH // 2, bidirectional=True), lambda layer, x: layer(x)[0]),
    (lambda: nn.LSTMCell(WIDTH, WIDTH), lambda layer, x: layer(x[0])[0][None]),
    (lambda: nn.Conv1d(WIDTH, WIDTH, 3, padding=1), lambda layer, x: layer(x.mT).mT),
    (lambda: nn.Conv1d(WIDTH, WIDTH, 1, groups=4), lambda layer, x: layer(x.mT).mT),
    (lambda: nn.MultiheadAttention(WIDTH, 6), lambda layer, x: layer(x, x * 2, x)[0]),
    (lambda: nn.Embedding(20, WIDTH), lambda layer, x: x + layer(torch.arange(x.shape[1]))),
]


class Stack(nn.Module):
    def __init__(self, rng):
        super().__init__()
        chosen = [LAYERS[i] for i in rng.integers(len(LAYERS), size=3)]
        self.steps = nn.ModuleList(Step(make(), function) for make, function in chosen)
        self.places = rng.integers(4, size=3).tolist()

    def forward(self, x, trips):
        for step, place in zip(self.steps, self.places):
            if place < 2 or trips > 1:
                for _ in range(trips if place % 2 else 1):
                    x = nn.functional.layer_norm(x + step(x), [WIDTH])
        return x


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_stacks(seed):
    torch.manual_seed(seed)
    model = Stack(np.random.default_rng(seed)).eval()
    sizes = [(2, 3, 2), (1, 1, 0), (3, 5, 1), (1, 4, 3)]
    if not any(isinstance(each, nn.RNNBase) for each in model.modules()):  # they need a row
        sizes.append((0, 2, 2))
    calls = [[torch.randn(batch, time, WIDTH), trips] for batch, time, trips in sizes]
    target = "portable" if seed % 4 == 3 else "default"
    graph = assert_matches(model, *calls, tolerance=0.03, quantize="int8", target=target)
    assert weight_bytes(graph) < 0.6 * sum(each.nbytes for each in model.parameters())


def test_weights_keep_their_keys():
    model = nn.Sequential(nn.Embedding(400, WIDTH), linear(), nn.LSTM(WIDTH, WIDTH)).eval()
    graph = ch2o.compile_model(model, [torch.tensor([1, 2])], quantize="int8")
    names = {x.name for x in graph.graph.initializer if x.data_type == onnx.TensorProto.INT8}
    assert names == {"0.weight", "1.weight", "2.W_l0", "2.R_l0"}
    assert op_types(graph)["MatMulInteger"] == 3
