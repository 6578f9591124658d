import chainer.functions as F

from chainer_rules.table import Row, array, uniform, values

ANY = [(2, 3)], [(5, 1)], [(0, 2)], [values([-200, -30, -2.75, 0, 2.25, 6, 20, 30, 200])]
CUBES = [(2, 4, 3)], [(1, 6, 1)], [uniform(-300, 300, 3, 2, 5)]

ROWS = [
    Row("F.relu F.relu6", lambda x: (F.relu(x), F.relu6(x)), *ANY),
    Row("F.clipped_relu", lambda x: (F.clipped_relu(x), F.clipped_relu(x, 0.5)), *ANY),
    Row("F.sigmoid F.tanh", lambda x: (F.sigmoid(x), F.tanh(x)), *ANY),
    Row("F.hard_sigmoid", lambda x: F.hard_sigmoid(x), *ANY),
    Row("F.leaky_relu", lambda x: (F.leaky_relu(x), F.leaky_relu(x, -1.5)), *ANY),
    Row("F.elu F.selu", lambda x: (F.elu(x), F.elu(x, 0.3), F.selu(x), F.selu(x, 2, 0.1)), *ANY),
    Row("F.softplus", lambda x: (F.softplus(x), F.softplus(x, 2), F.softplus(x, -0.5)), *ANY),
    Row(
        "F.clipped_relu F.leaky_relu F.elu F.selu F.softplus",
        lambda x, a: (
            F.clipped_relu(x, a),
            F.leaky_relu(x, a),
            F.elu(x, a),
            F.selu(x, a, a),
            F.softplus(x, a),
        ),
        [(2, 3), 0.3],
        [(4, 1), 1.5],
        failing=[[(2, 3), 0.0]],
    ),
    Row("F.crelu", lambda x: (F.crelu(x), F.crelu(x, axis=-1)), *CUBES),
    Row("F.softmax", lambda x: (F.softmax(x), F.softmax(x, 0), F.softmax(x, axis=-1)), *CUBES),
    Row("F.log_softmax", lambda x: (F.log_softmax(x), F.log_softmax(x, -1)), *CUBES),
    Row("F.maxout", lambda x: F.maxout(x, 2), *CUBES, failing=[[(2, 3, 1)]]),
    Row("F.maxout", lambda x, n: F.maxout(x, n, axis=0), [(6, 2), 3], [(4, 1), 2]),
    Row(
        "F.prelu F.swish",
        lambda x, a, b, c: [(F.prelu(x, w), F.swish(x, w)) for w in (a, b, c)],
        [(2, 3, 4), (), (3,), (3, 4)],
        [(1, 2, 5), (), (2,), (2, 5)],
    ),
    Row("F.rrelu", lambda x: (F.rrelu(x), F.rrelu(x, 0.1, 0.9, return_r=True)), *ANY),
    Row(
        "F.rrelu",
        lambda x, r: F.rrelu(x, r=r, return_r=True),
        [(2, 3), array((2, 3))],
        [(1, 4), array((1, 4))],
        train=True,
    ),
    Row("F.rrelu", lambda x: F.rrelu(x, return_r=True), *ANY, train=True, random=True),
]
