import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import numpy as np


def sum_stays_a_python_int_after_zero_trips(x):
    total = 0
    for row in x:
        total = total + row
    return total


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3, 2)], [floats(0, 2)]]
    with right_or_refused(__file__, may_reject=True):
        ch2o.generate_testcase(sum_stays_a_python_int_after_zero_trips, example, more_inputs=others)
