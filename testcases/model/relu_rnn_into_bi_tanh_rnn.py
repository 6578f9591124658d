import ch2o
from ch2o.testing.samples import ragged, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class ReluRnnIntoBiTanhRnn(chainer.Chain):
    def __init__(self):
        super().__init__(lower=L.NStepRNNReLU(1, 3, 4, 0.0), upper=L.NStepBiRNNTanh(2, 4, 3, 0.0))

    def forward(self, xs):
        low, ys = self.lower(None, xs)
        high, ys = self.upper(None, [y[::-1] for y in ys])
        return low, high, F.concat(ys, axis=0)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(ReluRnnIntoBiTanhRnn())
    example, *others = [
        [ragged(3, *lengths)] for lengths in [(2, 5, 3), (4,), (1, 3, 6, 3, 2), (1, 1)]
    ]
    ch2o.generate_testcase(model, example, more_inputs=others)
