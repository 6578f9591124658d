import ch2o
from ch2o.testing.samples import floats

import numpy as np


def return_from_nested_loops(grid, limit):
    visited = 0
    for i in range(grid.shape[0]):
        for j in range(grid.shape[1]):
            if grid[i, j] > limit:
                return i, j, visited
            visited += 1
    return -1, -1, visited


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(3, 4), 1.0],
        [floats(2, 2), 9.0],
        [floats(5, 1), -9.0],
        [floats(6, 6), 1.7],
        [floats(2, 0), 0.0],
    ]
    ch2o.generate_testcase(return_from_nested_loops, example, more_inputs=others)
