import ch2o
from ch2o.testing.samples import floats, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class MaskedLstmCell(chainer.Chain):
    def __init__(self):
        super().__init__(gates=L.Linear(5, 12))

    def forward(self, x, lengths):
        c = h = chainer.Variable(self.xp.zeros((len(x), 3), np.float32))
        for t in range(lengths.max()):
            new_c, new_h = F.lstm(c, self.gates(F.concat([x[:, t], h])))
            live = np.broadcast_to((t < lengths)[:, None], h.shape)
            c, h = F.where(live, new_c, c), F.where(live, new_h, h)
        return c, h


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(MaskedLstmCell())
    example, *others = [
        [floats(3, 4, 2), np.int32([4, 2, 3])],
        [floats(1, 6, 2), np.int32([0])],
        [floats(2, 5, 2), np.int32([1, 3])],
    ]
    ch2o.generate_testcase(model, example, more_inputs=others)
