import ch2o
from ch2o.testing.samples import floats

import numpy as np


def reshape_with_zero_and_minus_one(x):
    n, t, c = x.shape
    return x.reshape(t, n, c), x.reshape(-1, c), x.reshape(-1, 2).reshape(c, n * t), x.ravel()


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2, 3, 4)], [floats(0, 3, 4)], [floats(5, 0, 2)], [floats(1, 1, 2)]]
    ch2o.generate_testcase(reshape_with_zero_and_minus_one, example, more_inputs=others)
