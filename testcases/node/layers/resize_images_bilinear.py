import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def resize_images_bilinear(x, height, width):
    size = (height, width)
    return F.resize_images(x, size), F.resize_images(x, size, align_corners=False)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(1, 2, 3, 3), 6, 6],
        [floats(2, 1, 7, 5), 3, 8],
        [floats(1, 1, 4, 2), 1, 5],
    ]
    ch2o.generate_testcase(resize_images_bilinear, example, more_inputs=others)
