import collections

import ch2o
from ch2o.testing.samples import floats

import numpy as np

Moments = collections.namedtuple("Moments", "count mean")


def namedtuple_carried_through_a_loop(x):
    state = Moments(0, mean=np.zeros(x.shape[1], np.float32))
    for row in x:
        state = state._replace(count=state.count + 1)
        state = Moments(state[0], state.mean + (row - state.mean) / state.count)
    count, mean = state
    return count, mean


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(4, 2)], [floats(0, 3)], [floats(1, 1)]]
    ch2o.generate_testcase(namedtuple_carried_through_a_loop, example, more_inputs=others)
