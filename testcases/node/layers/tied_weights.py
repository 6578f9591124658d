import ch2o
from ch2o.testing.samples import randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class TiedWeights(chainer.Chain):
    def __init__(self):
        super().__init__(embed=L.EmbedID(6, 4), mix=L.Linear(4, 4), out=L.Linear(4, 6))
        self.out.W = self.embed.W

    def forward(self, words):
        h = F.tanh(self.mix(F.tanh(self.mix(self.embed(words)))))
        return self.out(h), F.linear(h, self.mix.W.T)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(TiedWeights())
    example, *others = [[np.int32([0, 5, 2])], [np.int32([4])]]
    ch2o.generate_testcase(model, example, more_inputs=others)
