import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class Projecting(chainer.Chain):
    def forward(self, x):
        return self.finish(self.fc(x))

    def finish(self, h):
        return h


class Doubling(Projecting):
    def forward(self, x):
        return super().forward(x) * 2


class Shifting(Projecting):
    def forward(self, x):
        return super(Shifting, self).forward(x + 1) + 3


class SuperFollowsTheMro(Doubling, Shifting):
    def __init__(self):
        super().__init__(fc=L.Linear(3, 2))

    def finish(self, h):
        return F.relu(h) if len(h) > 1 else -h


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(SuperFollowsTheMro())
    example, *others = [[floats(2, 3)], [floats(1, 3)], [floats(5, 3)]]
    ch2o.generate_testcase(model, example, more_inputs=others)
