import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def lrn_alpha_is_not_divided_by_size(x):
    return F.local_response_normalization(x), F.local_response_normalization(x, 3, 1, 0.3, 0.6)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(*shape) * 4] for shape in [(1, 7, 3, 3), (2, 2, 1, 4), (1, 4, 2, 2)]
    ]
    ch2o.generate_testcase(lrn_alpha_is_not_divided_by_size, example, more_inputs=others)
