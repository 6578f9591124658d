import ch2o
from ch2o.testing.samples import floats

import numpy as np


def lists_that_lack_an_item(xs, i):
    kept = [x * 2 for x in xs]
    dropped = kept.pop(i)
    return np.stack(kept), dropped


if __name__ == "__main__":
    np.random.seed(0)
    example = [[floats(2), floats(3), floats(2)], 1]
    others = [[example[0], 3], [example[0], -4], [example[0], 0], [[floats(2)], 0]]
    others.append([[floats(1), floats(4)], -2])
    ch2o.generate_testcase(lists_that_lack_an_item, example, more_inputs=others)
