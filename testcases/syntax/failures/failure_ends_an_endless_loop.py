import ch2o

import numpy as np


def failure_ends_an_endless_loop(following, start):
    visits = np.zeros(len(following), np.int32)
    at = start
    while following[at] != at:
        visits[at] += 1
        assert visits[at] < 2, "the chain is a cycle"
        at = int(following[at])
    return at, visits


if __name__ == "__main__":
    chains = [([1, 2, 2], 0), ([1, 2, 0], 0), ([1, 7, 2], 0), ([1, 0], 2), ([0], 0), ([], 0)]
    example, *others = [[np.int64(following), start] for following, start in chains]
    ch2o.generate_testcase(failure_ends_an_endless_loop, example, more_inputs=others)
