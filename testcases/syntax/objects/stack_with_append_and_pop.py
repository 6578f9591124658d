import ch2o

import numpy as np


def stack_with_append_and_pop(x):
    stack, dropped = [], np.float32(0)
    for value in x:
        while stack and stack[-1] < value:
            dropped = dropped * 2 + stack.pop()
        stack.append(value)
    return stack, dropped


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([3, 1, 2, 5, 4])],
        [np.float32([1, 2, 3])],
        [np.float32([3, 2, 1])],
        [np.float32([])],
    ]
    ch2o.generate_testcase(stack_with_append_and_pop, example, more_inputs=others)
