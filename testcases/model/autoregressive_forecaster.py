import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class AutoregressiveForecaster(chainer.Chain):
    def __init__(self):
        super().__init__(hidden=L.Linear(4, 6), out=L.Linear(6, 1))

    def forward(self, history, horizon):
        known = history.shape[1]
        series = F.pad(history, ((0, 0), (max(0, 4 - known), 0)), "edge")
        start = series.shape[1]
        for _ in range(horizon):
            change = self.out(F.tanh(self.hidden(series[:, -4:])))
            series = F.concat([series, series[:, -1:] + change])
        return series[:, start:]


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(AutoregressiveForecaster())
    example, *others = [[floats(2, 6), 3], [floats(1, 4), 0], [floats(3, 2), 9]]
    ch2o.generate_testcase(model, example, more_inputs=others)
