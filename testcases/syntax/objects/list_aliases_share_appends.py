import ch2o
from ch2o.testing.samples import floats

import numpy as np


def list_aliases_share_appends(x, n):
    items = [x]
    alias, copy = items, items[:]
    for i in range(n):
        alias.append(items[-1] + i)
    alias += [x * 3]
    alias = alias + [x * 4]
    return items, alias, copy


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2), 2], [floats(1), 0], [floats(3), 4]]
    ch2o.generate_testcase(list_aliases_share_appends, example, more_inputs=others)
