"""Hugging Face's `generate` on trained weights, which it downloads, compiled and in eager PyTorch.

If `onnxruntime-genai` is installed, it is timed too, on the Llamas: its builder knows no other of
these models.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ch2o
import ch2o_runtime

import numpy as np
import torch
import transformers
from report import Report, Target, chosen, milliseconds, table
from timing import least_seconds

MODELS = [
    "distilbert/distilgpt2",
    "google-t5/t5-small:3",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai/whisper-tiny",
]
PROMPT = "translate English to French: We walked along the river until the rain began to fall."
COUNTS, WHISPER_COUNTS = (40, 500), (40, 440)  # of new tokens; Whisper has 448 positions
WAYS = "compiled", "eager", "genai"
Search = Callable[[torch.Tensor, int], Any]


def load(name: str, beams: int) -> tuple[Any, Search, torch.Tensor]:
    """A model, its search for an exact number of tokens, and a prompt."""
    config = transformers.AutoConfig.from_pretrained(name)
    hears = config.model_type == "whisper"
    kind = "SpeechSeq2Seq" if hears else "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
    model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(name, dtype=torch.float32)

    def generate(prompt: torch.Tensor, count: int) -> Any:
        lengths = {"min_new_tokens": count, "max_new_tokens": count}
        given = {"language": "en"} if hears else {"attention_mask": torch.ones_like(prompt)}
        return model.generate(prompt, do_sample=False, num_beams=beams, **lengths, **given)

    if hears:  # the spectrogram of 30 seconds, whose contents do not change the time of a token
        return model, generate, torch.linspace(0, 9e3, 80 * 3000).sin().view(1, 80, 3000)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return model, generate, tokenizer(PROMPT, return_tensors="pt").input_ids


def by_genai(name: str, folder: Path) -> Search:
    """onnxruntime-genai's greedy search, on the float32 graph that its own builder makes."""
    import onnxruntime_genai as genai

    options = f"-m {name} -p fp32 -e cpu --extra_options hf_token=false".split()
    places = "-o", str(folder), "-c", transformers.utils.hub.constants.HF_HUB_CACHE
    builder = sys.executable, "-m", "onnxruntime_genai.models.builder"
    subprocess.run([*builder, *places, *options], check=True, capture_output=True)
    config = genai.Config(str(folder))
    one_thread = {"session_options": {"intra_op_num_threads": 1}}
    config.overlay(json.dumps({"model": {"decoder": one_thread}}))
    model = genai.Model(config)

    def generate(prompt: torch.Tensor, count: int) -> np.ndarray:
        settings, length = genai.GeneratorParams(model), prompt.shape[1] + count
        settings.set_search_options(do_sample=False, min_length=length, max_length=length)
        generator = genai.Generator(model, settings)
        generator.append_tokens(prompt[0].tolist())
        while not generator.is_done():
            generator.generate_next_token()
        return np.array([generator.get_sequence(0)])

    return generate


def cache_megabytes(config: Any, tokens: int) -> float:
    heads = config.num_attention_heads
    width = config.hidden_size // heads * getattr(config, "num_key_value_heads", heads)
    return 2 * config.num_hidden_layers * width * tokens * 4 / 2**20


def memory(file: Path, prompt: torch.Tensor, count: int) -> dict[str, float]:
    np.savez(arguments := file.with_suffix(".npz"), prompt=prompt.numpy(), count=count)
    command = sys.executable, Path(__file__).with_name("resident.py"), file, arguments
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure(spec: str, rounds: int, folder: Path) -> Iterator[dict]:
    name, _, beams = spec.partition(":")
    model, eager, prompt = load(name, int(beams or 1))
    kind, file, start = model.config.model_type, folder / "model.onnx", time.process_time()
    axes = {"prompt": [0]} if kind == "whisper" else None
    graph = ch2o.compile_model(eager, [prompt, 3], dynamic_axes=axes)
    title = name.partition("/")[2] + f", {beams} beams" * bool(beams)
    about = {"model": title, "compiling": time.process_time() - start}
    ch2o.save(graph, file)
    del graph
    ways = {"eager": eager, "compiled": ch2o_runtime.load(file, threads=1)}
    if kind == "llama" and not beams and importlib.util.find_spec("onnxruntime_genai"):
        ways["genai"] = by_genai(name, folder / "genai")

    def run(way: str, count: int) -> None:
        tokens[way] = ways[way](prompt, count)

    for count in WHISPER_COUNTS if kind == "whisper" else COUNTS:
        tokens: dict[str, Any] = {}
        seconds = least_seconds({way: functools.partial(run, way, count) for way in ways}, rounds)
        if differing := [way for way in ways if not np.array_equal(tokens[way], tokens["eager"])]:
            raise SystemExit(f"{spec}: the {differing[0]} search does not give PyTorch's tokens")
        yield about | {
            "tokens": count,
            **{way: each / count for way, each in seconds.items()},
            "file": file.stat().st_size / 2**20,
            "cache": cache_megabytes(model.config, count * int(beams or 1)),
            **memory(file, prompt, count),
        }


def seconds_to_compile(layers: int) -> float:
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=layers,
        num_attention_heads=2,
        num_key_value_heads=1,
        pad_token_id=0,
    )
    model, ids = transformers.LlamaForCausalLM(config).eval(), torch.tensor([[5, 6], [7, 8]])
    example = {"inputs": ids, "attention_mask": torch.ones_like(ids), "max_new_tokens": 3}
    start = time.process_time()
    ch2o.compile_model(model.generate, example)
    return time.process_time() - start


def report(word: str, rounds: int = 1) -> Report:
    torch.set_num_threads(1)
    parts, targets, found = {}, [], []
    if not word:
        seconds_to_compile(1)  # the first also pays for finding the source of transformers
        costs = {layers: seconds_to_compile(layers) for layers in (4, 8, 16, 32)}
        row = ["Seconds", *(f"{each:.1f}" for each in costs.values())]
        parts["generate, compiling"] = table(["Layers", *map(str, costs)], [row])
        targets.append(Target("seconds to compile 16 layers", costs[16], most=10))
    for spec in chosen(MODELS, word):
        with tempfile.TemporaryDirectory() as folder:
            found += measure(spec, rounds, Path(folder))
    gains = [x["eager"] / x["compiled"] for x in found]
    parts["generate, speed"] = table(
        [
            "Milliseconds a token",
            "New tokens",
            "ch2o",
            "Eager",
            "onnxruntime-genai",
            "Eager / ch2o",
        ],
        [
            [x["model"], x["tokens"], *(milliseconds(x.get(way)) for way in WAYS), gain]
            for x, gain in zip(found, gains)
        ],
    )
    sizes = "compiling", "file", "loaded", "cache", "growth"
    parts["generate, memory"] = table(
        [
            "Model",
            "Seconds to compile",
            "File",
            "Loaded",
            "Cache of the longer run",
            "Growth in it",
        ],
        [[x["model"], *(f"{x[key]:.0f}" for key in sizes)] for x in found[1::2]],
    )
    return Report(parts, [*targets, Target("speed-up", statistics.geometric_mean(gains), 2)])
