import chainer.functions as F

from chainer_rules.table import Row, array, bools

ANY = [(2, 3)], [(5, 1)], [(0, 2)]
PAIRS = [(2, 3), (2, 3)], [(1, 4), (1, 4)]
LAYERS = [(2, 3, 2), (4, 6), (4,)], [(1, 1, 3), (2, 3), (2,)]

ROWS = [
    Row("F.dropout", lambda x: (F.dropout(x), F.dropout(x, 0.2, return_mask=True)), *ANY),
    Row("F.dropout", lambda x: F.dropout(x, 0.2, return_mask=True), *ANY, train=True, random=True),
    Row(
        "F.dropout",
        lambda x, m, r: (F.dropout(x, r, mask=m, return_mask=True), F.dropout(x, 0.0)),
        [(2, 3), array((2, 3)), 0.5],
        [(1, 4), array((1, 4)), 0.0],
        train=True,
    ),
    Row("F.zoneout", lambda h, x: F.zoneout(h, x, 0.3), *PAIRS),
    Row("F.zoneout", lambda h, x: (F.zoneout(h, x, 0), F.zoneout(h, x, 1)), *PAIRS, train=True),
    Row("F.gaussian", lambda m, v: F.gaussian(m, v, return_eps=True), *PAIRS, random=True),
    Row("F.gaussian", lambda m, v: F.gaussian(m, v, eps=m.array), *PAIRS),
    Row(
        "F.gumbel_softmax",
        lambda x: (F.gumbel_softmax(x), F.gumbel_softmax(x, 2, -1), F.gumbel_softmax(F.sum(x))),
        *ANY,
        random=True,
    ),
    Row(
        "F.simplified_dropconnect",
        lambda x, w, b: (
            F.simplified_dropconnect(x, w, b, train=False),
            F.simplified_dropconnect(x, w, ratio=0.2, mask=w.array > 0, use_batchwise_mask=False),
        ),
        *LAYERS,
    ),
    Row(
        "F.simplified_dropconnect",
        lambda x, w, b, mask: F.simplified_dropconnect(x, w, b, mask=mask),
        [*LAYERS[0], bools(2, 4, 6)],
        [*LAYERS[1], bools(1, 2, 3)],
    ),
    Row(
        "F.simplified_dropconnect", lambda *xs: F.simplified_dropconnect(*xs), *LAYERS, random=True
    ),
    Row(
        "F.forget",
        lambda x, y: (F.forget(lambda a, b: (a * b, a), x, y.array), F.forget(F.tanh, x)),
        *PAIRS,
    ),
]
