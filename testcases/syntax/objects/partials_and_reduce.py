import functools
import operator

import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class PartialsAndReduce(chainer.Chain):
    def __init__(self):
        super().__init__(fc=L.Linear(3, 3))
        self.activation = functools.partial(F.leaky_relu, slope=0.4)

    def forward(self, x, gain):
        scale = functools.partial(operator.mul, gain)
        gain = 0.0
        steps = [self.fc, self.activation, scale, functools.partial(self.activation, slope=3.0)]
        return functools.reduce(lambda h, step: step(h), steps, x) + gain


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(PartialsAndReduce())
    example, *others = [[floats(2, 3), 2.0], [floats(5, 3), -0.5]]
    ch2o.generate_testcase(model, example, more_inputs=others)
