import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class LstmLinkResetOnEveryCall(chainer.Chain):
    def __init__(self):
        super().__init__(lstm=L.LSTM(3, 4))

    def forward(self, x):
        self.lstm.reset_state()
        return F.stack([self.lstm(x[:, t]) for t in range(x.shape[1])], axis=1), self.lstm.c


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(LstmLinkResetOnEveryCall())
    example, *others = [[floats(2, 4, 3)], [floats(1, 1, 3)], [floats(3, 7, 3)]]
    ch2o.generate_testcase(model, example, more_inputs=others, stateful=True)
