"""Compile `generate` of tiny `transformers` models, and compare the tokens with PyTorch's.

The architectures are every fifth in each of the library's tables of generating models, in
alphabetical order, and one of each family that this might miss. Each is compiled from one batch,
for greedy search and for beam search, and must match on batches of other sizes, lengths and numbers
of new tokens, with and without padding. Needs `transformers`.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from sweep_transformers import sounds
from tiny_transformers import VOCABULARY, build
from torch_sweeps import compare, main, natively
from transformers.models.auto import modeling_auto

STEP = 5
TASKS = "CAUSAL_LM", "SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ"
# Decoder, encoder-decoder, experts, sliding window, state space, hybrid, speech.
FAMILIES = "llama", "t5", "mixtral", "mistral", "mamba", "mamba2", "jamba", "whisper"
SEARCHES = {"greedy": 1, "beam": 3}
# Several tokens end a row, so that random weights stop at varied steps.
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": [2, 9, 23]}
# What some need in order to run in PyTorch itself, once they are tiny.
CONFIGS: dict[str, dict[str, Any]] = {
    "Dots1ForCausalLM": {"n_shared_experts": 1, "n_routed_experts": 4, "num_experts_per_tok": 2},
    "GPTNeoForCausalLM": {"attention_types": [[["global", "local"], 1]], "window_size": 4},
    "JambaForCausalLM": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "Mamba2ForCausalLM": {"head_dim": 16},
    "NemotronHForCausalLM": {"layers_block_type": ["linear_attention", "full_attention", "moe"]},
}


def prompts(model: Any) -> list[dict[str, torch.Tensor]]:
    """Row i has i pads, on the left for a decoder."""
    calls = []
    for batch, length in [(2, 5), (3, 9), (1, 3), (1, 1)]:
        mask = (torch.arange(length) >= torch.arange(batch)[:, None]).long()
        mask = mask.flip(1) if model.config.is_encoder_decoder else mask
        ids = torch.randint(3, VOCABULARY // 2, (batch, length))
        calls.append({"input_ids": ids * mask, "attention_mask": mask})
    return calls


def check(class_name: str, task: str) -> str:
    with natively():
        model = build(class_name, **CONFIGS.get(class_name, {}))
        model.generation_config.update(**TOKENS, decoder_start_token_id=1)
        if task == "SPEECH_SEQ_2_SEQ":
            model.generation_config.update(eos_token_id=2, begin_suppress_tokens=None)
        calls = sounds(model) if task == "SPEECH_SEQ_2_SEQ" else prompts(model)
    notes = []
    for search, beams in SEARCHES.items():
        options = {"do_sample": False, "num_beams": beams}
        whole = [
            {name: x for name, x in call.items() if name != "decoder_input_ids"}
            | {"max_new_tokens": count, **options}
            for call, count in zip(calls, (4, 7, 12, 1))
        ]
        notes.append(f"{search}: {compare(model.generate, whole)}")
    return "; ".join(notes)


def chosen() -> dict[str, Callable[[], str]]:
    """An architecture in several tables is chosen from the last."""
    checks: dict[str, Callable[[], str]] = {}
    tables = {task: getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES") for task in TASKS}
    tasks = {key: task for task, table in tables.items() for key in table}
    for task, table in tables.items():
        own = sorted(key for key in table if tasks[key] == task)
        for key in [*(key for key in own if key in FAMILIES), *own[::STEP]]:
            checks[key] = functools.partial(check, table[key], task)
    return checks


if __name__ == "__main__":
    sys.exit(main(__doc__, chosen(), lambda: check("LlamaForCausalLM", TASKS[0])))
