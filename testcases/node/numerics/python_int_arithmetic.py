import ch2o

import numpy as np


def python_int_arithmetic(a, b):
    return a // b, a % b, divmod(-a, b), a / b, -(-a // b), abs(a) + b**2


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[7, 2], [-7, 2], [7, -2], [2**60 + 1, 3], [0, -5]]
    ch2o.generate_testcase(python_int_arithmetic, example, more_inputs=others, tolerance=1e-12)
