import ch2o

import numpy as np


def int32_reductions_widen(k):
    return k.sum(), k.cumsum(), k.max(), k.mean(), k + k, k.sum(dtype=np.int32)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.int32([1, 2, 3])],
        [np.int32([2**30, 2**30, 2**30 + 1])],
        [np.int32([-7])],
    ]
    ch2o.generate_testcase(int32_reductions_widen, example, more_inputs=others)
