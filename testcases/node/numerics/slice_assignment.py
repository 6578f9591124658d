import ch2o
from ch2o.testing.samples import floats

import numpy as np


def slice_assignment(x, start, stop):
    y = x.copy()
    y[start:stop] = x[0] * 10
    y[1:-1, ::2] += 1
    y[-1, -1] = start
    return y


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(5, 3), 1, 3],
        [floats(4, 2), -3, -1],
        [floats(2, 1), 1, 99],
        [floats(3, 4), 2, 1],
    ]
    ch2o.generate_testcase(slice_assignment, example, more_inputs=others)
