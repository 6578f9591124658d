import ch2o

import numpy as np


def break_and_continue(x):
    total, seen, used = np.float32(0), 0, 0
    for value in x:
        seen += 1
        if value < 0:
            continue
        if value > 10:
            break
        total += value
        used += 1
    return total, seen, used


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([1, -2, 3, 50, 4])],
        [np.float32([99, 1])],
        [np.float32([-1, -1])],
        [np.float32([1, 2, 3])],
        [np.float32([])],
    ]
    ch2o.generate_testcase(break_and_continue, example, more_inputs=others)
