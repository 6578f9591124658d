"""The options of compile_model, and what it promises about the file."""

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnx
import onnxruntime
import pytest

from support import assert_matches, floats, nodes, op_types, refusal


class Repeated(chainer.Chain):
    def __init__(self):
        super().__init__(fc=L.Linear(3, 3))

    def forward(self, x, times):
        x = self.fc(x, n_batch_axes=2)
        for _ in range(times):
            x = F.tanh(x)
        return x, F.sum(x)


def sizes(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def names(values):
    return [value.name for value in values]


def test_by_default_only_the_weights_pin_an_axis():
    proto = assert_matches(Repeated(), [floats(2, 4, 3), 2], [floats(1, 5, 3), 1])
    (pin,) = ch2o_runtime.load(proto).signature["pins"]
    assert (pin["input"], pin["axis"], pin["value"]) == ("x", 2, 3)
    assert pin["source"].startswith("test_options.py:")


@pytest.mark.parametrize("axes", [{0: "batch"}, {-3: "batch"}, [0]])
def test_unlisted_axes_are_pinned(axes):
    calls = [floats(2, 4, 3), 2], [floats(5, 4, 3), 1]
    proto = assert_matches(Repeated(), *calls, dynamic_axes={"x": axes})
    first, *rest = sizes(proto.graph.input[0])
    assert rest == [4, 3] and (first == "batch" if isinstance(axes, dict) else type(first) is str)
    with pytest.raises(ch2o_runtime.Error, match="axis 1 of argument `x` must have size 4"):
        ch2o_runtime.load(proto)(floats(2, 5, 3), 1)


def test_axes_of_one_name_must_be_equal():
    axes = {"a": {0: "n"}, "b": {0: "n"}}
    proto = assert_matches(lambda a, b: a + b, [floats(2), floats(2)], dynamic_axes=axes)
    with pytest.raises(ch2o_runtime.Error, match="both are `n`"):
        ch2o_runtime.load(proto)(floats(3), floats(1))


def test_an_axis_that_cannot_be_dynamic_gets_a_warning():
    with pytest.warns(UserWarning, match=r"axis 2 of `x` cannot be dynamic: test_options.py:\d+"):
        ch2o.compile_model(Repeated(), [floats(2, 4, 3), 2], dynamic_axes={"x": [0, 2]})


def test_results_carry_the_names_of_their_axes():
    proto = ch2o.compile_model(Repeated(), [floats(2, 4, 3), 2], dynamic_axes={"x": {0: "batch"}})
    assert sizes(proto.graph.output[0]) == ["batch", 4, 3]
    assert ch2o_runtime.load(proto).signature["result"]["items"][0]["shape"] == ["batch", 4, 3]


def test_fixed_arguments_leave_the_graph():
    calls = [floats(2, 4, 3), 2], [floats(1, 1, 3), 2]
    proto = assert_matches(Repeated(), *calls, fixed=["times"])
    assert names(proto.graph.input) == ["x"] and "Loop" not in op_types(proto)
    compiled = ch2o_runtime.load(proto)
    assert compiled(floats(1, 2, 3))[0].shape == (1, 2, 3)
    with pytest.raises(ch2o_runtime.Error, match="`times` was compiled in as 2"):
        compiled(floats(1, 2, 3), 3)


def test_inputs_and_outputs_take_the_given_names():
    model, x = Repeated(), floats(2, 4, 3)
    proto = assert_matches(model, [x, 2], input_names=["image", "n"], output_names=["h", "total"])
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    (total,) = session.run(["total"], {"image": x, "n": np.array(1)})
    assert np.allclose(total, model(x, 1)[1].array, atol=1e-5)


def newest_opset():
    """The newest that both onnx and onnxruntime know."""
    proto = ch2o.compile_model(lambda x: -x, [floats(1)])
    for opset in range(onnx.defs.onnx_opset_version(), 18, -1):
        proto.opset_import[0].version = opset
        try:
            return ch2o_runtime.load(proto) and opset
        except ch2o_runtime.Error:
            continue


def test_every_opset_that_onnxruntime_loads_works():
    calls = [floats(2, 4, 3), 2], [floats(1, 5, 3), 1]
    assert assert_matches(Repeated(), *calls).ir_version == 8
    for opset in range(18, newest_opset() + 1):
        assert assert_matches(Repeated(), *calls, opset=opset).opset_import[0].version == opset


@pytest.mark.parametrize(
    "options, words",
    [
        ({"opset": 17}, "opset"),
        ({"opset": 99}, "opset"),
        ({"dynamic_axes": {"y": [0]}}, "y"),
        ({"dynamic_axes": {"x": [3]}}, "axis 3"),
        ({"fixed": ["count"]}, "count"),
        ({"input_names": ["a", "b", "c"]}, "input_names"),
        ({"output_names": ["a", "b", "c"]}, "output_names"),
        ({"input_names": ["a", "b"], "output_names": ["c", "a"]}, "a"),
    ],
)
def test_mistaken_options_are_named(options, words):
    assert words in refusal(Repeated(), [floats(2, 4, 3), 2], **options)


def test_the_file_is_reproducible_and_names_its_parts():
    model, inputs = Repeated(), [floats(2, 4, 3), 2]
    first, second = (ch2o.compile_model(model, inputs) for _ in range(2))
    assert first.SerializeToString() == second.SerializeToString()
    assert __file__.encode() not in first.SerializeToString()
    assert names(first.graph.input) == ["x", "times"]
    assert {"/fc/W", "/fc/b"} <= set(names(first.graph.initializer))
    assert any(node.name.startswith("/fc|test_options.py:") for node in nodes(first))
