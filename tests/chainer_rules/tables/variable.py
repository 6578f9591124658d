import operator

import chainer
import numpy as np

from chainer_rules.table import Row, array, ints, uniform, values

ARITHMETIC = operator.add, operator.sub, operator.mul, operator.truediv, operator.pow


def covering(names):
    return " ".join(f"Variable.__{name}__" for name in names.split())


def both_ways(x, y):
    return [(op(x, y), op(y, x)) for op in ARITHMETIC]


def positive(*shape):
    return uniform(0.5, 2, *shape)


def accumulated(x, y):
    total = x
    total += y
    total *= 2
    total -= 1
    total /= y
    return total, x


def attributes(x):
    sizes = x.shape, x.ndim, x.size, len(x), x.dtype == np.float32
    return sizes, x.array, x.data, x.xp.ones(2), x[0, 0].item()


ROWS = [
    Row(
        covering("add sub mul truediv pow"),
        both_ways,
        [positive(2, 3), positive(3)],
        [positive(4, 1), positive(2)],
        failing=[[(2, 3), (2,)]],
    ),
    Row(
        covering("radd rsub rmul rtruediv rpow"),
        lambda x, a: [both_ways(x, y) for y in (2, 0.5, np.float64(1.5), a, np.arange(1, 2))],
        [positive(2, 3), 1.5],
        [positive(4, 1), 3.0],
        failing=[[(2, 3), 0.0]],
    ),
    Row(
        covering("floordiv rfloordiv"),
        lambda x, y: (x // 2, x // y, 7 // y),
        [values(5, -5, 0.5), values(2, 4, -0.25)],
        [values(9), values(4)],
    ),
    Row(
        covering("matmul rmatmul"),
        lambda x, y: (x @ y, y.T @ x.T, x @ x[0]),
        [(2, 3), array((3, 4))],
        [(1, 2), array((2, 2))],
    ),
    Row(covering("neg pos abs"), lambda x: (-x, +x, abs(x)), [(2, 3)], [values([0, -1])]),
    Row(covering("add mul"), accumulated, [(3,), positive(3)], [(1,), positive(2)]),
    Row(
        covering("add sub mul neg"),
        lambda x, t: (x + 2, x - t, 3 - x, x * 2.5, -x),
        [uniform(-9, 9, 3), ints(0, 5, 3)],
        [uniform(-9, 9, 1), ints(0, 5, 2)],
        dtypes=["int32", "int64"],
        gradient=False,
    ),
    Row(
        "Variable.shape Variable.ndim Variable.size Variable.dtype Variable.array Variable.data "
        "Variable.xp Variable.item Variable.__len__",
        attributes,
        [(2, 3)],
        [(1, 5)],
        gradient=False,
    ),
    Row(
        "Variable.__init__",
        lambda x: (
            chainer.Variable(x.array) * x,
            chainer.as_variable(x),
            chainer.as_variable(x.array),
        ),
        [(2, 3)],
        [(1, 5)],
    ),
]
