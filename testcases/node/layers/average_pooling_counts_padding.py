import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def average_pooling_counts_padding(x):
    return F.average_pooling_2d(x, 3, stride=2, pad=1), F.average_pooling_2d(x, (2, 3), 1, (1, 0))


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(1, 2, 6, 6)], [floats(2, 1, 5, 7)], [floats(1, 3, 2, 3)]]
    ch2o.generate_testcase(average_pooling_counts_padding, example, more_inputs=others)
