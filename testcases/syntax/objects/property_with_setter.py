import ch2o
from ch2o.testing.samples import floats

import numpy as np


class Span:
    def __init__(self, low, high):
        self.low, self.high = low, high

    @property
    def width(self):
        return self.high - self.low

    @width.setter
    def width(self, value):
        self.high = self.low + value


def property_with_setter(x, low, high):
    span = Span(low, high)
    before = span.width
    if span.width > 4:
        span.width //= 2
    return x[span.low : span.high], before, span.width


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [[floats(8), 1, 3], [floats(9), 2, 9], [floats(3), 2, 2]]
    ch2o.generate_testcase(property_with_setter, example, more_inputs=others)
