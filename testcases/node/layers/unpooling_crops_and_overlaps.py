import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def unpooling_crops_and_overlaps(x):
    return (
        F.unpooling_2d(x, 2),
        F.unpooling_2d(x, 2, cover_all=False),
        F.unpooling_2d(x, 3, stride=2, pad=1, cover_all=False),
    )


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(1, 2, 3, 3)], [floats(2, 1, 2, 5)], [floats(1, 1, 4, 2)]]
    ch2o.generate_testcase(unpooling_crops_and_overlaps, example, more_inputs=others)
