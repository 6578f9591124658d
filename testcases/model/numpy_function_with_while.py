import ch2o
from ch2o.testing.samples import floats

import numpy as np


def shrink(x, limit):
    halvings = 0
    while np.abs(x).max() > limit:
        x = x / 2
        halvings += 1
    return {"x": x, "halvings": halvings}


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(4), 1.0], [floats(7) * 1000, 0.5], [floats(2) / 100, 9.0]]
    ch2o.generate_testcase(shrink, example, more_inputs=others)
