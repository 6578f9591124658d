import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import numpy as np


def branches_give_different_structures(x, both):
    if both:
        return x, x * 2
    return x


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2, 3), False], [floats(2, 3), True]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(branches_give_different_structures, example, more_inputs=others)
