import ch2o
from ch2o.testing.samples import floats, ragged

import numpy as np


def zip_stops_at_the_shorter(xs, weights):
    total = np.zeros(2, np.float32)
    pairs = 0
    for x, weight in zip(xs, weights):
        total = total + weight * x.sum(axis=0)
        pairs += 1
    return total, pairs


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [ragged(2, 3, 1, 2), floats(3)],
        [ragged(2, 4), floats(5)],
        [ragged(2, 1, 0, 2, 5), floats(2)],
        [[], floats(2)],
    ]
    ch2o.generate_testcase(zip_stops_at_the_shorter, example, more_inputs=others)
