import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class DeconvolutionBackToInputSize(chainer.Chain):
    def __init__(self):
        super().__init__(down=L.Convolution2D(2, 3, 3, 2, 1), up=L.Deconvolution2D(3, 2, 3, 2, 1))

    def forward(self, x):
        h = self.down(x)
        return self.up(h), x + F.deconvolution_2d(h, self.up.W, self.up.b, 2, 1, x.shape[2:])


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(DeconvolutionBackToInputSize())
    example, *others = [[floats(1, 2, 8, 8)], [floats(2, 2, 7, 10)], [floats(1, 2, 1, 5)]]
    ch2o.generate_testcase(model, example, more_inputs=others)
