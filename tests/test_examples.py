"""The examples on trained weights, here with random ones, so that nothing is downloaded."""

import runpy
from pathlib import Path

from ch2o.testing.samples import randomize

import numpy as np

from support import assert_matches, op_types


def example(name):
    return runpy.run_path(str(Path(__file__).parent.parent / "examples" / f"{name}.py"))


def test_gpt2_generates_in_one_loop_until_any_of_its_stops():
    sizes = dict(n_embd=8, n_head=2, n_layer=2, n_positions=40, vocab_size=6)
    model = example("gpt2")["GPT2"](sizes | dict(layer_norm_epsilon=1e-5, eos_token_id=0))
    randomize(model)
    calls = [np.array([1, 2]), 3], [np.array([4]), 0], [np.arange(39) % 5, 9], [np.array([3]), 39]
    assert op_types(assert_matches(model.generate, *calls))["Loop"] == 1
    assert len(model.generate(*calls[-1])) < 39  # pairs run out, which forces the end token


def test_resnet_classifies_images_of_any_size():
    sizes = (8, 8), (300, 230), (1, 50)
    calls = [[np.random.randint(256, size=(*size, 3), dtype=np.uint8)] for size in sizes]
    assert "Loop" not in op_types(assert_matches(example("resnet")["ResNet18"]().classify, *calls))
