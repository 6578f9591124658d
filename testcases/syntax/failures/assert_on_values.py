import ch2o

import chainer.functions as F
import numpy as np


def assert_on_values(x):
    assert (x > 0).all(), "inputs must be positive"
    return F.log(x)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[np.float32([1, 2])], [np.float32([1, -2])], [np.float32([3])]]
    ch2o.generate_testcase(assert_on_values, example, more_inputs=others)
