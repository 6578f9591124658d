"""Portable graphs: Python's answers, with no sequences, and with failures as a status."""

import importlib.util
import json
import subprocess
import sys

import ch2o
import ch2o_runtime
from ch2o.backend.saving import graphs
from ch2o.cli.main import main

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import onnxruntime
import pytest

from support import assert_matches, floats, nodes, op_types, refusal


def portable(model, *calls, **options):
    """Check against Python, and that a bare run never fails, but says where Python does."""
    proto = assert_matches(model, *calls, target="portable", **options)
    assert not [op for op in op_types(proto) if "Sequence" in op and op != "ReverseSequence"]
    for graph in graphs(proto.graph):
        assert all(each.type.HasField("tensor_type") for each in [*graph.input, *graph.output])
    compiled = ch2o_runtime.load(proto, threads=1)
    for call in calls:
        outputs = compiled.session.run(None, compiled.graph_inputs(*call))
        if compiled.signature["guard"] and outputs[-1]:
            with pytest.raises(ch2o_runtime.Error, match=r"test_portable.py:\d+: "):
                compiled.new_stream()(*call)
    return proto


def edited(xs, x, i, j):
    ys = [each + 1 for each in xs]
    ys.insert(i, x)
    ys.append(x * 2)
    return ys.pop(j), ys, len(ys), ys[-1].shape


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("rank", [0, 1, 2])
def test_lists_go_in_and_out_and_are_edited(rank, optimize):
    a, b, c = (floats(*shape[:rank]) for shape in [(2, 3), (0, 1), (4, 2)])
    places = [(0, 0), (1, -1), (-1, 2), (9, 3), (-9, -4), (0, 4), (0, -5)]
    calls = [([a, b], c, i, j) for i, j in places] + [([], c, 0, 0)]
    portable(edited, *calls, optimize=optimize)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("join", [np.concatenate, np.stack])
def test_joining(join, axis):
    def longer(axis):
        return floats(*np.roll([5, 0, 0], axis) + [2, 3, 4])

    lists = [[floats(2, 3, 4)] * 2, [], *([floats(2, 3, 4), longer(i)] for i in range(3))]
    portable(lambda xs: join(xs, axis), *[(xs,) for xs in lists])


@pytest.mark.parametrize("axis", [0, 1])
def test_cutting(axis):
    def cut(x, places):
        return list(F.split_axis(x, places, axis)), list(F.separate(x, axis))

    portable(cut, (floats(5, 6), np.int32([1, 3])), (floats(4, 4), np.int32([2])))


def test_items_of_one_width_are_joined_rows_and_lengths():
    layer = L.Linear(3, 2)
    proto = ch2o.compile_model(
        lambda xs: [layer(x) for x in xs],
        [[floats(2, 3), floats(1, 3)]],
        dynamic_axes={"xs": [0]},
        target="portable",
    )
    session, rows = onnxruntime.InferenceSession(proto.SerializeToString()), floats(5, 3)
    feed = {"xs": rows, "xs.lengths": np.int64([1, 4])}
    values, lengths, status = session.run(["output", "output.lengths", "guard"], feed)
    assert np.allclose(values, layer(rows).array, atol=1e-6)
    assert (lengths.tolist(), status.tolist()) == ([1, 4], 0)
    for wrong in [1, 3], [6, -1]:
        assert session.run(["guard"], feed | {"xs.lengths": np.int64(wrong)})[0]


class Memory:
    def __init__(self):
        self.seen = [np.zeros(1, np.float32)]

    def __call__(self, x):
        assert x.sum() < 50
        self.seen.append(x)
        return np.concatenate(self.seen), [(each.sum(), len(each)) for each in self.seen]


def test_a_list_as_state():
    calls = [(floats(2),), (floats(0),), (floats(3),)]
    compiled = ch2o_runtime.load(portable(Memory(), *calls, stateful=True))
    compiled.set_states({"/seen": [np.float32([1, 2]), np.float32([3])]})
    with pytest.raises(ch2o_runtime.Error, match="AssertionError"):
        compiled(np.float32([99]))
    assert compiled(np.float32([4]))[0].tolist() == [1, 2, 3, 4]
    assert list(map(len, compiled.get_states()["/seen"])) == [2, 1, 1]


def written(x, i):
    y = x.copy()
    y[i] = 0
    return y


def rows_until_negative(x):
    ys = []
    for row in x:
        assert row[0] >= 0, "negative"
        ys.append(row.reshape(-1, 1) * 2)
    return np.stack(ys)


def stepping(x, step):
    while x[0] < 10:
        assert step > 0, "it would never end"
        x = x + step
    return x


_X, _I = np.arange(6, dtype=np.float32).reshape(2, 3), np.int64
FAILURES = {
    "index": (lambda x, i: x[i], (_X, 1), (_X, 2), (_X, -3), (_X, -2), (_X[:0], 0)),
    "indices": (lambda x, i, j: x[i, j], (_X, _I([0]), _I([-1])), (_X, _I([0]), _I([3]))),
    "along": (lambda x, i: np.take_along_axis(x, i, 1), (_X, _I([[0], [2]])), (_X, _I([[3], [0]]))),
    "write": (written, (_X, _I([1])), (_X, _I([2])), (_X, _I([-2]))),
    "broadcast": (lambda x, y: x + y, (_X, _X), (_X, _X.T), (_X, _X[:1])),
    "product": (lambda x, y: x @ y, (_X, _X.T), (_X, _X)),
    "join": (lambda x, y: np.concatenate([x, y]), (_X, _X), (_X, _X.T)),
    "reshape": (lambda x, n: x.reshape(n, 2), (_X, 3), (_X, -1), (_X, 2), (_X[:1], -1)),
    "size": (lambda n: np.ones(n), (2,), (-1,), (0,)),
    "empty": (lambda x: x.argmax(), (_X,), (_X[:0],)),
    "divide": (lambda a, b: (a // b, a % b), (7, 2), (7, 0)),
    "scan": (rows_until_negative, (_X,), (-_X,), (_X - 1,), (_X[:0],)),
    "endless": (stepping, (_X[0], 3), (_X[0], 0), (_X[0] + 20, 0)),
}


@pytest.mark.parametrize("name", FAILURES)
def test_failures_are_a_status(name):
    proto = portable(*FAILURES[name])
    assert json.loads(proto.metadata_props[0].value)["version"] == 2


def test_an_assertion_has_the_same_message_for_both_targets():
    messages = set()
    for target in "default", "portable":
        model = ch2o_runtime.load(ch2o.compile_model(stepping, [_X[0], 3], target=target))
        with pytest.raises(ch2o_runtime.Error) as caught:
            model(_X[0], 0)
        messages.add(str(caught.value))
    (message,) = messages
    assert message.endswith(": AssertionError: it would never end")


def test_a_graph_that_cannot_fail_is_as_the_default_one():
    model, x = chainer.Sequential(L.Linear(3, 4), F.relu, L.Linear(4, 2)), floats(2, 3)
    assert ch2o.compile_model(model, [x], target="portable") == ch2o.compile_model(model, [x])


def test_no_loop_makes_zero_trips():
    def decay(x, n):
        for i in range(n):
            x = np.tanh(x + i)
        return x

    proto = portable(decay, (floats(2), 3), (floats(2), 0), (floats(2), -1))
    assert op_types(proto)["Loop"] and "Loop" not in [node.op_type for node in proto.graph.node]


@pytest.mark.parametrize(
    ("layer", "results", "operator"),
    [
        (L.NStepBiLSTM, slice(0, None, 2), "LSTM"),
        (L.NStepBiLSTM, slice(None), None),  # the last cell states need a loop
        (L.NStepBiGRU, slice(None), "GRU"),
        (L.NStepBiRNNReLU, slice(None), None),
    ],
)
def test_recurrent_layers_need_no_lengths(layer, results, operator):
    link, states = layer(2, 3, 4, 0.0), [None] * (1 + (layer is L.NStepBiLSTM))
    poisoned = [np.full((3, 3), np.nan, np.float32), floats(1, 3)]
    calls = [([floats(2, 3), floats(4, 3), floats(1, 3)],), (poisoned,), ([],)]
    proto = portable(lambda xs: link(*states, xs)[results], *calls)
    layers = [node for node in nodes(proto) if node.op_type in ("LSTM", "GRU", "RNN")]
    assert not any(name for node in layers for name in node.input[4:5])
    assert {node.op_type for node in layers} - {"RNN"} == ({operator} if operator else set())


def test_gradients(tmp_path):
    layer = L.Linear(3, 3)

    def total(xs):
        return F.sum(F.concat([F.tanh(layer(x)) for x in xs], 0))

    model = chainer.Chain(layer=layer)
    model.forward = total
    inputs = [[floats(2, 3), floats(1, 3)]]
    folder = ch2o.generate_testcase(model, inputs, None, tmp_path, backprop=True, target="portable")
    assert main(["check", str(folder)]) == 0


def test_what_cannot_be_checked_is_refused_at_its_line():
    def loss(scores, labels):
        return -scores[np.arange(len(labels)), labels].mean()

    @ch2o.onnx_rule(loss)
    def rule(graph, scores, labels):
        return graph.node("NegativeLogLikelihoodLoss", [scores, labels])

    text = refusal(lambda x, t: loss(x, t), [floats(2, 3), _I([0, 2])], target="portable")
    assert "test_portable.py:" in text and "cannot be checked in a portable graph" in text


def test_options_of_the_wrong_type():
    assert ch2o.compile_model(np.tanh, [_X], opset=19.0).opset_import[0].version == 19
    for option in {"target": "web"}, {"opset": "18"}, {"train": "no"}, {"fixed": 3}:
        assert f"{next(iter(option))} must be" in refusal(np.tanh, [_X], **option)


@pytest.fixture
def cases(tmp_path):
    function, example, *others = FAILURES["index"]
    for target in "default", "portable":
        options = {"more_inputs": others, "target": target}
        ch2o.generate_testcase(function, example, target, tmp_path / "index", **options)
    return tmp_path


def test_check_replays_the_calls_that_must_fail(cases, capsys):
    assert main(["check", str(cases)]) == 0
    assert capsys.readouterr().out.count("fails as it should on 3 calls") == 2
    for case in cases.iterdir():
        (case / "test_data_set_0/input_1.pb").replace(case / "must_fail_1/input_1.pb")
    assert main(["check", str(cases)]) == 1
    assert capsys.readouterr().out.count("must_fail_1: Python raises, but the graph answers") == 2

    function, example, *_ = FAILURES["index"]
    assert not list(
        ch2o.generate_testcase(function, example, "default", cases / "index").glob("m*/")
    )


def test_check_says_how_to_install_openvino(cases, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert main(["check", str(cases), "--runtime", "openvino"]) == 1
    assert "pip install --no-deps openvino" in capsys.readouterr().err


def test_check_survives_a_runtime_that_crashes(cases, tmp_path_factory, monkeypatch, capsys):
    folder = tmp_path_factory.mktemp("fake")
    (folder / "openvino.py").write_text("import os\nos._exit(1)\n")
    monkeypatch.syspath_prepend(folder)
    assert main(["check", str(cases), "--runtime", "openvino"]) == 1
    assert capsys.readouterr().out.count("openvino crashed") == 2


def test_only_the_portable_graph_fails_on_openvino(cases):
    if not importlib.util.find_spec("openvino"):
        pytest.skip("needs `pip install --no-deps openvino`")
    command = [sys.executable, "-m", "ch2o", "check", cases, "--runtime", "openvino", "--json"]
    default, made_portable = json.loads(subprocess.run(command, capture_output=True).stdout)[
        "cases"
    ]
    assert "must_fail_0: Python raises, but the graph answers" in default["problems"]
    assert (made_portable["must_fail"], made_portable["problems"]) == (3, [])
