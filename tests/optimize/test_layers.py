"""The layers of a transformer are found in any spelling, and onnxruntime then fuses them."""

import collections
import math

import ch2o
from ch2o.backend.saving import graphs

import chainer.functions as C
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F

from support import assert_matches, floats, op_types

GAMMA, BETA = np.linspace(0.5, 2, 8, dtype="f4"), np.linspace(-1, 1, 8, dtype="f4")
WEIGHTS = np.cos(np.arange(64, dtype="f4") ** 2).reshape(8, 8)
TORCH_GAMMA, TORCH_WEIGHTS = torch.tensor(GAMMA), torch.tensor(WEIGHTS)


def kernels(proto, folder):
    """The operators that onnxruntime runs in the end."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "fused.onnx")
    onnxruntime.InferenceSession(proto.SerializeToString(), options)
    fused = onnx.load(options.optimized_model_filepath).graph
    return collections.Counter(node.op_type for graph in graphs(fused) for node in graph.node)


def in_chainer(x):
    x = C.linear(x, WEIGHTS, n_batch_axes=2)
    mean = C.broadcast_to(C.mean(x, axis=2, keepdims=True), x.shape)
    variance = C.broadcast_to(C.mean(C.square(x - mean), axis=2, keepdims=True), x.shape)
    y = C.bias(C.scale((x - mean) * C.rsqrt(variance + 1e-6), GAMMA, axis=2), BETA, axis=2)
    y = 0.5 * y * (1 + C.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3)))
    y = y / C.sqrt(C.mean(y * y, axis=2, keepdims=True) + 1e-6)
    return C.batch_matmul(C.softmax(C.batch_matmul(y, y, transb=True) / 8**0.5, axis=2), y)


def in_numpy(x):
    x = x @ WEIGHTS
    y = GAMMA * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + BETA
    y = y * (np.tanh(0.79788456 * y * (1 + 0.044715 * y * y)) + 1) / 2
    return y / np.sqrt(np.mean(y**2, -1)[..., None] + 1e-5) * GAMMA


def in_a_torch_loop(x):
    x = x @ TORCH_WEIGHTS
    for _ in range(len(x)):
        x = F.layer_norm(x + F.gelu(x, approximate="tanh"), (8,)) * TORCH_GAMMA
        x = TORCH_GAMMA * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
    return x


@pytest.mark.parametrize("function", [in_chainer, in_numpy, in_a_torch_loop])
def test_onnxruntime_fuses_the_layers(function, tmp_path):
    convert = torch.tensor if function is in_a_torch_loop else np.asarray
    calls = [[convert(floats(*shape, 8))] for shape in [(2, 3), (1, 5), (0, 2)]]
    found = kernels(assert_matches(function, *calls), tmp_path)
    assert found["LayerNormalization"] == found["SimplifiedLayerNormalization"] == 1
    assert found["FastGelu"] == 1
    assert not found["Sqrt"] + found["Tanh"] + found["SkipLayerNormalization"]

    newer = op_types(assert_matches(function, *calls, opset=23))
    assert newer["RMSNormalization"] == newer["Gelu"] == 1
    assert newer["Attention"] == (function is in_chainer)


@pytest.mark.parametrize("axis", [1, -1])
def test_what_only_looks_like_a_layer_norm_is_not_fused_as_one(axis):
    def negated(x):
        x = x @ TORCH_WEIGHTS
        d = x.mean(axis, keepdim=True) - x
        return (F.rms_norm(d, (8,), TORCH_GAMMA, 1e-5) + TORCH_GAMMA).tanh()

    assert_matches(negated, [torch.tensor(floats(2, 3, 8))], [torch.tensor(floats(1, 4, 8))])


def test_a_language_model_gets_the_newer_operators():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 8, "vocab_size": 9, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    model = transformers.LlamaModel(config).eval()

    def states(ids):
        return model(ids, attention_mask=ids > 0, use_cache=False)[0]

    calls = [[torch.tensor(ids)] for ids in ([[3, 4, 5]], [[0, 0, 2], [1, 2, 3]], [[7], [0]])]
    found = op_types(assert_matches(states, *calls, opset=23))
    assert (found["RMSNormalization"], found["RotaryEmbedding"]) == (3, 2)
    assert found["Attention"] >= 2  # with a mask, and without


def regrouped(x):
    x = x @ TORCH_WEIGHTS
    one_token = x[:, 0].view(-1, 1, 2, 4).transpose(1, 2)
    by_rows, by_halves = (x.view(-1, width).softmax(1).view(x.shape) for width in (8, 4))
    return one_token.exp().transpose(1, 2).flatten(1), by_rows, by_halves


def test_only_the_reshapes_that_matter_are_kept():
    calls = [[torch.tensor(floats(*shape, 8))] for shape in [(2, 3), (1, 1), (3, 0)]]
    found = op_types(assert_matches(regrouped, *calls))
    assert (found["Transpose"], found["Reshape"]) == (0, 4)


def cropped_on_some_runs(q, k, v, n):
    if n < k.shape[1]:
        k, v = k[:, :n], v[:, :n]
    return (q @ k.mT).softmax(-1) @ v, k.shape[1]


def test_a_branch_does_not_copy_the_keys_that_it_passes_along():
    q, k, v = (torch.tensor(floats(2, rows, 4)) for rows in (1, 5, 5))
    calls = [(q, k, v, n) for n in (2, 9, 0, -1)] + [(q, k, v[:, :3], 9), (q, k, v[:, :3], 3)]
    proto = assert_matches(lambda *each: cropped_on_some_runs(*each)[0], *calls)
    assert op_types(proto)["Softmax"] == 2
    assert "Identity" not in op_types(proto)
    assert_matches(cropped_on_some_runs, *calls, target="portable")


def test_layers_are_left_alone_without_the_passes():
    proto = ch2o.compile_model(in_numpy, [floats(2, 3, 8)], opset=23, optimize=False)
    assert not op_types(proto).keys() & {"Gelu", "LayerNormalization", "RMSNormalization"}
