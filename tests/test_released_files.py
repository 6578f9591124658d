"""Files that the first release wrote still load, run and check."""

from pathlib import Path

import ch2o
import ch2o_runtime
from ch2o.cli.main import main

import chainer
import numpy as np
import pytest

from released.make import Running, classifier

FILES = Path(__file__).parent / "released"


def arrays(name):
    with np.load(FILES / f"{name}.npz") as archive:
        return dict(archive)


EXPECTED = arrays("expected")


def assert_gives(compiled, call):
    result = compiled(EXPECTED["xs"][call], (0.5,))
    for key in ("h", "mean"):
        np.testing.assert_allclose(result[key], EXPECTED[key][call], rtol=1e-4, atol=1e-6)


def saved_states():
    states = arrays("states")
    return states | {"/seen": [np.asarray(each) for each in states["/seen"]]}


def test_model_with_state_runs():
    compiled = ch2o_runtime.load(FILES / "running.onnx")
    for call in range(3):
        assert_gives(compiled, call)
    with pytest.raises(ch2o_runtime.Error, match="make.py:.*no gains"):
        compiled(EXPECTED["xs"][0], [])


def test_saved_states_resume():
    compiled = ch2o_runtime.load(FILES / "running.onnx")
    compiled.set_states(saved_states())
    assert_gives(compiled, 2)


def test_saved_states_fit_the_model_compiled_today():
    compiled = ch2o_runtime.load(ch2o.compile_model(Running(), [EXPECTED["xs"][0], [1.0]]))
    compiled.set_states(saved_states())
    assert compiled.get_states().keys() == saved_states().keys()
    mean = compiled(EXPECTED["xs"][2], [0.5])["mean"]
    np.testing.assert_allclose(mean, EXPECTED["mean"][2], rtol=1e-4)


@pytest.mark.parametrize("command", [["check", "case"], ["inspect", "running.onnx"]])
def test_commands_take_them(command):
    assert main([command[0], str(FILES / command[1])]) == 0


@pytest.mark.parametrize("compiled_today", [False, True])
def test_training_resumes_from_the_checkpoint(compiled_today):
    model, x, t = classifier(), EXPECTED["xs"][2], EXPECTED["t"]
    optimizer = chainer.optimizers.Adam(0.1).setup(model)
    graph = FILES / "step.onnx"
    if compiled_today:
        graph = ch2o.compile_training_step(model, optimizer, [x, t])
    step = ch2o_runtime.load(graph)
    step.set_states(arrays("checkpoint"))
    np.testing.assert_allclose(step(x, t), EXPECTED["loss"], rtol=1e-4)
    ch2o.copy_weights(step, model, optimizer)
    assert optimizer.t == 3
    np.testing.assert_allclose(model.predictor.W.array, EXPECTED["W"], rtol=1e-4)
