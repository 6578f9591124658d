import ch2o
from ch2o.testing.refusals import right_or_refused

import numpy as np


def except_zero_division(a, b):
    try:
        ratio = a / b
    except ZeroDivisionError:
        ratio = 0.0
    return ratio


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[3.0, 2.0], [3.0, 0.0]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(except_zero_division, example, more_inputs=others)
