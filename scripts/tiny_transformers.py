"""Makes any `transformers` architecture tiny, by the names of its configuration's fields.

    model = build("LlamaForCausalLM")

Only sizes change: what the architecture does by default, it still does.
"""

from __future__ import annotations

import dataclasses
import re
from typing import Any

import torch
import transformers
from torch_sweeps import randomise

VOCABULARY = 64

# The first pattern that matches a field's whole name gives its size. A larger default shrinks.
_SIZES = {
    r".*vocab_size.*": VOCABULARY,
    r"(num_|n_)?(hidden_|encoder_|decoder_)?layers?|num_(en|de)coder_hidden_layers": 2,
    r"first_k_dense_replace|num_dense_layers|n_group|topk_group|(mamba_)?n_groups": 1,
    r"num_shared_experts|n_shared_experts|num_hidden_groups": 1,
    r"(mamba_|linear_)?(num|n)_(mamba_)?heads?|.*(attention|value|key|kv|query|index_n)_heads": 4,
    r"num_experts_per_tok(en)?|moe_top_?k|moe_k|top_k_experts|num_selected_experts": 2,
    r"(moe_)?(num|n)_(local_|routed_)?experts": 4,
    r"qk_(rope|nope)_head_dim|rotary_dim": 4,
    r".*head_dim|d_kv|d_head|kv_channels|.*_lora_rank|.*state_size|.*d_state": 8,
    r"sliding_window(_size)?|attention_chunk_size|(mamba_)?chunk_size|attention_window": 4,
    r".*(intermediate_size|ffn_dim|ffn_hidden_size|feedforward).*|d_ff|dff|d_inner|n_inner": 48,
    r"hidden_dim|(.*_)?hidden_size|d_model|n_embd|dim|embedding_(size|dim)|.*_embed_dim": 32,
    r"emb_dim|lru_width|projection_dim|d_embed|pooler_fc_size": 32,
    r"max_(position_embeddings|target_positions|seq_len)|n_positions": 64,
    r"max_source_positions": 20,
    r"num_conv_pos_embeddings|num_conv_pos_embedding_groups": 4,
    r"num_queries": 10,
}
_LISTS = {r"depths?|num_encoder_blocks|block_sizes|stage_num_blocks": 2, r"conv_dim": 16}
_WHOLE = "backbone_config"  # other fields count on its stages and their widths
_BY_LAYER = r".*layers?_(block_)?types?(_list)?|no_rope_layers|.*_per_layer|layer_rope_theta"


def _size(table: dict[str, int], name: str) -> int | None:
    return next((size for pattern, size in table.items() if re.fullmatch(pattern, name)), None)


def _shrunk(config: Any) -> dict[str, Any]:
    """The arguments that make a smaller one of a configuration."""
    changes: dict[str, Any] = {}
    fields = {field.name: field.default for field in dataclasses.fields(config)}
    for name, default in fields.items():
        value = vars(config).get(name)
        if isinstance(value, transformers.PreTrainedConfig) and name != _WHOLE:
            changes[name] = type(value)(**(value.to_diff_dict() | _shrunk(value)))
        elif name == "vocab_size":
            changes[name] = VOCABULARY
        elif type(value) is int and re.fullmatch(r".*_(token_id|index|token_index)", name):
            changes[name] = value if value < VOCABULARY else 2
        elif type(value) is int and (size := _size(_SIZES, name)):
            changes[name] = None if default is None else min(value, size)  # None is derived
        elif isinstance(value, list | tuple) and (size := _size(_LISTS, name)):
            changes[name] = [min(each, size) for each in value]
        elif isinstance(value, list) and name.endswith("_token_id"):
            changes[name] = 2
        elif isinstance(value, list | tuple) and value and re.fullmatch(_BY_LAYER, name):
            changes[name] = [value[0], next((v for v in value if v != value[0]), value[0])]
    return changes


def build(class_name: str, **config: Any) -> torch.nn.Module:
    """A tiny model in evaluation mode, with random weights that keep activations near 1."""
    transformers.logging.set_verbosity_error()
    kind = getattr(transformers, class_name)
    tiny = kind.config_class(**(_shrunk(kind.config_class()) | config))
    return randomise(kind(tiny))
