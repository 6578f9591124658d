"""The form of the graphs that layers give, and what the operator table cannot express."""

import ch2o
import ch2o_runtime
from ch2o.testing.samples import ragged, randomize

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer import link_hooks

from support import assert_matches, floats, op_types, refusal


class Net(chainer.Chain):
    def __init__(self, run, **links):
        super().__init__()
        self.run = run
        with self.init_scope():
            for name, link in links.items():
                setattr(self, name, link)
        randomize(self)

    def forward(self, *args):
        return self.run(self, *args)


def signature(proto):
    return ch2o_runtime.load(proto).signature


def test_a_plain_cnn_gives_one_node_a_layer():
    def run(net, x):
        h = F.max_pooling_2d(F.relu(net.bn(net.conv(x))), 3, 2)
        return net.fc(F.average_pooling_2d(h, h.shape[2:]))

    net = Net(run, conv=L.Convolution2D(3, 4, 3), bn=L.BatchNormalization(4), fc=L.Linear(4, 2))
    proto = assert_matches(net, [floats(2, 3, 9, 9)], [floats(1, 3, 6, 14)])
    layers = "Conv BatchNormalization Relu MaxPool GlobalAveragePool Flatten Gemm"
    assert [node.op_type for node in proto.graph.node] == layers.split()
    assert {name for name, _ in net.namedparams()} <= {t.name for t in proto.graph.initializer}
    assert signature(proto)["guard"] is None


@pytest.mark.parametrize("pool", [F.average_pooling_2d, F.max_pooling_2d])
@pytest.mark.parametrize("inside", ["input", "slice", "branch"])
def test_a_pooling_fails_on_an_input_smaller_than_its_window(pool, inside):
    def model(x, n):
        x = F.max_pooling_2d(x[:, :, n:] if inside == "slice" else x, 2)
        if inside == "branch" and n > 0:
            return x
        return pool(x, 4, 2)

    calls = [[floats(1, 2, height, 9), n] for height in range(9, 0, -1) for n in (0, 1)]
    assert_matches(model, *calls)


def test_tied_weights_are_stored_once():
    net = Net(lambda net, ids: net.out(net.embed(ids)), embed=L.EmbedID(6, 4), out=L.Linear(4, 6))
    net.out.W = net.embed.W
    proto = assert_matches(net, [np.array([0, 5], "i")], [np.array([2], "i")])
    assert [list(t.dims) for t in proto.graph.initializer].count([6, 4]) == 1


def test_mixed_precision():
    with chainer.using_config("dtype", chainer.mixed16):
        links = L.Convolution2D(2, 4, 3), L.BatchNormalization(4), L.GroupNormalization(2, 4)
    net = randomize(chainer.Sequential(*links))
    calls = [[floats(n, 2, 5, 4 + n, dtype=np.float16)] for n in (2, 3)]
    assert_matches(net, *calls, tolerance=2e-2)
    assert_matches(net, *calls, tolerance=2e-2, train=True, stateful=True)


def test_running_statistics_are_state_only_in_training():
    net = randomize(L.BatchNormalization(3))
    for train, states in [(False, 0), (True, 2)]:
        proto = ch2o.compile_model(net, [floats(4, 3)], train=train)
        assert len(signature(proto)["state"]) == states


@pytest.mark.parametrize(
    ("link", "cause"),
    [
        (L.Linear(4, 2), "needs 4 on axis 1"),
        (L.Convolution2D(2, 2, 1), "needs 2 on axis 1"),
        (L.Convolution1D(3, 2, 1), "rank 3"),
        (L.BatchNormalization(5), "needs 5 on axis 1"),
    ],
)
def test_a_layer_that_does_not_fit_its_input_is_reported(link, cause):
    message = refusal(lambda x: link(x), [floats(2, 3, 5, 5)], dynamic_axes={"x": [0]})
    assert cause in message and "test_layers.py" in message


@pytest.mark.parametrize(
    ("kind", "op"), [(L.NStepBiLSTM, "LSTM"), (L.NStepGRU, "GRU"), (L.NStepRNNReLU, "RNN")]
)
def test_n_step_links_use_one_operator_a_layer_and_take_any_batch(kind, op):
    states = [None] * (2 if op == "LSTM" else 1)
    net = Net(lambda net, xs: net.rnn(*states, xs), rnn=kind(3, 2, 4, 0.5))
    proto = assert_matches(net, [ragged(2, 2, 5, 3)], [ragged(2, 1)], [ragged(2, 3, 0)], [[]])
    assert op_types(proto)[op] == 3
    layers = range(0, len(net.rnn), net.rnn.direction)
    packed = {f"/rnn/{layer}/{role}" for layer in layers for role in "WRB"}
    assert packed <= {t.name for t in proto.graph.initializer}


@pytest.mark.parametrize(
    "split",
    [lambda x: list(x), lambda x: [x[0]], lambda x: (x[0, :1], x[-1]), lambda x: F.separate(x)],
    ids=["rows", "one", "pair", "separate"],
)
def test_n_step_links_on_parts_of_one_array(split):
    net = Net(lambda net, x: net.rnn(None, split(x)), rnn=L.NStepBiGRU(1, 2, 3, 0))
    shapes = (3, 4, 2), (1, 1, 2), (2, 0, 2), (0, 2, 2)
    assert_matches(net, *([floats(*shape)] for shape in shapes))


def test_n_step_subclass_with_its_own_methods():
    class Learned(L.NStepGRU):
        def init_hx(self, xs):
            return F.stack([F.mean(x, axis=0) for x in xs])[None]

    class Doubled(L.NStepGRU):
        def rnn(self, *args):
            last, ys = super().rnn(*args)
            return last * 2, ys

    for kind in (Learned, Doubled):
        calls = [[None, ragged(3, *lengths)] for lengths in [(2, 4, 1), (3,), (1, 2)]]
        assert_matches(randomize(kind(1, 3, 3, 0)), *calls)


def test_dropout_between_layers_matches_in_distribution():
    link = randomize(L.NStepBiRNNTanh(2, 2, 2, 0.5))
    xs = ragged(2, 2) * 3000
    proto = ch2o.compile_model(link, [None, xs[:2]], train=True)
    got, want = ch2o_runtime.load(proto)(None, xs)[0], link(None, xs)[0].array
    np.testing.assert_allclose(got[:2], want[:2], atol=1e-5)
    # The covariance shows that the two directions draw their own masks.
    got, want = (np.hstack(each[2:]) for each in (got, want))
    np.testing.assert_allclose(got.mean(axis=0), want.mean(axis=0), atol=0.06)
    np.testing.assert_allclose(np.corrcoef(got.T), np.corrcoef(want.T), atol=0.12)


@pytest.mark.parametrize("train", [False, True])
@pytest.mark.parametrize(
    "make_hook",
    [
        link_hooks.SpectralNormalization,
        lambda: link_hooks.SpectralNormalization(2, use_gamma=True, factor=1.5),
        link_hooks.WeightStandardization,
    ],
)
def test_hooks_that_normalise_weights(make_hook, train):
    net = randomize(chainer.Sequential(L.Convolution2D(2, 3, 3), L.Deconvolution2D(3, 2, 2)))
    for link in net:
        link.add_hook(make_hook())
    calls = [[floats(n, 2, 4, 3 + n)] for n in (2, 1, 3)]
    assert_matches(net, *calls, train=train, stateful=True)
    assert all(isinstance(link.W, chainer.Parameter) for link in net)


@pytest.mark.parametrize("use_gamma", [False, True])
def test_spectral_normalisation_of_a_lazy_link(use_gamma):
    link = L.Linear(None, 3).add_hook(link_hooks.SpectralNormalization(use_gamma=use_gamma))
    with pytest.warns(UserWarning):
        assert_matches(link, [floats(2, 4)], [floats(5, 4)])


class Collect(chainer.LinkHook):
    def __init__(self):
        self.outputs = []

    def forward_postprocess(self, call):
        self.outputs.append(call.out)


def test_a_hook_entered_inside_forward_sees_only_the_calls_in_its_block():
    def run(net, x):
        with Collect() as hook:
            h = net.link(net.link(x))
        return hook.outputs, net.link(h)

    proto = assert_matches(Net(run, link=L.Linear(3, 3)), [floats(2, 3)], [floats(1, 3)])
    assert not signature(proto)["state"]


def test_static_graph_is_a_plain_call():
    class Cached(L.Linear):
        @chainer.static_graph
        def forward(self, x):
            return F.relu(super().forward(x))

    link, x = Cached(3, 2), floats(5, 3)
    compiled = ch2o_runtime.load(ch2o.compile_model(link, [floats(2, 3)]))
    np.testing.assert_allclose(compiled(x), F.relu(F.linear(x, link.W, link.b)).array, atol=1e-6)


def test_n_step_link_carries_its_state_into_a_smaller_batch():
    def run(net, xs):
        net.h, net.c, ys = net.rnn(net.h, net.c, xs)
        return ys

    net = Net(run, rnn=L.NStepLSTM(2, 3, 2, 0))
    net.h = net.c = None
    calls = [[ragged(3, *lengths)] for lengths in [(2, 3, 1), (1, 4, 2), (2, 5), (1, 1, 1)]]
    assert_matches(net, *calls, stateful=True)


def test_sequence_to_sequence_model_as_chainer_teaches_it():
    def embedded(net, xs):
        sections = np.cumsum([len(x) for x in xs][:-1])
        return F.split_axis(net.embed(F.concat(xs, axis=0)), sections, 0)

    def translate(net, xs, limit):
        h, c, _ = net.rnn(None, None, embedded(net, [x[::-1] for x in xs]))
        words, steps = net.xp.full(len(xs), 0, np.int32), []
        for _ in range(limit):
            h, c, ys = net.rnn(h, c, F.split_axis(net.embed(words), len(xs), 0))
            words = net.xp.argmax(net.out(F.concat(ys, axis=0)).array, axis=1).astype(np.int32)
            steps.append(words)
        return list(np.stack(steps).T), h

    def sentences(*lengths):
        return [np.random.randint(0, 8, length, np.int32) for length in lengths]

    net = Net(translate, embed=L.EmbedID(8, 4), rnn=L.NStepLSTM(2, 4, 4, 0.1), out=L.Linear(4, 8))
    assert_matches(net, [sentences(2, 3), 4], [sentences(1, 5, 2), 7], [sentences(6), 1])


def test_sampling_at_places_that_are_not_finite():
    image, grid = np.ones((1, 1, 3, 3), "f"), np.zeros((1, 2, 1, 4), "f")
    compiled = ch2o_runtime.load(ch2o.compile_model(F.spatial_transformer_sampler, [image, grid]))
    grid[0, 0, 0, :3] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        wanted = F.spatial_transformer_sampler(image, grid).array
    np.testing.assert_allclose(compiled(image, grid), wanted)


def test_a_region_that_is_not_finite_fails():
    def pool(image, regions):
        return F.roi_pooling_2d(image, regions, 2, 2, 1.0)

    image, regions = np.ones((1, 1, 4, 4), "f"), np.float32([[0, 0, 0, 3, 3]])
    compiled = ch2o_runtime.load(ch2o.compile_model(pool, [image, regions]))
    regions[0, 1] = np.nan
    with pytest.raises(ValueError):
        pool(image, regions)
    with pytest.raises(ch2o_runtime.Error, match="finite"):
        compiled(image, regions)


def test_an_empty_kernel_fails_before_it_reaches_onnxruntime():
    x, w = np.ones((1, 1, 4), "f"), np.ones((1, 1, 2), "f")
    compiled = ch2o_runtime.load(ch2o.compile_model(lambda x, w: F.convolution_1d(x, w), [x, w]))
    with pytest.raises(ch2o_runtime.Error, match="size 1 or more"):
        compiled(x[..., :0], w[..., :0])


def test_the_sum_of_a_long_vector_keeps_its_digits():
    assert_matches(lambda x: F.sum(x), [floats(3)], [np.full(3_000_000, 0.1, "f")], tolerance=1e-6)
