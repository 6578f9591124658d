import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class RecursionOnAConstantDepth(chainer.Chain):
    def __init__(self):
        super().__init__(convs=chainer.ChainList(*[L.Convolution1D(2, 2, 3, pad=1) for _ in "abc"]))

    def level(self, x, depth):
        h = F.tanh(self.convs[depth](x))
        if depth == 0:
            return h
        inner = self.level(h[:, :, ::2], depth - 1)
        return h + F.repeat(inner, 2, axis=2)[:, :, : h.shape[2]]

    def forward(self, x):
        return self.level(x, len(self.convs) - 1)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(RecursionOnAConstantDepth())
    example, *others = [[floats(1, 2, 8)], [floats(2, 2, 11)], [floats(1, 2, 1)]]
    ch2o.generate_testcase(model, example, more_inputs=others)
