import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class WithChainerConfig(chainer.Chain):
    def __init__(self):
        super().__init__(fc=L.Linear(3, 3), bn=L.BatchNormalization(3))

    def forward(self, x, early):
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            h = F.dropout(self.bn(self.fc(x)), 0.9)
            if early:
                return h
        return h * 0 if chainer.config.train else h + x


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(WithChainerConfig())
    example, *others = [[floats(2, 3), False], [floats(4, 3), True]]
    ch2o.generate_testcase(model, example, more_inputs=others)
