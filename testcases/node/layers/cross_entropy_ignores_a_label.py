import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def cross_entropy_ignores_a_label(x, t):
    return (
        F.softmax_cross_entropy(x, t),
        F.softmax_cross_entropy(x, t, normalize=False),
        F.softmax_cross_entropy(x, t, reduce="no"),
        F.accuracy(x, t, ignore_label=-1),
    )


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(3, 4), np.int32([0, 3, 1])],
        [floats(4, 2), np.int32([1, -1, 0, -1])],
        [floats(2, 5), np.int32([-1, -1])],
        [floats(1, 3) * 200, np.int32([1])],
    ]
    ch2o.generate_testcase(cross_entropy_ignores_a_label, example, more_inputs=others)
