import ch2o
from ch2o.testing.samples import ragged

import chainer.functions as F
import numpy as np


def pad_sequence_to_longest_or_given(xs):
    return F.pad_sequence(xs), F.pad_sequence(xs, length=6, padding=-1)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[ragged(2, 2, 4, 1)], [ragged(3, 1)], [ragged(1, 3, 0, 6, 6)]]
    ch2o.generate_testcase(pad_sequence_to_longest_or_given, example, more_inputs=others)
