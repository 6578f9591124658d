import ch2o

import chainer.functions as F
import numpy as np


def float16_stays_float16(x, s):
    return x * s, x / 3 + 1, x + x.astype(np.float32), F.relu(x), x.max()


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[np.array([1, 2.5], "e"), 2.0], [np.array([2048, 60000, -0.1], "e"), 3.0]]
    ch2o.generate_testcase(float16_stays_float16, example, more_inputs=others, tolerance=0.002)
