import ch2o
from ch2o.testing.samples import floats

import chainer
import numpy as np


class CounterAndAverageAsState(chainer.Link):
    def __init__(self):
        super().__init__()
        self.calls = 0
        self.average = np.ones(3, np.float32)

    def forward(self, x):
        self.calls += 1
        if self.calls % 3:
            self.average += (x.mean(axis=0) - self.average) / 2
        return x - self.average, self.calls


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2, 3)], [floats(1, 3)], [floats(4, 3)], [floats(2, 3)]]
    ch2o.generate_testcase(CounterAndAverageAsState, example, more_inputs=others, stateful=True)
