import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def pad_modes(x, n):
    widths = ((n, 1), (0, n))
    return (
        F.pad(x, widths, "constant", constant_values=-2),
        F.pad(x, widths, "reflect"),
        F.pad(x, widths, "edge"),
        F.pad(x, widths, "symmetric"),
        F.pad(x, n, "wrap"),
    )


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(4, 5), 1], [floats(3, 4), 0], [floats(6, 3), 2]]
    ch2o.generate_testcase(pad_modes, example, more_inputs=others)
