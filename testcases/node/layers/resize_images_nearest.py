import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def resize_images_nearest(x):
    height, width = x.shape[2:]
    return F.resize_images(x, (height * 2, width + 1), mode="nearest"), F.resize_images(
        x, (3, 2), mode="nearest"
    )


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(1, 2, 4, 4)], [floats(2, 1, 5, 3)], [floats(1, 1, 2, 7)]]
    ch2o.generate_testcase(resize_images_nearest, example, more_inputs=others)
