"""Errors say whose fault they are, and compiling leaves the process as it was."""

import importlib.util
import logging
import subprocess
import sys
import threading
import warnings

import ch2o
import ch2o_runtime
from ch2o.compile import pipeline
from ch2o.graph.builder import Builder
from ch2o.process import quiet

import chainer.functions as F
import numpy as np
import pytest

from support import assert_matches, refusal

X = np.ones(3, np.float32)


def plain(x):
    return np.tanh(x)


def guarded(x):
    try:
        return np.tanh(x)
    except BaseException:
        return x


def in_a_branch(x):
    return np.tanh(x) if len(x) > 5 else x


@pytest.mark.parametrize(("model", "offset"), [(plain, 1), (guarded, 2), (in_a_branch, 1)])
@pytest.mark.parametrize(
    "error",
    [TypeError("'NoneType' object"), KeyError(1), MemoryError(), RecursionError()],
    ids=repr,
)
def test_accident_in_a_rule_is_ours(monkeypatch, model, offset, error):
    def emit(builder, op, *args, **attributes):
        if op == "Tanh":
            raise error
        return original(builder, op, *args, **attributes)

    original = Builder.emit
    monkeypatch.setattr(Builder, "emit", emit)
    with pytest.raises(ch2o.InternalError, match="fault in ch2o") as caught:
        ch2o.compile_model(model, [X])
    assert str(caught.value).startswith(f"test_faults.py:{model.__code__.co_firstlineno + offset}:")
    assert caught.value.__cause__ is error
    assert not isinstance(caught.value, ch2o.CompileError)


def test_accident_in_a_pass_is_ours(monkeypatch):
    monkeypatch.setattr(pipeline, "PASSES", [pipeline.Pass("broken", lambda graph: 1 / 0)])
    with pytest.raises(ch2o.InternalError, match=r"^test_faults.py:\d+: .*ZeroDivisionError"):
        ch2o.compile_model(plain, [X])


@pytest.mark.parametrize(
    "model",
    [
        lambda x: np.sum(x, axis="rows"),
        lambda x: x.astype("no such type"),
        lambda x: F.max_pooling_2d(x, 2),
        lambda x: len(x, x),
        lambda x: [x].insert(1),
    ],
)
def test_arguments_that_python_rejects_are_the_models_mistake(model):
    with pytest.raises(Exception):  # noqa: B017
        model(X)
    text = refusal(model, [X])
    assert text.startswith("test_faults.py:") and "Python would raise it too" in text


def test_none_after_no_trips_only_fails_that_run():
    def model(xs):
        h = None
        for x in xs:
            h = x[None]
        return F.relu(F.dropout(h))

    assert_matches(model, [X], [X[:0]])


def test_mistake_that_the_example_does_not_reach_is_not_said_to_stop_python():
    text = refusal(lambda x: x.shpae if len(x) > 5 else x, [X])
    assert "any call that gets here" in text and "would raise it too" not in text


def test_refusal_deep_in_an_installed_package_shows_the_users_line(tmp_path):
    path = tmp_path / "site-packages" / "layers.py"
    path.parent.mkdir()
    path.write_text(
        "import time\n"
        "def down(n, last):\n"
        "    return down(n - 1, last) if n else last()\n"
        "def clock():\n"
        "    return time.time()\n"
    )
    spec = importlib.util.spec_from_file_location("layers", path)
    layers = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(layers)

    def own():
        return layers.down(30, layers.clock)

    text = refusal(lambda x: layers.down(30, own), [X])
    assert text.startswith("layers.py:5: ") and "more frames" in text
    assert f"called from test_faults.py:{own.__code__.co_firstlineno + 1}" in text
    assert "return layers.down(30, layers.clock)" in text


def test_each_restart_is_logged_with_its_reason_and_line(caplog):
    def summed(x, axis):
        return x.sum(axis)

    with caplog.at_level(logging.DEBUG, "ch2o"):
        ch2o.compile_model(summed, [X, 0])
    (line,) = [each for each in caplog.messages if each.startswith("restart")]
    assert f"test_faults.py:{summed.__code__.co_firstlineno + 1}" in line and "pinned" in line


def room():
    """How many more frames this thread may use."""
    try:
        return room() + 1
    except RecursionError:
        return 0


def test_one_compilation_may_end_while_another_is_deep_in_calls():
    begun, deep, ended = (threading.Event() for _ in range(3))
    before, limits = (sys.getrecursionlimit(), room(), list(warnings.filters)), []

    def first(x):
        return -x

    def second(x):
        return -x

    @ch2o.onnx_rule(first)
    def wait_for_depth(graph, x):
        begun.set()
        assert deep.wait(60)
        return graph.node("Neg", [x])

    @ch2o.onnx_rule(second)
    def wait_for_end(graph, x):
        limits.append(sys.getrecursionlimit())
        deep.set()
        assert ended.wait(60)
        return graph.node("Neg", [x])

    def nested(x, n=280):
        return nested(x + 1, n - 1) if n else second(x)

    def compile_shallow():
        ch2o.compile_model(lambda x: first(x), [X])
        ended.set()

    other = threading.Thread(target=compile_shallow)
    other.start()
    assert begun.wait(60)
    compiled = ch2o_runtime.load(ch2o.compile_model(nested, [X]))
    other.join()
    np.testing.assert_array_equal(compiled(X * 2), nested(X * 2))
    assert (sys.getrecursionlimit(), room(), warnings.filters) == before
    assert sys.version_info >= (3, 12) or limits == [before[0]]


def test_only_the_quiet_thread_loses_its_warnings(recwarn):
    with quiet():
        warnings.warn("ours", stacklevel=1)
        other = threading.Thread(target=warnings.warn, args=["theirs"])
        other.start()
        other.join()
    assert [str(each.message) for each in recwarn] == ["theirs"]


def test_first_compilation_of_a_process_sees_the_parameters_of_forward():
    code = (
        "import ch2o, chainer, numpy\n"
        "graph = ch2o.compile_model(chainer.links.Linear(2, 2), [numpy.ones((1, 2), 'f')])\n"
        "assert graph.graph.input[0].name == 'x'"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
