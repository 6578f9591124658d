import ch2o
from ch2o.testing.samples import ragged, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class LossStartsAsPythonZero(chainer.Chain):
    def __init__(self):
        super().__init__(fc=L.Linear(3, 3))

    def forward(self, xs):
        loss = 0
        for x in xs:
            loss += F.mean_squared_error(self.fc(x), x)
        return loss / len(xs)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(LossStartsAsPythonZero())
    example, *others = [[ragged(3, 2, 4)], [ragged(3, 1)], [ragged(3, 5, 1, 2, 2)]]
    ch2o.generate_testcase(model, example, more_inputs=others)
