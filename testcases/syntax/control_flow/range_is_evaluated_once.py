import ch2o

import numpy as np


def range_is_evaluated_once(n):
    total = 0
    for i in range(n):
        n -= 1
        i *= 10
        total += i + n
    return total, n


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[3], [0], [1], [7], [-2]]
    ch2o.generate_testcase(range_is_evaluated_once, example, more_inputs=others)
