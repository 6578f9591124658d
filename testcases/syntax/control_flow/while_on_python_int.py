import ch2o

import numpy as np


def while_on_python_int(n):
    steps, peak = 0, n
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        peak = max(peak, n)
        steps += 1
    return steps, peak


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[6], [1], [27], [2**40]]
    ch2o.generate_testcase(while_on_python_int, example, more_inputs=others)
