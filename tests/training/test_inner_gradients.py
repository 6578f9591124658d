"""Gradients that a model takes itself match Chainer's, or are refused."""

import ch2o
import ch2o_runtime

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer import Variable, grad

from support import floats

LINEAR, CONV, HEAD = L.Linear(3, 3), L.Convolution2D(1, 2, 2), L.Linear(2, 3)


def forces(a):
    x = Variable(a)
    energy = F.sum(F.softplus(LINEAR(x)) ** 2)
    return -grad([energy], [x], enable_double_backprop=True)[0] + energy


def equal_values_are_other_variables(a):
    x, other = Variable(a), Variable(a)
    first, second = F.tanh(x), F.tanh(x)
    y = first * a + second * 3 + other * x + x.array * x
    return F.stack(grad([y], [x, other, first, second]))


def of_a_constant(a):
    w = Variable(np.ones(3, np.float32))
    return grad([F.sum(F.sin(w * a)), w * w], [w], [None, Variable(a[0])])[0]


def with_a_stop(a):
    x = Variable(a)
    with chainer.no_backprop_mode():
        scale = F.exp(x)
    return grad([F.concat([scale * x, x[:, :1]])], [x])[0]


def descent(a):
    for _ in range(len(a)):
        x = Variable(a)
        a = a - 0.1 * grad([F.sum(F.tanh(LINEAR(x)))], [x])[0].array
    return a


def adversarial(a):
    x = Variable(a)
    LINEAR.cleargrads()
    F.softmax_cross_entropy(LINEAR(x), np.zeros(len(a), np.int32)).backward()
    return a + x.grad + x.grad.sum()


def grad_cam(a):
    maps = F.relu(CONV(a[None, None]))
    scores = F.softmax(HEAD(F.mean(maps, axis=(2, 3))))
    scores.grad = np.zeros_like(scores.array)
    scores.grad[0, scores.array.argmax()] = 1
    scores.backward(retain_grad=True)
    return (maps.grad.mean(axis=(2, 3), keepdims=True) * maps.array).sum(axis=1)


@pytest.mark.parametrize(
    "function",
    [
        *(forces, equal_values_are_other_variables, of_a_constant, with_a_stop),
        *(descent, adversarial, grad_cam),
    ],
)
def test_matches_chainer(function):
    compiled = ch2o_runtime.load(ch2o.compile_model(function, [floats(2, 3)]))
    for a in (floats(4, 3), floats(3, 3)):
        np.testing.assert_allclose(compiled(a), chainer.as_array(function(a)), 1e-4, 1e-6)


def second_derivative(x):
    (slope,) = grad([F.sin(x)], [x], enable_double_backprop=True)
    return grad([slope * x], [x])


def twice(x):
    F.sum(x).backward()
    F.sum(x * x).backward()
    return x.grad


def cleared(x):
    F.sum(x).backward()
    x.cleargrad()
    return x.grad


def not_retained(x):
    F.sum(h := x * x).backward()
    return h.grad


def of_an_alias(x):
    same = F.reshape(x, (-1, 3))
    return grad([same * x], [same])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (second_derivative, "enable_double_backprop"),
        (twice, "more than once"),
        (cleared, "clearing a gradient"),
        (not_retained, "is None"),
        (of_an_alias, "the very one"),
        (lambda x: grad([LINEAR(x.array)], [x]), "may be None"),
        (lambda x: grad([LINEAR(x)], [LINEAR.W]), "no known history"),
        (lambda x: grad([F.exp(x) if x.array.sum() > 0 else LINEAR.W * 2], [x]), "branch"),
    ],
)
def test_refused(function, message):
    with pytest.raises(ch2o.CompileError, match=rf"test_inner_gradients.py:\d+: [\s\S]*{message}"):
        ch2o.compile_model(lambda a: function(Variable(a)), [floats(2, 3)])


def test_gradients_of_such_a_model_are_refused():
    with pytest.raises(ch2o.CompileError, match="whose own gradients are compiled"):
        ch2o.compile_gradients(forces, [floats(2, 3)])
