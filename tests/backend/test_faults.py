"""Each fault of onnxruntime shows in a bare session, and legalising cures it.

A case gives a function of tensors, its inputs and NumPy's answer, or None if the run must fail.
"""

import functools
import subprocess
import sys

from ch2o.graph.ir import Type, Value
from ch2o.tensor import Tensor, TensorList, control, nn, ops
from ch2o.tensor.core import as_tensor, node, nodes

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from backend.graphs import build, run
from support import floats, op_types

FAULTS = {}
IS_SURVEYED_RELEASE = onnxruntime.__version__.startswith("1.32.")
f4 = np.float32


def fault(case=None, /, **options):
    """Register a case. `options` go to `run`."""
    if case is None:
        return functools.partial(fault, **options)
    FAULTS[case.__name__] = case, options
    return case


def is_right(name, legal):
    case, options = FAULTS[name]
    with np.errstate(all="ignore"):
        function, arrays, want = case()
    try:
        got = run(function, *arrays, legal=legal, **options)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        return want is None
    if want is None or got.shape != np.shape(want):
        return False
    return np.allclose(got, want, rtol=1e-3, atol=0, equal_nan=True)


def with_nan(x, *place):
    x[place] = np.nan
    return x


# The optimiser


@fault
def transposed_matrix_times_vector():
    a, v = floats(3, 3), floats(3)
    return lambda a, v: ops.transpose(a) @ v, [a, v], a.T @ v


@fault(fixed=False)
def transposed_and_cast_matrices_times_vector():
    a, v = floats(2, 3, 3), floats(3, dtype="f8")
    want = a.swapaxes(1, 2) @ v
    return lambda a, v: ops.cast(ops.transpose(a, (0, 2, 1)), "f8") @ v, [a, v], want


@fault
def scale_that_keeps_a_product_finite():
    a = floats(3, 3) * f4(1e20)
    return lambda a: (a * 1e-20) @ a, [a], (a * f4(1e-20)) @ a


@fault
def product_divided_by_a_tiny_number():
    a = floats(3, 3) * f4(1e-10)
    return lambda a: (a @ a) / 1e-39, [a], (a @ a) / f4(1e-39)


@fault
def product_divided_by_zero():
    a = floats(3, 3, dtype="f8")
    return lambda a: (a @ a) / 0.0, [a], (a @ a) / 0.0


@fault
def gelu_of_a_scalar():
    def gelu(x, tanh):
        return -(x * 0.5 * (1 + tanh(0.7978845608 * (x + 0.044715 * x**3))))

    x = np.array(0.5, f4)
    return lambda x: gelu(-x, functools.partial(ops.unary, "Tanh")), [x], gelu(-x, np.tanh)


@fault
def float64_constants_that_are_0_or_1_in_float32():
    def nudged(x):
        x = -x
        sums = [x + 1e-300, 1e-200 + x, x - 1e-300]
        return ops.concat([*sums, x * (1 + 1e-9) - x, x / (1 + 1e-9) - x], 0)

    x = np.array([0.0, -1])
    nudges = [1e-300, 1, 1e-200, 1, -1e-300, 1, 0, 1e-9, 0, -1e-9]
    return nudged, [x], nudges


@fault
def broadcast_to_no_elements():
    return lambda x: -ops.broadcast_to(-x, [0]), [floats(3, 1)], np.zeros((3, 0))


@fault
def integer_reciprocal_times_integer():
    a = np.array([2, 3])
    return lambda a: node("Div", [1, a], a.value.type) * (a * 9), [a], [0, 0]


@fault
def reciprocal_that_adds_an_axis():
    a, one = floats(2), np.ones((1, 1), f4)
    return lambda a: (one / a) * (a + 1), [a], one / a * (a + 1)


@fault
def float64_relu_then_clip():
    a = floats(9, dtype="f8")
    return lambda a: ops.clip(ops.unary("Relu", a), -1, 0.5), [a], np.clip(a, 0, 0.5)


@fault
def relu_as_the_bound_of_a_clip():
    a, top = floats(9), np.array(-1, f4)
    return lambda a, top: ops.clip(a, -2, ops.unary("Relu", top)), [a, top], np.clip(a, -2, 0)


@fault
def cast_there_and_back_is_read_in_a_branch():
    def chosen(a, flag):
        y = ops.cast(ops.cast(a, "f8"), f4)
        return control.cond(flag, lambda: [y + 1], lambda: [-y])[0]

    a = floats(2)
    return chosen, [a, np.array(True)], a + 1


@fault
def two_inlined_branches_around_a_loop():
    def settled(then, otherwise):
        weights = Value(Type(np.dtype(bool), ()))
        weights.weights = np.array(True)
        return control.cond(Tensor(weights), lambda: [then()], lambda: [otherwise])[0]

    def outer(x):
        y = x * 2
        return settled(lambda: control.loop(2, [x], lambda _, each: [each * y])[0], x)

    x = floats(3)
    return lambda x: settled(lambda: outer(x), x), [x], 4 * x**3


@fault
def cast_that_wraps_after_another():
    a = np.array([2.0**33 + 1, 2.0**31])
    return lambda a: ops.cast(ops.cast(a, "i8"), "i4") + 1, [a], a.astype("i8").astype("i4") + 1


@fault
def cast_that_rounds_before_another():
    a = np.array([4.9999999999])
    return lambda a: ops.cast(ops.cast(a, f4) * 1, "i1") + 1, [a], [6]


@fault(fixed=False)
def gather_by_a_range_from_the_end():
    a = floats(4)
    return lambda a, n: ops.take(a, ops.arange(n, 2), 0), [a, np.array(-2)], a[np.arange(-2, 2)]


@fault
def padded_filters():
    def convolved(x, w):
        return nn.conv(x, ops.pad(w, [(0, 0), (0, 0), (1, 1)]), None, [1], [(0, 0)], [1])

    x, w = floats(1, 1, 5), floats(1, 1, 1)
    return convolved, [x, w], x[..., 1:-1] * w


@fault
def fourth_moment_that_looks_like_a_layer_norm():
    x, scale = floats(2, 4, 4), floats(4)

    def normalised(x):
        d = x - ops.reduce("Mean", x, -1, keepdims=True)
        spread = ops.unary("Sqrt", ops.reduce("Mean", d**4, -1, keepdims=True) + 1e-3)
        return d / spread * scale + scale

    d = x - x.mean(-1, keepdims=True)
    return normalised, [x], d / np.sqrt((d**4).mean(-1, keepdims=True) + 1e-3) * scale + scale


@fault
def layer_norm_of_a_sum_over_two_axes():
    def normalised(x, y):
        return node("LayerNormalization", [x + y, np.ones(4, f4)], x.value.type, axis=1)

    x, y = floats(2, 4, 4), floats(2, 4, 4)
    d = x + y - (x + y).mean((1, 2), keepdims=True)
    return normalised, [x, y], d / np.sqrt((d * d).mean((1, 2), keepdims=True) + 1e-5)


@fault
def swish_that_gives_a_scalar_an_axis():
    x, beta, w = np.array(0.5, f4), f4([2]), f4([1, -2])

    def swish(x):
        return ops.concat([x * ops.unary("Sigmoid", x * beta), f4([1])], 0) @ as_tensor(w)

    return swish, [x], x / (1 + np.exp(-x * 2)) - 2


@fault(fixed=False)
def impossible_reshape_before_a_possible_one():
    def reshaped(x):
        fives = node("Reshape", [x, np.array([-1, 5])], Type(x.dtype, (None, 5)))
        return ops.reshape(fives, (2, 6))

    return reshaped, [floats(4, 3)], None


# The kernels


@fault(fixed=False)
def backward_slice_to_the_largest_int32():
    x, stop = floats(4), np.array(2**31 - 1)
    return lambda x, stop: ops.slice_axis(x, 0, 3, stop, -1), [x, stop], x[3:stop:-1]


@fault
def backward_slice_to_the_largest_int64():
    bounds = [np.array([each]) for each in (3, 2**63 - 1, 0, -1)]
    return lambda x: node("Slice", [x, *bounds], Type(x.dtype, (None,))), [floats(4)], []


@fault(fixed=False)
def convolution_of_too_few_channels():
    def convolved(x):
        operands = [x, floats(16, 16, 1, 1)]
        return node("Conv", operands, Type(x.dtype, (x.dims[0], 16, *x.dims[2:])))

    return convolved, [floats(1, 12, 2, 2)], None


@fault
def stack_with_an_empty_item():
    return lambda x, y: TensorList.of([x, y]).stack(), [floats(2), floats(0)], None


@fault(fixed=False)
def mean_of_nothing():
    return lambda x: ops.reduce("Mean", x, 0), [floats(0, 2)], [np.nan, np.nan]


@fault
def small_sigmoids():
    x = f4([-12, -20, -80, 0, 30])
    return lambda x: ops.unary("Sigmoid", x), [x], 1 / (1 + np.exp(-x))


@fault
def small_float64_sigmoids_in_a_loop():
    def product(x):
        return control.loop(2, [x], lambda _, y: [y * ops.unary("Sigmoid", x)])[0]

    x = np.array([-40.0, -100])
    return product, [x], x / (1 + np.exp(-x)) ** 2


@fault
def sigmoid_above_one():
    x = np.linspace(10, 20, 50001, dtype=f4)
    return lambda x: ops.reduce("Max", ops.unary("Sigmoid", x)) > 1, [x], False


@fault
def tanh_beyond_one():
    x = np.linspace(-9.2, 9.2, 50001, dtype=f4)
    return lambda x: ops.reduce("Max", abs(ops.unary("Tanh", x))) > 1, [x], False


@fault
def lstm_output_beyond_one():
    def exceeds(x, cell):
        w, r = (as_tensor(np.zeros((1, 4, 1), f4)) for _ in "wr")
        bias = as_tensor(f4([[-40, 30, 30, 0, 0, 0, 0, 0]]))  # keep the cell, and show all of it
        return ops.reduce("Max", nn.recurrent("LSTM", x, w, r, bias, None, [None, cell])[0]) > 1

    cell = np.linspace(0, 25, 20000, dtype=f4).reshape(1, -1, 1)
    return exceeds, [cell * 0, cell], False


@fault
def division_by_a_chosen_negative_zero():
    x = f4([-0.0, 0.0, -0.0, 2])
    mask = np.array([True, True, False, False])
    return lambda x, mask: 1 / ops.where(mask, x, -x), [x, mask], 1 / np.where(mask, x, -x)


def _nan_on_the_diagonal(op, reference):
    x = floats(9, 9)
    x[range(8), range(8)] = np.nan
    reduce = ops.arg_extreme if reference in (np.argmax, np.argmin) else ops.reduce
    return lambda x: reduce(op, x, 1), [x], reference(x, 1)


for op, reference in ("Max", np.max), ("Min", np.min), ("Max", np.argmax), ("Min", np.argmin):
    case = functools.partial(_nan_on_the_diagonal, op, reference)
    FAULTS[f"nan_in_{reference.__name__}"] = case, {}


@fault
def nan_as_the_bound_of_a_clip():
    return lambda x, top: ops.clip(x, 0, top), [floats(2), np.array(np.nan, f4)], [np.nan] * 2


@fault
def nan_in_a_scattered_maximum():
    def scattered(x, updates):
        return ops.scatter_elements(x, as_tensor(np.array([0, 1, 1, 2])), updates, 0, "max")

    return scattered, [f4([np.nan, 1, 1, 5]), f4([2, np.nan, 2, 3])], [np.nan, np.nan, 3, 5]


@fault
def nan_in_a_float64_log_softmax():
    x = with_nan(floats(2, 3, dtype="f8"), 0, 1)
    return lambda x: ops.unary("LogSoftmax", x), [x], x - np.log(np.exp(x).sum(1, keepdims=True))


def _max_pooled(x):
    want = sliding_window_view(x, (2, 2), (2, 3)).max((4, 5))
    return lambda x: nn.pool("Max", x, [2, 2], [1, 1], [(0, 0)] * 2), [x], want


@fault
def nan_in_max_pooling():
    return _max_pooled(with_nan(floats(1, 2, 4, 4), 0, 0, 1, 1))


@fault
def minus_infinity_in_max_pooling():
    return _max_pooled(np.full((1, 16, 3, 3), -np.inf, f4))


@fault
def place_of_nan_in_max_pooling():
    def places(x):
        types = [Type(x.dtype, (1, 1, 2)), Type(np.dtype("i8"), (1, 1, 2))]
        return nodes("MaxPool", [x], types, kernel_shape=[2], strides=[2])[1]

    return places, [f4([[[1, np.nan, 2, 3]]])], [[[1, 3]]]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(op, x, h, c, w, r, b):
    """One step of an ONNX recurrent layer. `RNN` has Relu, and `GRU` resets after its product."""
    inward, lateral = x @ w.T + b[: len(w)], h @ r.T + b[len(w) :]
    if op == "RNN":
        return np.maximum(inward + lateral, 0), c
    if op == "GRU":
        update, reset, _ = np.split(sigmoid(inward + lateral), 3)
        new = np.tanh(inward[-len(h) :] + reset * lateral[-len(h) :])
        return (1 - update) * new + update * h, c
    i, o, f, g = np.split(inward + lateral, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


LAYERS = {
    "LSTM": (4, {}),
    "GRU": (3, {"linear_before_reset": 1}),
    "RNN": (1, {"activations": ["Relu"] * 2}),
}


def _nan_in_a_layer(op, output):
    """Both directions, with NaN in a step, in a first state, beyond a row's length and nowhere."""
    gates, attributes = LAYERS[op]
    w, r, b = floats(2, gates * 3, 2), floats(2, gates * 3, 3), floats(2, gates * 6)
    x = with_nan(floats(4, 4, 2), [1, 3], [0, 2], 0)
    start, lengths = with_nan(floats(2, 4, 3), 0, 1), np.int32([3, 4, 2, 4])
    ys, lasts = np.zeros((4, 2, 4, 3)), np.zeros((2, 4, 3))
    for way, row in np.ndindex(2, 4):
        h, c = start[way, row], np.zeros(3)
        for t in range(lengths[row])[:: -1 if way else 1]:
            h, c = step(op, x[t, row], h, c, w[way], r[way], b[way])
            ys[t, way, row] = lasts[way, row] = h

    def layer(x, start, lengths):
        weights = map(as_tensor, (w, r, b))
        y = nn.recurrent(op, x, *weights, lengths, [start], **attributes)[output]
        return y + 5  # away from 0, where the tolerance would be too tight

    return layer, [x, start, lengths], (ys, lasts)[output] + 5


for op in LAYERS:
    for output, part in enumerate(["outputs", "last_state"]):
        case = functools.partial(_nan_in_a_layer, op, output)
        FAULTS[f"nan_in_the_{part}_of_{op}"] = case, {"fixed": False}


def _state_after(op, x, start):
    w, r = (as_tensor(floats(1, LAYERS[op][0] * 3, n)) for n in (2, 3))
    return nn.recurrent(op, x, w, r, None, None, [start])[1]


@fault(fixed=False)
def last_state_after_no_steps():
    start = floats(1, 2, 3)
    return functools.partial(_state_after, "LSTM"), [floats(0, 2, 2), start], start


@fault
def bernoulli_draws_the_opposite():
    chances = f4([0, 1] * 8)
    return lambda p: node("Bernoulli", [p], p.value.type), [chances], chances


@pytest.mark.parametrize("name", FAULTS)
def test_legalising_cures_the_fault(name):
    assert is_right(name, legal=True)


@pytest.mark.skipif(not IS_SURVEYED_RELEASE, reason="seen on 1.32")
@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_shows_without_legalising(name):
    assert not is_right(name, legal=False)


@pytest.mark.parametrize("op", LAYERS)
@pytest.mark.parametrize(("steps", "rows"), [(0, 2), (2, 0)])
def test_an_empty_input_does_not_abort_the_process(op, steps, rows):
    start = floats(1, rows, 3)
    got = run(functools.partial(_state_after, op), floats(steps, rows, 2), start, fixed=False)
    np.testing.assert_array_equal(got, start, strict=True)


def test_a_cast_between_a_transpose_and_a_product_does_not_crash_the_process(tmp_path):
    def product(x, w):
        return ops.cast(ops.transpose(x, (1, 0, 2)), f4) @ w

    x, w = floats(2, 3, 4, dtype="f2"), floats(4, 2)
    np.testing.assert_allclose(run(product, x, w), x.transpose(1, 0, 2) @ w, atol=1e-5)
    if IS_SURVEYED_RELEASE:
        onnx.save(build(product, x, w, legal=False)[0], tmp_path / "bare.onnx")
        load = "import onnxruntime; onnxruntime.InferenceSession('bare.onnx')"
        assert subprocess.run([sys.executable, "-c", load], cwd=tmp_path).returncode not in (0, 1)


def test_nothing_is_paid_where_weights_absorb_the_error():
    def gated(x):
        return (ops.unary("Tanh", x) * ops.unary("Sigmoid", x)) @ as_tensor(floats(8, 2))

    model, _ = build(gated, floats(2, 8))
    assert op_types(model) == {"Tanh": 1, "Sigmoid": 1, "Mul": 1, "MatMul": 1}
