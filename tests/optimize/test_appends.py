"""Lists that grow in a loop."""

import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from support import assert_matches, floats, nodes, op_types


def state_starts_as_none(xs):
    h, hs = None, []
    for x in xs:
        h = x * 2 if h is None else np.tanh(h + x)
        hs.append(h)
    return hs


def reads_the_item_of_this_trip(xs):
    hs = [xs.sum(axis=0)]
    for t in range(len(xs)):
        hs.append(np.tanh(hs[t] + xs[t]))
    return np.stack(hs[1:])


def stacked(xs):
    h, hs = np.zeros(xs.shape[1], np.float32), []
    for x in xs:
        h = np.tanh(h + x)
        hs.append(h)
    return np.stack(hs, axis=1)


def returned(xs):
    total, ys = np.float32(0), []
    for x in xs:
        total = total * 0.5 + x.sum()
        ys.append(total)
    return ys


def concatenated(xs):
    ys = []
    for i in range(len(xs)):
        ys.append(np.outer(xs[i], xs[0]))
    return np.concatenate(ys, axis=0), np.concatenate(ys, axis=1)


def twice_a_trip(xs):
    ys = []
    for x in xs:
        ys.append(x)
        ys.append(-x)
    return ys


def filtered(xs):
    ys = []
    for x in xs:
        if x[0] > 0:
            ys.append(x * 2)
    return ys, len(ys)


def uneven_branches(xs):
    ys = []
    for x in xs:
        if x[0] > 0.5:
            continue
        if x[-1] > 0:
            ys.append(x)
            ys.append(x + 1)
        else:
            ys.append(x * 3)
    return ys


def until_break(xs):
    ys = []
    for x in xs:
        if x[0] > 1:
            break
        ys.append(x)
    return ys


def nested(xs):
    ys = []
    for row in xs:
        for x in row:
            ys.append(x * 2)
    return np.array(ys, np.float32)


def indices(xs):
    found = []
    for i in range(len(xs)):
        if xs[i, 0] > 0:
            found.append(i)
    return found


def from_the_last(xs):
    hs = [np.ones(xs.shape[1], np.float32)]
    for x in xs:
        hs.append(np.tanh(hs[-1] * x))
    return np.stack(hs)


def two_loops(xs):
    ys = []
    for x in xs:
        ys.append(x)
    for x in xs:
        ys.append(x * x)
    return ys


def read_afterwards(xs):
    ys = []
    for x in xs:
        ys.append(x + 1)
    return ys[0], ys[-1], ys[len(ys) // 2]


def nested_and_filtered(xs):
    ys = []
    for i in range(len(xs)):
        ys.append(xs[i, 0])
        if xs[i, 0] < 1:
            for j in range(min(i, xs.shape[1])):
                if xs[i, j] > 0:
                    ys.append(-xs[i, j])
    return ys


def growing_items(xs):
    ys = []
    for i in range(len(xs)):
        ys.append(xs[:i])
    return ys


def items_sized_by_contents(xs):
    return [x[x > 0] for x in xs]


def growing_variable(xs):
    seen, ys = xs[:0], []
    for x in xs:
        seen = np.concatenate([seen, x[None]])
        ys.append(seen)
    return ys


def read_in_the_loop(xs):
    ys = []
    for i in range(len(xs)):
        ys.append(xs[i])
        ys.append(ys[i] * 2)
    return ys


def prepended(xs):
    ys = []
    for x in xs:
        ys.insert(0, x)
    return ys


def calls():
    return [(floats(*shape),) for shape in [(5, 3), (1, 1), (9, 4), (0, 3), (2, 0)]]


@pytest.mark.parametrize(
    "function",
    [
        stacked,
        returned,
        concatenated,
        twice_a_trip,
        filtered,
        uneven_branches,
        until_break,
        nested,
        indices,
        from_the_last,
        two_loops,
        read_afterwards,
        prepended,
        state_starts_as_none,
        reads_the_item_of_this_trip,
    ],
)
def test_no_sequence_is_grown(function):
    assert "SequenceInsert" not in op_types(assert_matches(function, *calls()))


def test_an_uneven_inner_loop_adds_one_chunk_a_trip_and_one_a_block():
    assert op_types(assert_matches(nested_and_filtered, *calls()))["SequenceInsert"] == 2


@pytest.mark.parametrize(
    "function",
    [growing_items, items_sized_by_contents, growing_variable, read_in_the_loop],
)
def test_other_lists_stay_sequences(function):
    assert "SequenceInsert" in op_types(assert_matches(function, *calls()))


def test_a_state_that_broadcasts_on_the_first_trip():
    def function(xs, h):
        hs = []
        for x in xs:
            h = h + x
            hs.append(h)
        return hs

    shapes = [((4, 3), (3,)), ((4, 3), (1,)), ((4, 1), (3,)), ((0, 3), (2,)), ((2, 3), (2,))]
    proto = assert_matches(function, *[(floats(*a), floats(*b)) for a, b in shapes])
    assert "SequenceInsert" not in op_types(proto)


def test_shapes_that_swap_on_each_trip():
    def function(a, b, n):
        seen = []
        for _ in range(n):
            seen.append(a * 2)
            a, b = b, a
        return seen

    assert_matches(function, (floats(2, 3), floats(2, 3), 3), (floats(2, 3), floats(3, 2), 3))


def test_appending_to_an_argument():
    def function(ys, xs):
        ys = list(ys)
        for x in xs:
            ys.append(x)
        return ys

    assert_matches(function, ([floats(2)], floats(3, 2)), ([floats(1), floats(4)], floats(0, 2)))


def test_the_outputs_of_chainers_stateful_lstm_are_scanned():
    lstm = L.LSTM(3, 2)

    def function(xs):
        lstm.reset_state()
        return F.stack([lstm(x) for x in xs]), lstm.c

    proto = assert_matches(function, [floats(4, 2, 3)], [floats(1, 5, 3)])
    bodies = [node.attribute[0].g for node in nodes(proto) if node.op_type == "Loop"]
    assert not [node for body in bodies for node in body.node if node.op_type == "SequenceInsert"]
