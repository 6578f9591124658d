import ch2o
from ch2o.testing.refusals import right_or_refused

import numpy as np


def dict_with_run_time_keys(keys):
    counts = {}
    for key in keys:
        counts[int(key)] = counts.get(int(key), 0) + 1
    return len(counts)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[np.int32([1, 2, 3])], [np.int32([4, 4, 4, 9])], [np.int32([])]]
    with right_or_refused(__file__):
        ch2o.generate_testcase(dict_with_run_time_keys, example, more_inputs=others)
