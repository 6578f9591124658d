import ch2o
from ch2o.testing.samples import randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class BiGruTagger(chainer.Chain):
    def __init__(self):
        super().__init__(embed=L.EmbedID(8, 3), rnn=L.NStepBiGRU(2, 3, 4, 0.1), out=L.Linear(8, 5))

    def forward(self, sentences):
        last, ys = self.rnn(None, [self.embed(words) for words in sentences])
        return last, [F.log_softmax(self.out(y)) for y in ys]


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(BiGruTagger())
    example, *others = [
        [[np.random.randint(1, 8, n, np.int32) for n in each]]
        for each in [(2, 5, 3), (1,), (4, 1, 4, 7)]
    ]
    ch2o.generate_testcase(model, example, more_inputs=others)
