"""GPT-2 in plain Chainer, with its whole generation loop compiled to one ONNX graph."""

import argparse
import json
import sys
import time
from pathlib import Path

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


def gelu(x):
    return 0.5 * x * (1 + F.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))


class Block(chainer.Chain):
    def __init__(self, width, heads, eps):
        super().__init__()
        self.heads = heads
        with self.init_scope():
            self.ln_1 = L.LayerNormalization(width, eps)
            self.attn_c_attn = L.Linear(width, 3 * width)
            self.attn_c_proj = L.Linear(width, width)
            self.ln_2 = L.LayerNormalization(width, eps)
            self.mlp_c_fc = L.Linear(width, 4 * width)
            self.mlp_c_proj = L.Linear(4 * width, width)

    def forward(self, x, cache, mask):
        length, width = x.shape
        qkv = self.attn_c_attn(self.ln_1(x)).reshape(length, 3, self.heads, width // self.heads)
        q, k, v = F.separate(qkv.transpose(1, 2, 0, 3))
        if cache is not None:
            k, v = F.concat([cache[0], k]), F.concat([cache[1], v])
        weights = F.softmax(F.matmul(q, k, transb=True) / q.shape[2] ** 0.5 + mask, axis=2)
        x = x + self.attn_c_proj(F.matmul(weights, v).transpose(1, 0, 2).reshape(length, width))
        return x + self.mlp_c_proj(gelu(self.mlp_c_fc(self.ln_2(x)))), (k, v)


class GPT2(chainer.Chain):
    def __init__(self, config):
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.end, self.positions = config["eos_token_id"], config["n_positions"]
        with self.init_scope():
            self.wte = L.EmbedID(config["vocab_size"], width, initialW=0)
            self.wpe = L.EmbedID(self.positions, width)
            self.h = chainer.ChainList(
                *[Block(width, config["n_head"], eps) for _ in range(config["n_layer"])]
            )
            self.ln_f = L.LayerNormalization(width, eps)

    def next_scores(self, tokens, start, caches):
        """Read tokens from position `start` on, and extend each block's cache with them."""
        places = np.arange(start, start + len(tokens))
        later = np.arange(start + len(tokens)) > places[:, None]
        mask = np.where(later, np.float32(-np.inf), np.float32(0))
        x = self.wte(tokens) + self.wpe(places)
        for i, block in enumerate(self.h):
            x, caches[i] = block(x, caches[i], mask)
        return F.linear(self.ln_f(x[-1:]), self.wte.W).array[0]

    def generate(self, prompt, limit):
        """Greedy decoding, which never repeats a pair of tokens."""
        tokens, start, caches = prompt, 0, [None] * len(self.h)
        while len(tokens) < min(len(prompt) + limit, self.positions):
            scores = self.next_scores(tokens[start:], start, caches)
            scores[tokens[1:][tokens[:-1] == tokens[-1]]] = -np.inf
            token = scores.argmax()
            if token == self.end:
                break
            start, tokens = len(tokens), np.append(tokens, token)
        return tokens[len(prompt) :]


def load_weights(model, tensors):
    """From Hugging Face's names and layout."""
    tensors = {
        name.removeprefix("transformer.").replace(".", "_"): t for name, t in tensors.items()
    }
    for path, parameter in model.namedparams():
        link, _, name = path[1:].rpartition("/")
        kind = "weight" if name in ("W", "gamma") else "bias"
        tensor = tensors[f"{link.replace('/', '_')}_{kind}"]
        parameter.array[...] = tensor.T if "_c_" in link else tensor


def pretrained(name):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    model = GPT2(json.loads(Path(hf_hub_download(name, "config.json")).read_bytes()))
    load_weights(model, load_file(hf_hub_download(name, "model.safetensors")))
    return model, Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


def timed(generate, prompt, limit):
    generate(prompt, 2)
    start = time.perf_counter()
    tokens = generate(prompt, limit)
    return tokens, len(tokens) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--limit", type=int, default=60, help="the most tokens to generate")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2 on Hugging Face")
    parser.add_argument("-o", "--output", default="out/gpt2.onnx")
    options = parser.parse_args()
    if not options.prompt:
        parser.error("the prompt is empty")

    model, tokenizer = pretrained(options.model)
    ch2o.save(ch2o.compile_model(model.generate, [np.array([1, 2]), 3]), options.output)
    print(f"Compiled GPT2.generate into {options.output}\n")

    prompt = np.array(tokenizer.encode(options.prompt).ids)
    tokens, speed = timed(ch2o_runtime.load(options.output), prompt, options.limit)
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        wanted, native_speed = timed(model.generate, prompt, options.limit)
    same = np.array_equal(tokens, wanted)
    print(options.prompt + tokenizer.decode(tokens.tolist()))
    print(f"\n{len(tokens)} tokens, {'the same as' if same else 'NOT the same as'} Chainer's")
    print(f"Tokens a second: Chainer {native_speed:.1f}, compiled {speed:.1f}")
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
