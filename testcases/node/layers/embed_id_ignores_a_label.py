import ch2o
from ch2o.testing.samples import randomize

import chainer
import chainer.links as L
import numpy as np


class EmbedIdIgnoresALabel(chainer.Chain):
    def __init__(self):
        super().__init__(
            padded=L.EmbedID(5, 3, ignore_label=-1), inner=L.EmbedID(6, 2, ignore_label=3)
        )

    def forward(self, words):
        return self.padded(words), self.inner(words + 1)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(EmbedIdIgnoresALabel())
    example, *others = [
        [np.int32([0, 3, 2, 1]).reshape(2, 2)],
        [np.int32([4, -1, -1]).reshape(1, 3)],
        [np.int32([-1, 2]).reshape(2, 1)],
        [np.int32([]).reshape(0, 2)],
    ]
    ch2o.generate_testcase(model, example, more_inputs=others)
