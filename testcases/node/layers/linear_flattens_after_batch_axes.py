import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.links as L
import numpy as np


class LinearFlattensAfterBatchAxes(chainer.Chain):
    def __init__(self):
        super().__init__(whole=L.Linear(12, 2), stepwise=L.Linear(4, 5))

    def forward(self, x):
        return self.whole(x), self.stepwise(x, n_batch_axes=2)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(LinearFlattensAfterBatchAxes())
    example, *others = [[floats(2, 3, 2, 2)], [floats(1, 3, 4, 1)], [floats(4, 3, 1, 4)]]
    ch2o.generate_testcase(model, example, more_inputs=others)
