import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import numpy as np

TALLY = 0


def global_changes_on_every_call(x):
    global TALLY
    TALLY += 1
    return x * TALLY


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2)], [floats(2)], [floats(3)]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(
            global_changes_on_every_call, example, more_inputs=others, stateful=True
        )
