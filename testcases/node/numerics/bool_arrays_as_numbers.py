import ch2o
from ch2o.testing.samples import floats

import numpy as np


def bool_arrays_as_numbers(a, b):
    return a + b, a * b, a ^ ~b, a.sum(), a + 1, np.cumsum(a), a.any(), a.all()


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(4) > 0, floats(4) > 0],
        [np.ones(3, bool), np.ones(3, bool)],
        [np.ones(0, bool), np.ones(0, bool)],
    ]
    ch2o.generate_testcase(bool_arrays_as_numbers, example, more_inputs=others)
