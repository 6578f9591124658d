"""The forms that matter only for layers of real sizes."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from support import assert_matches, floats, nodes, op_types


@pytest.mark.parametrize("seed", range(12))
def test_random_convolutions_of_one_column(seed):
    rng = np.random.default_rng(seed)
    taps, pad, gap, filters = map(int, rng.integers([1, 0, 1, 1], [6, 5, 4, 9]))
    stride, side = [(1, 0), (1, 0), (1, 0), (1, 0), (2, 0), (1, 1)][seed % 6]
    settings = {"dilate": (gap, 1), "nobias": seed % 2 == 0}
    layer = L.Convolution2D(128, filters, (taps, 1), (stride, 1), (pad, side), **settings)
    calls = [[floats(rows, 128, n)] for rows, n in [(2, 20), (1, 1), (3, 2), (1, 5), (2, 9)]]
    calls[-1][0][1, 5, 4] = np.nan
    target = "portable" if seed % 4 == 3 else "default"
    graph = assert_matches(lambda x: layer(x[..., None]), *calls, target=target)
    assert op_types(graph)["Conv"] == ((stride, side) != (1, 0))


class Recurrence(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.step, self.out = L.Linear(256, 256), L.Linear(256, 5000)

    def forward(self, h, steps):
        ys = []
        for _ in range(steps):
            h = F.tanh(self.step(h))
            ys.append(self.out(h))
        return F.stack(ys)

    def nested(self, h, steps):
        if h.sum() > 0:
            for _ in range(steps):
                h = F.tanh(self.step(h)).array
        return h


def body_of_loop(graph):
    (loop,) = [node for node in nodes(graph) if node.op_type == "Loop"]
    return loop.attribute[0].g.node


def test_a_wide_product_leaves_a_loop_that_keeps_its_results_anyway():
    graph = assert_matches(Recurrence(), [floats(2, 256), 3], [floats(1, 256), 1])
    assert [node.op_type for node in body_of_loop(graph)].count("Gemm") == 1


def test_a_nested_layer_reads_its_weights_from_its_own_graph():
    h = abs(floats(2, 256))
    body = body_of_loop(assert_matches(Recurrence().nested, [h, 3], [-h, 2], [h[:1], 0]))
    (product,) = [node for node in body if node.op_type == "Gemm"]
    assert [list(node.input) for node in body if product.input[1] in node.output] == [["/step/W"]]


def test_a_narrow_recurrent_layer_reads_its_weights_from_its_own_graph():
    cell = L.StatelessGRU(64, 64)

    def encode(x, h):
        for t in range(x.shape[1]):
            h = cell(h, x[:, t])
        return h

    proto = assert_matches(encode, *[(floats(2, n, 64), floats(2, 64)) for n in (3, 0, 5)])
    makers = {name: node.op_type for node in nodes(proto) for name in node.output}
    (layer,) = [node for node in nodes(proto) if node.op_type == "GRU"]
    assert [makers.get(name) for name in layer.input[1:3]] == ["Concat", "Concat"]
