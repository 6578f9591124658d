import ch2o
from ch2o.testing.samples import floats, ragged, randomize

import chainer.links as L
import numpy as np

if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(L.NStepBiLSTM(2, 3, 2, 0.0))
    example, *others = [
        [floats(4, len(each), 2), floats(4, len(each), 2), ragged(3, *each)]
        for each in [(2, 5, 3), (4,), (1, 3, 6, 3, 2)]
    ]
    ch2o.generate_testcase(model, example, more_inputs=others)
