"""What a model keeps between calls, what pins its inputs, and what compiling leaves alone."""

import collections
import copy
import dataclasses
import json

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from language.programs import vec
from support import assert_matches, floats, op_types, refusal


def signature(proto):
    return json.loads(proto.metadata_props[0].value)


class History:
    def __init__(self):
        self.seen = []

    def __call__(self, x):
        self.seen.append(x * 2)
        self.seen = self.seen[-2:]
        return np.concatenate(self.seen)


class Window:
    def __init__(self):
        self.window = collections.deque([0.0], maxlen=3)

    def __call__(self, x):
        self.window.append(float(x.sum()))
        return sum(self.window) / len(self.window)


class SetOnFirstCall:
    def __call__(self, x):
        if not hasattr(self, "peak"):
            self.peak = x.max()
        self.peak = max(self.peak, x.max())
        return x / self.peak


class RingBuffer:
    def __init__(self):
        self.rows, self.next = np.zeros(3, np.float32), 0

    def __call__(self, x):
        self.rows[self.next] = x.sum()
        self.next = (self.next + 1) % len(self.rows)
        return self.rows.copy()


class TableOfTotals:
    def __init__(self):
        self.totals = {"calls": 0, "last": None}

    def __call__(self, x):
        before = self.totals["last"]
        self.totals.update(calls=self.totals["calls"] + 1, last=(x, len(x)))
        return x if before is None else before[0] * before[1] + self.totals["calls"]


class OnlySometimesWritten:
    def __init__(self):
        self.kept = vec(1)

    def __call__(self, x):
        if x[0] > 0:
            self.kept = x
        return self.kept + 1


class RebindsAndChangesInPlace:
    def __init__(self):
        self.total = np.zeros(1, np.float32)

    def __call__(self, x):
        self.total += x.sum()
        self.total = self.total * 0.5
        return self.total + 0


class DecayingWeight(chainer.Link):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.gain = chainer.Parameter(np.full(1, 8, np.float32))

    def forward(self, x):
        self.gain.array *= 0.5
        return self.gain * x.sum()


class GainsAKey:
    def __init__(self):
        self.table = {"calls": 0, "gain": 2.0}

    def __call__(self, x):
        self.table["calls"] += 1
        if self.table["calls"] > 2:
            self.table["last"] = x
        return self.table.get("last", x) * self.table["gain"]


class ChangesAnEntryLater:
    def __init__(self):
        self.table = {"calls": 0, "gain": 2.0}

    def __call__(self, x):
        self.table["calls"] += 1
        if self.table["calls"] > 2:
            self.table["gain"] *= 3
        return x * self.table["gain"]


class EqualArraysApart:
    def __init__(self):
        self.total, self.peak = np.zeros(1, np.float32), np.zeros(1, np.float32)

    def __call__(self, x):
        self.total += x.sum()
        self.peak = np.maximum(self.peak, x.max())
        return self.total + self.peak


class ListsItsAttributes:
    def __call__(self, x):
        known = len(vars(self))
        self.last = 1
        return x + known


@pytest.mark.parametrize(
    "cls",
    [
        *(History, Window, SetOnFirstCall, RingBuffer, TableOfTotals, OnlySometimesWritten),
        *(RebindsAndChangesInPlace, DecayingWeight, GainsAKey, ChangesAnEntryLater),
        *(EqualArraysApart, ListsItsAttributes),
    ],
)
def test_state_is_carried_between_calls(cls):
    calls = [[vec(-1, 2)], [vec(3)], [vec(-4, 1, 1)], [vec(5, 6)], [vec(2)]]
    assert signature(assert_matches(cls(), *calls, stateful=True))["state"]


def test_every_entry_of_a_changed_dict_is_state():
    class Model(chainer.Link):
        def __init__(self):
            super().__init__()
            self.add_persistent("start", vec(1, 2))
            self.table = {"total": self.start, "calls": 0, "fixed": vec(3, 4)}

        def forward(self, x):
            table = self.table
            table["total"] = table["total"] + x.sum() * table["fixed"]
            table["calls"] += 1
            return table["total"] / table["calls"]

    proto = assert_matches(Model(), [vec(1)], [vec(2, 3)], [vec(4)], stateful=True)
    names = [state["name"] for state in signature(proto)["state"]]
    assert names == ["/table/total", "/table/calls", "/table/fixed"]


@pytest.mark.parametrize("start", [2**62 - 2, 2**63 - 2, 2**63, -(2**63), 2**70])
@pytest.mark.parametrize(
    "step", [lambda n: n + 1, lambda n: n - 1, lambda n: n % 1000], ids=range(3)
)
def test_state_that_starts_as_a_large_int_never_wraps(start, step):
    class Counter:
        count = start

        def __call__(self, x):
            self.count = step(self.count)
            return x * (self.count % 7)

    model = Counter()
    try:
        compiled = ch2o_runtime.load(ch2o.compile_model(model, [vec(1)]))
        for _ in range(4):
            assert compiled(vec(1)) == model(vec(1))
    except (ch2o.CompileError, ch2o_runtime.Error) as error:
        assert "64 bits" in str(error) and "test_state.py:" in str(error)
        assert "would raise it too" not in str(error)


def test_the_keys_of_a_dict_in_state_are_not_its_attributes():
    class Model:
        def __init__(self):
            self.replaced, self.nested = {"a": 0}, {"n": 0, "inner": {"k": 1.0}}

        def __call__(self, x):
            self.replaced = {"a": self.replaced["a"] + 1}
            self.nested["n"] += 1
            self.nested["inner"]["k"] *= 2
            return x * self.replaced["a"] + self.nested["n"] * self.nested["inner"]["k"]

    proto = assert_matches(Model(), [vec(1)], [vec(2, 3)], [vec(4)], stateful=True)
    names = [state["name"] for state in signature(proto)["state"]]
    assert [name for name in names if name.startswith("/replaced")] == ["/replaced/a"]


def test_a_returned_dict_that_is_also_a_dataclass_is_the_dict():
    @dataclasses.dataclass
    class Output(collections.OrderedDict):
        logits: np.ndarray
        loss: np.ndarray = None

        def __post_init__(self):
            self["logits"] = self.logits

    proto = ch2o.compile_model(lambda x: Output(x * 2) if len(x) > 1 else Output(-x), [vec(1)])
    assert ch2o_runtime.load(proto)(vec(3)) == {"logits": vec(-3)}


def test_an_attribute_that_is_written_first_is_no_state():
    class Scratch:
        last = None

        def __call__(self, x):
            if x[0] > 0:
                self.peak = x.max()
            self.last = x * 2
            return self.last

    model = Scratch()
    assert not signature(assert_matches(model, [vec(1)], [vec(-1, 2)]))["state"]
    assert vars(model) == {}


def test_state_that_shares_memory_is_refused():
    class Shared:
        def __init__(self):
            self.whole = np.zeros(4, np.float32)
            self.part = self.whole[:2]

        def __call__(self, x):
            self.part += x.sum()
            return self.whole * 1

    assert "shares memory" in refusal(Shared(), [vec(1)])


def pins(proto):
    return {(pin["input"], pin["what"], pin.get("axis")) for pin in signature(proto)["pins"]}


def test_only_what_the_code_forces_is_pinned():
    def function(m, axis, scale):
        return m.sum(axis=axis) * scale

    proto = assert_matches(function, [floats(2, 3), 1, 2.0], [floats(4, 1), 1, -1.0])
    assert pins(proto) == {("axis", "value", None)}
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(ch2o_runtime.Error, match=f"test_state.py:{line}"):
        ch2o_runtime.load(proto)(floats(2, 3), 0, 2.0)


def test_a_list_is_pinned_when_its_items_become_arguments():
    def function(xs, shape):
        return (lambda a, b: a - b)(*xs).reshape(shape)

    proto = assert_matches(
        function, [[vec(1, 2), vec(3)], [2, 1]], [[vec(1), vec(1, 2, 3)], [1, 3]]
    )
    assert pins(proto) == {("xs", "length", None), ("shape", "length", None)}


class Stack(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            for i in range(3):
                setattr(self, f"layer{i}", L.Linear(2, 2))

    def forward(self, x, depth):
        for i in range(depth):
            x = self[f"layer{i}"](x)
        return x


def test_a_name_made_from_the_trip_number_pins_the_count():
    proto = assert_matches(Stack(), [floats(1, 2), 2], [floats(3, 2), 2])
    assert ("depth", "value", None) in pins(proto) and "Loop" not in op_types(proto)


class Lazy(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv = L.Convolution2D(None, 2, 3)
            self.norm = L.BatchNormalization(axis=(0, 2, 3))
            self.shift = chainer.Parameter(chainer.initializers.One())
            self.fc = L.Linear(None, 3)

    def forward(self, x, opaque=None):
        h = F.mean(self.norm(self.conv(x)), axis=(2, 3))
        if self.shift.array is None:
            self.width = h.shape[1]
            self.shift.initialize((self.width,))
        h = self.fc(h + self.shift / self.width)
        return h if opaque is None else open(opaque)


def test_lazy_parameters_are_initialised_with_a_warning():
    with pytest.warns(UserWarning, match="untrained"):
        proto = assert_matches(Lazy(), [floats(1, 3, 5, 5)], [floats(2, 3, 4, 7)])
    assert pins(proto) == {("x", "axis", 1)}
    assert not signature(proto)["state"]


def test_a_refusal_leaves_lazy_parameters_as_they_were():
    model = Lazy()
    before = copy.copy(vars(model))
    assert "open" in refusal(model, [floats(1, 3, 5, 5), "file"])
    assert all(parameter.array is None for parameter in (model.conv.W, model.fc.W, model.shift))
    assert model.norm.avg_mean is None and vars(model) == before


def test_a_loop_over_indices_is_one_loop():
    class Model(chainer.Chain):
        def __init__(self):
            super().__init__()
            with self.init_scope():
                self.l = L.Linear(3, 3)

        def forward(self, x, h, indices):
            for i in indices:
                h = h + self.l(x[:, i])
            return h

    calls = [[floats(2, 4, 3), floats(2, 3), np.arange(count)] for count in (3, 0, 4)]
    for optimize in (False, True):
        counts = op_types(assert_matches(Model(), *calls, optimize=optimize))
        assert counts["Loop"] == 1 and (optimize or not counts["If"])


def test_equal_input_gives_equal_bytes():
    model, inputs = L.LSTM(2, 3), [floats(2, 2)]
    first, second = (ch2o.compile_model(model, inputs).SerializeToString() for _ in range(2))
    assert first == second


def test_setting_the_mode_that_is_already_set_is_harmless():
    def predict(x):
        chainer.config.train = False
        return F.dropout(x)

    assert_matches(predict, [floats(2)], [floats(5)])
    assert "config.train" in refusal(predict, [floats(2)], train=True)
