import ch2o

import numpy as np


def uint8_wraps_around(a, b):
    return a + b, a - b, a * 2, (a + b) // 2, a.sum(), a / 255, a.astype(np.int32) - b


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.array([9, 20], "B"), np.array([1, 2], "B")],
        [np.array([250, 3, 128], "B"), np.array([10, 200, 128], "B")],
    ]
    ch2o.generate_testcase(uint8_wraps_around, example, more_inputs=others)
