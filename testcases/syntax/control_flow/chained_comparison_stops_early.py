import ch2o

import numpy as np


def chained_comparison_stops_early(x, i):
    if 0 <= i < len(x) < x[i]:
        return x[i] * 2
    return x[0] - 100


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.int32([5, 1, 9]), 0],
        [np.int32([5, 1, 9]), 2],
        [np.int32([5, 1]), 1],
        [np.int32([5]), 4],
        [np.int32([7, 8]), -1],
    ]
    ch2o.generate_testcase(chained_comparison_stops_early, example, more_inputs=others)
