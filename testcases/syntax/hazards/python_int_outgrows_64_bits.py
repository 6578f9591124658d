import ch2o
from ch2o.testing.refusals import right_or_refused

import numpy as np


def python_int_outgrows_64_bits(n):
    product = 1
    for i in range(1, n + 1):
        product *= i
    return product % 1000003


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[5], [20], [30]]
    with right_or_refused(__file__, may_reject=True):
        ch2o.generate_testcase(python_int_outgrows_64_bits, example, more_inputs=others)
