import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.links as L
import numpy as np


class BatchNormalizationOptions(chainer.Chain):
    def __init__(self):
        super().__init__(
            loose=L.BatchNormalization(3, eps=0.1),
            bare=L.BatchNormalization(3, use_gamma=False, use_beta=False),
            last=L.BatchNormalization(3, axis=(0, 1, 2), use_gamma=False),
        )

    def forward(self, x):
        return self.loose(x), self.bare(x), self.last(x), self.loose(x[:, :, 0, 0])


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(BatchNormalizationOptions())
    example, *others = [[floats(2, 3, 4, 3)], [floats(1, 3, 1, 3)], [floats(3, 3, 5, 3)]]
    ch2o.generate_testcase(model, example, more_inputs=others)
