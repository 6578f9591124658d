import ch2o
from ch2o.testing.samples import floats, randomize

import chainer.links as L
import numpy as np

if __name__ == "__main__":
    np.random.seed(0)
    model = randomize(L.LSTM(4, 5))
    example, *others = [
        [floats(3, 4)],
        [floats(3, 4)],
        [floats(2, 4)],
        [floats(3, 4)],
        [floats(1, 4)],
    ]
    ch2o.generate_testcase(model, example, more_inputs=others, stateful=True)
