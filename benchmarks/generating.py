"""Times Hugging Face's `generate`, compiled and in eager PyTorch, in CPU time on one thread.

python benchmarks/generating.py [MODEL[:BEAMS]...]    trained weights, which it downloads
python benchmarks/generating.py --compiling           tiny Llamas of more and more layers
"""

import argparse
import os
import sys
import time

import ch2o
import ch2o_runtime

import numpy as np
import torch
import transformers

MODELS = ["distilbert/distilgpt2", "google-t5/t5-small:3"]
PROMPT = "translate English to French: We walked along the river until the rain began to fall."


def timed(function, *args):
    start = time.process_time()
    return function(*args), time.process_time() - start


def resident_megabytes():
    """On Linux."""
    with open("/proc/self/statm") as stream:
        return int(stream.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def search(model, beams):
    def generate(ids, count):
        lengths = {"min_new_tokens": count, "max_new_tokens": count}
        mask = torch.ones_like(ids)
        return model.generate(ids, attention_mask=mask, do_sample=False, num_beams=beams, **lengths)

    return generate


def compare(spec, counts, rounds):
    """Prints a row for each count of tokens, and tells whether all the tokens were PyTorch's."""
    name, _, beams = spec.partition(":")
    is_seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(name, dtype=torch.float32)
    ids = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
    eager = search(model, int(beams or 1))
    graph, seconds = timed(ch2o.compile_model, eager, [ids[:, :4], 3])
    compiled = ch2o_runtime.load(graph, threads=1)
    weights = sum(each.nbytes for each in model.parameters())
    sizes = f"weights {weights >> 20} MB, graph {graph.ByteSize() >> 20} MB"
    print(f"{spec}: compiled in {seconds:.1f} s, {sizes}")
    eager(ids, 2), compiled(ids, 2)
    all_same = True
    for count in counts:
        ours, theirs, growth = [], [], 0
        for _ in range(rounds):  # in turns, so that a change in the machine's load meets both
            before = resident_megabytes()
            ours.append(timed(compiled, ids, count))
            growth = max(growth, resident_megabytes() - before)
            theirs.append(timed(eager, ids, count))
        same = np.array_equal(ours[0][0], theirs[0][0])
        fast, slow = (min(seconds for _, seconds in each) / count * 1e3 for each in (ours, theirs))
        print(
            f"  {count:4} tokens: {fast:.1f} ms each, eager {slow:.1f} ms, ratio {slow / fast:.2f},"
            f" memory +{growth} MB, {'the same' if same else 'OTHER'} tokens",
            flush=True,
        )
        all_same &= same
    return all_same


def compile_times():
    for layers in 1, 4, 8, 16, 32:  # the first also pays for finding the source of transformers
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
        _, seconds = timed(ch2o.compile_model, model.generate, example)
        print(f"{layers:3} layers: {seconds:.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL[:BEAMS]")
    parser.add_argument("--tokens", type=int, nargs="+", default=[40, 500])
    parser.add_argument("--rounds", type=int, default=3, help="the least time of these counts")
    parser.add_argument("--compiling", action="store_true", help="time compiling instead")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.compiling:
        return compile_times()
    return 0 if all([compare(x, options.tokens, options.rounds) for x in options.models]) else 1


if __name__ == "__main__":
    sys.exit(main())
