import ch2o

import numpy as np


def for_else(keys, wanted):
    # A break on the last trip must skip the else; zero trips must run it.
    for position, key in enumerate(keys):
        if key == wanted:
            break
    else:
        position = len(keys)
        keys = np.concatenate([keys, np.full(1, wanted, np.int32)])
    return position, keys


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.int32([4, 7, 9]), 7],
        [np.int32([4, 7, 9]), 9],
        [np.int32([1, 2]), 5],
        [np.int32([]), 0],
    ]
    ch2o.generate_testcase(for_else, example, more_inputs=others)
