import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.links as L
import numpy as np


class GroupedAndDilatedConvolution(chainer.Chain):
    def __init__(self):
        super().__init__(
            grouped=L.Convolution2D(4, 6, (3, 2), stride=(2, 1), pad=(0, 1), groups=2),
            dilated=L.DilatedConvolution2D(4, 2, 3, pad=(1, 3), dilate=(2, 3)),
            depthwise=L.DepthwiseConvolution2D(4, 2, 3, pad=1),
        )

    def forward(self, x):
        return self.grouped(x), self.dilated(x), self.depthwise(x)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(GroupedAndDilatedConvolution())
    example, *others = [[floats(1, 4, 9, 9)], [floats(2, 4, 6, 11)], [floats(1, 4, 5, 3)]]
    ch2o.generate_testcase(model, example, more_inputs=others)
