"""Generated test cases: their layout, their folder, and their replay."""

import sys

import ch2o
from ch2o.testing.refusals import right_or_refused
from ch2o.testing.replay import replay

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import floats


class Net(chainer.Chain):
    def __init__(self, width=2):
        super().__init__(fc=L.Linear(3, width))

    def forward(self, x):
        return F.tanh(self.fc(x))


def stored(folder, data_set, name):
    path = folder / f"test_data_set_{data_set}" / f"{name}.pb"
    return numpy_helper.to_array(onnx.load_tensor(path))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_case_holds_pythons_own_results(tmp_path):
    model, xs = Net(), [floats(2, 3), floats(5, 3)]
    assert ch2o.generate_testcase(model, xs[:1], None, tmp_path, more_inputs=[xs[1:]]) == tmp_path
    for i, x in enumerate(xs):
        assert np.array_equal(stored(tmp_path, i, "input_0"), x)
        assert np.array_equal(stored(tmp_path, i, "output_0"), model(x).array)
    assert replay(tmp_path).problems == []


def test_sequences_are_stored_as_onnx_sequences(tmp_path):
    xs = [floats(2), floats(3)]
    double = lambda xs: [x * 2 for x in xs]
    ch2o.generate_testcase(double, [xs], output_dir=tmp_path, more_inputs=[[[]]])
    data = (tmp_path / "test_data_set_0/output_0.pb").read_bytes()
    got = numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    assert [each.tolist() for each in got] == [each.tolist() for each in double(xs)]
    assert (replay(tmp_path).data_sets, replay(tmp_path).problems) == (2, [])


def test_state_runs_through_the_data_sets(tmp_path):
    model, (first, second) = L.LSTM(3, 2), floats(2, 4, 3)
    ch2o.generate_testcase(model, [first], None, tmp_path, more_inputs=[[second]], stateful=True)
    model(first)
    assert np.array_equal(stored(tmp_path, 1, "output_0"), model(second).array)
    assert replay(tmp_path).problems == []


def test_backprop_stores_the_gradients(tmp_path):
    model, x = Net(), floats(4, 3)
    ch2o.generate_testcase(model, [x], output_dir=tmp_path, backprop=True)
    model.cleargrads()
    F.sum(model(x)).backward()
    gradients = {each.shape: each for each in (stored(tmp_path, 0, f"output_{i}") for i in (1, 2))}
    for param in model.params():
        assert np.array_equal(gradients[param.shape], param.grad)
    assert replay(tmp_path).problems == []


def test_gradients_are_of_all_results_and_of_one_call(tmp_path):
    batch, steps = [None, [floats(2, 3), floats(4, 3)]], floats(2, 1, 4, 3)
    ch2o.generate_testcase(L.NStepGRU(1, 3, 2, 0), batch, "ragged", tmp_path / "a", backprop=True)
    options = {"backprop": True, "stateful": True, "more_inputs": [list(steps[1])]}
    ch2o.generate_testcase(L.LSTM(3, 2), list(steps[0]), "stateful", tmp_path / "a", **options)
    assert [replay(folder).problems for folder in tmp_path.iterdir()] == [[], []]


def test_random_outputs_replay_by_type(tmp_path):
    ch2o.generate_testcase(lambda x: (F.dropout(x), -x), [floats(40)], None, tmp_path, train=True)
    result = replay(tmp_path)
    assert result.problems == [] and len(result.random_outputs) == 1


@pytest.mark.parametrize(
    "make", [Net, lambda: Net(), lambda width=2: Net(width), lambda **settings: Net(**settings)]
)
@pytest.mark.parametrize("inputs", [[floats(4, 3)], {"x": floats(4, 3)}])
def test_a_class_or_factory_is_called(tmp_path, make, inputs):
    ch2o.generate_testcase(make, inputs, output_dir=tmp_path)
    assert stored(tmp_path, 0, "output_0").shape == (4, 2)


def test_the_folder_is_the_scripts_argument(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script.py", str(tmp_path / "case"), "--quiet"])
    assert ch2o.generate_testcase(Net, [floats(1, 3)]).name == "case"
    assert ch2o.generate_testcase(Net, [floats(1, 3)], subname="wide").name == "case_wide"
    assert ch2o.generate_testcase(Net, [floats(1, 3)], backprop=True).name == "case_backprop"
    monkeypatch.setattr(sys, "argv", ["script.py"])
    with pytest.raises(ValueError, match="python script.py out/my_case"):
        ch2o.generate_testcase(Net, [floats(1, 3)])


def test_only_the_cases_own_files_are_replaced(tmp_path):
    ch2o.generate_testcase(Net, [floats(1, 3)], None, tmp_path, more_inputs=[[floats(2, 3)]] * 2)
    notes = [tmp_path / "notes.txt", tmp_path / "test_data_set_1/notes.txt"]
    for path in notes:
        path.write_text("mine")
    ch2o.generate_testcase(Net, [floats(1, 3)], output_dir=tmp_path)
    assert [path.read_text() for path in notes] == ["mine", "mine"]
    assert {path.parent.name for path in tmp_path.rglob("*.pb")} == {"test_data_set_0"}
    assert replay(tmp_path).problems == []


def test_a_mismatch_writes_nothing(tmp_path):
    ch2o.generate_testcase(Net, [floats(1, 3)], output_dir=tmp_path)
    before, wrong = files(tmp_path), {F.tanh: lambda x: x}
    with pytest.raises(ch2o.VerificationError, match="elements differ"):
        with right_or_refused(__file__, may_reject=True):
            ch2o.generate_testcase(Net, [floats(1, 3)], output_dir=tmp_path, overrides=wrong)
    assert files(tmp_path) == before


def add_one(tensor):
    array = numpy_helper.to_array(tensor).copy()
    array.flat[0] += 1
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def alter_output(folder):
    path = folder / "test_data_set_0/output_0.pb"
    add_one(tensor := onnx.load_tensor(path))
    onnx.save_tensor(tensor, path)


def alter_weight(folder):
    model = onnx.load(folder / "model.onnx")
    add_one(next(each for each in model.graph.initializer if each.name == "/fc/W"))
    onnx.save(model, folder / "model.onnx")


def truncate(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-5])


@pytest.mark.parametrize(
    "damage, words",
    [
        (alter_output, "output_0.pb"),
        (alter_weight, "other weights"),  # though the input of zeros hides it from the outputs
        (truncate("model.onnx"), "truncated or corrupt"),
        (truncate("test_data_set_0/input_0.pb"), "input_0.pb is truncated"),
        (truncate("ch2o_check.json"), "ch2o_check.json is corrupt"),
        (lambda folder: (folder / "test_data_set_0/output_0.pb").unlink(), "is missing"),
        (lambda folder: (folder / "test_data_set_0").rename(folder / "x"), "nothing was checked"),
    ],
)
def test_a_damaged_case_fails_its_replay(tmp_path, damage, words):
    ch2o.generate_testcase(Net, [np.zeros((2, 3), np.float32)], output_dir=tmp_path)
    damage(tmp_path)
    (problem,) = replay(tmp_path).problems
    assert words in problem


def test_a_data_set_that_has_lost_its_files_fails(tmp_path):
    ch2o.generate_testcase(lambda x: -x, [floats(2)], None, tmp_path, more_inputs=[[floats(3)]])
    for file in (tmp_path / "test_data_set_1").iterdir():
        file.unlink()
    assert replay(tmp_path).problems == ["test_data_set_1: input_0.pb is missing"]


@pytest.mark.parametrize(
    "text", ['{"tolerance": "1e-3"}', '{"floor": NaN}', '{"random_outputs": 3}', "[]", ""]
)
def test_a_damaged_check_file_is_named(tmp_path, text):
    ch2o.generate_testcase(lambda x: -x, [floats(2)], None, tmp_path)
    (tmp_path / "ch2o_check.json").write_text(text)
    assert "ch2o_check.json is corrupt" in replay(tmp_path).problems[0]
