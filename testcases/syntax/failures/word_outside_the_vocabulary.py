import ch2o
from ch2o.testing.samples import randomize

import chainer
import chainer.links as L
import numpy as np


class WordOutsideTheVocabulary(chainer.Chain):
    def __init__(self):
        super().__init__(embed=L.EmbedID(5, 3))

    def forward(self, words):
        return self.embed(words)


if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(WordOutsideTheVocabulary())
    example, *others = [[np.int32([0, 4])], [np.int32([1, 5])], [np.int32([2])]]
    ch2o.generate_testcase(model, example, more_inputs=others)
