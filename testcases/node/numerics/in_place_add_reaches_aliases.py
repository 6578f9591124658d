import ch2o
from ch2o.testing.samples import floats

import numpy as np


def in_place_add_reaches_aliases(x, n):
    y = x * 2
    alias, copied = y, y.copy()
    count = same_count = n
    for _ in range(n):
        y += x
        count += 1
    y = y + 1
    y *= 2
    return y, alias, copied, count, same_count


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3), 2], [floats(1), 0], [floats(2), 1]]
    ch2o.generate_testcase(in_place_add_reaches_aliases, example, more_inputs=others)
