"""Gradients where Chainer's record of functions matters: identity, `unchain` and later writes."""

import copy

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from gradient_support import assert_gradients_match
from support import floats


class Net(chainer.Chain):
    def __init__(self, body):
        super().__init__()
        self.body = body
        with self.init_scope():
            self.a, self.embed = L.Linear(3, 3), L.EmbedID(4, 3)

    def forward(self, x, n):
        return self.body(self, x, n)


def calls():
    return [(chainer.Variable(floats(rows, 3)), n) for rows, n in [(2, 2), (1, 3), (3, 1)]]


def without_backprop(function):
    def body(net, x, n):
        with chainer.no_backprop_mode(), chainer.using_config("train", False):
            y = function(x, n)
        return y * x

    return body


def shortened(x, n):
    parts = F.separate(x)
    return F.stack(F.transpose_sequence(parts), 1) + parts[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: F.reshape(x, x.shape),
        lambda x, n: F.reshape(x, list(x.shape)),
        lambda x, n: x.reshape(len(x), 3),
        lambda x, n: x.reshape(-1, 3),
        lambda x, n: F.broadcast_to(x, x.shape),
        lambda x, n: F.sum_to(x, (1, 3)),
        lambda x, n: F.broadcast(x),
        lambda x, n: F.cast(x, np.float32),
        lambda x, n: F.dropout(x),
        lambda x, n: F.dropout(x, return_mask=True)[0],
        lambda x, n: F.zoneout(x * 2, x),
        lambda x, n: F.identity(x),
        lambda x, n: F.forget(lambda y: y, x),
        lambda x, n: +x,
        lambda x, n: x[:],
        shortened,
    ],
)
def test_without_backprop_only_the_argument_itself_keeps_its_gradient(function):
    assert_gradients_match(Net(without_backprop(function)), *calls())


def cutting(make):
    def body(net, x, n):
        h = net.a(x)
        y = make(x, h, n)
        y.unchain()
        return y * 2 * h + x

    return body


def encoded(x, h, n):
    state = chainer.Variable(np.zeros_like(x.array))
    for _ in range(n):
        state = F.tanh(state + h)
    return state


@pytest.mark.parametrize(
    "make",
    [
        lambda x, h, n: x,
        lambda x, h, n: x[:],
        lambda x, h, n: h,
        lambda x, h, n: h[:],
        lambda x, h, n: h[:, ::-1],
        lambda x, h, n: F.identity(h),
        lambda x, h, n: F.concat([h]),
        lambda x, h, n: F.reshape(h, h.shape),
        lambda x, h, n: F.split_axis(h, 3, 1)[1],
        lambda x, h, n: F.sin(h) if n > 1 else F.cos(h),
        lambda x, h, n: copy.copy(h),
        encoded,
    ],
)
def test_unchain_cuts_one_variable(make):
    assert_gradients_match(Net(cutting(make)), *calls())


class Scaled(chainer.Function):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, inputs):
        return (inputs[0] * self.factor,)

    def backward(self, inputs, gradients):
        return (gradients[0] * self.factor,)


def writes_that_backward_does_not_see(net, x, n):
    buffer, flags, total = np.zeros((1, 3), "f"), np.zeros(3, bool), net.a(x)
    for i in range(n):
        buffer[:], flags[i] = i + 1, True
        fresh = np.ones(3, "f")
        fresh[i] = 2
        total = Scaled(i)(total + buffer) * flags + total * buffer.copy() * fresh
        total = total + F.concat([total, buffer], 0)[1:] + F.tanh(buffer)
        with chainer.no_backprop_mode():
            target = net.a(buffer)
        total = total - target
    return total


def test_writes_that_backward_does_not_see():
    assert_gradients_match(Net(writes_that_backward_does_not_see), *calls())


def filling_rows(net, x, n):
    rows, total = np.ones((n + 1, len(x), 3), "f"), 0
    for t in range(n):
        h = F.tanh(net.a(rows[t]) + x)
        rows[t + 1] = h.array
        total = total + h
    return total


def filling_columns(net, x, n):
    words, total = np.zeros((len(x), 4), np.int32), 0
    for t in range(n):
        if t:
            words[:, t] = total.array.argmax(1)
        total = total + net.embed(words[:, t]) * x + net.a(chainer.Variable(x.array))
    return total


def filling_after_a_prefix(net, x, n):
    weights, total = np.full(4, np.nan, "f"), x
    for t in range(3):
        weights[t] = n + t
        total = total + F.sum(net.a.b[: t + 1] * weights[: t + 1].reshape(-1))
    return total


def masking_by_a_view_made_in_each_trip(net, x, n):
    for t in range(n):
        live = np.broadcast_to((t <= np.arange(len(x)))[:, None], x.shape)
        x = F.where(live, F.tanh(net.a(x)), x)
    return x


def carrying_a_part_of_each_trips_array(net, x, n):
    scale, parts = np.ones(3, "f"), []
    for t in range(n):
        x = x * scale
        scale = np.full((2, 3), t + 2, "f")[1]
        parts.append(scale)
        x = F.tanh(x * scale)
    return x * parts[0]


@pytest.mark.parametrize(
    "body", [masking_by_a_view_made_in_each_trip, carrying_a_part_of_each_trips_array]
)
def test_backward_reads_a_part_of_an_array_that_a_loop_makes(body):
    assert_gradients_match(Net(body), *calls())


@pytest.mark.parametrize("body", [filling_rows, filling_columns, filling_after_a_prefix])
def test_writes_beside_the_elements_that_backward_reads(body):
    assert_gradients_match(Net(body), *calls())


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_run_fails_if_it_changes_an_element_that_backward_reads(in_a_loop):
    def body(net, x, n):
        rows, total = np.ones((4, 1, 3), "f"), 0
        for t in range(len(x)) if in_a_loop else [0, 1]:
            rows[n] += 1
            if x.array.size:
                total = total + net.a(rows[t])
        return total

    compiled = ch2o_runtime.load(ch2o.compile_gradients(Net(body), [calls()[0][0], 3]))
    compiled(floats(2, 3), 1)
    with pytest.raises(ch2o_runtime.Error, match=r"test_history.py:\d+.*backward pass"):
        compiled(floats(2, 3), 0)


def test_forgetting_layers_that_keep_statistics():
    def body(net, x, n):
        for _ in range(n):
            x = F.forget(lambda h: net.norm(net.a(h)) * h, F.concat([x, x * x], 0))
        return x

    net = Net(body)
    with net.init_scope():
        net.norm = L.BatchNormalization(3)
    assert_gradients_match(net, *calls()[::2], train=True, tolerance=1e-2)


REFUSED = {}


def refused(message):
    return lambda body: REFUSED.setdefault(body.__name__, (body, message))


@refused("already computed")
def unchain_after_a_view(net, x, n):
    h = net.a(x)
    y = h[:]
    h.unchain()
    return y


@refused("already computed")
def unchain_after_an_inverse(net, x, n):
    wide = F.expand_dims(net.a(x), 0)
    y = F.squeeze(wide, 0)
    wide.unchain()
    return y


@refused("already computed")
def unchain_what_a_loop_used(net, x, n):
    h, total = chainer.Variable(np.ones((1, 3), "f")), 0
    for _ in range(n):
        h = net.a(h)
        total += F.sum(h * h)
    h.unchain()
    return total


@refused("already computed")
def unchain_one_of_two(net, x, n):
    y = x if n > 1 else net.a(x)
    y.unchain()
    return y * x


@refused("already computed")
def unchain_what_may_be_the_argument(net, x, n):
    h = net.a(x)
    F.broadcast_to(h, (n, 3)).unchain()
    return h


@refused("already computed")
def unchain_backward_of_a_whole_slice(net, x, n):
    y = x[:]
    y.unchain_backward()
    return y


@refused("already computed")
def unchain_an_item_of_a_list(net, x, n):
    rows = F.separate(net.a(x))
    rows[0].unchain()
    return F.stack(rows)


@refused("backward pass")
def part_that_the_last_trip_used(net, x, n):
    scale = np.ones(3, "f")
    for t in range(n):
        scale += 1
        scale = np.full((2, 3), t, "f")[1]
        x = x * scale
    return x


@refused("backward pass")
def part_that_a_branch_used(net, x, n):
    scale = np.ones(3, "f")
    if n > 1:
        scale = np.full((2, 3), n, "f")[1]
        x = x * scale
    scale += 1
    return x


@refused("backward pass")
def mask_that_dropout_returned(net, x, n):
    y, mask = F.dropout(x, return_mask=True)
    mask *= 2
    return y


@refused("`backward` of an earlier function")
def list_of_indices(net, x, n):
    columns = [0, 1]
    y = x[:, columns]
    columns[0] = 2
    return y


@refused("backward pass")
def mask_in_a_loop(net, x, n):
    mask, total = np.zeros(3, "f"), 0
    for i in range(n):
        mask[:] = i
        total = total + x * mask
    return total


@refused("backward pass")
def indices_through_a_view(net, x, n):
    words = np.zeros((2, 2), np.int32)
    y = net.embed(words.reshape(-1))
    words.T[0] += n
    return y


@refused("backward pass")
def part_kept_and_all_changed(net, x, n):
    rows = np.ones((2, 1, 3), "f") * n
    y = net.a(rows[0])
    rows *= 2
    return y


@refused("backward pass")
def part_kept_in_a_branch(net, x, n):
    if n > 1:
        rows = np.ones((2, 1, 3), "f")
        x = x + net.a(rows[0])
    else:
        rows = np.zeros((2, 1, 3), "f")
    rows[0] = n
    return x


@refused("other random numbers")
def forgetting_a_draw(net, x, n):
    return F.forget(lambda h: F.gaussian(h, h), x)


@refused("`backward` of an earlier function")
def forgetting_a_variable_of_the_loop(net, x, n):
    for factor in (2, 3):
        x = F.forget(lambda h: h * factor, x)  # noqa: B023
    return x


@refused("backward pass")
def labels_in_a_variable(net, x, n):
    labels = chainer.Variable(np.zeros(len(x), np.int32)) + 1
    loss = F.softmax_cross_entropy(x, labels)
    labels.array[:] = 2
    return loss


@refused("backward pass")
def made_in_a_branch(net, x, n):
    if n > 1:
        mask = np.ones(3, "f")
        x = x * mask
    else:
        mask = np.zeros(3, "f")
    mask += 1
    return x


@refused("backward pass")
def item_of_a_list(net, x, n):
    masks = []
    for i in range(n):
        masks.append(np.full(3, i, "f"))
        x = x * masks[-1]
    masks[0][:] = 5
    return x


@refused("backward pass")
def result_under_another_name(net, x, n):
    y = F.exp(x)
    array = y.array if n > 1 else np.zeros(x.shape, "f")
    total = F.sum(y)
    array *= 2
    return total


@refused("backward pass")
def array_of_a_users_function(net, x, n):
    factor = np.ones(3, "f")
    y = Scaled(factor)(x)
    factor *= 2
    return y


@refused("`backward` of an earlier function")
def attribute_of_a_users_function(net, x, n):
    function = Scaled(2)
    y = function(x)
    function.factor = 3
    return y


@refused("`backward` of an earlier function")
def one_function_applied_twice(net, x, n):
    function = Scaled(2)
    return function(function(x))


@pytest.mark.parametrize("name", REFUSED)
def test_refused_at_its_line(name):
    body, message = REFUSED[name]
    with pytest.raises(ch2o.CompileError, match=rf"test_history.py:\d+: .*{message}"):
        ch2o.compile_gradients(Net(body), calls()[0], wrt=["x"])


def test_a_variable_from_before_the_call_is_refused_only_if_a_gradient_reaches_it():
    net = Net(lambda net, x, n: net.a(x) * net.doubled.array)
    net.doubled = net.a.b * 2 + 1
    assert_gradients_match(net, *calls())
    net.body = lambda net, x, n: x * (net.doubled * 2)
    with pytest.raises(ch2o.CompileError, match=r"test_history.py:\d+: .*/a/b before the call"):
        ch2o.compile_gradients(net, calls()[0])
    net.doubled.unchain()
    assert_gradients_match(net, *calls())


def test_state_starts_without_its_history_but_is_never_a_parameter():
    lstm, x = L.LSTM(3, 3), floats(1, 3)
    lstm(x)
    _, gradients = ch2o_runtime.load(ch2o.compile_gradients(lstm, [x]))(x)
    lstm.h.unchain_backward()
    lstm.cleargrads()
    F.sum(lstm(x)).backward()
    np.testing.assert_allclose(gradients["/upward/W"], lstm.upward.W.grad, atol=1e-5)

    def advance(net, x, n):
        net.__dict__["h"] = F.tanh(net.h + x[0])
        return net.h

    net = Net(advance)
    net.__dict__["h"] = net.a.b
    with pytest.raises(ch2o.CompileError, match="may be the parameter /a/b"):
        ch2o.compile_gradients(net, calls()[0])


def test_a_parameter_that_requires_no_gradient_is_refused():
    link = L.Linear(3, 3)
    link.W.node._requires_grad = False
    with pytest.raises(ch2o.CompileError, match="/W does not require a gradient"):
        ch2o.compile_gradients(link, [floats(1, 3)])
