"""Compiled training steps against `optimizer.update`."""

import copy
import functools
import runpy
from pathlib import Path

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

example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_attention.py"))


def mlp():
    return L.Classifier(chainer.Sequential(L.Linear(4, 6), F.tanh, L.Linear(6, 3)))


def labelled(*shape):
    return lambda r: (floats(n := r.integers(3, 7), *shape), r.integers(0, 3, n, np.int32))


def saved(thing):
    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(thing)
    return copy.deepcopy(serializer.target)


def assert_same(got, wanted):
    got, wanted = saved(got), saved(wanted)
    assert got.keys() == wanted.keys()
    for name in wanted:
        if wanted[name].dtype != object:
            np.testing.assert_allclose(got[name], wanted[name], 2e-3, 2e-5, err_msg=name)


def assert_trains_alike(optimizer, model=None, batch=labelled(4), steps=5):
    """Gives the step, and the native optimiser."""
    random, model = np.random.default_rng(0), model or optimizer.target
    native_model, native = copy.deepcopy((model, optimizer))
    step = ch2o_runtime.load(ch2o.compile_training_step(model, optimizer, batch(random)), threads=1)
    assert_same(model, native_model)
    for _ in range(steps):
        inputs = batch(random)
        loss = native_model(*inputs)
        native.update(lambda: loss)
        got = step(*inputs)
        assert (got.dtype, got.shape) == (loss.dtype, loss.shape)
        np.testing.assert_allclose(got, loss.array, 1e-3)
    ch2o.copy_weights(step, model, optimizer)
    assert_same(model, native_model)
    assert_same(optimizer, native)
    return step, native


def test_twenty_steps_of_an_mlp():
    assert_trains_alike(optimizers.SGD(0.1).setup(mlp()), steps=20)


def test_twenty_steps_of_a_cnn_with_batch_normalization():
    net = chainer.Sequential(
        L.Convolution2D(2, 4, 3, stride=2, pad=1),
        L.BatchNormalization(4),
        F.relu,
        functools.partial(F.max_pooling_2d, ksize=2),
        L.Linear(None, 3),
    )
    net(floats(2, 2, 8, 7))
    optimizer = optimizers.MomentumSGD(0.02).setup(L.Classifier(net))
    optimizer.add_hook(hooks.WeightDecay(0.01))
    assert_trains_alike(optimizer, batch=labelled(2, 8, 7), steps=20)


def test_twenty_steps_of_attention_on_batches_of_changing_length():
    optimizer = optimizers.Adam(0.003, eps=1e-6).setup(example["Sorter"](8))
    optimizer.add_hook(hooks.GradientClipping(2))
    assert_trains_alike(optimizer, batch=lambda r: example["batch"](r, r.integers(1, 5)), steps=20)


@pytest.mark.parametrize(
    "make",
    [
        lambda: optimizers.Adam(0.01, 0.8, 0.9, eta=0.5, weight_decay_rate=0.1),
        lambda: optimizers.Adam(0.01, beta2=0.5, amsgrad=True),
        lambda: optimizers.Adam(0.01, adabound=True, gamma=0.5),
    ],
)
def test_adams_options(make):
    assert_trains_alike(make().setup(mlp()))


@pytest.mark.parametrize(
    "name",
    "AdaDelta AdaGrad CorrectedMomentumSGD MSVAG NesterovAG RMSprop RMSpropGraves SMORMS3".split(),
)
def test_other_optimizers(name):
    optimizer = getattr(optimizers, name)().setup(mlp())
    assert_trains_alike(optimizer)
    optimizer.target.y = optimizer.target.loss = optimizer.target.accuracy = None
    assert_trains_alike(optimizer, steps=1)
    if name == "MSVAG":  # its rules keep a number outside `state`
        assert optimizer.target.predictor[0].W.update_rule.beta_power == pytest.approx(0.9**7)


@pytest.mark.parametrize(
    ("hook", "timing"),
    [
        (hooks.Lasso(0.1), "pre"),
        (hooks.GradientLARS(weight_decay=0.1), "pre"),
        (hooks.GradientNoise(0.3, lambda xp, shape, dtype, hook, rule: hook.eta / rule.t), "post"),
        (hooks.GradientNoise(0.3, lambda xp, shape, dtype, hook, rule: hook.eta * rule.t), "pre"),
    ],
)
def test_other_hooks(hook, timing):
    optimizer = optimizers.MomentumSGD(0.1).setup(mlp())
    optimizer.add_hook(hook, timing=timing)
    assert_trains_alike(optimizer)


def test_gradient_noise_has_chainers_spread():
    link = L.Linear(100, 50, initialW=0)
    optimizer = optimizers.SGD(1.0).setup(link)
    optimizer.add_hook(hooks.GradientNoise(0.25))
    x = np.zeros((1, 100), np.float32)
    step = ch2o_runtime.load(ch2o.compile_training_step(lambda x: F.sum(link(x)), optimizer, [x]))
    step(x)
    step(x)
    assert step.get_states()["/link/W"].var() == pytest.approx(0.25 + 0.25 / 2**0.55, rel=0.15)


@pytest.mark.parametrize("make", [optimizers.MomentumSGD, optimizers.Adam])
def test_training_goes_on_from_chainer_and_back(make):
    optimizer = make().setup(mlp())
    optimizer.update(optimizer.target, *labelled(4)(np.random.default_rng(1)))
    optimizer.target.y = optimizer.target.loss = optimizer.target.accuracy = None
    assert_trains_alike(optimizer)
    assert_trains_alike(optimizer)


def test_hooks_run_in_order_and_clipping_counts_frozen_links():
    optimizer = optimizers.MomentumSGD(0.1).setup(mlp())
    first, _, last = optimizer.target.predictor
    first.disable_update()
    optimizer.add_hook(hooks.WeightDecay(0.1))
    optimizer.add_hook(hooks.GradientClipping(0.5))
    optimizer.add_hook(hooks.GradientHardClipping(-0.05, 0.1))
    last.b.update_rule.add_hook(hooks.WeightDecay(0.3))
    last.b.update_rule.hyperparam.lr = 0.5
    step, _ = assert_trains_alike(optimizer)
    assert "/predictor/0/W" not in step.get_states()


def test_an_optimizer_of_one_link_leaves_the_others():
    model = mlp()
    assert_trains_alike(optimizers.Adam(0.01).setup(model.predictor[2]), model)


def test_tied_and_unused_parameters():
    net = chainer.Sequential(L.Linear(4, 4), F.tanh, L.Linear(4, 4))
    net[2].W = net[0].W
    model = L.Classifier(net)
    with model.init_scope():
        model.unused = L.Linear(2, 2)
    optimizer = optimizers.Adam(0.01).setup(model)
    optimizer.add_hook(hooks.WeightDecay(0.1))
    optimizer.add_hook(hooks.GradientClipping(0.1))
    assert_trains_alike(optimizer)


@pytest.mark.parametrize(("make", "rate"), [(optimizers.SGD, "lr"), (optimizers.Adam, "alpha")])
def test_the_learning_rate_changes_between_calls(make, rate):
    optimizer = make().setup(mlp())
    step, native = assert_trains_alike(optimizer, steps=1)
    step.set_states({f"optimizer.{rate}": 0.25})
    setattr(native, rate, 0.25)
    inputs = labelled(4)(np.random.default_rng(1))
    step(*inputs)
    native.update(native.target, *inputs)
    ch2o.copy_weights(step, optimizer.target, optimizer)
    assert_same(optimizer.target, native.target)
    assert getattr(optimizer, rate) == 0.25


def test_a_sum_of_no_terms_fails_and_changes_nothing():
    link = L.Linear(2, 1)

    def loss(xs):
        total = 0
        for x in xs:
            total += F.sum(link(x))
        return total

    optimizer = optimizers.SGD().setup(link)
    step = ch2o_runtime.load(ch2o.compile_training_step(loss, optimizer, [floats(2, 1, 2)]))
    with pytest.raises(ch2o_runtime.Error, match="not a Variable"):
        step(floats(0, 1, 2))
    step(floats(3, 1, 2))
    ch2o.copy_weights(step, loss, optimizer)
    np.testing.assert_allclose(link.b.array, [-3 * optimizer.lr])
    assert optimizer.t == 1


def with_loss_scale():
    optimizer = optimizers.SGD().setup(mlp())
    optimizer.set_loss_scale(8)
    return optimizer


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (with_loss_scale, "loss scaling"),
        (optimizers.SGD, "setup"),
        (lambda: optimizers.SGD().setup(mlp()), "not one of the model's"),
    ],
)
def test_refused_optimizers(make, message):
    with pytest.raises(ch2o.CompileError, match=message):
        ch2o.compile_training_step(mlp(), make(), labelled(4)(np.random.default_rng(0)))


@pytest.mark.parametrize("finish", [lambda y: y, lambda y: (F.sum(y), y), lambda y: F.sum(y).array])
def test_a_result_that_is_no_loss_is_refused(finish):
    model = chainer.Sequential(L.Linear(2, 2), finish)
    with pytest.raises(ch2o.CompileError, match="needs a loss"):
        ch2o.compile_training_step(model, optimizers.SGD().setup(model), [floats(3, 2)])


def test_parameters_that_share_an_array_are_refused():
    model = L.Classifier(chainer.Sequential(L.Linear(4, 4)).repeat(2, mode="share"))
    inputs = labelled(4)(np.random.default_rng(0))
    with pytest.raises(ch2o.CompileError, match="share one array"):
        ch2o.compile_training_step(model, optimizers.SGD().setup(model), inputs)


def test_copying_into_another_model_changes_nothing():
    optimizer = optimizers.Adam().setup(mlp())
    step, _ = assert_trains_alike(optimizer, steps=1)
    narrow = L.Classifier(chainer.Sequential(L.Linear(4, 6), F.tanh, L.Linear(6, 2)))
    for model, other, message in [
        (narrow, None, r"/predictor/1/W is float32\[3, 6\] in the step"),
        (L.Linear(2, 2), None, "which the model lacks"),
        (fresh := mlp(), optimizers.SGD().setup(fresh), "another optimizer"),
    ]:
        before = copy.deepcopy(model)
        with pytest.raises(ValueError, match=message):
            ch2o.copy_weights(step, model, other)
        assert_same(model, before)


def test_the_example_learns_and_decodes(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["train_attention.py", "--steps", "100"])
    example["main"]()
    assert float(capsys.readouterr().out.splitlines()[-1].partition("%")[0]) > 10
