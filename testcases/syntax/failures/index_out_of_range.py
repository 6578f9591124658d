import ch2o
from ch2o.testing.samples import floats

import numpy as np


def index_out_of_range(x, i):
    return x[i] * 2


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3), 2], [floats(3), 3], [floats(3), -4]]
    ch2o.generate_testcase(index_out_of_range, example, more_inputs=others)
