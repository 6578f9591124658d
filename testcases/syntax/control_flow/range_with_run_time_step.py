import ch2o
from ch2o.testing.samples import floats

import numpy as np


def range_with_run_time_step(x, start, stop, step):
    total, last = np.float32(0), 99
    for last in range(start, stop, step):
        total = total * 2 + x[last]
    return total, last


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(8), *bounds]
        for bounds in [(0, 8, 3), (7, -1, -2), (5, 2, 1), (-1, -6, -4), (2, 5, -1), (3, 4, 9)]
    ]
    ch2o.generate_testcase(range_with_run_time_step, example, more_inputs=others)
