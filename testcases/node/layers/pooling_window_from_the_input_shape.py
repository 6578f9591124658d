import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def pooling_window_from_the_input_shape(x):
    return F.average_pooling_2d(x, x.shape[2:]), F.max_pooling_2d(x, (x.shape[2], 1))


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2, 3, 4, 4)], [floats(1, 2, 7, 3)], [floats(3, 1, 1, 1)]]
    ch2o.generate_testcase(pooling_window_from_the_input_shape, example, more_inputs=others)
