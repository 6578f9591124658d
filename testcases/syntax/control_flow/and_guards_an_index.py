import ch2o

import numpy as np


def and_guards_an_index(x):
    i = 0
    while i < len(x) and x[i] > 0:
        i += 1
    return i, x[i:]


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([2, 1, -1, 5])],
        [np.float32([1, 1, 1])],
        [np.float32([-1])],
        [np.float32([])],
    ]
    ch2o.generate_testcase(and_guards_an_index, example, more_inputs=others)
