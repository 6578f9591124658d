import ch2o
from ch2o.testing.samples import randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

EOS = 0


class Translator(chainer.Chain):
    def __init__(self):
        super().__init__(
            embed=L.EmbedID(8, 6),
            encoder=L.NStepBiGRU(1, 6, 3, 0.0),
            cell=L.StatelessGRU(12, 6),
            out=L.Linear(6, 8),
        )

    def encode(self, source):
        last, (memory,) = self.encoder(None, [self.embed(source)])
        return memory, last.reshape(1, 6)

    def step(self, memory, h, words):
        attention = F.softmax(F.matmul(h, memory, transb=True))
        h = self.cell(h, F.concat([self.embed(words), F.matmul(attention, memory)]))
        return h, F.log_softmax(self.out(h))


class GreedyDecoder(Translator):
    def forward(self, source, limit):
        memory, h = self.encode(source)
        word = np.ones(1, np.int32)
        words = []
        for _ in range(limit):
            h, scores = self.step(memory, h, word)
            word = F.argmax(scores, axis=1).array
            if word[0] == EOS:
                break
            words.append(word[0])
        return np.array(words, np.int32), h


class BeamSearchDecoder(Translator):
    def forward(self, source, limit):
        memory, h = self.encode(source)
        paths = np.ones((1, 1), np.int32)
        totals = np.zeros(1, np.float32)
        while paths.shape[1] <= limit and paths[0, -1] != EOS:
            h, scores = self.step(memory, h, paths[:, -1])
            ended = (paths[:, -1] == EOS)[:, None]
            only_eos = np.where(np.arange(8) == EOS, 0, -1e4).astype(np.float32)
            candidates = (totals[:, None] + np.where(ended, only_eos, scores.array)).ravel()
            best = np.argsort(-candidates)[:3]
            parents, words = best // 8, (best % 8).astype(np.int32)
            paths = np.concatenate([paths[parents], words[:, None]], axis=1)
            totals, h = candidates[best], h[parents]
        return paths, totals


if __name__ == "__main__":
    for subname, decoder in ("greedy", GreedyDecoder), ("beam", BeamSearchDecoder):
        np.random.seed(64)  # weights that reach EOS at different steps, with clear margins
        model = randomize(decoder(), 1.0)
        sizes = [(n, 12) for n in (4, 1, 7, 3, 5, 9, 2)] + [(6, 2), (3, 0)]
        example, *others = [[np.random.randint(1, 8, n, np.int32), limit] for n, limit in sizes]
        ch2o.generate_testcase(model, example, subname, more_inputs=others)
