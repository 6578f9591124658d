import ch2o
from ch2o.testing.samples import ragged

import chainer.functions as F
import numpy as np


def split_axis_at_run_time_lengths(xs):
    ends = np.cumsum([len(x) for x in xs])
    joined = F.concat(xs, axis=0)
    return F.split_axis(joined - F.mean(joined), ends[:-1], axis=0)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[ragged(2, 2, 3, 1)], [ragged(3, 4)], [ragged(1, 1, 0, 5, 2, 0)]]
    ch2o.generate_testcase(split_axis_at_run_time_lengths, example, more_inputs=others)
