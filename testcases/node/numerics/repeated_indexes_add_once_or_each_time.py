import ch2o

import numpy as np


def repeated_indexes_add_once_or_each_time(places, values):
    once, each = np.ones(4, np.float32), np.ones(4, np.float32)
    once[places] += 1
    np.add.at(each, places, values)
    return once, each


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.int32([0, 1, 2]), np.float32([1, 2, 3])],
        [np.int32([1, 1, -3, 3]), np.float32([1, 2, 4, 8])],
        [np.int32([]), np.float32([])],
    ]
    ch2o.generate_testcase(repeated_indexes_add_once_or_each_time, example, more_inputs=others)
