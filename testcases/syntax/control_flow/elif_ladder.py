import ch2o

import numpy as np


def elif_ladder(x):
    total = x.sum()
    if total > 1:
        y = x / total
    elif total > 0:
        y = np.concatenate([x, x])
    elif total == 0:
        y = x[1:]
    else:
        y = -x
    return y + 1


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([3, 4])],
        [np.float32([0.25])],
        [np.float32([1, -1, 0])],
        [np.float32([-2, -5])],
        [np.float32([])],
    ]
    ch2o.generate_testcase(elif_ladder, example, more_inputs=others)
