import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import numpy as np


def alias_chosen_at_run_time_then_written(x, first):
    a, b = x + 1, x - 1
    target = a if first else b
    target *= 10
    return a, b


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3), True], [floats(3), False]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(alias_chosen_at_run_time_then_written, example, more_inputs=others)
