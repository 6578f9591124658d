import ch2o
from ch2o.testing.refusals import right_or_refused

import numpy as np


def branches_give_different_dtypes(k, halve):
    return k / 2 if halve else k


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[np.int32([2, 4]), False], [np.int32([1, 3]), True]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(branches_give_different_dtypes, example, more_inputs=others)
