import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class NoneUntilFirstTrip(chainer.Chain):
    def __init__(self):
        super().__init__(first=L.Linear(4, 3), later=L.Linear(7, 3))

    def forward(self, frames):
        h = None
        for frame in frames:
            if h is None:
                h = self.first(frame)
            else:
                h = F.tanh(self.later(F.concat([h, frame])))
        if h is None:
            return F.identity(np.ones((frames.shape[1], 3), np.float32))
        return h


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(NoneUntilFirstTrip())
    example, *others = [[floats(3, 2, 4)], [floats(1, 5, 4)], [floats(0, 2, 4)], [floats(6, 1, 4)]]
    ch2o.generate_testcase(model, example, more_inputs=others)
