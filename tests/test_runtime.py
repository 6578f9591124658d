"""Loading, calling, state and errors of ch2o_runtime."""

import collections
import concurrent.futures
import json

import ch2o
import ch2o_runtime
from ch2o.testing.samples import randomize

import chainer
import chainer.links as L
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from support import floats

Pair = collections.namedtuple("Pair", "low high")


class Scaled(chainer.Chain):
    def __init__(self):
        super().__init__(fc=L.Linear(3, 2))

    def forward(self, x, times, mode="sum", *, gain):
        y = self.fc(x) * gain * times
        return {"y": y, "range": Pair(times - 1, [y, None, mode])}


class Recurrent(chainer.Chain):
    def __init__(self):
        super().__init__(lstm=L.LSTM(3, 2))

    def forward(self, x):
        h = self.lstm(x)
        if x.max() > 100:
            raise ValueError("too loud")
        return h


@pytest.fixture(scope="module")
def scaled():
    model = Scaled()
    return model, ch2o.compile_model(model, dict(x=floats(2, 3), times=2, mode="sum", gain=0.5))


@pytest.fixture(scope="module")
def recurrent():
    model = randomize(Recurrent())
    return model, ch2o.compile_model(model, [floats(2, 3)])


def close(got, want):
    return np.allclose(got, getattr(want, "array", want), atol=1e-5)


def test_calls_by_position_keyword_or_batch(scaled):
    model, compiled, x = scaled[0], ch2o_runtime.load(scaled[1]), floats(4, 3)
    assert compiled.input_names == ["x", "times", "gain"]
    for result in (
        compiled(x, 3, gain=1.5),
        compiled(chainer.Variable(x), 3, "sum", gain=1.5),
        compiled(gain=1.5, times=3, x=x),
        compiled.feed({"label": 7, "x": x, "gain": 1.5, "times": 3}),
    ):
        assert close(result["y"], model(x, 3, gain=1.5)["y"])
        assert result["range"].low == 2 and type(result["range"].low) is int
        assert result["range"].high[1:] == [None, "sum"]


def test_loads_from_a_path_bytes_or_a_proto(scaled, tmp_path):
    (model, proto), x = scaled, floats(1, 3)
    ch2o.save(proto, path := tmp_path / "モデル 1.onnx")
    for source in path, str(path), path.read_bytes(), proto:
        assert close(ch2o_runtime.load(source)(x, 1, gain=1.0)["y"], model.fc(x))


def test_arrays_of_any_layout_work_and_are_not_written():
    def double(x):
        x *= 2
        return x

    compiled, base = ch2o_runtime.load(ch2o.compile_model(double, [floats(2, 3)])), floats(6, 4)
    for x in base.T, base[::-2, 1:], np.broadcast_to(base[0], (3, 4)), np.asfortranarray(base):
        before = x.copy()
        assert np.array_equal(compiled(x), before * 2) and np.array_equal(x, before)


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    "args, keywords, words",
    [
        ([X], {}, "missing argument `times`"),
        ([X, 1, "sum", 4], {}, "takes 3 positional argument.*got 4"),
        ([X, 1], {"x": X}, "`x` is given twice"),
        ([X, 1], {"y": X}, "unknown argument `y`"),
        ([X.astype("d"), 1], {}, "`x` must have dtype float32, not float64"),
        ([X[0], 1], {}, r"`x` must have rank 2.*\(3,\)"),
        ([X.T, 1], {}, r"axis 1 of argument `x` must have size 3 \(pinned by test_runtime.py:\d+"),
        ([X.tolist(), 1], {}, "`x` must be an array"),
        ([np.ma.array(X), 1], {}, "`x` must be an array"),
        ([X, 1.0], {}, "`times` must be a Python int"),
        ([X, 2**63], {}, "`times` is too large"),
        ([X, 1, "mean"], {}, "`mode` was compiled in as 'sum'"),
    ],
)
def test_wrong_arguments_are_named(scaled, args, keywords, words):
    with pytest.raises(ch2o_runtime.Error, match=words):
        ch2o_runtime.load(scaled[1])(*args, gain=1.0, **keywords)


def test_bad_files_are_named(scaled, tmp_path):
    path, contents = tmp_path / "model.onnx", scaled[1].SerializeToString()
    with pytest.raises(ch2o_runtime.Error, match="model.onnx: no such file"):
        ch2o_runtime.load(path)
    for bad in b"", b"not a model", contents[: len(contents) // 2]:
        path.write_bytes(bad)
        with pytest.raises(ch2o_runtime.Error, match="model.onnx: .*truncated or corrupt"):
            ch2o_runtime.load(path)


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda signature: json.dumps(signature | {"version": 99}), "format version 99"),
        (lambda signature: json.dumps(signature)[:-9], "signature is corrupt"),
        (lambda signature: json.dumps(signature | {"result": {"kind": "new"}}), "'result'. is"),
        (lambda signature: '{"version": 1}', "'parameters'. is missing or malformed"),
        (lambda signature: json.dumps(signature | {"pins": [{"input": "x"}]}), "'what'. is"),
        (
            lambda signature: json.dumps(
                signature | {"result": signature["parameters"][0]["spec"]}
            ),
            "not fit",
        ),
    ],
)
def test_bad_signatures_are_named(scaled, change, words):
    proto = onnx.load_from_string(scaled[1].SerializeToString())
    (entry,) = proto.metadata_props
    entry.value = change(json.loads(entry.value))
    with pytest.raises(ch2o_runtime.Error, match=words):
        ch2o_runtime.load(proto)


def test_session_settings_reach_onnxruntime(scaled):
    options = onnxruntime.SessionOptions()
    options.enable_mem_pattern = False
    providers = ["CPUExecutionProvider"]
    loaded = ch2o_runtime.load(scaled[1], threads=2, providers=providers, session_options=options)
    used = loaded.session.get_session_options()
    assert (used.intra_op_num_threads, used.enable_mem_pattern) == (2, False)
    with pytest.raises(ch2o_runtime.Error, match="'Abacus' is not available"):
        ch2o_runtime.load(scaled[1], providers=["Abacus"])
    with pytest.raises(ch2o_runtime.Error, match="threads must be a positive integer"):
        ch2o_runtime.load(scaled[1], threads=0)


def test_plain_onnx_files_load():
    a, b, c = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n"]) for n in "abc")
    graph = helper.make_graph([helper.make_node("Sub", ["a", "b"], ["c"])], "sub", [a, b], [c])
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    compiled, x, y = ch2o_runtime.load(proto), floats(4), floats(4)
    assert compiled.input_names == ["a", "b"] and compiled.get_states() == {}
    assert np.array_equal(compiled(b=y, a=x), x - y)
    with pytest.raises(ch2o_runtime.Error, match="`b` must have dtype float32"):
        compiled(x, y > 0)


def native_stream(model, xs):
    model = model.copy("copy")
    return [model(x) for x in xs]


def test_state_is_saved_restored_and_reset(recurrent):
    compiled, xs = ch2o_runtime.load(recurrent[1]), floats(3, 2, 3)
    first, second, third = native_stream(recurrent[0], xs)
    assert close(compiled(xs[0]), first)
    saved = compiled.get_states()
    compiled(xs[1])[...] = 0  # a result is the caller's to write into
    assert close(compiled(xs[2]), third)
    compiled.set_states(saved)
    for array in saved.values():
        array[...] = 0  # and so is a saved state
    assert close(compiled(xs[1]), second)
    compiled.reset_states()
    assert close(compiled(xs[0]), first)


def test_a_failure_leaves_the_state_as_it_was(recurrent):
    compiled, xs = ch2o_runtime.load(recurrent[1]), floats(2, 2, 3)
    compiled(xs[0])
    with pytest.raises(ch2o_runtime.Error, match=r"test_runtime.py:\d+: ValueError: too loud"):
        compiled(xs[1] + 200)
    zeros = {name: np.zeros_like(array) for name, array in compiled.get_states().items()}
    with pytest.raises(ch2o_runtime.Error, match="unknown state 'other'"):
        compiled.set_states(zeros | {"other": 1})
    with pytest.raises(ch2o_runtime.Error, match="must have dtype"):
        compiled.set_states({name: array.astype("e") for name, array in zeros.items()})
    assert close(compiled(xs[1]), native_stream(recurrent[0], xs)[1])


def test_streams_share_a_session_across_threads(recurrent):
    compiled = ch2o_runtime.load(recurrent[1], threads=1)
    signals = [floats(20, batch, 3) for batch in range(1, 7)]

    def serve(xs):
        stream = compiled.new_stream()
        assert stream.session is compiled.session
        return [stream(x) for x in xs][-1]

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        for xs, last in zip(signals, list(pool.map(serve, signals))):
            assert close(last, native_stream(recurrent[0], xs)[-1])


def test_threads_on_one_stream_take_turns():
    class Counter:
        calls = 0

        def __call__(self, step):
            self.calls += step
            return self.calls

    compiled = ch2o_runtime.load(ch2o.compile_model(Counter(), [1]))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(compiled, [1] * 400)) == list(range(1, 401))
