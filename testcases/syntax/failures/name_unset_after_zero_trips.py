import ch2o
from ch2o.testing.samples import floats

import numpy as np


def name_unset_after_zero_trips(x):
    for row in x:
        last = row * 2
    return last


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2, 3)], [floats(0, 3)], [floats(1, 3)]]
    ch2o.generate_testcase(name_unset_after_zero_trips, example, more_inputs=others)
