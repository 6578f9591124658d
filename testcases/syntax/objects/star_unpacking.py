import ch2o
from ch2o.testing.samples import ragged

import numpy as np


def star_unpacking(xs):
    first, *middle, last = xs
    *lead, width = first.shape
    return [last, *middle, first], np.ones((width, *lead, len(middle)), np.float32)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[ragged(2, 1, 2, 3)], [ragged(3, 4, 1)], [ragged(1, 2, 2, 1, 3, 5)]]
    ch2o.generate_testcase(star_unpacking, example, more_inputs=others)
