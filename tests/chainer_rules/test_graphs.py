"""The nodes that the common functions become, and what the functions refuse."""

import chainer
import chainer.functions as F
import numpy as np
import pytest

from support import assert_matches, floats, op_types, refusal


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (lambda x: F.softmax(F.dropout(F.relu(x))), {"Relu": 1, "Softmax": 1}),
        (lambda x: F.relu6(x), {"Clip": 1}),
        (lambda x: F.reshape(x, (len(x), 24)), {"Reshape": 1}),
        (lambda x: F.concat(F.split_axis(x, 2, 1), 2), {"Split": 1, "Concat": 1}),
        (lambda x: F.split_axis(x, [1, 3], 1), {"Split": 1}),
        (lambda x: F.mean(x, axis=(2, 3)), {"ReduceMean": 1}),
        (lambda x: F.depth2space(x, 2), {"DepthToSpace": 1}),
        (lambda x: F.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), "reflect"), {"Pad": 1}),
        (lambda x: F.einsum("abij,abkj->abik", x, x), {"Transpose": 1, "MatMul": 1}),
        (lambda x: F.erf(x), {"Erf": 1}),
    ],
)
def test_plain_functions_give_plain_nodes(model, expected):
    calls = [floats(2, 4, 2, 3)], [floats(1, 4, 2, 3)]
    assert op_types(assert_matches(model, *calls, dynamic_axes={"x": [0]})) == expected


def test_sums_over_large_images_keep_their_digits():
    def model(x):
        return F.sum(x), F.mean(x), F.mean_squared_error(x, -x)

    assert_matches(model, [floats(1, 2, 2)], [np.full((1, 700, 700), 0.1, np.float32)])


def test_a_loss_has_no_control_flow_and_no_guard_output():
    def model(x, t):
        return F.softmax_cross_entropy(x, t) + F.accuracy(x, t) + F.mean(F.max(x, axis=1))

    calls = [floats(2, 3), np.int32([0, 2])], [floats(3, 2), np.int32([1, -1, 0])]
    proto = assert_matches(model, *calls)
    assert len(proto.graph.output) == 1
    assert not {"If", "Loop"} & set(op_types(proto))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x: F.as_strided(x.T, (2,), (1,)), "may be a view"),
        (lambda x: F.pad(x, 1, lambda *args: None), "padding by a function"),
        (lambda x: F.sum(x).backward(), "compile_gradients"),
        (lambda x: x.grad, "compile_gradients"),
        (lambda x: x > 0, "`array` attribute"),
        (lambda x: F.mean_squared_error(x, x[0]), "must have one shape"),
        (lambda x: F.concat([x, F.cast(x, "d")]), "float32 and float64"),
        (lambda x: F.softmax_cross_entropy(x, np.int32([[0]])), "labels int32[1, 1] do not fit"),
        (lambda x: F.huber_loss(x, x, 1, reduce="mean"), "reduce must be"),
        (lambda x: F.sum(x, axis=2), "axis 2 is out of bounds"),
    ],
)
def test_refusals_and_mistakes_name_their_cause_and_line(model, cause):
    text = refusal(model, [chainer.Variable(floats(2, 3))])
    assert cause in text
    assert f"test_graphs.py:{model.__code__.co_firstlineno}" in text
