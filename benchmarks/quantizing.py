"""What `quantize="int8"` costs and gains on trained models, which it downloads.

A language model's perplexity is that of the start of a text. An encoder-decoder's is that of its
own float answers: T5 translates some sentences, and Whisper hears espeak-ng speak them.
"""

from __future__ import annotations

import functools
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import ch2o
import ch2o_runtime

import numpy as np
import scipy.io.wavfile
import scipy.signal
import torch
import transformers
from report import Report, Target, chosen, table
from timing import least_seconds

MODELS = [
    "distilbert/distilgpt2",
    "google-t5/t5-small",
    "openai/whisper-tiny",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
TEXT = Path("/usr/share/common-licenses/GPL-3")  # on Debian and Ubuntu
WINDOWS, WINDOW = 4, 512  # of the text, in tokens
NEW_TOKENS = 32
SENTENCES = [
    "We walked along the river until the rain began to fall.",
    "The city council will vote on the new bus routes next week.",
    "My uncle sold the farm after three bad harvests in a row.",
    "Good bread needs only flour, water, salt and time.",
    "She opened the window, and the cold air filled the room.",
    "Prices rose faster than wages for the second year running.",
    "The doctor told him to rest and to drink plenty of water.",
    "Nobody knew where the old road through the forest ended.",
]


def spoken(sentence: str, extractor) -> torch.Tensor:
    with tempfile.NamedTemporaryFile(suffix=".wav") as wave:
        subprocess.run(["espeak-ng", "-s", "150", "-w", wave.name, sentence], check=True)
        rate, samples = scipy.io.wavfile.read(wave.name)
    audio = scipy.signal.resample_poly(samples / 2**15, extractor.sampling_rate, rate)
    features = extractor(audio, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    return features.input_features


class Subject:
    """A model, its prompts, and the two functions of it that are compiled."""

    def __init__(self, name: str) -> None:
        config = transformers.AutoConfig.from_pretrained(name)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.has_encoder, self.settings, self.axes = config.is_encoder_decoder, {}, None
        if config.model_type == "whisper":
            kind = transformers.AutoModelForSpeechSeq2Seq
            extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
            self.prompts = [spoken(each, extractor) for each in SENTENCES]
            self.settings, self.axes = {"language": "en", "task": "transcribe"}, {"prompt": [0]}
        elif self.has_encoder:
            kind = transformers.AutoModelForSeq2SeqLM
            self.prompts = [self.ids(f"translate English to French: {x}") for x in SENTENCES]
        else:
            kind = transformers.AutoModelForCausalLM
            self.prompts = [self.ids(self.as_chat(each)) for each in SENTENCES]
        self.model = kind.from_pretrained(name, dtype=torch.float32).eval()

    def ids(self, text: str) -> torch.Tensor:
        return self.tokenizer(text, return_tensors="pt", verbose=False).input_ids

    def as_chat(self, text: str) -> str:
        if not self.tokenizer.chat_template:
            return text
        chat = [{"role": "user", "content": text}]
        return self.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)

    def generate(self, prompt):
        limits = {"max_new_tokens": NEW_TOKENS, "do_sample": False}
        tokens = self.model.generate(prompt, **limits, **self.settings)
        return tokens if self.has_encoder else tokens[:, prompt.shape[1] :]

    def logits(self, prompt, tokens):
        if self.has_encoder:
            return self.model(prompt, decoder_input_ids=tokens, use_cache=False).logits[0, :-1]
        return self.model(tokens, use_cache=False).logits[0, :-1]

    def passages(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Arguments for `logits`."""
        if not self.has_encoder:
            ids = self.ids(" ".join(TEXT.read_text("utf-8").split()))
            return [(each, each) for each in ids.split(WINDOW, 1)[:WINDOWS]]
        whole = {"return_dict_in_generate": True, "max_new_tokens": NEW_TOKENS, **self.settings}
        return [(each, self.model.generate(each, **whole).sequences) for each in self.prompts]


def predictions(subject: Subject) -> dict[str, float]:
    """Both sides predict each token from the right ones before it."""
    passages = subject.passages()
    graph = ch2o.compile_model(subject.logits, passages[0], quantize="int8")
    ways = {"float": subject.logits, "int8": ch2o_runtime.load(graph, threads=1)}
    losses, choices = {way: [] for way in ways}, {way: [] for way in ways}
    start = 3 if subject.settings else 0  # Whisper's language and task are given, not predicted
    for prompt, tokens in passages:
        for way, function in ways.items():
            logits, following = torch.as_tensor(function(prompt, tokens)), tokens[0, 1:]
            each = torch.nn.functional.cross_entropy(logits, following, reduction="none")
            losses[way] += each[start:].tolist()
            choices[way] += logits[start:].argmax(1).tolist()
    return {
        **{f"perplexity, {way}": float(np.exp(np.mean(losses[way]))) for way in ways},
        "equal next tokens": float(np.equal(*choices.values()).mean()),
    }


def generations(subject: Subject, rounds: int) -> dict[str, float]:
    """Each side goes on from its own tokens, so after one differs, most of the rest do."""
    ways, sizes = {"eager": subject.generate}, {}
    for way, quantize in {"float": None, "int8": "int8"}.items():
        options = {"dynamic_axes": subject.axes, "quantize": quantize}
        graph = ch2o.compile_model(subject.generate, subject.prompts[:1], **options)
        ways[way], sizes[way] = ch2o_runtime.load(graph, threads=1), graph.ByteSize()
    pairs = [[ways[way](x)[0].tolist() for way in ("eager", "int8")] for x in subject.prompts]
    equal = sum(a == b for pair in pairs for a, b in zip(*pair))
    calls = {way: functools.partial(each, subject.prompts[0]) for way, each in ways.items()}
    seconds = least_seconds(calls, rounds)
    for_a_token = {way: seconds[way] / calls[way]().shape[1] for way in ways}
    return {
        "equal generated tokens": equal / sum(max(map(len, pair)) for pair in pairs),
        "file over float's": sizes["int8"] / sizes["float"],
        **{f"speed-up, {way}": for_a_token["eager"] / for_a_token[way] for way in sizes},
    }


def report(word: str, rounds: int = 3) -> Report:
    """A speed-up is over eager PyTorch, for a token of `generate`."""
    names = chosen(MODELS, word)
    if any("whisper" in name for name in names) and not shutil.which("espeak-ng"):
        raise SystemExit("Whisper needs something to hear: install espeak-ng")
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    with torch.no_grad():
        subjects = zip(names, map(Subject, names))
        found = {name: predictions(x) | generations(x, rounds) for name, x in subjects}
    rows = [
        [
            what.capitalize(),
            *(f"{x[what]:.{'0%' if 'equal' in what else '2f'}}" for x in found.values()),
        ]
        for what in found[names[0]]
    ]
    targets = []
    if gpt := found.get(MODELS[0]):
        rise = gpt["perplexity, int8"] / gpt["perplexity, float"]
        targets.append(Target("DistilGPT-2's perplexity / float's", rise, most=1.05))
        targets.append(Target("its file / float's", gpt["file over float's"], most=0.3))
    if gains := [found[name]["speed-up, int8"] for name in MODELS[:2] if name in found]:
        targets.append(Target("speed-up of it and T5", statistics.geometric_mean(gains), 3.5))
    header = ["", *(name.partition("/")[2] for name in names)]
    return Report({"quantizing": table(header, rows)}, targets)
