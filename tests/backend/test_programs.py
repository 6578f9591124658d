"""Whole programs that meet onnxruntime's faults, against native Chainer and NumPy."""

import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from support import assert_matches, floats


def with_nan(x, *place):
    x[place] = np.nan
    return x


@pytest.mark.parametrize("link", [L.NStepBiLSTM, L.NStepBiGRU, L.NStepRNNReLU, L.NStepRNNTanh])
def test_nan_stays_in_its_own_sequence(link):
    rnn = link(2, 3, 4, 0.0)
    states = [None] * (2 if link is L.NStepBiLSTM else 1)
    clean = [floats(2, 3), floats(4, 3)]
    tainted = [floats(2, 3), with_nan(floats(4, 3), 2, 1), floats(5, 3)]
    assert_matches(lambda xs: rnn(*states, xs), [clean], [tainted])


def test_nan_passes_through_a_loop_that_becomes_an_lstm():
    lstm = L.LSTM(3, 4)

    def outputs(xs):
        lstm.reset_state()
        return F.stack([lstm(x) for x in xs])

    assert_matches(outputs, [floats(3, 2, 3)], [with_nan(floats(4, 3, 3), 1, 0, 1)])


@pytest.mark.parametrize("size", [2, 5])
def test_nan_passes_through_max_pooling(size):
    calls = [floats(1, 2, 5, 5)], [with_nan(floats(2, 2, 6, 7), 0, 1, 2, 2)]
    assert_matches(lambda x: F.max_pooling_2d(x, size, pad=1), *calls)


def test_a_transpose_reaches_a_product_through_other_nodes():
    calls = [[floats(n, k), floats(n)] for n, k in [(3, 4), (3, 3)]]
    assert_matches(lambda x, y: np.exp(x.T * 0.5) @ y, *calls)


def test_a_tiny_float64_term_keeps_a_logarithm_finite():
    assert_matches(lambda x: np.log(x * x + 1e-300), [np.ones(2)], [np.zeros(3)])


def test_tanh_never_exceeds_one():
    edge = np.linspace(8, 9.2, 3001, dtype=np.float32)
    assert_matches(lambda x: np.isnan(np.sqrt(1 - np.tanh(x) ** 2)).sum(), [floats(2)], [edge])


@pytest.mark.parametrize("join", [np.stack, np.concatenate])
def test_an_empty_item_of_a_list_must_fit_the_others(join):
    shapes = [(2, 2), (2, 2)], [(3, 1)] * 3, [(2, 2), (1, 0)], [(2, 2), (0, 3)], [(0, 2), (2, 2)]
    assert_matches(lambda xs: join(xs), *([[floats(*s) for s in each]] for each in shapes))
