"""Gradients through branches, loops and lists, against Chainer's backward pass."""

from ch2o.testing.samples import randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from gradient_support import assert_gradients_match
from support import floats


def v(*shape):
    return chainer.Variable(floats(*shape))


def ids(*values):
    return np.array(values, np.int32)


class Net(chainer.Chain):
    def __init__(self, body):
        super().__init__()
        self.body = body
        with self.init_scope():
            self.a, self.b = L.Linear(3, 3), L.Linear(3, 3)
            self.embed = L.EmbedID(5, 3)
            self.conv = L.Convolution1D(3, 3, 2, stride=2)
            self.rnn = L.NStepGRU(1, 3, 3, 0.0)
        randomize(self, 0.5)

    def forward(self, *args):
        return self.body(self, *args)


CASES = {}


def case(calls):
    def register(body):
        CASES[body.__name__] = body, calls

    return register


@case(lambda: [(v(2, 3), 0), (v(1, 3), 1), (v(4, 3), 2)])
def branches_use_different_layers(net, x, n):
    if n == 0:
        return F.tanh(net.a(x))
    h = F.exp(x[0:1])
    if n == 1:
        h = net.b(h) * x
    return h


@case(lambda: [(v(4, 2, 3), v(2, 3)), (v(0, 1, 3), v(1, 3)), (v(3, 2, 3), v(1, 3))])
def state_broadcasts_on_the_first_trip(net, xs, h):
    for t in range(len(xs)):
        h = F.tanh(net.a(h) + xs[t])
    return h


@case(lambda: [(v(2, 3), 9.0), (v(1, 3), 0.0), (v(3, 3), 200.0)])
def while_depends_on_the_data(net, h, limit):
    while F.sum(h * h).array < limit:
        h = 1.5 * h + F.sigmoid(net.a(h))
    return h


@case(lambda: [(v(2, 3), ids(1, 2, 2, 4, 0, 3)), (v(1, 3), ids(0)), (v(2, 3), ids(4, 1, 1))])
def break_and_continue(net, h, words):
    loss = 0
    for word in words:
        if word == 0:
            break
        if word == 4:
            continue
        h = F.tanh(net.a(h) * net.embed(word[None]))
        loss += F.sum(h)
    else:
        h = net.b(h)
    return h * loss


@case(lambda: [(v(4, 3), 4), (v(2, 3), 0), (v(5, 3), 1), (v(5, 3), 5)])
def nested_loops_with_growing_values(net, x, n):
    h = x[:1]
    for i in range(n):
        for j in range(i):
            h = F.concat([h, h[-1:] * x[j]], 0) if j % 2 else F.tanh(net.a(h) + x[i])
        h = 0.7 * net.b(h)
    return h


@case(lambda: [(v(3, 3), 3), (v(1, 3), 1), (v(2, 3), 6)])
def values_swap_and_reset(net, x, n):
    a, b, c = x, net.a(x), net.b(x)
    for i in range(n - 1):
        a, b, c = b, F.tanh(a * b), x * 0
    return a, c


@case(lambda: [(v(2, 3), 3), (v(1, 3), 0), (v(3, 3), 5)])
def attends_to_its_own_history(net, h, n):
    history = [h]
    for t in range(n):
        past = F.concat(history, 0)
        h = F.tanh(net.a(F.softmax(h @ past.T) @ past) + history[t // 2])
        history.append(h)
    return history


@case(lambda: [([v(2, 3), v(1, 3), v(4, 3)], 1), ([v(3, 3)], 0), ([v(1, 3), v(0, 3)], -2)])
def ragged_lists_are_edited(net, xs, i):
    ys = [F.tanh(net.a(x)) for x in xs]
    ys[i] = ys[i] * xs[i]
    ys.insert(0, xs[-1])
    last = ys.pop()
    return F.concat(ys, 0), F.exp(last), xs[0]


@case(lambda: [(v(5, 3),), (v(1, 3),), (v(7, 3),)])
def a_stack_is_reduced(net, x):
    stack = []
    for row in F.separate(x):
        if len(stack) > 1 and row.array[0] > 0:
            right, left = stack.pop(), stack.pop()
            stack.append(F.tanh(net.a(left) + net.b(right)))
        stack.append(row[None])
    return stack


@case(lambda: [(v(1, 3, 9),), (v(2, 3, 1),), (v(2, 3, 4),)])
def convolves_until_one_is_left(net, x):
    while x.shape[2] > 1:
        x = F.max_pooling_1d(F.tanh(net.conv(x)), 2, stride=1, pad=1)[:, :, 1:]
    return x


@case(lambda: [([v(2, 3), v(4, 3)], 2), ([v(1, 3)], 0), ([v(3, 3), v(1, 3), v(2, 3)], 3)])
def recurrent_link_in_a_loop(net, xs, n):
    h, ys = net.rnn(None, xs)
    for _ in range(n):
        h, ys = net.rnn(h, ys)
    return h, ys


@case(lambda: [(v(2, 3), v(2, 3)), (v(1, 3), v(4, 1)), (v(4, 3), v(1, 1)), (v(1, 3), v(0, 3))])
def broadcast_is_known_only_at_run_time(net, x, y):
    return net.a(x) * y + y / (1 + x * x)


@case(lambda: [(v(2, 3), True), (chainer.Variable(np.zeros((1, 3), "f")), False)])
def an_unused_singularity_does_no_harm(net, x, used):
    h = x * x * net.a.b**2
    risky = F.sqrt(h) + F.log(h) + 1 / h
    return risky if used else net.a(x)


@case(lambda: [(v(2, 3), 2), (v(1, 3), 0)])
def gradients_stop_where_chainer_stops_them(net, x, n):
    h = net.a(x)
    for _ in range(n):
        h = h * F.tanh(h).array + chainer.Variable(h.data)
    with chainer.no_backprop_mode():
        target = net.b(h)
        with chainer.force_backprop_mode():
            forced = F.sin(h)
    cut = net.b(x)
    cut.unchain()
    return (h - target) * cut, forced


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_matches_chainer(name, optimize):
    body, calls = CASES[name]
    assert_gradients_match(Net(body), *calls(), optimize=optimize)
