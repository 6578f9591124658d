import ch2o
from ch2o.testing.samples import floats

import chainer
import chainer.links as L
import numpy as np


class SumOverChosenSteps(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.project = L.Linear(5, 5)

    def forward(self, frames, total, steps):
        for step in steps:
            total = total + self.project(frames[:, step])
        return total


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(3, 4, 5), floats(3, 5), np.arange(4)],
        [floats(1, 9, 5), floats(1, 5), np.array([8, 0, 0, -1, 3, 2])],
        [floats(2, 2, 5), floats(2, 5), np.arange(0)],
    ]
    ch2o.generate_testcase(SumOverChosenSteps, example, more_inputs=others)
