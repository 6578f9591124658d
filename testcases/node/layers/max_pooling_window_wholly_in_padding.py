import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def max_pooling_window_wholly_in_padding(x):
    # Chainer keeps a last window that starts past the input; ceil_mode drops it.
    return F.max_pooling_2d(x, 2, stride=2, pad=1), F.max_pooling_2d(x, 1, stride=2)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(1, 2, 6, 6)],
        [floats(2, 1, 5, 7)],
        [floats(1, 1, 4, 3)],
        [floats(1, 1, 1, 2)],
    ]
    ch2o.generate_testcase(max_pooling_window_wholly_in_padding, example, more_inputs=others)
