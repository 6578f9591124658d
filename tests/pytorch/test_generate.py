"""Hugging Face's `generate`, and a decoder's cache, on tiny models with random weights."""

import collections
import copy
import io
import types

import ch2o
import ch2o_runtime
from ch2o.testing.comparison import plain, problems

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from scipy import stats

TEXT = {"vocab_size": 32, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.5,
}


def tiny(kind, **config):
    torch.manual_seed(0)
    return kind(kind.config_class(**config)).eval()


@pytest.fixture(scope="module")
def llama():
    return tiny(transformers.LlamaForCausalLM, **DECODER)


def prompts(batch, length):
    """Row i has i pads on its left."""
    mask = (torch.arange(length) >= torch.arange(batch)[:, None]).long()
    ids = torch.randint(3, 32, (batch, length), generator=torch.Generator().manual_seed(length))
    return {"inputs": ids * mask, "attention_mask": mask}


def loaded(function, example):
    return ch2o_runtime.load(ch2o.compile_model(function, example))


def assert_same(compiled, function, call):
    with torch.no_grad():
        want = plain(function(**copy.deepcopy(call)))
    assert not problems(want, plain(compiled(**call)))


def pinned(compiled):
    return {pin["input"] for pin in compiled.signature["pins"]}


def test_beam_search_pins_only_what_chooses_the_search(llama):
    options = {"num_beams": 3, "do_sample": False, "eos_token_id": [2, 9], "max_new_tokens": 4}
    options |= {"length_penalty": 2.0, "num_return_sequences": 2}
    compiled = loaded(llama.generate, prompts(2, 5) | options)
    assert pinned(compiled) == {"num_beams", "do_sample"}
    for changes in [
        prompts(3, 7) | {"max_new_tokens": 9, "length_penalty": -1.0, "num_return_sequences": 3},
        prompts(1, 1) | {"max_new_tokens": 6, "eos_token_id": [4, 21, 29], "length_penalty": 1.0},
    ]:
        assert_same(compiled, llama.generate, options | changes)
    with pytest.raises(ch2o_runtime.Error, match=r"`num_beams`.*pinned by utils.py:\d+"):
        compiled(**prompts(1, 3) | options | {"num_beams": 2})


class FavoursNeighbours(transformers.LogitsProcessor):
    def __call__(self, input_ids, scores):
        return scores - 0.3 * (torch.arange(32) - input_ids[:, -1:]).abs()


class SumsTooHigh(transformers.StoppingCriteria):
    def __call__(self, input_ids, scores, **kwargs):
        return input_ids.sum(1) > 200


def test_greedy_search_takes_its_numbers_as_inputs(llama):
    options = {
        "max_new_tokens": 6,
        "min_new_tokens": 2,
        "repetition_penalty": 1.3,
        "no_repeat_ngram_size": 2,
        "suppress_tokens": [4, 7],
        "forced_eos_token_id": 2,
        "output_scores": True,
        "return_dict_in_generate": True,
        "logits_processor": transformers.LogitsProcessorList([FavoursNeighbours()]),
        "stopping_criteria": transformers.StoppingCriteriaList([SumsTooHigh()]),
    }
    compiled = loaded(llama.generate, prompts(2, 5) | options)
    assert pinned(compiled) == {"output_scores", "return_dict_in_generate"}
    for changes in [
        prompts(3, 4) | {"max_new_tokens": 14, "min_new_tokens": 5, "repetition_penalty": 0.6},
        prompts(1, 2) | {"no_repeat_ngram_size": 1, "suppress_tokens": [3, 19, 21, 26]},
        prompts(2, 9) | {"min_new_tokens": 0, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0},
    ]:
        assert_same(compiled, llama.generate, options | changes)


def test_sampling_has_pytorchs_distribution(llama):
    """Of pairs of tokens, so that a draw which repeated on each trip would show."""
    ids, count = torch.tensor([[5, 11, 8]]), 4000
    options = {"inputs": ids, "do_sample": True, "max_new_tokens": 2, "min_new_tokens": 2}
    numbers = {"temperature": 0.8, "top_k": 5, "top_p": 0.9, "num_return_sequences": 2}
    compiled = loaded(llama.generate, options | numbers)
    assert pinned(compiled) == {"do_sample"}
    for temperature, top_k, top_p in [(2.0, 4, 1.0), (1.0, 0, 0.7), (0.6, 6, 0.95)]:
        call = options | {"temperature": temperature, "top_k": top_k, "top_p": top_p}
        call["num_return_sequences"] = count
        drawn = [llama.generate(**call).numpy(), compiled(**call)]
        table = np.array([np.bincount(x[:, -2] * 32 + x[:, -1], minlength=1024) for x in drawn])
        assert not table[1, table[0] == 0].sum() > count / 100
        assert stats.chi2_contingency(table[:, table.sum(0) >= 20]).pvalue > 1e-6


def test_a_cache_goes_from_one_call_to_the_next():
    model = tiny(transformers.MistralForCausalLM, **DECODER, sliding_window=4)
    ids = prompts(1, 9)["inputs"]
    with torch.no_grad():
        want, cache = model(ids).logits, model(ids[:, :2]).cache
    example = {"input_ids": ids[:, 2:3], "cache": cache}
    graph = ch2o.compile_model(model, example)
    first, step = loaded(model, [ids]), ch2o_runtime.load(graph)
    result = first(ids[:, :3])
    for start, end in [(3, 4), (4, 7), (7, 8), (8, 9)]:
        result = step(ids[:, start:end], cache=result["cache"])
        np.testing.assert_allclose(result["logits"], want[:, start:end], atol=1e-4)
    assert_same(step, model, example)
    assert cache.get_seq_length() == 2
    assert ch2o.verify(model, example, graph)


def decays(memory, x):
    memory.total = memory.total.to(memory.dtype) * memory.rate + x
    return memory.total * 2


def test_an_object_with_tensors_is_checked_like_any_argument():
    def memory(**changes):
        given = {"total": torch.ones(2), "rate": 0.5, "dtype": torch.float32}
        return types.SimpleNamespace(**given | changes)

    x = torch.ones(1)
    with pytest.warns(UserWarning, match="the argument `memory` is changed"):
        compiled = loaded(decays, [memory(), x])
    assert_same(compiled, decays, {"memory": memory(total=torch.arange(5.0), rate=3.0), "x": x})
    for wrong, message in [
        (memory(dtype=torch.int64), "`memory.dtype` was compiled in"),
        (memory(more=1), "must have the keys"),
        (io.StringIO(), "must be a SimpleNamespace or a dict"),
    ]:
        with pytest.raises(ch2o_runtime.Error, match=message):
            compiled(wrong, x)
    with pytest.raises(ch2o.CompileError, match="hold twice"):
        ch2o.compile_model(lambda a, b: a.total, [memory()] * 2)


def test_a_container_with_a_tensor_attribute_keeps_its_items():
    class Queue(collections.deque):
        pass

    queue = Queue([2, 3])
    queue.scale = torch.ones(2)
    assert ch2o.verify(lambda x, q: x * q.scale * sum(q), [torch.ones(2), queue])


def test_whisper_detects_languages_and_transcribes_any_batch_or_length():
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    model = tiny(
        transformers.WhisperForConditionalGeneration,
        **TEXT,
        **{f"{side}coder_{name}": n for side in ("en", "de") for name, n in sizes.items()},
        d_model=16,
        num_mel_bins=6,
        max_source_positions=10,
        decoder_start_token_id=1,
        begin_suppress_tokens=None,
        init_std=0.5,
    )
    settings = model.generation_config
    settings.is_multilingual, settings.lang_to_id = True, {"<|en|>": 20, "<|fr|>": 21, "<|de|>": 22}
    settings.task_to_id, settings.no_timestamps_token_id = {"transcribe": 23}, 27
    settings.forced_decoder_ids = [[1, None], [2, 23]]
    calls = [
        {"input_features": torch.randn(batch, 6, frames), "max_new_tokens": count}
        for batch, frames, count in [(2, 20, 4), (3, 20, 9), (1, 47, 6)]
    ]
    compiled = loaded(model.generate, calls[0])
    for call in calls:
        assert_same(compiled, model.generate, call)


def test_a_processor_may_read_any_batch_as_lists():
    def banned(ids):
        return torch.tensor([max([t for t in row if t > 9], default=0) for row in ids.tolist()])

    compiled = loaded(banned, [prompts(2, 5)["inputs"]])
    assert_same(compiled, banned, {"ids": prompts(4, 3)["inputs"]})


class Writer:
    def __init__(self):
        self.file = io.StringIO()

    def put(self, tokens):
        self.file.write(str(tokens))

    def end(self):
        pass


def test_a_streamer_is_refused_at_its_line(llama):
    with pytest.raises(ch2o.CompileError, match=r"^test_generate.py:\d+: .*\n.*self.file.write"):
        ch2o.compile_model(llama.generate, prompts(1, 3) | {"streamer": Writer()})


def test_stop_strings_are_refused_at_a_line(llama):
    letters = {letter: i for i, letter in enumerate("abcdefghijklmnopqrstuvwxyz012345")}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    core.decoder = tokenizers.decoders.Fuse()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core)
    options = {"stop_strings": ["ab"], "tokenizer": tokenizer, "max_new_tokens": 3}
    with pytest.raises(ch2o.CompileError, match=r"(?s)^\w+\.py:\d+: .*StopStringCriteria"):
        ch2o.compile_model(llama.generate, prompts(1, 3) | options)
