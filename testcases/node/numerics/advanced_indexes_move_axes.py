import ch2o
from ch2o.testing.samples import floats

import numpy as np


def advanced_indexes_move_axes(x, i, j):
    return x[i, :, j], x[:, 0, j], x[0, :, j], x[i[:, None], :, j], x[..., None, j]


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(3, 4, 5), np.int32([0, 2]), np.int32([1, 4])],
        [floats(2, 1, 3), np.int32([-1, 0, -2]), np.int32([-3])],
        [floats(2, 3, 2), np.int32([]), np.int32([])],
    ]
    ch2o.generate_testcase(advanced_indexes_move_axes, example, more_inputs=others)
