import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class GetattrWithFormattedNames(chainer.Chain):
    def __init__(self):
        links = {f"fc{i:02d}": L.Linear(3, 3) for i in range(3)}
        super().__init__(gate_1=L.Linear(3, 3), **links)

    def forward(self, x, skipped):
        h = F.identity(x)
        for i in range(3):
            if i != skipped:
                h = F.tanh(getattr(self, f"fc{i:02d}")(h))
            if hasattr(self, "gate_%d" % i):
                h = h * F.sigmoid(self["gate_{}".format(i)](h))
        return h


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(GetattrWithFormattedNames())
    example, *others = [[floats(2, 3), 1], [floats(1, 3), 2], [floats(4, 3), -1]]
    ch2o.generate_testcase(model, example, more_inputs=others)
