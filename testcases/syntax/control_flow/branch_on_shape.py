import ch2o
from ch2o.testing.samples import floats

import numpy as np


def branch_on_shape(x):
    rows, columns = x.shape
    if rows > columns:
        x = x.T
    if x.shape[1] % 2 == 1:
        x = np.concatenate([x, np.ones((len(x), 1), x.dtype)], axis=1)
    return x[:, ::2] - x[:, 1::2]


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(2, 5)],
        [floats(5, 2)],
        [floats(3, 3)],
        [floats(1, 1)],
        [floats(0, 4)],
    ]
    ch2o.generate_testcase(branch_on_shape, example, more_inputs=others)
