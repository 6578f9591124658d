import ch2o

import numpy as np


def shifts_of_signed_integers(k, bits):
    return k >> bits, k << bits, k & 6, k | bits, ~k


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.int32([8, 40]), 2],
        [np.int32([-1, -9, -1025, 5]), 3],
        [np.int32([-7]), 0],
    ]
    ch2o.generate_testcase(shifts_of_signed_integers, example, more_inputs=others)
