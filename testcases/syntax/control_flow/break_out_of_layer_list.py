import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class BreakOutOfLayerList(chainer.ChainList):
    def __init__(self):
        super().__init__(L.Linear(4, 5), L.Linear(5, 2), L.Linear(2, 6))
        randomize(self)

    def forward(self, x, depth):
        h = F.identity(x)
        for i, layer in enumerate(self):
            if i >= depth:
                break
            h = F.tanh(layer(h))
        return h


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2, 4), 2], [floats(1, 4), 0], [floats(3, 4), 9], [floats(3, 4), 1]]
    ch2o.generate_testcase(BreakOutOfLayerList, example, more_inputs=others)
