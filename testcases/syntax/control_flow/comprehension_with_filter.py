import ch2o
from ch2o.testing.samples import ragged

import numpy as np


def comprehension_with_filter(xs, least):
    x = least * 2
    tails = [x[-least] for x in xs if len(x) >= least]
    return tails, len(tails), x


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [ragged(2, 3, 1, 4), 2],
        [ragged(3, 1, 1), 5],
        [ragged(1, 2, 6, 0, 1, 3), 1],
    ]
    ch2o.generate_testcase(comprehension_with_filter, example, more_inputs=others)
