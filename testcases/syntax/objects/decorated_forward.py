import functools

import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


def limited(bound):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            y = function(*args, **kwargs)
            peak = F.max(F.absolute(y))
            return y / peak * bound if peak.array > bound else y

        return wrapper

    return decorate


class DecoratedForward(chainer.Chain):
    # The wrapper carries the inner function's name and `__wrapped__`, but other code.
    def __init__(self):
        super().__init__(fc=L.Linear(3, 2))

    @limited(4.0)
    def forward(self, x):
        return self.fc(x)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(DecoratedForward())
    example, *others = [[floats(2, 3) / 100], [floats(4, 3) * 50]]
    ch2o.generate_testcase(model, example, more_inputs=others)
