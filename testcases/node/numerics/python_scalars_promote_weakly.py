import ch2o
from ch2o.testing.samples import floats

import numpy as np


def python_scalars_promote_weakly(x, k, n, s):
    return x * n, x * s, k * n, k * s, k / n, x + k, x * len(x), x * (n / 4), (x > 0) * n


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(3), np.int32([1, 2, 3]), 2, 0.5],
        [floats(1), np.int32([-9]), -3, 0.001],
    ]
    ch2o.generate_testcase(python_scalars_promote_weakly, example, more_inputs=others)
