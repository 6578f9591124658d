import ch2o
from ch2o.testing.samples import ragged

import numpy as np


def enumerate_reversed_list(xs):
    out = []
    for rank, x in enumerate(reversed(xs), start=1):
        out.append(x * rank + len(xs))
    return out


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[ragged(3, 2, 1)], [ragged(1, 1, 4, 0, 2)], [[]]]
    ch2o.generate_testcase(enumerate_reversed_list, example, more_inputs=others)
