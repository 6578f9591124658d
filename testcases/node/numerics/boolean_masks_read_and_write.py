import ch2o
from ch2o.testing.samples import floats

import numpy as np


def boolean_masks_read_and_write(x, limit):
    mask = x > limit
    y = x.copy()
    y[mask] = np.arange(mask.sum())
    y[~mask] *= 2
    return x[mask], x[mask.any(axis=1)], y, np.nonzero(mask)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(3, 4), 0.0],
        [floats(2, 2), 9.0],
        [floats(1, 5), -9.0],
        [floats(0, 3), 0.0],
    ]
    ch2o.generate_testcase(boolean_masks_read_and_write, example, more_inputs=others)
