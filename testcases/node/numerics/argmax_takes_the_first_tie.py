import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def argmax_takes_the_first_tie(x):
    return x.argmax(), x.argmin(axis=0), F.argmax(x, axis=1), np.argsort(-x, kind="stable")


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(2, 3)],
        [np.float32([1, 5, 5, 0, 0, 5]).reshape(2, 3)],
        [np.zeros((3, 4), "f")],
        [floats(1, 1)],
    ]
    ch2o.generate_testcase(argmax_takes_the_first_tie, example, more_inputs=others)
