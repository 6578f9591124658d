"""Loops that wrote a whole array or list on each trip, and now carry or log only what changes."""

import ch2o
from ch2o.optimize.loops import element_writes, ragged_appends

import chainer
import chainer.functions as F
import numpy as np
import pytest
import torch

from gradient_support import assert_gradients_match
from optimize.test_loop_motion import in_loops
from support import assert_matches, floats, op_types

COPIES = {"ScatterND", "SequenceErase", "SequenceInsert"}


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(ragged_appends, "_BLOCK", 2)
    monkeypatch.setattr(element_writes, "_SHORT_LOG", 1)
    monkeypatch.setattr(element_writes, "_LOGGED_TIMES", 1)


def tables():
    return [(floats(*shape),) for shape in [(5, 4), (9, 2), (1, 3), (2, 1), (0, 3), (3, 0)]]


def rows_downwards(x):
    y = x.copy()
    for t in range(len(x) - 3, -1, -1):
        y[t] += 0.5 * y[t + 1] - y[t + 2]
    return y


def columns_downwards(x):
    y = x.copy()
    for j in reversed(range(x.shape[1])):
        y[:, j] = x[:, j] + (y[:, j + 1] if j + 1 < x.shape[1] else x[:, 0])
    return y


def table_from_neighbours(x):
    d = np.zeros((len(x) + 1, x.shape[1] + 1), np.float32)
    for i in range(len(x)):
        for j in range(x.shape[1]):
            d[i + 1, j + 1] = x[i, j] + min(d[i, j], d[i + 1, j], d[i, j + 1])
    return d


def table_by_columns(x):
    d = x.copy()
    for j in range(1, x.shape[1]):
        for i in range(len(x) - 2, -1, -1):
            if x[i, j] > 0:
                d[i, j] = max(d[i + 1, j], d[i - 1, j - 1])
    return d


def two_rows_a_trip(x):
    y = x.copy()
    for t in range(len(x) - 1):
        low, high = np.minimum(y[t], y[t + 1]), np.maximum(y[t], y[t + 1])
        y[t], y[t + 1] = low, high
        if low.sum() > 0:
            break
    return y


def list_items(x):
    ys = list(x)
    for i in range(len(ys) - 2, -1, -1):
        ys[i] = ys[i] * ys[i + 1]
    return ys


def list_read_back(x):
    ys = [np.float32(0), np.float32(1)]
    for i, row in enumerate(x):
        ys.append(ys[-1] * ys[-2] + ys[i] + row.sum())
    return np.array(ys)


@pytest.mark.parametrize(
    "function",
    [
        rows_downwards,
        columns_downwards,
        table_from_neighbours,
        table_by_columns,
        two_rows_a_trip,
        list_items,
        list_read_back,
    ],
)
def test_no_trip_copies_the_whole(function):
    assert not COPIES & set(in_loops(assert_matches(function, *tables())))


def common_subsequence(a, b):
    d = np.zeros((len(b) + 1, len(a) + 2), np.int32)
    for i in range(len(a) - 1, -1, -1):
        for j in range(len(b) - 1, -1, -1):
            if a[i] == b[j]:
                d[j, i] = d[j + 1, i + 1] + 1
            else:
                d[j, i] = max(d[j + 1, i], d[j, i + 1])
    return d


def edit_distance_in_lists(a, b):
    d = [[i + j for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i in range(len(a)):
        for j in range(len(b)):
            d[i + 1][j + 1] = min(d[i][j + 1] + 1, d[i + 1][j] + 1, d[i][j] + int(a[i] != b[j]))
    return d


@pytest.mark.parametrize("function", [common_subsequence, edit_distance_in_lists])
def test_a_table_is_filled_by_diagonals(function):
    lengths = [(9, 12), (15, 8), (8, 8), (3, 9), (0, 9)]
    proto = assert_matches(function, *[(floats(a).round(), floats(b).round()) for a, b in lengths])
    assert "Pad" in op_types(proto) and not COPIES & set(in_loops(proto))


def test_torch_writes_through_views():
    def function(x, places):
        y, counts = x.clone(), torch.zeros(len(x), 2)
        line = x.new_zeros(2, 2 * len(x) + 2)
        for t in range(len(x) - 2, -1, -1):
            y[t] += 0.5 * y[t + 1]
            counts[int(places[t]), t % 2] += 1
            line[:, 2 * t : 2 * t + 4] += x[t]
        return line, y, counts

    cases = [(5, [0, -1, 2, 2]), (1, []), (3, [1, 3]), (2, [1])]
    calls = [(torch.from_numpy(floats(n, 4)), torch.tensor(p, dtype=torch.int64)) for n, p in cases]
    assert "ScatterND" not in in_loops(assert_matches(function, *calls))
    assert not any(whole_arrays_carried(function, calls[0]))


def whole_arrays_carried(function, arguments):
    """For each loop without an inner one, whether a trip builds an array as large as the result."""
    found = []

    def look(name, graph):
        if name == "check_once":
            loops = [node for node in graph.walk() if node.op == "Loop"]
            bodies = [node.attributes["body"] for node in loops]
            inner = [b for b in bodies if not any(n.op == "Loop" for n in b.walk())]
            made = [[n for n in b.walk() if n.op in ("Concat", "ScatterND")] for b in inner]
            shape = graph.outputs[0].shape
            found.extend(any(n.outputs[0].shape == shape for n in nodes) for nodes in made)

    ch2o.graph.passes.observers.append(look)
    try:
        ch2o.compile_model(function, arguments)
    finally:
        ch2o.graph.passes.observers.remove(look)
    return found


def overlap_add(frames, hop):
    y = np.zeros(len(frames) * 2 + 3, np.float32)
    for t in range(len(frames)):
        y[t * hop : t * hop + frames.shape[1]] += frames[t]
    return y


def overwritten_windows(frames, hop):
    y = np.ones((2, len(frames) * 2 + 3), np.float32)
    for t in range(len(frames)):
        if frames[t].sum() > -1:
            y[:, t * hop - 2 : t * hop + 1] = frames[t].sum()
    return y


def patches(frames, hop):
    y = np.zeros((len(frames) + 1, 2 * frames.shape[1] + 1), np.float32)
    for i in range(len(frames)):
        for j in range(frames.shape[1]):
            y[i : i + 2, j * hop : j * hop + 3] += frames[i, j]
    return y


@pytest.mark.parametrize("function", [overlap_add, overwritten_windows, patches])
def test_slices_are_logged(function):
    cases = [((5, 4), 2), ((5, 4), 0), ((5, 1), 4), ((5, 3), 4), ((4, 2), -3), ((0, 9), 1)]
    calls = [(floats(*shape), hop) for shape, hop in cases]
    assert_matches(function, *calls)
    assert not any(whole_arrays_carried(function, calls[0]))


def test_reads_may_trail_by_any_distance():
    def function(x, lag):
        y = x.copy()
        for t in range(3, len(x)):
            y[t] += 0.5 * y[t - lag] + y[t - lag : t].sum(axis=0)
        return y

    calls = [(floats(8, 2), lag) for lag in (2, 3, 1, 0, 4, -1, 12)]
    assert_matches(function, *calls, (floats(2, 2), 1))
    assert sorted(whole_arrays_carried(function, calls[0])) == [False, True]  # usual, and not


def test_a_list_of_none_is_filled():
    def function(x, first):
        ys, h = [None] * len(x), x.sum(axis=0)
        for i in range(first, len(x)):
            ys[i] = h = h * x[i]
        return ys

    proto = assert_matches(function, *[(floats(n, 2), i) for n, i in [(4, 0), (4, 2), (0, 0)]])
    assert "SequenceErase" not in in_loops(proto)


def joined_items(x):
    return np.concatenate([row[row > 0] for row in x if row.sum() > -1])


def kept_items(x):
    ys = [x[:1]]
    for row in x:
        ys.append(x[x.sum(axis=1) > row.sum()])
        if row.sum() > 2:
            break
    return ys


def growing_array(x):
    y = x[:, :0]
    for j in range(x.shape[1]):
        y = np.concatenate([y, x[:, :j]], axis=1)
    return y


@pytest.mark.parametrize("target", [None, "portable"])
@pytest.mark.parametrize("function", [joined_items, kept_items, growing_array])
def test_ragged_items_are_joined_in_blocks(function, target):
    options = {"target": target} if target else {}
    proto = assert_matches(function, *tables(), (-np.ones((3, 2), np.float32),), **options)
    assert target or {"Loop", "ConcatFromSequence"} <= set(in_loops(proto))


def test_gradients():
    class Model(chainer.Chain):
        def forward(self, x):
            ys = [x[i] for i in range(len(x))]
            for i in range(len(ys) - 2, -1, -1):
                ys[i] = F.tanh(ys[i] * ys[i + 1])
            heads = [F.sin(x[i, :i]) for i in range(len(x))]
            return F.stack(ys), F.concat(heads, axis=0)

    assert_gradients_match(Model(), *[(chainer.Variable(floats(n, 3)),) for n in (5, 1, 2)])
