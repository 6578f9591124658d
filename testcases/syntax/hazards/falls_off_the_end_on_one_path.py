import ch2o
from ch2o.testing.refusals import right_or_refused

import numpy as np


def falls_off_the_end_on_one_path(x):
    if x.sum() > 0:
        return x * 2


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[np.float32([1, 2])], [np.float32([-1, -2])]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(falls_off_the_end_on_one_path, example, more_inputs=others)
