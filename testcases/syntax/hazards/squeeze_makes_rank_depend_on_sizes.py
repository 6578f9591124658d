import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def squeeze_makes_rank_depend_on_sizes(x):
    return F.squeeze(x) * 2


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(1, 3, 2)], [floats(2, 3, 2)], [floats(1, 1, 2)]]
    with right_or_refused(__file__, may_reject=True):
        ch2o.generate_testcase(squeeze_makes_rank_depend_on_sizes, example, more_inputs=others)
