import ch2o
from ch2o.testing.samples import floats

import numpy as np


def carried_value_grows(x, times):
    for i in range(times):
        if i % 2:
            x = np.concatenate([x, x[:, :1] - 1], axis=1)
        else:
            x = np.concatenate([x, x * 2], axis=0)
    return x


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(1, 3), 2], [floats(2, 1), 0], [floats(3, 2), 4]]
    ch2o.generate_testcase(carried_value_grows, example, more_inputs=others)
