"""Trains an attention model to sort digits, wholly on onnxruntime, and compiles its decoder.

python examples/train_attention.py [--steps N]
"""

from __future__ import annotations

import argparse
import time

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

END, PADDING, WORDS = 10, -1, 11  # the digits are words 0 to 9


class Sorter(chainer.Chain):
    """An encoder, and a decoder with attention. Ordinary Chainer code."""

    def __init__(self, size: int = 64) -> None:
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(WORDS, size, ignore_label=PADDING)
            self.encoder = L.NStepBiGRU(1, size, size // 2, dropout=0.0)
            self.gates = L.Linear(3 * size, 4 * size)
            self.query = L.Linear(size, size, nobias=True)
            self.out = L.Linear(2 * size, WORDS)

    def encode(self, sources):
        last, states = self.encoder(None, [self.embed(source) for source in sources])
        memory = F.pad_sequence(states)
        lengths = np.array([len(source) for source in sources])
        absent = np.arange(memory.shape[1]) >= lengths[:, None]
        h = F.concat([last[0], last[1]])
        zeros = chainer.Variable(np.zeros(h.shape, np.float32))
        return memory, absent.astype(np.float32) * -1e4, (zeros, h, zeros)

    def step(self, memory, penalty, state, words):
        c, h, context = state
        c, h = F.lstm(c, self.gates(F.concat([self.embed(words), context, h])))
        scores = F.matmul(memory, self.query(h)[:, :, None])[:, :, 0]
        weights = F.softmax(scores + penalty)
        context = F.matmul(weights[:, None], memory)[:, 0]
        return (c, h, context), self.out(F.concat([h, context]))

    def forward(self, sources, targets):
        """The loss, for a list of sentences and a padded matrix of their answers."""
        memory, penalty, state = self.encode(sources)
        words = np.full(len(targets), END, np.int32)
        loss = 0
        for t in range(targets.shape[1]):
            state, scores = self.step(memory, penalty, state, words)
            words = targets[:, t]
            loss += F.sum(F.softmax_cross_entropy(scores, words, reduce="no"))
        return loss / len(targets)

    def decode(self, source):
        memory, penalty, state = self.encode([source])
        words = np.full(1, END, np.int32)
        answer = []
        while len(answer) <= len(source):
            state, scores = self.step(memory, penalty, state, words)
            words = F.argmax(scores, axis=1).array
            if words[0] == END:
                break
            answer.append(words[0])
        return np.array(answer, np.int32)


def batch(random: np.random.Generator, size: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Rows of digits, and the same rows sorted. The longest row differs from batch to batch."""
    lengths = random.integers(2, random.integers(6, 13), size, endpoint=True)
    sources = [random.integers(0, 10, length, np.int32) for length in lengths]
    targets = np.full((size, lengths.max() + 1), PADDING, np.int32)
    for row, source in zip(targets, sources):
        row[: len(source) + 1] = [*sorted(source), END]
    return sources, targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1000, help="batches to train on")
    steps = parser.parse_args().steps
    np.random.seed(0)
    random = np.random.default_rng(0)

    model = Sorter()
    optimizer = chainer.optimizers.Adam(alpha=0.005).setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(5))
    train = ch2o_runtime.load(
        ch2o.compile_training_step(model, optimizer, batch(random, 32)), threads=1
    )
    start = time.perf_counter()
    for count in range(1, steps + 1):
        loss = train(*batch(random, 32))
        if count == steps * 2 // 3:
            train.set_states({"optimizer.alpha": 0.001})
        if count == 1 or count % 100 == 0:
            print(f"step {count:5}  loss {loss:7.3f}  {time.perf_counter() - start:5.1f} s")

    ch2o.copy_weights(train, model)
    tests, _ = batch(np.random.default_rng(1), 500)
    decode = ch2o_runtime.load(ch2o.compile_model(model.decode, [tests[0]]), threads=1)
    for source in tests[:3]:
        print(source, "->", decode(source))
    right = np.mean([decode(source).tolist() == sorted(source) for source in tests])
    print(f"{right:.1%} of {len(tests)} new rows sorted without a mistake")


if __name__ == "__main__":
    main()
