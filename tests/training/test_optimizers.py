"""Steps whose model or optimizer is out of the ordinary match Chainer, or are refused."""

import copy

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


class WarmingUp(optimizers.SGD):
    def update(self, lossfun=None, *args, **keywords):
        self.lr = 0.1 * min(1.0, (self.t + 1) / 3)
        super().update(lossfun, *args, **keywords)


class Skipping(optimizers.Adam):
    def is_safe_to_update(self):
        return self.t % 2 == 0


class Averaging(chainer.UpdateRule):
    def init_state(self, param):
        self.state.update(mean=param.array.copy(), seen=0)
        self.pull = 0.5 if param.name == "W" else 0.0

    def update_core_cpu(self, param):
        self.state["seen"] += 1
        param.array = param.array - 0.1 * param.grad + self.pull * self.state["mean"]
        self.state["mean"] += (param.array - self.state["mean"]) / self.state["seen"]


class Patient:
    name = "patient"

    def __init__(self):
        self.calls, self.mean = 0, np.zeros(3, np.float32)

    def __call__(self, optimizer):
        self.calls += 1
        self.mean += optimizer.target.a.b.grad
        if self.calls % 2:
            optimizer.target.b.cleargrads()
        optimizer.target.a.b.grad = self.mean / self.calls


def clip_and_decay(optimizer):
    optimizer.lr *= 0.5
    for parameter in optimizer.target.params():
        np.clip(parameter.array, -0.3, 0.3, out=parameter.array)


def using(cls):
    return lambda net: setattr(net, "optimizer", cls().setup(net))


def hooked(hook, timing="pre"):
    return lambda net: net.optimizer.add_hook(hook, "hook", timing)


def with_a_lazy_link(net):
    with net.init_scope():
        net.unused = L.Linear(None, 2)
    net.optimizer.setup(net)
    net.optimizer.add_hook(hooks.WeightDecay(0.1))
    net.optimizer.add_hook(hooks.GradientClipping(0.1))


@pytest.mark.parametrize(
    "change",
    [
        *map(using, [Doubling, WarmingUp, Skipping]),
        lambda net: [setattr(each, "update_rule", Averaging()) for each in net.params()],
        lambda net: setattr(net.a.b.update_rule.hyperparam, "lr", floats(3)),
        hooked(Patient()),
        hooked(clip_and_decay, "post"),
        with_a_lazy_link,
    ],
)
def test_updates_written_in_python(change):
    net = Pair()
    change(net)
    native, step = copy.deepcopy(net), compiled(net)
    for x in floats(5, 4, 3):
        step(x)
        native.optimizer.update(native, x)
    ch2o.copy_weights(step, net, net.optimizer)
    for each in (net, native):  # Chainer goes on from where the step stopped
        for _ in range(2):
            each.optimizer.update(each, x)
    for got, wanted in zip(net.params(False), native.params(False)):
        np.testing.assert_allclose(got.array, wanted.array, 1e-4, 1e-5)
        assert got.update_rule.t == wanted.update_rule.t


class Twice(optimizers.SGD):
    def update(self, lossfun, *args):
        super().update(lossfun, *args)
        super().update(lossfun, *args)


class Peeking(optimizers.SGD):
    def update(self, lossfun, *args):
        self.target.a.W.array *= 0.5
        super().update(lossfun, *args)


class Remembering:
    def __init__(self, last):
        self.last = last

    def __call__(self, optimizer):
        optimizer.target.a.b.grad += self.last
        self.last = optimizer.target.a.b.array


def share_a_setting(net):
    net.scale, net.extra = 1.0, lambda net, x: net.scale
    net.optimizer.add_hook(lambda optimizer: setattr(net, "scale", 0.5), "hook")


def read_the_models_result(net):
    net.seen, net.extra = 0, lambda net, x: setattr(net, "seen", len(x)) or 1.0
    net.optimizer.add_hook(lambda optimizer: setattr(optimizer, "lr", net.seen), "hook")


def change_a_frozen_link(net):
    net.a.disable_update()
    net.optimizer.add_hook(clip_and_decay)


def on_a_rule(hook):
    return lambda net: net.a.b.update_rule.add_hook(hook, "hook", "post")


def read_a_view(net):
    net.row = net.a.W.array[0]
    net.extra = lambda net, x: net.row


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda net: setattr(net.b.W, "array", net.a.W.array.T), "/a/W and /b/W share"),
        (read_a_view, "/a/W and an array that the model reads share"),
        (using(Twice), "calls its model once"),
        (using(Peeking), "before it calls the model"),
        (share_a_setting, "both use `scale`"),
        (read_the_models_result, "both use `seen`"),
        (change_a_frozen_link, "/a/W, whose update is disabled"),
        (hooked(Remembering(floats(3))), "share"),
        (lambda net: hooked(Remembering(net.a.b.array))(net), "share"),
        (hooked(lambda optimizer: optimizer.target.a.b.update_rule.state), "first step only"),
        (on_a_rule(lambda rule, param: rule.state.update(v=param.array)), "two places"),
        (on_a_rule(lambda rule, param: rule.state.update(more=1)), "keys of its `state`"),
        (lambda net: setattr(net, "cleargrads", bool), "`cleargrads` of Pair"),
        (lambda net: setattr(net.a.W, "update_rule", net.b.W.update_rule), "two parameters share"),
    ],
)
def test_refused_setups(change, message):
    net = Pair()
    change(net)
    with pytest.raises(ch2o.CompileError, match=message):
        compiled(net)
