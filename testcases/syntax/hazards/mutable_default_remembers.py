import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import numpy as np


def mutable_default_remembers(x, seen=[]):
    seen.append(x)
    return sum(seen)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2)], [floats(2)], [floats(2)]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(
            mutable_default_remembers, example, more_inputs=others, stateful=True
        )
