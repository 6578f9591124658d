import ch2o

import numpy as np


def integer_floor_division_and_modulo(a, b):
    return a // b, a % b, np.fmod(a, b), a / b


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.int32([7, 8]), np.int32([2, 4])],
        [np.int32([-7, 7, -7, -8, 0]), np.int32([2, -2, -2, 4, -3])],
        [np.int32([2**31 - 1, -(2**31) + 1]), np.int32([3])],
    ]
    ch2o.generate_testcase(integer_floor_division_and_modulo, example, more_inputs=others)
