import chainer.functions as F
import numpy as np

from chainer_rules.table import FLOATS, Row

RAGGED = [[(3, 2), (1, 2)]], [[(2, 4)]], [[(4, 1), (4, 1), (2, 1), (0, 1)]]
JOINS = F.hstack, F.vstack, F.dstack


def stacks(xs):
    return [join(xs) for join in JOINS], F.stack(xs), F.stack(xs, axis=-1)


def stack_row(first, second):
    return Row(
        "F.stack F.hstack F.vstack F.dstack",
        lambda xs: (stacks(xs), stacks((xs[0], xs[-1]))),
        [[first] * 2],
        [[second] * 3],
        failing=[[[]]],
        dtypes=FLOATS[:1] if len(first) != 2 else FLOATS,
    )


def halves(x):
    left, right = F.split_axis(x, 2, axis=-1)
    return left * right, F.split_axis(x, 1, 0, force_tuple=False), F.split_axis(x, [], 0)


ROWS = [
    Row(
        "F.concat",
        lambda x, y: (F.concat((x, y)), F.concat([y, x, y], axis=-1)),
        [(2, 3), (2, 1)],
        [(1, 0), (1, 4)],
        failing=[[(2, 3), (3, 3)]],
        dtypes=(*FLOATS, "int32"),
    ),
    Row("F.concat", lambda xs: F.concat(xs, axis=0), *RAGGED, failing=[[[]]]),
    stack_row((), ()),
    stack_row((3,), (1,)),
    stack_row((2, 3), (1, 2)),
    stack_row((2, 3, 1), (1, 2, 2)),
    Row(
        "F.separate",
        lambda x: (F.separate(x), F.separate(x, -1), F.separate(F.stack([x, -x]))),
        [(2, 3)],
        [(1, 5)],
        failing=[[(0, 2)]],
    ),
    Row("F.split_axis", halves, [(2, 4)], [(0, 6)], failing=[[(2, 3)]]),
    Row(
        "F.split_axis",
        lambda x, n: [F.split_axis(x, cuts, 0) for cuts in (n, (1, n), [-1], np.array([0, 2]))],
        [(4, 2), 2],
        [(3, 1), 3],
        failing=[[(4, 2), 3], [(4, 2), 0]],
    ),
    Row(
        "F.split_axis",
        lambda x, cuts: F.split_axis(x, cuts, 1),
        [(2, 5), np.array([1, 3])],
        [(1, 4), np.array([0, 2, 2, -1, 4])],
        [(1, 4), np.array([], int)],
    ),
    Row(
        "F.pad_sequence",
        lambda xs: (F.pad_sequence(xs), F.pad_sequence(xs, 4, -1), F.pad_sequence([xs[-1], xs[0]])),
        *RAGGED,
        failing=[[[(5, 2)]], [[]]],
        dtypes=(*FLOATS, "int32"),
    ),
    Row(
        "F.transpose_sequence",
        lambda xs: F.transpose_sequence(xs),
        *RAGGED,
        [[]],
        [[(0, 2)]],
        failing=[[[(1, 2), (2, 2)]]],
    ),
    Row(
        "F.transpose_sequence",
        lambda x, y: F.transpose_sequence([x, y]),
        [(3,), (1,)],
        [(2,), (2,)],
    ),
]

LIMITS = {"F.split_axis": "If the number of indices varies between runs, they must be sorted."}
