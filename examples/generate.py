"""Compiles the `generate` of a language model from Hugging Face, and compares its text."""

import argparse
import sys
import time
from pathlib import Path

import ch2o
import ch2o_runtime

import numpy as np
import torch
import transformers


def pretrained(name):
    is_seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    return kind.from_pretrained(name, dtype=torch.float32)


def continuing(model, beams):
    """The function to compile: from a batch of prompts to the tokens that follow them."""

    def generate(input_ids, max_new_tokens):
        tokens = model.generate(
            input_ids,
            attention_mask=torch.ones_like(input_ids),
            max_new_tokens=max_new_tokens,
            num_beams=beams,
            do_sample=False,
        )
        return tokens[:, 1 if model.config.is_encoder_decoder else input_ids.shape[1] :]

    return generate


def timed(generate, ids, limit):
    generate(ids, 2)
    start = time.perf_counter()
    tokens = generate(ids, limit)[0].tolist()
    return tokens, len(tokens) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name, or a folder")
    parser.add_argument("--beams", type=int, default=1)
    parser.add_argument("--limit", type=int, default=40, help="the most tokens to generate")
    parser.add_argument("-o", "--output", type=Path, help="a folder for the graph and tokenizer")
    options = parser.parse_args()
    if not options.prompt or min(options.beams, options.limit) < 1:
        parser.error("give a prompt that is not empty, and at least one beam and one token")
    folder = options.output or Path("out", Path(options.model).name)

    generate = continuing(pretrained(options.model), options.beams)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    ch2o.save(ch2o.compile_model(generate, [torch.tensor([[5, 6, 7]]), 3]), folder / "model.onnx")
    tokenizer.save_pretrained(folder)
    print(f"Compiled generate into {folder / 'model.onnx'}\n")

    if tokenizer.chat_template:
        chat = [{"role": "user", "content": options.prompt}]
        encoded = tokenizer.apply_chat_template(chat, add_generation_prompt=True)
    else:
        encoded = tokenizer(options.prompt)
    ids = np.array([encoded["input_ids"]])
    tokens, speed = timed(ch2o_runtime.load(folder / "model.onnx"), ids, options.limit)
    wanted, native_speed = timed(generate, torch.from_numpy(ids), options.limit)
    print(tokenizer.decode(tokens, skip_special_tokens=True))
    print(f"\n{len(tokens)} tokens, {'' if tokens == wanted else 'NOT '}the same as PyTorch's")
    print(f"Tokens a second: PyTorch {native_speed:.1f}, compiled {speed:.1f}")
    return 0 if tokens == wanted else 1


if __name__ == "__main__":
    sys.exit(main())
