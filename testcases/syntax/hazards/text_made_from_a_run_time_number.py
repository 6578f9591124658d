import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import numpy as np


def text_made_from_a_run_time_number(x, n):
    return x * len(f"{n}")


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2), 5], [floats(2), 12345], [floats(2), -1]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(text_made_from_a_run_time_number, example, more_inputs=others)
