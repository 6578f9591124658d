import ch2o

import numpy as np


def walrus_in_conditions(x, limit):
    while (peak := x.max()) > limit:
        x = x - peak / 2
    if (n := len(x)) > 2 and (middle := x[n // 2]) < 0:
        peak = peak - middle
    return x, peak, n


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([8, -1, 3]), 2.0],
        [np.float32([0.5]), 2.0],
        [np.float32([64, 1, 1, 1, 1]), 0.75],
    ]
    ch2o.generate_testcase(walrus_in_conditions, example, more_inputs=others)
