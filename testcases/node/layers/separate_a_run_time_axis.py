import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def separate_a_run_time_axis(x):
    steps = F.separate(x, axis=1)
    left, right = F.split_axis(steps[-1], 2, axis=-1)
    return steps, F.stack(steps[::-1], axis=-1), left * right


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2, 3, 4)], [floats(1, 1, 2)], [floats(3, 5, 6)]]
    ch2o.generate_testcase(separate_a_run_time_axis, example, more_inputs=others)
