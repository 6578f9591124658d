import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import numpy as np


def recursion_on_run_time_length(x):
    if len(x) == 1:
        return x[0]
    half = len(x) // 2
    return recursion_on_run_time_length(x[:half]) - recursion_on_run_time_length(x[half:]) / 2


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(4)], [floats(1)], [floats(37)], [floats(300)]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(recursion_on_run_time_length, example, more_inputs=others)
