"""Recurrent cells that become ONNX's operators, and look-alikes that must not."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from support import assert_matches, floats, op_types

FEATURES, SIZE = 3, 2
FUSED = {"LSTM", "GRU", "RNN"}


class Cells(chainer.Chain):
    """Each method is one step, from an input and the states to the next states."""

    def __init__(self):
        super().__init__()
        with self.init_scope():
            for n in (1, 3, 4):
                setattr(self, f"w{n}", L.Linear(FEATURES, n * SIZE))
                setattr(self, f"u{n}", L.Linear(SIZE, n * SIZE))
            self.joined = L.Linear(FEATURES + SIZE, 4 * SIZE)
            self.stateless_gru = L.StatelessGRU(FEATURES, SIZE)
            self.stateless_lstm = L.StatelessLSTM(FEATURES, SIZE)
            self.first, self.second = L.LSTM(FEATURES, SIZE), L.LSTM(SIZE, SIZE)
        for parameter in self.params():
            parameter.array[...] = floats(*parameter.shape)

    def lstm(self, x, h, c):
        return F.lstm(c, self.w4(x) + self.u4(h))[::-1]

    def lstm_link(self, x, h, c):
        return self.stateless_lstm(c, h, x)[::-1]

    def lstm_on_joined_operands(self, x, h, c):
        return F.lstm(c, self.joined(F.concat([h[:, :], x])))[::-1]

    def lstm_by_hand(self, x, h, c):
        f, a, o, i = F.split_axis(self.u4(h) + self.w4(x), 4, axis=1)
        c = c * F.sigmoid(f + 1) + F.sigmoid(i) * F.tanh(a)
        return F.tanh(c) * F.sigmoid(o), c

    def lstm_with_one_sigmoid(self, x, h, c):
        z = self.w4(x) + self.u4(h)
        gates = F.sigmoid(z[:, : 3 * SIZE])
        c = gates[:, :SIZE] * F.tanh(z[:, -SIZE:]) + gates[:, SIZE : 2 * SIZE] * c
        return gates[:, 2 * SIZE :] * F.tanh(c), c

    def gru_link(self, x, h, c):
        return self.stateless_gru(h, x), c

    def gru_with_late_reset(self, x, h, c):
        (a, b, d), (e, f, g) = F.split_axis(self.w3(x), 3, 1), F.split_axis(self.u3(h), 3, 1)
        z, n = F.sigmoid(b + f), F.tanh(d + F.sigmoid(a + e) * g)
        return n + z * (h - n), c

    def rnn(self, x, h, c):
        return F.tanh(self.w1(x) + self.u1(h)), c

    def rnn_with_relu(self, x, h, c):
        return F.relu(F.matmul(x, self.w1.W.T) + F.matmul(h, self.u1.W)), c

    def peephole(self, x, h, c):
        f, a, o, i = F.split_axis(self.u4(h) + self.w4(x), 4, axis=1)
        c = c * F.sigmoid(f + c) + F.sigmoid(i) * F.tanh(a)
        return F.tanh(c) * F.sigmoid(o), c

    def output_from_the_old_memory(self, x, h, c):
        f, a, o, i = F.split_axis(self.u4(h) + self.w4(x), 4, axis=1)
        return F.tanh(c) * F.sigmoid(o), c * F.sigmoid(f) + F.sigmoid(i) * F.tanh(a)

    def subtracting_lstm(self, x, h, c):
        f, a, o, i = F.split_axis(self.u4(h) + self.w4(x), 4, axis=1)
        c = c * F.sigmoid(f) - F.sigmoid(i) * F.tanh(a)
        return F.tanh(c) * F.sigmoid(o), c

    def gates_from_the_memory(self, x, h, c):
        return F.lstm(c, self.w4(x) + self.u4(c))[::-1]

    def input_from_the_state(self, x, h, c):
        return F.lstm(c, self.w4(x * F.sum(h)) + self.u4(h))[::-1]

    def leaky_gru(self, x, h, c):
        (a, b, d), (e, f, g) = F.split_axis(self.w3(x), 3, 1), F.split_axis(self.u3(h), 3, 1)
        z, n = F.sigmoid(b + f), F.tanh(d + F.sigmoid(a + e) * g)
        return (0.9 - z) * n + z * h, c

    def gru_that_resets_its_input(self, x, h, c):
        (a, b, d), (e, f, g) = F.split_axis(self.w3(x), 3, 1), F.split_axis(self.u3(h), 3, 1)
        z, n = F.sigmoid(b + f), F.tanh(F.sigmoid(a + e) * d + g)
        return (1 - z) * n + z * h, c

    def residual_rnn(self, x, h, c):
        return F.tanh(self.w1(x) + self.u1(h) + h), c

    def rows_reversed(self, x, h, c):
        return F.tanh(self.w1(x) + self.u1(h)[::-1]), c


def from_zeros(step):
    def run(xs):
        h = c = chainer.Variable(np.zeros((xs.shape[1], SIZE), np.float32))
        hs = []
        for x in xs:
            h, c = step(x, h, c)
            hs.append(h)
        return hs, h, c

    return run


def from_given_states(step):
    def run(xs, h, c):
        h, c = chainer.Variable(h), chainer.Variable(c)
        for t in reversed(range(len(xs))):
            h, c = step(xs[t], h, c)
        return h, c

    return run


def sequences():
    return [(floats(steps, batch, FEATURES),) for steps, batch in [(4, 3), (1, 1), (0, 2), (9, 2)]]


CELLS = {
    "lstm": "LSTM",
    "lstm_link": "LSTM",
    "lstm_on_joined_operands": "LSTM",
    "lstm_by_hand": "LSTM",
    "lstm_with_one_sigmoid": "LSTM",
    "gru_link": "GRU",
    "gru_with_late_reset": "GRU",
    "rnn": "RNN",
    "rnn_with_relu": "RNN",
}


@pytest.mark.parametrize("name", CELLS)
def test_a_cell_is_fused(name):
    found = op_types(assert_matches(from_zeros(getattr(Cells(), name)), *sequences()))
    assert found[CELLS[name]] == 1 and "Loop" not in found


@pytest.mark.parametrize("name", ["lstm", "lstm_by_hand", "gru_with_late_reset", "rnn"])
def test_given_states_may_broadcast_or_be_larger(name):
    batches = [(3, 3, 3), (1, 1, 1), (3, 1, 3), (1, 3, 3), (2, 2, 3), (3, 2, 3)]
    calls = [(floats(4, b, FEATURES), floats(h, SIZE), floats(c, SIZE)) for b, h, c in batches]
    calls.append((floats(0, 2, 7), floats(1, 5), floats(4, 1)))
    assert CELLS[name] in op_types(
        assert_matches(from_given_states(getattr(Cells(), name)), *calls)
    )


@pytest.mark.parametrize(
    "name",
    [
        "peephole",
        "output_from_the_old_memory",
        "subtracting_lstm",
        "gates_from_the_memory",
        "input_from_the_state",
        "leaky_gru",
        "gru_that_resets_its_input",
        "residual_rnn",
        "rows_reversed",
    ],
)
def test_a_look_alike_is_not_fused(name):
    proto = assert_matches(from_zeros(getattr(Cells(), name)), *sequences())
    assert not FUSED & set(op_types(proto))


def test_a_numpy_cell_on_an_empty_batch():
    w, u = floats(FEATURES, 4 * SIZE), floats(SIZE, 4 * SIZE)

    def run(xs):
        h = c = np.zeros((xs.shape[1], SIZE), np.float32)
        for x in xs:
            z = x @ w + h @ u
            i, f, o = np.split(1 / (1 + np.exp(-z[:, SIZE:])), 3, axis=1)
            c = f * c + i * np.tanh(z[:, :SIZE])
            h = o * np.tanh(c)
        return h, c

    proto = assert_matches(run, *sequences(), (floats(2, 0, FEATURES),), (floats(2, 1, 5),))
    assert "LSTM" in op_types(proto)


def test_float64_is_not_fused():
    w, u = floats(FEATURES, SIZE, dtype=float), floats(SIZE, SIZE, dtype=float)

    def run(xs):
        h = np.zeros((xs.shape[1], SIZE))
        for x in xs:
            h = np.tanh(x @ w + h @ u)
        return h

    proto = assert_matches(run, (floats(4, 2, FEATURES, dtype=float),), tolerance=1e-12)
    assert not FUSED & set(op_types(proto))


class Stateful(Cells):
    def __init__(self, resets):
        super().__init__()
        self.resets = resets

    def forward(self, xs):
        if self.resets:
            self.first.reset_state()
            self.second.reset_state()
        return [self.second(self.first(x)) for x in xs]


def test_stateful_links_after_a_reset():
    assert op_types(assert_matches(Stateful(resets=True), *sequences()))["LSTM"] == 2


def test_stateful_links_over_calls_with_a_shrinking_batch():
    calls = [(floats(n, b, FEATURES),) for n, b in [(3, 3), (2, 3), (0, 3), (4, 2), (1, 3), (2, 4)]]
    assert op_types(assert_matches(Stateful(resets=False), *calls, stateful=True))["LSTM"] == 2
