"""The examples on trained weights, here with random ones, so that nothing is downloaded."""

import runpy
from pathlib import Path

import numpy as np
import scipy.io.wavfile
import torch
import transformers

from support import assert_matches


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_each_token_costs_only_its_own_step():
    """onnxruntime packs only the weights that a top-level loop reads outside any `If`."""
    torch.manual_seed(0)
    sizes = {"d_model": 64, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=2**14, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval()
    calls = [torch.tensor([[5, 6, 7]]), 3], [torch.tensor([[9, 4], [8, 3]]), 6]
    proto = assert_matches(example("generate")["continuing"](model, beams=1), *calls)

    weights = sum(each.nbytes for each in model.parameters())
    assert weights < proto.ByteSize() < weights * 1.1
    (loop,) = [node for node in proto.graph.node if node.op_type == "Loop"]
    body = loop.attribute[0].g.node
    own = {name for node in body for name in node.output}
    with_weights = [node for node in body if node.op_type == "MatMul" and node.input[1] not in own]
    # Self-attention has 4, the feed-forward block 2 and the head 1. Of cross-attention, only the
    # query and the output are left.
    assert len([node for node in with_weights if "modeling_t5" in node.name]) == 9
    assert all(node.input[0] in own for node in body if node.op_type == "Transpose")


def test_audio_is_read_as_one_channel_at_the_models_rate(tmp_path):
    wave = np.sin(np.arange(8000) / 20)
    stereo = np.stack([wave * 2**14, wave * 0], 1).astype(np.int16)
    scipy.io.wavfile.write(tmp_path / "a.wav", 8000, stereo)
    audio = example("transcribe")["read_audio"](tmp_path / "a.wav", 16000)
    np.testing.assert_allclose(audio[100:-100], np.sin(np.arange(100, 15900) / 40) / 4, atol=2e-3)
