import ch2o
from ch2o.testing.samples import ragged, randomize

import chainer
import chainer.links as L
import numpy as np


class TanhRnnIntoBiReluRnn(chainer.Chain):
    def __init__(self):
        super().__init__(lower=L.NStepRNNTanh(2, 3, 4, 0.0), upper=L.NStepBiRNNReLU(1, 4, 2, 0.0))

    def forward(self, xs):
        low, ys = self.lower(None, xs)
        high, ys = self.upper(None, ys)
        return low, high, ys


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(TanhRnnIntoBiReluRnn())
    example, *others = [
        [ragged(3, *lengths)] for lengths in [(2, 5, 3), (4,), (1, 3, 6, 3, 2), (1, 1)]
    ]
    ch2o.generate_testcase(model, example, more_inputs=others)
