import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import numpy as np


def except_index_error(x, i):
    try:
        return x[i]
    except IndexError:
        return np.float32(-1)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3), 1], [floats(3), 3], [floats(2), -5]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(except_index_error, example, more_inputs=others)
