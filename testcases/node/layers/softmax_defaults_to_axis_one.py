import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def softmax_defaults_to_axis_one(x):
    return F.softmax(x), F.log_softmax(x), F.softmax(x, axis=0), F.logsumexp(x, axis=(0, 2))


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2, 3, 4)], [floats(1, 5, 1) * 300], [floats(3, 1, 2)]]
    ch2o.generate_testcase(softmax_defaults_to_axis_one, example, more_inputs=others)
