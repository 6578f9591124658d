import ch2o
from ch2o.testing.samples import floats

import numpy as np


def loop_writes_through_its_rows(x):
    y = x * 1
    for i, row in enumerate(y):
        row -= row.max() + i
    return y


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2, 3)], [floats(4, 1)], [floats(0, 2)]]
    ch2o.generate_testcase(loop_writes_through_its_rows, example, more_inputs=others)
