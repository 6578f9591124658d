import ch2o

import numpy as np


def or_guards_an_index_and_gives_an_operand(x, i, size):
    missing = i >= len(x) or x[i] < 0
    return missing, size or 16, i and size


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([1, -2]), 0, 3],
        [np.float32([1, -2]), 1, 0],
        [np.float32([1]), 7, 0],
        [np.float32([]), 0, 5],
    ]
    ch2o.generate_testcase(or_guards_an_index_and_gives_an_operand, example, more_inputs=others)
