import ch2o

import numpy as np


def endless_loop_with_exit_in_the_middle(x):
    guess = np.ones_like(x)
    rounds = 0
    while True:
        better = (guess + x / guess) / 2
        if np.abs(better - guess).max() < 0.05:
            break
        guess = better
        rounds += 1
    return guess, better, rounds


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[np.float32([2, 9])], [np.float32([1])], [np.float32([4000, 0.25, 3])]]
    ch2o.generate_testcase(endless_loop_with_exit_in_the_middle, example, more_inputs=others)
