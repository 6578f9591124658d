import ch2o
from ch2o.testing.samples import ragged, randomize

import chainer
import chainer.links as L
import numpy as np


class TwoLayerLstm(chainer.Chain):
    def __init__(self):
        super().__init__(rnn=L.NStepLSTM(2, 3, 4, 0.5))

    def forward(self, xs):
        return self.rnn(None, None, xs)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(TwoLayerLstm())
    example, *others = [
        [ragged(3, *lengths)] for lengths in [(2, 5, 3), (4,), (1, 3, 6, 3, 2), (1, 1)]
    ]
    ch2o.generate_testcase(model, example, more_inputs=others)
