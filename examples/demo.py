"""Compiles a decoder that stops when it chooses to, and compares the graph with Chainer."""

import sys
import timeit
from pathlib import Path

import ch2o
import ch2o_runtime
from ch2o.testing.samples import randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

WORDS, WIDTH, END = 30, 64, 0


class Translator(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(WORDS, WIDTH)
            self.cell = L.StatelessGRU(2 * WIDTH, WIDTH)
            self.out = L.Linear(WIDTH, WORDS)

    def forward(self, source, limit):
        memory = self.embed(source)
        h = F.mean(memory, axis=0, keepdims=True)
        word, words = source[:1], []
        while len(words) < limit:
            context = F.softmax(h @ memory.T) @ memory
            h = self.cell(h, F.concat([self.embed(word), context]))
            word = F.argmax(self.out(h), axis=1).array
            if word[0] == END:
                break
            words.append(word[0])
        return np.array(words, np.int32), h


def milliseconds(function, *args):
    return min(timeit.repeat(lambda: function(*args), number=1, repeat=10)) * 1000


def main(path="out/demo.onnx"):
    np.random.seed(6)  # weights with which some translations end before the limit
    model = randomize(Translator(), 0.2)
    ch2o.save(ch2o.compile_model(model, [np.int32([3, 1, 4]), 5]), path)
    print(f"Compiled Translator.forward from an example of 3 words, into {Path(path)}\n")
    compiled = ch2o_runtime.load(path, threads=1)

    print("words in  limit  words out  same words  largest error  Chainer   compiled  speed-up")
    matches = []
    for length, limit in (1, 10), (8, 50), (25, 50), (60, 200):
        source = np.random.randint(1, WORDS, length, np.int32)
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            wanted_words, wanted_h = model(source, limit)
            native_time = milliseconds(model, source, limit)
        words, h = compiled(source, limit)
        compiled_time = milliseconds(compiled, source, limit)
        same, error = np.array_equal(words, wanted_words), np.abs(h - wanted_h.array).max()
        matches.append(same and error < 1e-4)
        print(
            f"{length:8}  {limit:5}  {len(words):9}  {'yes' if same else 'NO':>10}  {error:13.1e}"
            f"  {native_time:5.1f} ms  {compiled_time:5.2f} ms  {native_time / compiled_time:7.1f}x"
        )
    return 0 if all(matches) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
