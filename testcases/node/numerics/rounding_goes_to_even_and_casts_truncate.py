import math

import ch2o

import numpy as np


def rounding_goes_to_even_and_casts_truncate(x, s):
    return np.round(x), x.astype(np.int32), np.floor(x), round(s), int(s), math.floor(s)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([0.2, 1.7]), 1.2],
        [np.float32([0.5, 1.5, 2.5, -0.5, -1.5, -2.7]), 2.5],
        [np.float32([3.5]), -3.5],
    ]
    ch2o.generate_testcase(rounding_goes_to_even_and_casts_truncate, example, more_inputs=others)
