"""PyTorch through the portable target, which tests/backend/test_portable.py tries at length."""

import ch2o
import ch2o_runtime

import numpy as np
import pytest
import torch
import transformers
from torch import nn

from support import nodes, op_types


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.rnn = nn.Embedding(6, 3), nn.GRU(3, 4, 2, bidirectional=True)

    def forward(self, sentences):
        words = [self.embed(each) for each in sentences]
        states, last = self.rnn(nn.utils.rnn.pack_sequence(words, enforce_sorted=False))
        return nn.utils.rnn.pad_packed_sequence(states)[0], last


def test_packed_sequences():
    model, calls = Tagger().eval(), [[[1, 2], [3, 4, 5], [0]], [[2]], [[1], [5, 5, 5, 0]]]
    example, *others = [[list(map(torch.tensor, each))] for each in calls]
    graph = ch2o.compile_model(model, example, target="portable")
    assert ch2o.verify(model, example, graph, more_inputs=others, generated=0)
    assert not any(name for n in nodes(graph) if n.op_type == "GRU" for name in n.input[4:5])
    assert "rnn.W_l1" in [each.name for each in graph.graph.initializer]
    with pytest.raises(ch2o_runtime.Error, match=r"test_portable_target.py:\d+: "):
        ch2o_runtime.load(graph)([torch.tensor([1, 6])])


def test_generate():
    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 12}
    tokens = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    config = transformers.GPT2Config(**sizes, **tokens, initializer_range=0.5)
    model = transformers.GPT2LMHeadModel(config).eval()
    calls = [
        {"inputs": torch.randint(3, 32, shape), "max_new_tokens": count, "min_new_tokens": count}
        for shape, count in [((2, 3), 4), ((1, 5), 1), ((3, 1), 9), ((1, 4), 20)]
    ]
    graph = ch2o.compile_model(model.generate, calls[0], target="portable")
    assert not [op for op in op_types(graph) if "Sequence" in op]
    compiled = ch2o_runtime.load(graph, threads=1)
    for call in calls[:-1]:
        assert np.array_equal(compiled(**call), model.generate(**call))
    with pytest.raises(IndexError):  # it runs out of positions
        model.generate(**calls[-1])
    assert compiled.session.run(["guard"], compiled.graph_inputs(**calls[-1]))[0]
