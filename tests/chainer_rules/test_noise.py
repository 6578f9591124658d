"""Random functions draw anew on each run, from Chainer's distributions."""

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import numpy as np
import pytest
from scipy import stats

X = np.tile(np.float32([0.5, 1.0, 2.0]), (4000, 1))
W = np.float32([[1, 2, 4]])


@pytest.mark.parametrize(
    "model",
    [
        lambda x: F.dropout(x, 0.3),
        lambda x: F.dropout(x) - F.dropout(x),
        lambda x: F.zoneout(x, -x, 0.2),
        lambda x: F.gaussian(x, x),
        lambda x: F.gumbel_softmax(x, 0.7),
        lambda x: F.simplified_dropconnect(x, W, ratio=0.25),
        lambda x: F.rrelu(-x, 0.1, 0.6),
    ],
    ids="dropout two_dropouts zoneout gaussian gumbel_softmax dropconnect rrelu".split(),
)
def test_draws_follow_chainer(model):
    compiled = ch2o_runtime.load(ch2o.compile_model(model, [X[:2]], train=True), threads=1)
    first, second = compiled(X), compiled(X)
    with chainer.using_config("train", True):
        native = model(X).array
    assert not np.array_equal(first, second)
    assert stats.ks_2samp(first.round(4), native.round(4)).pvalue.min() > 1e-9
