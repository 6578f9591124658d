import ch2o
from ch2o.testing.samples import floats

import numpy as np


def negative_steps(x, start, stop):
    # A start before the first element gives nothing, where ONNX clamps it to 0.
    return x[::-1], x[start::-1], x[start:stop:-2], x[:stop:-1], x[-start:]


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(6), 4, 1],
        [floats(6), -1, -7],
        [floats(3), 9, -1],
        [floats(4), -9, -20],
        [floats(0), 0, 0],
        [floats(1), 0, -5],
    ]
    ch2o.generate_testcase(negative_steps, example, more_inputs=others)
