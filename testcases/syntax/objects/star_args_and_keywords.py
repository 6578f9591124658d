import ch2o
from ch2o.testing.samples import floats

import numpy as np


def blend(first, /, *others, weight=0.5, **extras):
    for other in others:
        first = first * weight + other
    return first + extras.get("shift", 0) - len(extras)


def star_args_and_keywords(x, y, w):
    options = {"weight": w, "first": 1}
    return blend(x), blend(x, y, *[x, y]), blend(*(y, x), shift=x, **options)


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(2), floats(2), 3.0], [floats(4), floats(1), -1.0]]
    ch2o.generate_testcase(star_args_and_keywords, example, more_inputs=others)
