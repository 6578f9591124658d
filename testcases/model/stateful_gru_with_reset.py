import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.links as L
import numpy as np


class StatefulGruWithReset(chainer.Chain):
    def __init__(self):
        super().__init__(gru=L.GRU(3, 4), out=L.Linear(4, 2))

    def forward(self, x, restart):
        if restart:
            self.gru.reset_state()
        return self.out(self.gru(x))


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(StatefulGruWithReset())
    example, *others = [
        [floats(n, 3), restart]
        for n, restart in [(2, False), (2, False), (4, True), (4, False), (1, True)]
    ]
    ch2o.generate_testcase(model, example, more_inputs=others, stateful=True)
