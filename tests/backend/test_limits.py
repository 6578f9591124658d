"""The limits of protobuf and of onnxruntime's releases, ending a run, and tied weights."""

import threading
import warnings

import ch2o
import ch2o_runtime
from ch2o.backend.export import MOST_NESTING
from ch2o.errors import Unsupported
from ch2o.tensor import control

import chainer
import chainer.links as L
import numpy as np
import onnxruntime
import pytest

from backend.graphs import run
from support import assert_matches, floats


def nested(depth, x, flag):
    if not depth:
        return x + 1
    return control.loop(flag, [x], lambda _, y: [nested(depth - 1, y, flag)])[0]


def test_the_deepest_graph_loads_and_a_deeper_one_is_refused():
    x = floats(2)
    assert np.array_equal(run(lambda *xs: nested(MOST_NESTING, *xs), x, np.array(1)), x + 1)
    with pytest.raises(Unsupported, match="nested more than 30 deep"):
        run(lambda *xs: nested(MOST_NESTING + 1, *xs), x, np.array(1))


def test_a_release_that_answers_wrongly_is_warned_of(monkeypatch):
    model = ch2o.compile_model(lambda x: -x, [floats(2)])
    with warnings.catch_warnings(action="error"):
        ch2o_runtime.load(model)
    monkeypatch.setattr(onnxruntime, "__version__", "1.29.0")
    with pytest.warns(RuntimeWarning, match="onnxruntime 1.29.0 is known to give wrong answers"):
        ch2o_runtime.load(model)


def count_down(x):
    while x != 0:
        x = x - 1
    return x


def test_a_cancelled_call_fails_and_the_next_one_works():
    model = ch2o_runtime.load(ch2o.compile_model(count_down, [2.0]), threads=1)
    ended = threading.Event()

    def cancel_until_it_ends():
        while not ended.wait(0.01):
            model.cancel()

    canceller = threading.Thread(target=cancel_until_it_ends)
    canceller.start()
    try:
        with pytest.raises(ch2o_runtime.Error, match="the call was cancelled"):
            model(0.5)
    finally:
        ended.set()
        canceller.join()
    assert model(3.0) == 0


def test_parameters_that_share_their_memory_are_stored_once():
    first, second, other = (L.Linear(3, 3, nobias=True) for _ in range(3))
    second.W.array = first.W.array[...]
    other.W.array = first.W.array.T
    model = assert_matches(chainer.Sequential(first, second, other), [floats(2, 3)])
    names = [each.name for each in model.graph.initializer]
    assert len(names) == 2 and names[0] == "/0/W"
