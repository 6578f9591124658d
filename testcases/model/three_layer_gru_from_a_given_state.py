import ch2o
from ch2o.testing.samples import floats, ragged, randomize

import chainer.links as L
import numpy as np

if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(L.NStepGRU(3, 2, 4, 0.2))
    example, *others = [
        [floats(3, len(each), 4), ragged(2, *each)] for each in [(1, 4), (3,), (2, 2, 5, 1)]
    ]
    ch2o.generate_testcase(model, example, more_inputs=others)
