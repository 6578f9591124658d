import ch2o
from ch2o.testing.samples import floats

import numpy as np


def triangular_nested_loops(points):
    n = len(points)
    distances = np.zeros((n, n), np.float32)
    for i in range(n):
        for j in range(i + 1, n):
            distances[i, j] = np.abs(points[i] - points[j]).sum()
            distances[j, i] = -distances[i, j]
    return distances


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3, 2)], [floats(1, 4)], [floats(6, 3)], [floats(0, 2)]]
    ch2o.generate_testcase(triangular_nested_loops, example, more_inputs=others)
