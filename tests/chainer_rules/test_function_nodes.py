"""A user's own `Function` and `FunctionNode`."""

import ch2o
import ch2o_runtime
from ch2o.testing.comparison import problems
from ch2o.testing.native import Native

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer.utils import conv, type_check

from support import assert_matches, floats, refusal


class Binarize(chainer.FunctionNode):
    """Its gradient is not that of its forward."""

    def __init__(self, limit):
        self.limit = limit

    def check_type_forward(self, in_types):
        type_check.expect(in_types.size() == 1, in_types[0].dtype.kind == "f")

    def forward(self, inputs):
        self.retain_inputs((0,))
        xp = chainer.backend.get_array_module(*inputs)
        return (xp.where(inputs[0] > 0, 1, -1).astype(inputs[0].dtype),)

    def backward(self, indexes, grad_outputs):
        (x,) = self.get_retained_inputs()
        return (grad_outputs[0] * (abs(x.array) < self.limit).astype(x.dtype),)


class ScaledExp(chainer.FunctionNode):
    def forward_cpu(self, inputs):
        x, scale = inputs
        self.retain_outputs((1,))
        self.scale = scale
        return x * scale, np.exp(x)

    def backward(self, indexes, grad_outputs):
        (y,) = self.get_retained_outputs()
        return grad_outputs[0] * self.scale + grad_outputs[1] * y * 3, None


class SquaredGap(chainer.Function):
    def forward_cpu(self, inputs):
        self.retain_inputs((0,))
        self.retain_outputs((0,))
        self.gap = inputs[0] - inputs[1]
        return (np.square(self.gap),)

    def backward_cpu(self, inputs, grad_outputs):
        assert inputs[1] is None
        slope = (self.gap + self.output_data[0] + inputs[0]) * grad_outputs[0]
        return slope, -slope


class Halves(chainer.Function):
    """It has no backward, so no gradient passes."""

    def forward(self, inputs):
        return inputs[0][:, :1], inputs[0][:, 1:]


class Mask(chainer.FunctionNode):
    """As Chainer's own nodes do, its backward applies a node, to be differentiable again."""

    def __init__(self, mask):
        self.mask = mask

    def forward(self, inputs):
        return (inputs[0] * self.mask,)

    def backward(self, indexes, grad_outputs):
        return Mask(self.mask).apply(grad_outputs)


class Model(chainer.Chain):
    def __init__(self, finish):
        super().__init__()
        self.finish = finish
        with self.init_scope():
            self.linear = L.Linear(3, 3)

    def forward(self, x):
        return self.finish(self.linear(x), x)


def repeated(h, x):
    for row in x:
        h = Binarize(2.0).apply((h + row,))[0] * h
    return h


USES = {
    "node": lambda h, x: Binarize(0.8).apply((h,))[0] * x,
    "two results": lambda h, x: sum(ScaledExp().apply([h, x])),
    "function": lambda h, x: SquaredGap()(h, F.tanh(h) + x),
    "no backward": lambda h, x: F.concat(Halves()(h)[::-1]) * h,
    "in a loop": repeated,
    "backward applies a node": lambda h, x: Mask(x > 0).apply((h,))[0] * h,
}


@pytest.mark.parametrize("use", USES)
def test_forward_compiles_from_its_numpy_code(use):
    assert_matches(Model(USES[use]), [floats(2, 3)], [floats(5, 3)])


@pytest.mark.parametrize("use", USES)
def test_gradients_come_from_its_own_backward(use):
    model = Model(USES[use])
    compiled = ch2o_runtime.load(ch2o.compile_gradients(model, [floats(2, 3)]))
    for x in (floats(2, 3), floats(5, 3)):
        (want,) = Native(model, train=True, backprop=True).run([[x]])
        assert not problems(want, compiled(x))


def test_a_backward_that_does_not_compile_matters_only_for_gradients():
    class Logged(Binarize):
        def backward(self, indexes, grad_outputs):
            np.save("gradient.npy", grad_outputs[0].array)
            return grad_outputs

    model = Model(lambda h, x: Logged(1).apply((h,))[0])
    assert_matches(model, [floats(2, 3)], [floats(1, 3)])
    with pytest.raises(ch2o.CompileError, match="gradient.npy"):
        ch2o.compile_gradients(model, [floats(2, 3)])


def test_a_forward_built_on_im2col_and_col2im():
    class Erode(chainer.Function):
        def forward(self, inputs):
            columns = conv.im2col_cpu(inputs[0], 2, 3, 2, 1, 1, 1, pval=9)
            summed = conv.col2im_cpu(columns, 2, 1, 1, 1, *inputs[0].shape[2:])
            return columns.min(axis=(2, 3)), summed

    assert_matches(lambda x: Erode()(x), [floats(1, 2, 4, 4)], [floats(2, 1, 5, 6)])


def test_a_forward_that_gives_no_tuple_is_reported():
    class Bare(chainer.Function):
        def forward(self, inputs):
            return inputs[0] * 2

    message = refusal(lambda x: Bare()(x), [floats(2)])
    assert "tuple" in message and "test_function_nodes.py" in message
