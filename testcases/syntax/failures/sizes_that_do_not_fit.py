import ch2o
from ch2o.testing.samples import floats

import numpy as np


def sizes_that_do_not_fit(x, y, rows):
    total = x + y
    return total.reshape(rows, -1), total.argmax()


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(n), floats(m), rows]
        for n, m, rows in [(6, 6, 2), (6, 5, 2), (6, 1, 4), (0, 0, 1), (4, 4, 0), (1, 9, 3)]
    ]
    ch2o.generate_testcase(sizes_that_do_not_fit, example, more_inputs=others)
