"""`compile_gradients`: its result, its options, training mode and its refusals."""

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from support import floats


def loaded(model, inputs, **options):
    return ch2o_runtime.load(ch2o.compile_gradients(model, inputs, **options))


class Heads(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.used, self.tied, self.unused = L.Linear(3, 3), L.Linear(3, 3), L.Linear(3, 2)
            self.lazy = L.Linear(None, 2, nobias=True)
        self.tied.W = self.used.W

    def forward(self, x):
        return self.tied(F.tanh(self.used(x)))


def test_gives_the_result_and_a_gradient_for_each_name():
    model, x = Heads(), floats(4, 3)
    result, gradients = loaded(model, [floats(2, 3)])(x)
    model.cleargrads()
    y = model(x)
    F.sum(y).backward()
    np.testing.assert_allclose(result, y.array, atol=1e-5)
    assert list(gradients) == [name for name, _ in model.namedparams(include_uninit=False)]
    for name, parameter in model.namedparams(include_uninit=False):
        wanted = np.zeros_like(parameter.array) if parameter.grad is None else parameter.grad
        assert (gradients[name].dtype, gradients[name].shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(gradients[name], wanted, atol=1e-5)


def test_gradients_of_arguments_are_nested_as_the_arguments():
    def model(pair, rows, other):
        return F.sum(F.concat(rows, 0) ** 2) * pair["scale"] * other + pair["count"]

    def inputs(*lengths):
        return [{"scale": floats(1), "count": 3}, [floats(n) for n in lengths], floats(1)]

    pair, rows, other = inputs(1, 0, 4)
    _, gradients = loaded(model, inputs(2, 3), wrt=["pair", "rows"])(pair, rows, other)
    assert list(gradients) == ["pair", "rows"] and gradients["pair"]["count"] is None
    squares = np.square(np.concatenate(rows)).sum()
    np.testing.assert_allclose(gradients["pair"]["scale"], squares * other, rtol=1e-5)
    for got, row in zip(gradients["rows"], rows, strict=True):
        np.testing.assert_allclose(got, 2 * row * pair["scale"] * other, rtol=1e-5)


def overwrites(x):
    y = np.sin(x)
    y[[0, 0, 2]] = x[:3] ** 2
    y[1] *= x[-1]
    np.add.at(y, [1, 1], x[:2])
    return np.sort(y) * np.arange(len(x)) + np.cumsum(np.pad(y, 1, "reflect"))[2:]


def test_numpy_code_matches_finite_differences():
    x = floats(6, dtype=np.float64)
    _, gradients = loaded(overwrites, [x[:4]], wrt=["x"])(x)
    steps = np.eye(len(x)) * 1e-6
    wanted = [(overwrites(x + step) - overwrites(x - step)).sum() / 2e-6 for step in steps]
    np.testing.assert_allclose(gradients["x"], wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("wrt", "message"),
    [("x", "list of names"), (["y"], "the parameters are"), (["t"], "no run-time array of floats")],
)
def test_bad_wrt(wrt, message):
    with pytest.raises(ch2o.CompileError, match=message):
        ch2o.compile_gradients(lambda x, t: F.sum(x), [floats(2), np.arange(2)], wrt=wrt)


def dropped_once(x, n):
    return F.dropout(x, 0.5)


def dropped_in_a_loop(x, n):
    for i in range(n):
        if i != 1:
            x = F.dropout(x, 0.2)
    return x


@pytest.mark.parametrize("model", [dropped_once, dropped_in_a_loop])
def test_the_backward_pass_uses_the_masks_of_its_own_call(model):
    ones = np.ones(500, np.float32)
    compiled = loaded(model, [ones[:3], 2], wrt=["x"])
    (first, first_gradients), (second, second_gradients) = compiled(ones, 4), compiled(ones, 4)
    assert 0.3 < np.mean(first == 0) < 0.7 and (first != second).any()
    np.testing.assert_allclose(first_gradients["x"], first, rtol=1e-5)
    np.testing.assert_allclose(second_gradients["x"], second, rtol=1e-5)


def test_batch_normalization_updates_its_statistics_as_state():
    model, batches = L.BatchNormalization(3), [floats(4, 3, 2), floats(6, 3, 1)]
    compiled = loaded(model, [batches[0]])
    assert not model.avg_mean.any()
    for x in batches:
        np.testing.assert_allclose(compiled(x)[0], model(x).array, atol=1e-4)
    states = compiled.get_states()
    np.testing.assert_allclose(states["/avg_mean"], model.avg_mean, atol=1e-6)
    np.testing.assert_allclose(states["/avg_var"], model.avg_var, atol=1e-6)


def test_repeated_indices_add_up_on_several_threads():
    model, words = L.EmbedID(3, 64), np.zeros(20_000, np.int32)
    compiled = ch2o_runtime.load(ch2o.compile_gradients(model, [words[:2]]), threads=4)
    for _ in range(3):
        assert (compiled(words)[1]["/W"][0] == len(words)).all()


class Clipped(L.Linear):
    def forward(self, x):
        self.W.array[...] = np.clip(self.W.array, -0.1, 0.1)
        return super().forward(x)


class Overwritten(L.Linear):
    def forward(self, x):
        self.b.array[...] = 1
        return super().forward(x)


@pytest.mark.parametrize("link", [Clipped, Overwritten])
def test_a_parameter_that_the_call_changes_is_refused(link):
    with pytest.raises(ch2o.CompileError, match=r"test_gradients.py:\d+: .*in place"):
        ch2o.compile_gradients(link(3, 2), [floats(2, 3)])


def softsign(x):
    return x / (1 + abs(x))


@ch2o.onnx_rule(softsign)
def softsign_node(graph, x):
    return graph.node("Softsign", [x])


def test_a_missing_derivative_is_refused_only_where_it_is_needed():
    link = L.Linear(3, 3)

    def before(x):
        return link(softsign(x)) * softsign(link(x)).array

    def after(x):
        return softsign(link(x))

    assert loaded(before, [floats(2, 3)])(floats(1, 3))[1]["/link/W"].any()
    with pytest.raises(ch2o.CompileError, match=r"test_gradients.py:\d+: .*Softsign\n.*softsign\("):
        ch2o.compile_gradients(after, [floats(2, 3)])
