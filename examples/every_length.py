"""One graph serves ragged batches of every size and length, with no padding and no bucketing."""

import sys

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

WORDS, TAGS = 1000, 12


class Tagger(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(WORDS, 32)
            self.rnn = L.NStepBiLSTM(2, 32, 32, dropout=0.3)
            self.out = L.Linear(64, TAGS)

    def forward(self, sentences):
        _, _, states = self.rnn(None, None, [self.embed(words) for words in sentences])
        return [F.log_softmax(self.out(each)) for each in states]


def sentences(*lengths):
    return [np.random.randint(WORDS, size=length, dtype=np.int32) for length in lengths]


def main():
    np.random.seed(0)
    model = Tagger()
    compiled = ch2o_runtime.load(ch2o.compile_model(model, [sentences(3, 2)]))
    print("Compiled once, from two sentences of 3 and 2 words.")

    errors = []
    for lengths in [1], [7, 40, 2], [5] * 8, [200, 1, 33, 33, 90]:
        # A data loader's batch may have more fields than the model takes.
        batch = {"sentences": sentences(*lengths), "ids": range(len(lengths))}
        scores = compiled.feed(batch)
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            wanted = model(batch["sentences"])
        pairs = zip(wanted, scores, strict=True)
        errors.append(max(np.abs(want.array - got).max() for want, got in pairs))
        print(f"lengths {lengths}: largest error {errors[-1]:.1e}")
    return 0 if max(errors) < 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
