import ch2o

import numpy as np


def nonlocal_written_under_a_branch(x):
    calls, total = 0, np.float32(0)

    def note(value):
        nonlocal calls, total
        calls += 1
        total = total + value * calls

    for value in x:
        if value > 0:
            note(value)
    return calls, total


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([1, -2, 3])],
        [np.float32([-1])],
        [np.float32([])],
        [np.float32([5, 5, -5, 5])],
    ]
    ch2o.generate_testcase(nonlocal_written_under_a_branch, example, more_inputs=others)
