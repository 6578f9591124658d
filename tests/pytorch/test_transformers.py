"""Unmodified `transformers` models, tiny and with random weights, against eager PyTorch."""

import ch2o_runtime

import pytest
import torch
import transformers

from support import assert_matches, floats

TEXT = dict(vocab_size=32, pad_token_id=0, bos_token_id=1, eos_token_id=2)
LAYERS = dict(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=24)
DECODER = dict(TEXT, **LAYERS, num_key_value_heads=1, use_cache=False)


def tiny(class_name, **config):
    torch.manual_seed(0)
    kind = getattr(transformers, class_name)
    return kind(kind.config_class(initializer_range=0.3, **config)).eval()


def padded(batch, length):
    mask = (torch.arange(length) < length - torch.arange(batch)[:, None]).long()
    return {"input_ids": torch.randint(3, 32, (batch, length)) * mask, "attention_mask": mask}


@pytest.mark.parametrize(
    "class_name, config",
    [
        ("BertModel", TEXT | LAYERS),
        ("MistralForCausalLM", dict(DECODER, sliding_window=4)),
        ("MixtralForCausalLM", dict(DECODER, num_local_experts=4)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_of_any_length(class_name, config):
    assert_matches(tiny(class_name, **config), padded(2, 6), padded(3, 11), padded(1, 1))


def test_images_of_any_size():
    model = tiny("ViTModel", **LAYERS, image_size=16, patch_size=4)
    shapes = (2, 3, 12, 20), (1, 3, 16, 16), (3, 3, 24, 8)
    calls = [[torch.randn(shape)] for shape in shapes]
    assert_matches(lambda x: model(x, interpolate_pos_encoding=True), *calls)


def test_a_bool_that_decides_the_structure_of_the_result_is_pinned():
    model = tiny("GPT2LMHeadModel", **TEXT, n_embd=16, n_layer=1, n_head=2)

    def logits(ids, as_dict):
        return model(ids, use_cache=False, return_dict=as_dict)

    first, second = (padded(*shape)["input_ids"] for shape in [(2, 5), (1, 3)])
    compiled = ch2o_runtime.load(assert_matches(logits, [first, False], [second, False]))
    with pytest.raises(ch2o_runtime.Error, match=r"as_dict.*pinned by \w+\.py:\d+"):
        compiled(first, True)


def test_whispers_features_are_extracted_from_a_waveform_of_any_length():
    extract = transformers.WhisperFeatureExtractor(6, 800, 16, chunk_length=1, n_fft=40)

    def features(wave):
        return extract(wave, sampling_rate=800, return_tensors="pt").input_features

    assert_matches(features, *((floats(n),) for n in (300, 5, 900)))
