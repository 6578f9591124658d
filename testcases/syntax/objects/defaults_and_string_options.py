import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class DefaultsAndStringOptions(chainer.Chain):
    def __init__(self):
        super().__init__(fc=L.Linear(3, 3))

    def block(self, x, activation="relu", mask=None):
        h = getattr(F, activation)(self.fc(x))
        return h if mask is None else h * mask

    def forward(self, x, times, mode="tanh", scale=2.0):
        h = self.block(x)
        for _ in range(times):
            h = self.block(h, mask=x, activation=mode) * scale
        return h


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(DefaultsAndStringOptions())
    example, *others = [[floats(2, 3), 2], [floats(1, 3), 0], [floats(4, 3), 3]]
    ch2o.generate_testcase(model, example, more_inputs=others)
