"""An argument with a default may be left out, where the graph gives Python's answer for it."""

import functools

import ch2o
import ch2o_runtime

import chainer
import numpy as np
import pytest

X, BIAS = np.arange(5.0), np.float64([7])


def compiled(function, *example):
    return ch2o_runtime.load(ch2o.compile_model(function, example), threads=1)


def test_defaults_of_each_kind():
    def f(x, limit=2, pair=(1.0, True), bias=BIAS, *, steps=[1, 2, 3], extra={"k": 4}):
        return x[:limit] * pair[0] + pair[1] + bias + sum(steps) + extra["k"]

    example = dict(x=X, limit=3, pair=(2.0, False), bias=X[:1], steps=[5], extra={"k": 1})
    model = ch2o_runtime.load(ch2o.compile_model(f, example))
    assert model.input_names == list(example) and model.signature["version"] == 1
    for given in [{}, {"limit": 4}, {"bias": X[1:2], "steps": []}]:
        assert np.array_equal(model(X, **given), f(X, **given))
    assert np.array_equal(model(X, 1), f(X, 1))
    assert np.array_equal(model.feed({"x": X, "label": 0}), f(X))


def supplies(function):
    @functools.wraps(function)
    def wrapper(*args, **options):
        return function(*args, **options) if len(args) > 1 else function(*args, 9)

    return wrapper


def remembers(x, y=[1]):
    y.append(1)
    return x * len(y)


@pytest.mark.filterwarnings("ignore:.*changes the argument")
@pytest.mark.parametrize(
    ("function", "example"),
    [
        (lambda x, y=None: x if y is None else x + y, X),
        (lambda x, y=2: x // y, 2.0),
        (lambda x, y=0: x[None].sum(axis=y), 1),
        (lambda x, y=BIAS: x * isinstance(y, np.ndarray), chainer.Variable(X)),
        (supplies(lambda x, y=2: x * y), 3),
        (remembers, [2]),
    ],
    ids=["None", "another type", "pinned", "another class", "decorated", "written"],
)
def test_a_default_that_the_graph_cannot_take_must_be_given(function, example):
    with pytest.raises(ch2o_runtime.Error, match=r"`y` \(the graph cannot take its default\)"):
        compiled(function, X, example)(X)
