"""Compile `forward` of tiny `transformers` models, and compare it with PyTorch.

The architectures are taken from the library's own tables of tasks, in alphabetical order: every
third that reads text, and every second that reads images or sound. Each is compiled from one batch,
and must match on others of other sizes and lengths, with padding. Needs `transformers`.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
from tiny_transformers import VOCABULARY, build
from torch_sweeps import compare, main, natively
from transformers.models.auto import modeling_auto

Call = dict[str, torch.Tensor]


def _tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randint(3, VOCABULARY // 2, (batch, length))


def _mask(batch: int, length: int) -> torch.Tensor:
    """Row i has i pads."""
    return (torch.arange(length) < length - torch.arange(batch)[:, None]).long()


def text(model: Any) -> list[Call]:
    sizes = [(2, 7), (3, 12), (1, 5), (1, 1)]
    return [{"input_ids": _tokens(*size), "attention_mask": _mask(*size)} for size in sizes]


def images(model: Any) -> list[Call]:
    config = getattr(model.config, "vision_config", model.config)
    size = getattr(config, "image_size", None) or 64
    height, width = (size, size) if isinstance(size, int) else size
    sizes = [(2, 3, height, width), (1, 3, height, width), (3, 3, height + 32, width + 64)]
    return [{"pixel_values": torch.randn(size)} for size in sizes]


def sounds(model: Any) -> list[Call]:
    """Waveforms, or spectrograms in the first layout that the model takes."""
    parameters = inspect.signature(model.forward).parameters
    name = "input_features" if "input_features" in parameters else "input_values"
    config = getattr(model.config, "encoder_config", model.config)
    keys = "num_mel_bins feature_projection_input_dim input_feat_per_channel d_model".split()
    bins = next((getattr(config, key) for key in keys if hasattr(config, key)), 80)
    frames = getattr(config, "max_length", None) or 40
    layouts: list[Callable[[int, int], tuple[int, ...]]] = [
        lambda batch, extra: (batch, 2000 + 130 * extra),
        lambda batch, extra: (batch, 1, 2000 + 130 * extra),
        lambda batch, extra: (batch, frames + extra, bins),
        lambda batch, extra: (batch, bins, frames + extra),
    ]
    for layout in layouts:
        sizes = [(2, 0), (1, 0), (3, 13)]
        calls = [{name: torch.randn(layout(*size))} for size in sizes]
        try:
            _Forward(model)(**_completed(model, calls)[0])
        except Exception:
            continue
        break
    return calls


def _completed(model: Any, calls: list[Call]) -> list[Call]:
    """With tokens for a decoder, and without what the model does not take."""
    parameters = inspect.signature(model.forward).parameters
    for call, length in zip(calls, (4, 9, 2, 1)):
        call["decoder_input_ids"] = _tokens(len(next(iter(call.values()))), length)
    return [{name: x for name, x in call.items() if name in parameters} for call in calls]


class _Forward(torch.nn.Module):
    """Leaves the cache out of the result: `generate` is what uses one."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        takes_cache = "use_cache" in inspect.signature(model.forward).parameters
        self.options = {"use_cache": False} if takes_cache else {}

    def forward(self, **inputs: torch.Tensor) -> Any:
        return self.model(**inputs, **self.options)


KINDS = [
    (text, 3, "MASKED_LM CAUSAL_LM SEQ_TO_SEQ_CAUSAL_LM"),
    (images, 2, "IMAGE_CLASSIFICATION OBJECT_DETECTION SEMANTIC_SEGMENTATION"),
    (sounds, 2, "CTC AUDIO_CLASSIFICATION SPEECH_SEQ_2_SEQ"),
]


def check(class_name: str, inputs: Callable[[Any], list[Call]]) -> str:
    with natively():
        model = build(class_name)
        calls = _completed(model, inputs(model))
    return compare(_Forward(model).eval(), calls)


def chosen() -> dict[str, Callable[[], str]]:
    """An architecture with several tasks has the head of the first."""
    checks: dict[str, Callable[[], str]] = {}
    for inputs, step, tasks in KINDS:
        heads: dict[str, str] = {}
        for task in reversed(tasks.split()):
            table = getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES")
            heads |= {
                key: name if isinstance(name, str) else name[0] for key, name in table.items()
            }
        for key in sorted(heads)[::step]:
            checks.setdefault(key, functools.partial(check, heads[key], inputs))
    return checks


if __name__ == "__main__":
    sys.exit(main(__doc__, chosen(), lambda: check("LlamaForCausalLM", text)))
