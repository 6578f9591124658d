import ch2o

import numpy as np


def float64_keeps_its_digits(x, s):
    return x - 1, (x + s) - s - 1, (x * 0.1 - 0.1) * 1e3 > 0, np.sqrt(x + 1e-7) - 1


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [1 + np.random.random(3) * 1e-09, 1e-10],
        [1 + np.random.random(6) * 1e-10, 0.1],
    ]
    ch2o.generate_testcase(float64_keeps_its_digits, example, more_inputs=others, tolerance=1e-05)
