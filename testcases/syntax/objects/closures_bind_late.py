import ch2o
from ch2o.testing.samples import floats

import numpy as np


def closures_bind_late(x, gain):
    late = [lambda v: v * gain + k for k in range(3)]
    early = [lambda v, k=k, gain=gain: v * gain + k for k in range(3)]
    gain = gain + 10
    return [f(x) for f in late + early]


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(3), 2.0], [floats(1), -1.5], [floats(0), 0.0]]
    ch2o.generate_testcase(closures_bind_late, example, more_inputs=others)
