import ch2o
from ch2o.testing.samples import floats

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

if __name__ == "__main__":
    np.random.seed(0)
    model = L.Classifier(chainer.Sequential(L.Linear(None, 16), F.relu, L.Linear(None, 3)))
    example, *others = [[floats(2, 12), np.array([0, 2], "i")], [floats(5, 12), np.ones(5, "i")]]
    ch2o.generate_testcase(model, example, more_inputs=others)
