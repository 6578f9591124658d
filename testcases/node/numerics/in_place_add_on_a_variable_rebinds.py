import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def in_place_add_on_a_variable_rebinds(x):
    h = F.tanh(x)
    skip = h
    h += x
    h *= 2
    return h, skip


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3)], [floats(2)], [floats(1)]]
    ch2o.generate_testcase(in_place_add_on_a_variable_rebinds, example, more_inputs=others)
