import ch2o

import numpy as np


def python_division_by_zero(a, b):
    return a // b


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[7, 2], [7, 0], [-7, 2]]
    ch2o.generate_testcase(python_division_by_zero, example, more_inputs=others)
