"""A write either completes or leaves the earlier file whole."""

import pickle
import signal
import subprocess
import sys

import ch2o
import ch2o_runtime
from ch2o.backend import saving

import chainer
import chainer.links as L
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import floats


def adder(weights):
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, weights.shape) for n in "xy")
    nodes = [helper.make_node("Add", ["x", "w"], ["y"])]
    graph = helper.make_graph(nodes, "adder", [x], [y], [numpy_helper.from_array(weights, "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def weights_in(path):
    return ch2o_runtime.load(path)(np.zeros(5000, np.float32))


def test_saving_makes_folders_and_leaves_nothing_else(tmp_path):
    weights, path = floats(5000), tmp_path / "new folder" / "model.onnx"
    ch2o.save(adder(weights), path)
    assert list(path.parent.iterdir()) == [path]
    assert np.array_equal(weights_in(path), weights)


def test_the_file_holds_the_model_s_own_bytes(tmp_path):
    model, path = adder(floats(5000)), tmp_path / "model.onnx"
    model.graph.initializer.append(numpy_helper.from_array(floats(3), "small"))
    model.metadata_props.add(key="key", value="value")
    ch2o.save(model, path)
    assert path.read_bytes() == model.SerializeToString()


def test_saving_keeps_a_link_and_the_mode(tmp_path):
    real, link, weights = tmp_path / "real.onnx", tmp_path / "link.onnx", floats(5000)
    real.touch(0o600)
    link.symlink_to(real)
    ch2o.save(adder(weights), link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert np.array_equal(weights_in(real), weights)


def test_large_weights_go_beside_the_model_and_are_replaced_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_INLINE_LIMIT", 1000)
    path = tmp_path / "model.onnx"
    for weights in floats(5000), floats(5000):
        model = adder(weights)
        ch2o.save(model, path)
        assert model == adder(weights)
        assert sorted(each.suffix for each in tmp_path.iterdir()) == [".data", ".onnx"]
        assert path.stat().st_size < 1000
        assert np.array_equal(weights_in(path), weights)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_the_earlier_file(tmp_path, killed, external):
    earlier, path, source = floats(5000), tmp_path / "model.onnx", tmp_path / "source.onnx"
    ch2o.save(adder(earlier), path)
    ch2o.save(adder(floats(5000)), source)
    # Past the size limit a write fails as on a full disk, or the signal kills the writer.
    writer = f"""
import resource, signal, onnx, onnx_ir
from ch2o.backend import saving
saving._INLINE_LIMIT = {1000 if external else 10**9}
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))
saving.save(onnx.load({str(source)!r}), {str(path)!r})
"""
    done = subprocess.run([sys.executable, "-B", "-c", writer], capture_output=True, text=True)
    if killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert done.stderr.strip().endswith(repr(str(path)))
        assert sorted(tmp_path.iterdir()) == [path, source]
    assert np.array_equal(weights_in(path), earlier)


def test_mistaken_arguments_are_named(tmp_path):
    with pytest.raises(OSError, match="Not a regular file"):
        ch2o.save(adder(floats(3)), tmp_path)
    with pytest.raises(TypeError, match="ModelProto, then a path"):
        ch2o.save("model.onnx", adder(floats(3)))


def test_a_large_first_state_is_external_data(tmp_path, monkeypatch):
    model, x, t = L.Classifier(L.Linear(30, 20)), floats(4, 30), np.int32([0, 1, 2, 3])
    optimizer = chainer.optimizers.MomentumSGD().setup(model)
    inline = ch2o_runtime.load(ch2o.compile_training_step(model, optimizer, [x, t]))
    monkeypatch.setattr(saving, "_INLINE_LIMIT", 6000)  # the state fits, but not as base64
    graph = ch2o.compile_training_step(model, optimizer, [x, t])
    with pytest.raises(ch2o_runtime.Error, match="ch2o.save it"):
        ch2o_runtime.load(graph)
    ch2o.save(graph, tmp_path / "first/step.onnx")
    ch2o.save(saving.read(tmp_path / "first/step.onnx"), tmp_path / "step.onnx")
    onnx.checker.check_model(tmp_path / "step.onnx")

    step = pickle.loads(pickle.dumps(ch2o_runtime.load(tmp_path / "step.onnx")))
    assert (inline.signature["version"], step.signature["version"]) == (1, 2)
    for _ in range(2):
        np.testing.assert_equal(step.get_states(), inline.get_states())
        assert step(x, t) == inline(x, t)
    (data,) = tmp_path.glob("*.data")
    data.write_bytes(data.read_bytes()[:100])
    with pytest.raises(ch2o_runtime.Error):
        ch2o_runtime.load(tmp_path / "step.onnx")


def test_weights_that_hold_nan_get_a_warning():
    model = L.Linear(3, 2)
    model.b.array[1] = np.nan
    with pytest.warns(UserWarning, match="these weights hold NaN: /b$"):
        ch2o.compile_model(model, [floats(1, 3)])
