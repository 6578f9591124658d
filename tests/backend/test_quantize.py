"""`quantize="int8"`: large weights take a quarter of the room, and results stay near Python's."""

import ch2o
import ch2o_runtime
from ch2o.backend.quantize.rounding import round_factor
from ch2o.backend.saving import weight_bytes

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from support import assert_matches, floats, op_types, refusal

WIDE = 384  # enough for an integer product


class Net(chainer.Chain):
    """`function(net, ...)`, with some links and parameters."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        with self.init_scope():
            for name, part in parts.items():
                is_link = isinstance(part, chainer.Link)
                setattr(self, name, part if is_link else chainer.Parameter(part))

    def forward(self, *args):
        return self.function(self, *args)


def assert_near(model, *calls, products=None, tolerance=0.04, **options):
    """Python's answers, roughly, and its failures, from a graph without a large float array."""
    graph = assert_matches(model, *calls, tolerance=tolerance, quantize="int8", **options)
    assert bytes_of(graph), "nothing was quantised"
    floats_left = [x for x in graph.graph.initializer if x.data_type != onnx.TensorProto.INT8]
    assert max(np.prod(x.dims) for x in floats_left) < 4096
    assert products is None or op_types(graph)["MatMulInteger"] == products
    return graph


def bytes_of(graph):
    return [x.name for x in graph.graph.initializer if x.data_type == onnx.TensorProto.INT8]


def linear():
    return Net(lambda net, x: net.l(x), l=L.Linear(WIDE, WIDE, initial_bias=floats(WIDE)))


def test_a_layer_takes_a_quarter_of_the_room_and_keeps_its_name():
    model, x = linear(), floats(3, WIDE)
    before = model.l.W.array.copy()
    graph = assert_near(model, [x], [floats(40, WIDE)], [x[:0]], [x * 0], [x[:, 1:]], products=1)
    exact = ch2o.compile_model(model, [x])
    assert bytes_of(graph) == ["/l/W"] and not bytes_of(exact)
    assert weight_bytes(graph) < 0.27 * weight_bytes(exact)
    assert ch2o_runtime.load(graph).signature["quantize"] == "int8"
    assert ch2o_runtime.load(graph).signature["version"] == 1
    assert "quantize" not in ch2o_runtime.load(exact).signature
    assert graph == ch2o.compile_model(model, [x], quantize="int8")
    np.testing.assert_array_equal(model.l.W.array, before)


def test_a_row_does_not_depend_on_its_batch():
    x = floats(5, WIDE) * np.float32([[1], [1e20], [1e-20], [1], [1]])
    x[3, 7], x[4, 100] = np.nan, np.inf
    model = Net(lambda net, x: net.l(x), l=L.Linear(WIDE, WIDE))
    compiled = ch2o_runtime.load(ch2o.compile_model(model, [x], quantize="int8"))
    y = compiled(x)
    for row, got, want in zip(x[:3], y, model(x[:3]).array):
        np.testing.assert_allclose(got, compiled(row[None])[0], atol=1e-5 * abs(want).max())
        np.testing.assert_allclose(got, want, atol=0.03 * abs(want).max())
    assert np.isnan(y[3]).all() and not np.isfinite(y[4]).any()


PRODUCTS = {
    "right": (lambda net, x: x @ net.w.array, (5, 500)),
    "batched": (lambda net, x: x @ net.w.array, (2, 3, 500)),
    "vector": (lambda net, x: x @ net.w.array, (500,)),
    "left": (lambda net, x: net.w.array @ x, (301, 4)),
    "left of a batch": (lambda net, x: net.w.array @ x, (2, 301, 4)),
    "left of a vector": (lambda net, x: net.w.array @ x, (301,)),
    "both transposed": (lambda net, x: F.matmul(x, net.w, True, True), (301, 4)),
    "left transposed": (lambda net, x: F.matmul(net.w, x, True, True), (4, 500)),
    "part": (lambda net, x: x @ (net.w.array[:450] * 2), (5, 450)),
    "computed width": (lambda net, x: x[:, x[0] < 9] @ net.w.array, (5, 500)),
    "and its shape": (lambda net, x: x @ net.w.array + net.w.array.sum(0), (5, 500)),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name):
    function, shape = PRODUCTS[name]
    calls = [floats(*shape)], [floats(*shape) + 1], [floats(*shape) * 5]
    graph = assert_near(Net(function, w=floats(500, 301)), *calls, products=1)
    assert bytes_of(graph) == ["/w"]


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_floats(dtype):
    model = Net(
        lambda net, x, i: F.linear(x + net.table[i], net.w),
        w=floats(WIDE, WIDE, dtype=dtype),
        table=floats(50, WIDE, dtype=dtype),
    )
    assert_near(model, *([floats(n, WIDE, dtype=dtype), np.arange(n)] for n in (2, 5)))


def test_plain_numpy_has_its_arrays_for_weights():
    w = floats(WIDE, WIDE)
    assert_near(lambda x: np.maximum(x @ w.T, 0), [floats(2, WIDE)], [floats(5, WIDE)], products=1)


def test_constants_beside_parameters_and_infinite_weights_stay_exact():
    window, mask = floats(WIDE, WIDE), np.where(floats(WIDE, WIDE) > 0, -np.inf, 0).astype("f")
    model = Net(lambda net, x: x @ window + net.mask[: len(x)], mask=mask)
    with pytest.warns(UserWarning, match="no weight is large enough"):
        assert_matches(model, [floats(2, WIDE)], [floats(4, WIDE)], quantize="int8")


def decode(net, words, steps):
    h = net.embed(words)
    for _ in range(steps):
        if F.sum(h).array < 1e9:
            h = F.tanh(net.step(h))
    return F.linear(h, net.embed.W)


@pytest.mark.parametrize(
    "options", [{}, {"optimize": False}, {"target": "portable"}, {"opset": 23}], ids=str
)
def test_tied_weights_and_loops(options):
    embed = L.EmbedID(600, WIDE, initialW=floats(600, WIDE) + 3 * floats(WIDE))
    model = Net(decode, embed=embed, step=L.Linear(WIDE, WIDE, initialW=floats(WIDE, WIDE) / 50))
    words = np.int32([3, 599, 0])
    calls = [words, 2], [words[:1], 0], [words, 3], [words + 1, 1]
    graph = assert_near(model, *calls, products=2, **options)
    assert sorted(bytes_of(graph)) == ["/embed/W", "/step/W"]


def test_columns_of_great_size_do_not_drown_the_rest():
    """As in GPT-2's last layer: they meet weights that hardly vary, and so add a constant."""
    w, x = floats(1000, WIDE), floats(4, WIDE)
    w[:, :3], x[:, :3] = 3 + w[:, :3] / 200, 200
    graph = ch2o.compile_model(Net(lambda net, x: F.linear(x, net.w), w=w), [x], quantize="int8")
    want = x @ w.T
    assert np.std(ch2o_runtime.load(graph)(x) - want) < 0.03 * want.std(1).min()


def test_a_column_of_great_size_is_shared_out():
    w, x = floats(WIDE, WIDE), floats(4, WIDE)
    w[:, 0], x[:, 0] = 0, 100
    graph = ch2o.compile_model(lambda x: x @ w.T, [x], quantize="int8")
    assert np.std(ch2o_runtime.load(graph)(x) - x @ w.T) < 0.1 * np.std(x @ w.T)


def test_no_sum_of_two_products_saturates():
    """The input is the worst: rotated, it has the signs of a row of the weights."""
    w = floats(WIDE, WIDE)
    rounded = round_factor(w)
    blocks = np.sign(rounded.integers[:4]).reshape(-1, len(rounded.rotation)).astype("f")
    x = (blocks @ rounded.rotation.T).reshape(4, WIDE)
    graph = ch2o.compile_model(lambda x: x @ w.T, [x], quantize="int8")
    (exact,) = ReferenceEvaluator(graph).run(None, {"x": x})
    np.testing.assert_allclose(ch2o_runtime.load(graph)(x), exact, atol=1e-3)


RECURRENT = {
    "narrow": (lambda: L.NStepBiLSTM(1, 64, 64, 0), 0),
    "LSTM": (lambda: L.NStepBiLSTM(1, 96, WIDE, 0), 4),
    "GRU": (lambda: L.NStepGRU(1, 128, 420, 0), 2),
    "RNN": (lambda: L.NStepRNNTanh(1, 192, 730, 0), 2),
}


@pytest.mark.parametrize("name", [*RECURRENT, "portable LSTM", "portable narrow"])
def test_recurrent_layers(name):
    make, products = RECURRENT[name.removeprefix("portable ")]
    model = Net(lambda net, xs: net.rnn(*[None] * net.rnn.n_cells, xs), rnn=make())
    width = model.rnn.ws[0][0].shape[1]
    calls = [[[floats(n, width) for n in lengths]] for lengths in ([3, 2], [1, 5, 4], [2], [])]
    options = {"target": "portable"} if "portable" in name else {}
    graph = assert_near(model, *calls, products=products, tolerance=0.1, **options)
    assert options or "/rnn/0/R" in bytes_of(graph)
    assert weight_bytes(graph) < 1.3 * model.count_params()  # no weight is stored twice


def test_a_cell_that_is_written_out_and_keeps_state():
    model = Net(lambda net, xs: F.stack([net.cell(x) for x in xs]), cell=L.LSTM(WIDE, WIDE))
    assert_near(model, *([floats(n, 2, WIDE)] for n in (3, 1, 4)), stateful=True)


def test_a_convolution_along_one_axis():
    model = Net(lambda net, x: net.l(x), l=L.Convolution1D(128, 200, 3, pad=1, dilate=2))
    calls = ([floats(*shape)] for shape in [(2, 128, 8), (1, 128, 3), (1, 128, 2), (3, 128, 40)])
    assert bytes_of(assert_near(model, *calls, products=1)) == ["/l/W"]


def test_convolutions_of_images():
    model = Net(
        lambda net, x: net.up(F.relu(net.down(x))),
        down=L.Convolution2D(16, 32, 3, 2, 1),
        up=L.Deconvolution2D(32, 16, 3),
    )
    assert_near(model, [floats(1, 16, 8, 8)], [floats(2, 16, 5, 9)], products=0)


@pytest.mark.parametrize("value", ["int4", "", True, False, 8, np.int8, ["int8"]], ids=repr)
def test_other_values_are_refused(value):
    assert "quantize must be 'int8' or None" in refusal(linear(), [floats(1, WIDE)], quantize=value)


def test_training_is_refused():
    model, inputs = linear(), [floats(1, WIDE)]
    with pytest.raises(ch2o.CompileError, match="quantize is for inference"):
        ch2o.compile_gradients(model, inputs, quantize="int8")
    with pytest.raises(ch2o.CompileError, match="quantize is for inference"):
        optimizer = chainer.optimizers.SGD().setup(model)
        ch2o.compile_training_step(model, optimizer, inputs, quantize="int8")


def test_verify_judges_the_float_graph_and_reports_the_rest(tmp_path):
    model = Net(lambda net, x, k: net.l(x) * k, l=L.Linear(WIDE, WIDE))
    inputs = [floats(2, WIDE), 3]
    options = {"dynamic_axes": {"first": {0: "n"}}, "input_names": ["first", "k"]}
    ch2o.save(ch2o.compile_model(model, inputs, quantize="int8", **options), tmp_path / "q.onnx")
    for report in (
        ch2o.verify(model, inputs, tmp_path / "q.onnx", generated=1),
        ch2o.verify(model, inputs, quantize="int8", generated=0),
    ):
        assert report and report.calls[0].outputs[0].error < 1e-4
        assert 1e-3 < report.quantization[0].error < 0.5 and "quantising" in str(report)
    model.l.W.array[0] += 0.01
    report = ch2o.verify(model, inputs, tmp_path / "q.onnx", generated=0)
    assert not report and "not what quantising this model gives" in str(report)


def test_verify_fails_on_a_wrong_float_graph():
    model = Net(lambda net, x: F.relu(net.l(x)), l=L.Linear(WIDE, WIDE))
    options = {"quantize": "int8", "overrides": {F.relu: lambda x: F.leaky_relu(x, 0.001)}}
    report = ch2o.verify(model, [floats(2, WIDE)], generated=0, **options)
    assert report.calls[0].status == "mismatch"


def test_verify_fails_on_an_error_that_is_not_finite():
    table = np.ones((64, 64), np.float32)
    table[:, 0] = 1e-4  # which rounds to 0
    model = Net(lambda net, i: F.log(net.table[i]), table=table)
    report = ch2o.verify(model, [np.int32([1, 2])], quantize="int8", generated=0)
    assert report.calls[0].ok and not report and "not finite" in str(report)


def test_a_test_case_has_the_graphs_own_results(tmp_path):
    model, x = linear(), floats(2, WIDE)
    folder = ch2o.generate_testcase(model, [x], output_dir=tmp_path, quantize="int8")
    stored = onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb"))
    np.testing.assert_array_equal(stored, ch2o_runtime.load(folder / "model.onnx")(x))
    assert 1e-3 < abs(stored - model(x).array).max() < 0.2
