import ch2o
from ch2o.testing.samples import floats

import numpy as np


def conditional_expression_guards_a_reduction(x, limit):
    kept = x[x > limit]
    return kept[kept.argmin()] if kept.size else np.float32(-1)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(6), 0.0], [floats(3), 50.0], [floats(0), 0.0]]
    ch2o.generate_testcase(conditional_expression_guards_a_reduction, example, more_inputs=others)
