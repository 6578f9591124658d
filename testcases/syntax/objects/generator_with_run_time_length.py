import ch2o
from ch2o.testing.samples import floats

import numpy as np


def windows(x, size):
    start = 0
    while start + size <= len(x):
        yield start, x[start : start + size]
        start += size - 1


def generator_with_run_time_length(x, size):
    total = np.zeros(size, np.float32)
    for start, window in windows(x, size):
        total = total + window * (start + 1)
    return total


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(7), 3], [floats(2), 4], [floats(6), 2]]
    ch2o.generate_testcase(generator_with_run_time_length, example, more_inputs=others)
