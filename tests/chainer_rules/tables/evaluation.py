import chainer.functions as F

from chainer_rules.table import Row, ints

SCORES = [(9, 3), ints(0, 3, 9)], [(7, 4), ints(-1, 4, 7)], [(2, 3), ints(-1, 0, 2)]

ROWS = [
    Row(
        "F.accuracy",
        lambda y, t: (F.accuracy(y, t), F.accuracy(y, t, -1), F.accuracy(y[..., None], t, 0)),
        *SCORES,
        [(0, 2), ints(0, 2, 0)],
        gradient=False,
    ),
    Row(
        "F.accuracy",
        lambda y, t: F.accuracy(y, t, ignore_label=1),
        [(2, 3, 4), ints(0, 3, 2, 4)],
        [(5, 2, 1), ints(0, 2, 5, 1)],
        gradient=False,
    ),
    Row(
        "F.binary_accuracy",
        lambda y, t: F.binary_accuracy(y, t),
        [(3, 4), ints(-1, 2, 3, 4)],
        [(1, 2), ints(-1, 0, 1, 2)],
        gradient=False,
    ),
    Row(
        "F.classification_summary F.precision F.recall F.f1_score",
        lambda y, t: (
            F.classification_summary(y, t),
            F.classification_summary(y, t, label_num=2, beta=0.5),
            F.precision(y, t, 5),
            F.recall(y, t),
            F.f1_score(y, abs(t), ignore_label=1),
        ),
        *SCORES,
        failing=[[(2, 3), ints(-3, -1, 2)]],
        gradient=False,
    ),
    Row(
        "F.r2_score",
        lambda y, t: (F.r2_score(y, t), F.r2_score(y, t, multioutput="raw_values")),
        [(5, 2), (5, 2)],
        [(1, 3), (1, 3)],
        gradient=False,
    ),
]
