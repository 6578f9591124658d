import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def depth_and_space_order(x):
    n, c, h, w = x.shape
    shuffled = F.swapaxes(x.reshape(n, 2, c // 2, h, w), 1, 2).reshape(x.shape)
    return F.depth2space(x, 2), F.space2depth(x, 2), shuffled


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(1, 8, 2, 2)], [floats(2, 4, 4, 6)], [floats(1, 12, 2, 4)]]
    ch2o.generate_testcase(depth_and_space_order, example, more_inputs=others)
