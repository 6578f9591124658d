"""Which containers and tensors a compiled model takes, and writes into them."""

import collections
import copy
import warnings

import ch2o
import ch2o_runtime

import chainer.functions as F
import numpy as np
import pytest

from support import floats

Point = collections.namedtuple("Point", "x y")
M, V = np.float32([[1, 2], [3, 4]]), np.float32([5, 7])


def load(model, *inputs):
    return ch2o_runtime.load(ch2o.compile_model(model, inputs), threads=1)


def carried(m, state):
    for row in m:
        h, c = state
        state = h + row, c * row
    return state[0] - state[1]


def matched(m, index):
    match index:
        case list():
            return m
    return -m


def chosen(m, index):
    return m[index if m[0, 0] > 0 else [1, 1]].sum()


@pytest.mark.parametrize(
    ("model", "example", "other"),
    [
        (lambda m, xs: m * sum(xs) * len(xs), [1, 2], (3, 4, 5)),
        (lambda m, xs: F.concat(xs[::-1], 0).array, [V, V], (V, -V, V)),
        (lambda m, shape: m.reshape(shape), (4, 1), [1, 4]),
        (lambda m, xs: m * isinstance(xs, list | tuple), [V], (V,)),
        (lambda m, p: m * p[0] - p[1], Point(1, 2), [3, 4]),
        (lambda m, p: m * p.x - p.y, Point(1, 2), collections.namedtuple("Other", "x y")(3, 4)),
        (lambda m, index: m[index], (0, 1), Point(1, 0)),
        (carried, (V, V), [V, -V]),
    ],
)
def test_another_container_is_taken_where_it_gives_the_same(model, example, other):
    np.testing.assert_allclose(load(model, M, example)(M, other), model(M, other))


@pytest.mark.parametrize(
    ("model", "example", "other"),
    [
        (lambda m, index: m[index], [0, 1], (0, 1)),
        (lambda m, index: m[index], (0, 1), [0, 1]),
        (lambda m, index: m[index[::-1]], [0, 1], (0, 1)),
        (lambda m, both: m[both["index"]], {"index": [0, 1]}, {"index": (0, 1)}),
        (lambda m, xs: m * isinstance(xs, list), [V], (V,)),
        (lambda m, xs: np.stack(xs + [V]), [V], (V,)),
        (lambda m, xs: m * (xs == [1, 2]), [1, 2], (1, 2)),
        (lambda m, xs: xs, [V], (V,)),
        (lambda m, p: m * p.x - p.y, Point(1, 2), collections.namedtuple("Other", "y x")(3, 4)),
        (lambda m, p: m * p.x - p.y, Point(1, 2), (3, 4)),
        (lambda m, index: m[copy.deepcopy([index])[0]], [0, 1], (0, 1)),
        (lambda m, xs: m * (tuple(xs) is xs), [V], (V,)),
        (matched, [0, 1], (0, 1)),
        (chosen, [0, 1], (0, 1)),
    ],
)
def test_another_container_is_rejected_where_it_would_not(model, example, other):
    compiled = load(model, M, example)
    np.testing.assert_allclose(compiled(M, example), model(M, example))
    assert compiled.signature["version"] == 1
    with pytest.raises(ch2o_runtime.Error, match="must be a (list|tuple|named tuple)"):
        compiled(M, other)


def test_only_the_container_that_matters_is_strict():
    def model(m, index, parts):
        return m[index] + np.stack(parts[1:])

    compiled = load(model, M, [0, 1], [V, V])
    np.testing.assert_allclose(compiled(M, [1, 1], (V, -V)), model(M, [1, 1], (V, -V)))


def scales(x, xs, table):
    x *= 2


def writes_through_a_view(x, xs, table):
    x.T[0] = 1


def changes_an_item(x, xs, table):
    xs[0][...] = 0


def appends(x, xs, table):
    xs.append(x)


def sets_a_key(x, xs, table):
    table["b"] = x


def may_scale(x, xs, table):
    (x if len(x) > 2 else x + 1)[...] = 0


@pytest.mark.parametrize(
    "model", [scales, writes_through_a_view, changes_an_item, appends, sets_a_key, may_scale]
)
def test_write_into_an_argument_is_warned_of_at_its_line(model):
    with pytest.warns(UserWarning, match="argument") as caught:
        ch2o.compile_model(model, [floats(2, 2), [V, V], {"a": V}])
    (warning,) = caught
    assert f"test_arguments.py:{model.__code__.co_firstlineno + 1}" in str(warning.message)


def test_write_into_a_copy_is_not():
    def model(x, xs):
        x, xs = x.copy(), list(xs)
        x *= 2
        xs.append(x)
        return xs

    with warnings.catch_warnings(action="error"):
        ch2o.compile_model(model, [V, [V]])


class Foreign:
    """A tensor of a framework that the runtime does not know."""

    def __init__(self, values, device=1, records=False):
        self.values, self.device, self.records = values, device, records

    def __dlpack_device__(self):
        return self.device, 0

    def detach(self):
        return Foreign(self.values, self.device)

    def __array__(self, dtype=None, copy=None):
        if self.records:
            raise RuntimeError("it records gradients")
        return self.values


def test_any_frameworks_tensor_is_taken_from_the_cpu():
    compiled = load(lambda x, xs: x * xs[0], V, [V])
    result = compiled(Foreign(-V, records=True), [Foreign(V)])
    assert type(result) is np.ndarray and result.tolist() == (-V * V).tolist()
    with pytest.raises(ch2o_runtime.Error, match="`x`.*not on the CPU"):
        compiled(Foreign(V, device=2), [V])
