import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def max_pooling_covers_all(x):
    # Negative inputs show padding with zeros.
    return (
        F.max_pooling_2d(x, 2),
        F.max_pooling_2d(x, 3, stride=2),
        F.max_pooling_2d(x, 3, stride=2, pad=1),
        F.max_pooling_2d(x, 2, cover_all=False),
    )


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(*shape) - 5] for shape in [(1, 2, 8, 8), (2, 1, 7, 9), (1, 3, 3, 4), (1, 1, 5, 6)]
    ]
    ch2o.generate_testcase(max_pooling_covers_all, example, more_inputs=others)
