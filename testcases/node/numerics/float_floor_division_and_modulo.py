import ch2o

import numpy as np


def float_floor_division_and_modulo(x, d):
    # 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
    return x // d, x % d, np.fmod(x, d)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([5.5, 1]), 2.0],
        [np.float32([-5.5, 5.5, -4, 0]), 2.0],
        [np.float32([-5.5, 5.5, 0.25]), -1.5],
        [np.float32([1]), 0.1],
    ]
    ch2o.generate_testcase(float_floor_division_and_modulo, example, more_inputs=others)
