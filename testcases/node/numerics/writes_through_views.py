import ch2o
from ch2o.testing.samples import floats

import numpy as np


def writes_through_views(x, i):
    y = x + 0
    row, column, picked = y[i], y[:, 1], y[[0]]
    row[1:] = 7
    y.T[0] *= -1
    picked += 100
    return y, row, column, picked


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3, 4), 0], [floats(2, 2), -1], [floats(5, 3), 3]]
    ch2o.generate_testcase(writes_through_views, example, more_inputs=others)
