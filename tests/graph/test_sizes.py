"""What is proven about symbolic sizes must hold for every value of their symbols."""

import itertools
import operator
import random

from ch2o.errors import ShapeMismatch
from ch2o.graph import sizes
from ch2o.graph.ir import INT64, Type, Value

import pytest

M, N = Value(Type(INT64, (None, None))).shape
K = Value(Type(INT64, ())).as_size()  # of either sign
POINTS = [
    dict(zip((M.atom, N.atom, K.atom), point))
    for point in itertools.product([0, 1, 2, 7], [0, 1, 5], [-6, -1, 0, 3])
]
OPERATIONS = [
    *[(each, each) for each in (operator.add, operator.sub, operator.mul)],
    (sizes.minimum, min),
    (sizes.maximum, max),
]


def expression(generator, depth=3):
    """A size, and its value at each point as ints give it."""
    if not depth or generator.random() < 0.15:
        leaf = generator.choice([M, N, K, M, N, generator.randint(-3, 5)])
        return leaf, [leaf if isinstance(leaf, int) else point[leaf.atom] for point in POINTS]
    a, xs = expression(generator, depth - 1)
    if generator.random() < 0.3:
        divide = generator.choice([operator.floordiv, operator.mod])
        by = generator.choice([1, 2, 3, -2, N + 1])
        return divide(a, by), list(map(divide, xs, values(by)))
    b, ys = expression(generator, depth - 1)
    on_sizes, on_ints = generator.choice(OPERATIONS)
    return on_sizes(a, b), list(map(on_ints, xs, ys))


def values(dim):
    return [sizes.evaluate(dim, point.get) for point in POINTS]


@pytest.mark.parametrize("seed", range(4))
def test_sizes_agree_with_ints(seed):
    generator = random.Random(seed)
    for _ in range(100):
        (a, xs), (b, ys) = expression(generator), expression(generator, 2)
        assert values(a) == xs
        low, high = sizes.bounds(a)
        assert low <= min(xs) and max(xs) <= high
        assert not sizes.at_most(a, b) or all(map(operator.le, xs, ys))
        assert [sizes.substituted(a, point) for point in POINTS[::7]] == xs[::7]


def test_equal_sizes_have_one_spelling():
    assert (M + 1) * (M - 1) == M * M - 1
    assert (2 * M + 5) // 2 == M + 2
    assert M // 2 // 3 == M // 6
    assert M * N // N == M
    assert sizes.minimum(M, M + N) == M
    assert sizes.minimum(M, 5) != 5


def test_broadcasting():
    assert sizes.broadcast((M, 1), (1, N)) == (M, N)
    assert sizes.broadcast((M,), (3,)) == (3,)
    (either,) = sizes.broadcast((M,), (N,))
    for m, n, result in [(1, 4, 4), (4, 1, 4), (0, 1, 0), (4, 4, 4)]:
        assert sizes.evaluate(either, {M.atom: m, N.atom: n}.get) == result
    with pytest.raises(ShapeMismatch):
        sizes.broadcast((2,), (3,))
