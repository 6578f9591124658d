import ch2o
from ch2o.testing.samples import floats

import chainer.functions as F
import numpy as np


def activation_defaults(x):
    return (
        F.leaky_relu(x),
        F.hard_sigmoid(x),
        F.clipped_relu(x),
        F.elu(x, 0.3),
        F.softplus(x, beta=2.0),
        F.selu(x),
        F.sigmoid(x),
    )


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [floats(6)],
        [np.float32([-30, -2.75, -1, 0, 2.25, 7, 30])],
        [np.float32([-200, 200])],
    ]
    ch2o.generate_testcase(activation_defaults, example, more_inputs=others)
