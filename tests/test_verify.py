"""ch2o.verify passes right graphs, and finds and places the fault in wrong ones."""

import concurrent.futures
import inspect
import json

import ch2o
import ch2o_runtime
from ch2o.testing import verification
from ch2o.testing.native import Native
from ch2o.testing.variants import variants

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


def against(model, other, inputs=None, **options):
    """The report on `model` and the graph of `other`."""
    inputs = inputs or [floats(4, 3)]
    graph = ch2o.compile_model(other, inputs, train=True)
    return ch2o.verify(model, inputs, graph, train=True, **options)


def dropout_network():
    first, second = L.Linear(3, 8), L.Linear(8, 2)
    return lambda x: second(F.dropout(F.relu(first(x))))


def test_other_weights_under_dropout_are_caught_every_time():
    model = dropout_network()
    assert against(model, model, generated=1)
    assert not any(against(model, dropout_network(), generated=0) for _ in range(8))


def draws(flip=False, shared=False, poison=0.0):
    def model(x):
        first = np.random.randn(*x.shape)
        second = first if shared else np.random.randn(*x.shape)
        y = (x[::-1] if flip else x) + 0.001 * np.random.randn(*x.shape)
        return np.where(np.random.rand() < poison, np.nan, y), first, np.exp(second)

    return model


@pytest.mark.parametrize(
    "fault, words",
    [
        ({"flip": True}, "result[0]: is random, but element"),
        ({"shared": True}, "how it varies with other elements"),
        ({"poison": 0.2}, "NaN"),
    ],
)
def test_a_fault_shows_through_noise(fault, words):
    assert words in str(against(draws(), draws(**fault), generated=0))


def test_heavy_tails_and_random_structure_and_failure_raise_no_alarm():
    def model(x):
        assert np.random.rand() < 0.8
        picks = [1 / np.random.randn()]
        while np.random.rand() < 0.5:
            picks.append(np.exp(5 * np.random.randn()))
        return picks, x[np.random.rand(len(x)) < 0.5], np.random.rand(9) < 0.01

    assert against(model, model, generated=1)


class Counter:
    def __init__(self, step=1):
        self.calls, self.step = (0, "calls"), step

    def __call__(self, x):
        self.calls = self.calls[0] + self.step, "calls"
        self.last = x * (self.calls[0] < 100) + self.calls[0] // 100
        self.twice = self.calls[0] * 2
        return self.last


def test_state_that_no_result_shows_yet_is_compared():
    assert against(Counter(), Counter())
    assert "state /calls/0: 1 of 1 elements differ" in str(against(Counter(), Counter(2)))
    lacking = str(against(Counter(), lambda x: x * 1))
    assert "state /calls/0: Python carries it" in lacking and "/last" not in lacking


@pytest.mark.parametrize("ratio", [0, 0.5])
def test_running_statistics_are_compared(ratio):
    def normalized(decay):
        norm = L.BatchNormalization(3, decay=decay)
        return lambda x: norm(F.dropout(x, ratio))

    def forgetful(x):
        return F.batch_normalization(F.dropout(x, ratio), np.ones(3, "f"), np.zeros(3, "f"))

    assert against(normalized(0.9), normalized(0.9), generated=0)
    for other in normalized(0.5), forgetful:
        assert "/norm/avg_var: " in str(against(normalized(0.9), other, generated=0))


def test_a_mean_that_cancels_is_not_held_to_its_own_size():
    assert ch2o.verify(
        chainer.Sequential(L.BatchNormalization(3), L.BatchNormalization(3)),
        [floats(9, 3)],
        train=True,
    )


def test_state_that_only_other_values_reveal_is_caught():
    peak = np.zeros(3, np.float32)

    def model(x):
        return np.maximum(peak, x.max(0), out=peak) * 1

    assert not against(model, lambda x: np.maximum(0, x.max(0)))
    assert not peak.any()


def test_a_graph_must_serve_more_than_its_example():
    x = floats(4, 3)

    def same_values(y):
        assert abs(y.sum() - x.sum()) < 1e-4
        return y.sum()

    def same_size(y):
        assert y.size == 12
        return y.sum()

    for fragile in same_values, same_size:
        report = against(lambda y: y.sum(), fragile, [x])
        assert report.calls[0].ok and "rejected" in {call.status for call in report.calls}


def test_an_image_that_is_not_square_is_tried():
    assert not against(lambda x: x / x.shape[0], lambda x: x / x.shape[1], [floats(4, 4)])


def test_tokens_keep_their_ends_and_masks_gain_padding():
    def model(ids, mask):
        return ids * mask

    inputs = [np.int64([[101, 7, 5, 8, 102]]), np.ones((1, 5), np.int64)]
    assert not against(model, lambda ids, mask: ids * 1, inputs)
    graph = ch2o.compile_model(model, inputs)
    for variant in variants(ch2o_runtime.load(graph).signature, inputs, np.random.default_rng(0)):
        ids, mask = variant.arguments
        assert (ids[:, 0] == 101).all() and (ids[:, -1] == 102).all()
        assert mask[:, 0].all() and (np.diff(mask) <= 0).all()


def test_the_gradients_of_a_function_that_calls_a_link_are_compared():
    link = L.Linear(3, 2)
    report = ch2o.verify(lambda x: link(x), [floats(4, 3)], backprop=True)
    assert report and "result[1]['/link/W']" in [each.where for each in report.calls[0].outputs]


def test_a_graph_that_never_ends_is_stopped(monkeypatch):
    def halved(divisor):
        def model(x):
            while abs(x).max() > 0.1:
                x = x / divisor
            return x

        return model

    monkeypatch.setattr(verification, "_PATIENCE", 0.1)
    assert "still running" in str(against(halved(2), halved(-1)))


def test_unusual_inputs_are_reported_only_if_they_mismatch():
    def limited(bound=2, least=0):
        return lambda x, n: x[:bound] if abs(x).max() > 20 else x[: max(n, least)]

    inputs = [floats(9), 3]
    report = against(limited(), limited(), inputs)
    assert report and len(report.calls) == 5 and not report.unreached
    for other in limited(bound=3), limited(least=1), limited(least=-9):
        assert "unusual input" in str(against(limited(), other, inputs))


def test_a_row_of_an_embedding_that_no_input_reads_is_compared():
    model, ids = L.EmbedID(50, 3), np.int32([1, 2])
    graph = ch2o.compile_model(model, [ids])
    model.W.array[40] += 1
    assert "weight /W: 3 of 150 elements differ" in str(ch2o.verify(model, [ids], graph))


def test_a_snapshot_leaves_the_rest_of_an_installed_library_alone(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "its_pool.py").write_text("pool = []\ndef connect(): pool.append(1)")
    (folder / "its_model.py").write_text(
        "from its_pool import connect\ncalls = []\ndef model(): calls.append(connect())"
    )
    monkeypatch.syspath_prepend(folder)
    import its_model
    import its_pool

    Native(its_model.model).run([[]])
    assert (its_model.calls, its_pool.pool) == ([], [1])


def test_sizes_that_are_equal_by_chance_are_varied_apart():
    def right(image, other):
        return image.sum() * len(other) + image.shape[1]

    example = [floats(4, 4), floats(4)]
    assert ch2o.verify(right, example)
    for wrong in (
        lambda image, other: image.sum() * len(other) + image.shape[0],
        lambda image, other: image.sum() * len(image) + image.shape[1],
    ):
        assert not ch2o.verify(right, example, ch2o.compile_model(wrong, example))


def test_an_input_on_which_python_never_ends_is_passed_over_in_any_thread():
    def halvings(n):
        count = 0
        while n != 0:  # endless below zero
            try:
                n, count = n // 2, count + 1
            except Exception:
                pass
        return count

    graph = ch2o.compile_model(lambda n: int(np.log2(2 * n + 1)), [4])
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(ch2o.verify, halvings, [4], graph).result()
