"""A loaded model in a server: stopped, pickled, forked, and loaded from awkward paths."""

import copy
import math
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading

import ch2o
import ch2o_runtime

import numpy as np
import onnx
import onnxruntime
import pytest

WEIGHTS = np.random.default_rng(0).standard_normal((40, 40))


class Halver:
    """It never ends on a negative number."""

    def __init__(self):
        self.calls = 0

    def __call__(self, n):
        self.calls += 1
        while n != 0:
            n //= 2
        return self.calls + n


def product(x):
    return x @ WEIGHTS


@pytest.fixture(scope="module")
def halver():
    return ch2o.compile_model(Halver(), [4])


def save_with_data(folder):
    folder.mkdir()
    graph = ch2o.compile_model(product, [np.ones(40)])
    onnx.save(graph, folder / "m.onnx", save_as_external_data=True, location="m.data")
    return folder / "m.onnx"


def assert_multiplies(model):
    assert np.allclose(model(np.arange(40.0)), product(np.arange(40.0)))


def test_a_call_stops_at_its_limit_and_leaves_the_state(halver):
    model = ch2o_runtime.load(halver, timeout=1)
    assert model(4) == 1
    with pytest.raises(ch2o_runtime.Error, match="time limit of 1 s"):
        model(-4)
    assert model(4) == 2
    assert model.new_stream().timeout == 1


def test_a_call_with_a_limit_can_be_cancelled(halver):
    model, ended = ch2o_runtime.load(halver, timeout=math.inf), threading.Event()

    def cancel():
        while not ended.wait(0.02):
            model.cancel()

    (canceller := threading.Thread(target=cancel)).start()
    try:
        with pytest.raises(ch2o_runtime.Error, match="cancelled"):
            model(-4)
    finally:
        ended.set()
        canceller.join()
    assert model(4) == 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an alarm")
def test_ctrl_c_stops_a_call_with_a_limit(halver):
    model = ch2o_runtime.load(halver, timeout=math.inf)
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            model(-4)
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert model(4) == 1


@pytest.mark.parametrize("timeout", [0, -1, math.nan, "3"])
def test_a_bad_limit_is_named(halver, timeout):
    with pytest.raises(ch2o_runtime.Error, match="timeout must be"):
        ch2o_runtime.load(halver, timeout=timeout)


@pytest.mark.parametrize("duplicate", [lambda m: pickle.loads(pickle.dumps(m)), copy.deepcopy])
def test_a_pickled_model_has_its_state_and_settings(halver, duplicate):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = ch2o_runtime.load(halver, threads=1, timeout=60, session_options=options)
    model(4)
    twin = duplicate(model)
    assert (twin(4), twin(4), model(4), twin.new_stream()(4), twin.timeout) == (2, 3, 2, 1, 60)
    kept = twin.session.get_session_options()
    assert (kept.intra_op_num_threads, options.intra_op_num_threads) == (1, 0)
    assert kept.graph_optimization_level == options.graph_optimization_level


def test_a_pickle_holds_the_file_that_was_loaded_or_fails(halver, tmp_path):
    ch2o.save(halver, path := tmp_path / "m.onnx")
    pickled = pickle.dumps(model := ch2o_runtime.load(path))
    ch2o.save(ch2o.compile_model(product, [np.ones(40)]), path)
    with pytest.raises(ch2o_runtime.Error, match="has changed since it was loaded"):
        pickle.dumps(model)
    path.unlink()
    assert pickle.loads(pickle.dumps(pickle.loads(pickled)))(4) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take only Unicode names")
@pytest.mark.parametrize("name", [b"plain", "実験".encode(), "実験".encode("cp932")])
def test_external_data_is_found_through_any_path(tmp_path, name):
    folder = save_with_data(tmp_path / "saved").parent.rename(tmp_path / os.fsdecode(name))
    (link := tmp_path / "current.onnx").symlink_to(folder / "m.onnx")
    for path in folder / "m.onnx", link:
        assert_multiplies(model := ch2o_runtime.load(path))
        assert_multiplies(pickle.loads(pickle.dumps(model)))
        assert ch2o.verify(product, [np.ones(40)], path, generated=0)


def test_external_data_is_found_beside_a_link(tmp_path):
    path = save_with_data(tmp_path / "snapshot")
    path.symlink_to(path.rename(tmp_path / "blob"))
    assert_multiplies(ch2o_runtime.load(path))


def run_script(text, **environment):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    command = [sys.executable, "-c", textwrap.dedent(text)]
    subprocess.run(command, check=True, timeout=300, env=kept | environment)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_call_free_and_outlive_a_model(tmp_path):
    ch2o.save(ch2o.compile_model(lambda x: x @ x, [np.ones((2, 2))]), path := tmp_path / "m.onnx")
    run_script(f"""
        import gc, os, signal, sys, time
        import ch2o_runtime, numpy as np
        x = np.ones((300, 300))
        freed, kept = (ch2o_runtime.load({str(path)!r}, threads=3, timeout=t) for t in (None, 99))
        freed(x), kept(x)
        time.sleep(1)  # until onnxruntime's threads sleep
        if not (child := os.fork()):
            signal.alarm(100)
            assert all((model(x) == 300).all() for model in [freed, kept] * 5)
            del freed
            gc.collect()
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.parametrize(("given", "seen"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_telemetry_is_off_unless_the_user_has_chosen(tmp_path, given, seen):
    stand_in = f"import os\nos._exit(os.environ['ORT_DISABLE_TELEMETRY'] != {seen!r})\n"
    (tmp_path / "onnxruntime.py").write_text(stand_in)
    run_script(f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import ch2o_runtime", **given)
