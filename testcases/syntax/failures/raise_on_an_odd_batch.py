import ch2o
from ch2o.testing.samples import floats

import numpy as np


def raise_on_an_odd_batch(x):
    if len(x) % 2:
        raise ValueError("the batch must hold pairs")
    return x[::2] - x[1::2]


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(4, 2)], [floats(3, 2)], [floats(6, 2)]]
    ch2o.generate_testcase(raise_on_an_odd_batch, example, more_inputs=others)
