import ch2o
from ch2o.testing.samples import floats

import numpy as np


def carried_values_rotate(a, b, c, n):
    before = a
    for _ in range(n):
        before = a
        a, b, c = b, c, a + 1
    return a, b, c, before


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2), floats(3), floats(1), n] for n in (3, 0, 1, 2, 7)]
    ch2o.generate_testcase(carried_values_rotate, example, more_inputs=others)
