"""Steps whose model or optimizer is out of the ordinary match Chainer, or are refused."""

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer import optimizer_hooks as hooks
from chainer import optimizers

from support import floats


class Pair(chainer.Chain):
    def __init__(self, extra=lambda net, x: 1.0, optimizer=None):
        super().__init__()
        with self.init_scope():
            self.a, self.b = L.Linear(3, 3), L.Linear(3, 3)
        self.extra, self.optimizer = extra, (optimizer or optimizers.MomentumSGD(0.01)).setup(self)

    def forward(self, x):
        return F.sum(F.tanh(self.b(self.a(x)) * self.extra(self, x)))


def compiled(net):
    return ch2o_runtime.load(ch2o.compile_training_step(net, net.optimizer, [floats(2, 3)]))


def assert_steps_match(net):
    step = compiled(net)
    for rate in (0.01, 0.2, 0.05, 0.1):
        x, net.optimizer.lr = floats(4, 3), rate
        step.set_states({"optimizer.lr": rate})
        step(x)
        net.optimizer.update(net, x)
    states = step.get_states()
    trained = {path: each for path, each in net.namedparams() if path in states}
    assert trained
    for path, parameter in trained.items():
        np.testing.assert_allclose(states[path], parameter.array, atol=1e-5)
    return step


def enable_again(net, x):
    net.a.enable_update()
    return 1.0


@pytest.mark.parametrize(
    "extra",
    [
        lambda net, x: min(1.0, (net.optimizer.t + 1) / 3),
        lambda net, x: net.a(x) if net.optimizer.t % 2 else 2.0,
        lambda net, x: net.optimizer.lr * 10 + net.optimizer.momentum,
        lambda net, x: net.a.W.update_rule.hyperparam.lr * 10,
        enable_again,
    ],
)
def test_the_model_reads_its_optimizer(extra):
    step = assert_steps_match(Pair(extra))
    names = [state["name"] for state in step.signature["state"]]
    assert names[:4] == ["optimizer.t", "optimizer.lr", "/a/W", "optimizer/a/W/v"]


def test_parameters_may_be_parts_of_one_buffer():
    net, flat = Pair(), floats(18)
    net.a.W.array, net.b.W.array = flat[::2].reshape(3, 3), flat[1::2].reshape(3, 3)
    assert_steps_match(net)


def test_a_link_may_hide_parameters_from_its_optimizer():
    class Hiding(Pair):
        def params(self, include_uninit=True):
            return self.a.params() if hasattr(self, "optimizer") else super().params()

    net = Hiding()
    assert "/b/W" not in assert_steps_match(net).get_states()


def test_subclasses_that_leave_the_step_alone():
    class Named(optimizers.SGD):
        def new_epoch(self, auto=False):
            self.lr /= 2

    class Decay(hooks.WeightDecay):
        name = "decay"

    net = Pair(optimizer=Named())
    net.optimizer.add_hook(Decay(0.5))
    assert_steps_match(net)


def test_a_sum_of_parameters_is_refused_only_with_hooks():
    net = Pair(lambda net, x: F.tanh(net.c.W + net.d.W))
    with net.init_scope():
        net.c, net.d = L.Parameter(floats(3)), L.Parameter(floats(3))
    net.optimizer.setup(net)
    assert_steps_match(net)
    assert np.shares_memory(net.c.W.grad, net.d.W.grad)
    net.optimizer.add_hook(hooks.WeightDecay(0.5))
    with pytest.raises(ch2o.CompileError, match=r"test_optimizers.py:\d+: .*one gradient array"):
        compiled(net)
    net.extra = lambda net, x: F.tanh(net.c.W * 1.0 + net.d.W)
    assert_steps_match(net)


def keep_a_view(net, x):
    before, net.kept = getattr(net, "kept", 1.0), net.a.b.array[:]
    return before


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (lambda net, x: setattr(net.optimizer, "lr", 0.1) or 1.0, "changes its optimizer"),
        (lambda net, x: setattr(net.optimizer, "t", 0) or 1.0, "changes its optimizer"),
        (lambda net, x: net.a.disable_update() or 1.0, "changes its optimizer"),
        (lambda net, x: net.optimizer.add_hook(abs, "abs") or 1.0, "changes its optimizer"),
        (lambda net, x: setattr(net.a.W, "update_rule", None) or 1.0, "rule is replaced"),
        (lambda net, x: net.a.W.update_rule.t, "changes on each step"),
        (lambda net, x: net.a.b.update_rule.state["v"], "changes on each step"),
        (lambda net, x: net.a.b.grad, "Variable.grad"),
        (keep_a_view, "may be the parameter /a/b"),
    ],
)
def test_refused_models(extra, message):
    with pytest.raises(ch2o.CompileError, match=rf"test_optimizers.py:\d+: .*{message}"):
        compiled(Pair(extra))


class Doubling(optimizers.SGD):
    def call_hooks(self, timing="pre"):
        for parameter in self.target.params():
            parameter.grad *= 2


class Scheduled(hooks.WeightDecay):
    rate = property(lambda self: np.random.rand(), lambda self, rate: None)


def read_a_view(net):
    net.row = net.a.W.array[0]
    net.extra = lambda net, x: net.row


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda net: setattr(net.b.W, "array", net.a.W.array.T), "/a/W and /b/W share"),
        (read_a_view, "/a/W and an array that the model reads share"),
        (lambda net: setattr(net, "optimizer", Doubling().setup(net)), "`call_hooks` of Doubling"),
        (lambda net: setattr(net.optimizer, "is_safe_to_update", bool), "`is_safe_to_update`"),
        (lambda net: setattr(net, "cleargrads", bool), "`cleargrads` of Pair"),
        (lambda net: setattr(net.a.W.update_rule, "update_core", id), "`update_core`"),
        (lambda net: setattr(net.a.W, "update_rule", net.b.W.update_rule), "two parameters share"),
        (lambda net: setattr(net.a.b.update_rule.hyperparam, "lr", floats(3)), "per-element"),
        (lambda net: net.optimizer.add_hook(Scheduled(0.1)), "computed `rate`"),
    ],
)
def test_refused_setups(change, message):
    net = Pair()
    change(net)
    with pytest.raises(ch2o.CompileError, match=message):
        compiled(net)
