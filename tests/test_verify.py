"""ch2o.verify passes right graphs, and finds and places the fault in wrong ones."""

import inspect
import json

import ch2o

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from support import floats, nodes


class Net(chainer.Chain):
    def __init__(self):
        super().__init__(first=L.Linear(3, 4), second=L.Linear(4, 4), lstm=L.LSTM(4, 2))

    def forward(self, x):
        h = F.tanh(self.first(x))
        h = F.sigmoid(self.second(h))
        return self.lstm(h), h


def line_of(function, words):
    lines, start = inspect.getsourcelines(function)
    return f"test_verify.py:{start + next(i for i, line in enumerate(lines) if words in line)}"


def test_a_right_graph_matches_on_other_sizes_and_the_model_is_unchanged():
    model = Net()
    report = ch2o.verify(model, [floats(2, 3)], more_inputs=[[floats(9, 3)]])
    assert report and {call.status for call in report.calls} == {"match"}
    assert len({call.inputs for call in report.calls}) >= 4
    assert [each.where for each in report.calls[0].outputs] == ["result[0]", "result[1]"]
    assert json.loads(json.dumps(report.to_dict()))["ok"] is True
    assert model.lstm.h is None


def test_a_wrong_weight_is_traced_to_its_link(tmp_path):
    model, x = Net(), floats(2, 3)
    ch2o.save(ch2o.compile_model(model, [x]), tmp_path / "model.onnx")
    model.second.W.array[0] += 1
    report = ch2o.verify(model, [x], tmp_path / "model.onnx")
    assert not report and "/second" in report.calls[0].divergence


def test_a_wrong_node_in_a_loop_is_traced_to_its_line():
    def model(x, n):
        for _ in range(n):
            a = x * 2
            b = np.sin(a)
            x = b + 1
        return x

    proto = ch2o.compile_model(model, [floats(3), 2])
    next(node for node in nodes(proto) if node.op_type == "Sin").op_type = "Cos"
    report = ch2o.verify(model, [floats(3), 2], proto)
    assert f"first diverges at {line_of(model, 'np.sin')}, in `b`" in str(report)


def test_generated_inputs_find_a_size_frozen_to_the_example():
    x = floats(4)
    frozen = ch2o.compile_model(lambda x: x / 4, [x])
    assert ch2o.verify(lambda x: x / len(x), [x], frozen, generated=0)
    assert not ch2o.verify(lambda x: x / len(x), [x], frozen)


def test_branches_that_no_input_reached_are_listed():
    def model(x):
        if x.max() > 1000:
            return np.concatenate([x, x])
        return x + 1

    x = floats(3)
    assert ch2o.verify(model, [x]).unreached == [f"{line_of(model, '1000')}: then branch"]
    assert ch2o.verify(model, [x], more_inputs=[[x + 2000]]).unreached == []


def test_random_models_are_told_from_wrong_ones():
    def noisy(scale):
        return lambda x: (x + np.random.normal(0, scale, x.shape), x * 2)

    x = floats(30)
    report = ch2o.verify(noisy(1.0), [x], generated=1)
    assert report and report.random
    assert "is random, but" in str(ch2o.verify(noisy(3.0), [x], ch2o.compile_model(noisy(1), [x])))
    constant = ch2o.compile_model(lambda x: (x.astype("d"), x * 2), [x])
    assert "varies from run to run" in str(ch2o.verify(noisy(1.0), [x], constant))


def test_the_graph_must_fail_where_python_does_and_only_there():
    def strict(x):
        assert len(x) < 9
        return -x

    def lax(x):
        return -x

    def status(model, compiled_from):
        graph = ch2o.compile_model(compiled_from, [floats(2)])
        return ch2o.verify(model, [floats(2)], graph, more_inputs=[[floats(9)]]).calls[1].status

    assert status(strict, strict) == "match"
    assert status(strict, lax) == "mismatch"
    assert status(lax, strict) == "rejected"


def test_an_example_that_python_rejects_proves_nothing():
    assert not ch2o.verify(lambda x, i: x[i], [floats(2), 5])


def test_inputs_must_be_in_a_list():
    with pytest.raises(TypeError, match="list, tuple or dict, not ndarray"):
        ch2o.verify(lambda x: x, floats(2))
