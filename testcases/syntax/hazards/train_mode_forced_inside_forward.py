import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.links as L
import numpy as np


class TrainModeForcedInsideForward(chainer.Chain):
    def __init__(self):
        super().__init__(bn=L.BatchNormalization(3))

    def forward(self, x):
        with chainer.using_config("train", True):
            return self.bn(x)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(TrainModeForcedInsideForward())
    example, *others = [[floats(4, 3)], [floats(6, 3)]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(model, example, more_inputs=others)
