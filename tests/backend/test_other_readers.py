"""What other runtimes and tools assume of a default graph."""

import ch2o
from ch2o.backend.saving import graphs
from ch2o.testing.stepping import reads

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from onnx import numpy_helper

from support import assert_matches, floats, nodes, op_types


def swapping(x, n):
    a, b = x, -x
    for _ in range(n):
        a, b = b, a
    return a


def read_again(x, n):
    for i in range(n):
        x = np.tanh(x + i)
        if x[0] > 0.9:
            assert x[1] > -2, "impossible"
    y = x * 2
    return y, (np.sort(y) if n > 2 else np.cumsum(y))


@pytest.mark.parametrize("function", [swapping, read_again])
def test_outputs_are_neither_inputs_nor_read_in_a_subgraph(function):
    proto = assert_matches(function, (floats(3), 3), (floats(2), 0), (floats(4), 2))
    for graph in graphs(proto.graph):
        outputs = {each.name for each in graph.output}
        assert not outputs & {each.name for each in graph.input}
        for node in graph.node:
            assert not outputs & (reads(node) - set(node.input))


def test_an_output_that_a_subgraph_reads_is_not_copied():
    proto = ch2o.compile_model(read_again, [floats(3), 3])
    makers = {node.output[0]: node.op_type for node in proto.graph.node}
    assert makers[proto.graph.output[0].name] == "Mul"


def shifted_rows(x):
    for i, row in enumerate(x):
        row -= row.max() + i
    return x


def test_no_result_of_a_branch_is_an_empty_initializer():
    proto = assert_matches(lambda x: shifted_rows(x.copy()), (floats(2, 3),), (floats(0, 3),))
    assert op_types(proto)["If"]
    for graph in graphs(proto.graph):
        empty = {each.name for each in graph.initializer if 0 in each.dims}
        assert not [n for n in graph.node if n.op_type == "Identity" and n.input[0] in empty]


class Tagger(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.rnn = L.NStepBiLSTM(2, 3, 4, 0.0)

    def forward(self, x):
        return F.stack(self.rnn(None, None, F.separate(x))[2])


def test_padded_batch_needs_no_sequence():
    calls = [(floats(*shape),) for shape in [(2, 5, 3), (1, 1, 3), (0, 2, 3), (2, 0, 3)]]
    assert not [op for op in op_types(assert_matches(Tagger(), *calls)) if "Sequence" in op]


def test_recurrent_weights_are_stored_packed_and_only_so():
    model = Tagger()
    proto = ch2o.compile_model(model, [floats(2, 5, 3)])
    layers = [node.input[1:4] for node in proto.graph.node if node.op_type == "LSTM"]
    assert layers == [[f"/rnn/{i}/{role}" for role in "WRB"] for i in (0, 2)]
    stored = {each.name: numpy_helper.to_array(each) for each in proto.graph.initializer}
    assert np.array_equal(stored["/rnn/0/W"][1, 4:8], model.rnn[1].w3.array)
    assert not stored.keys() & dict(model.namedparams()).keys()
    assert all(node.op_type == "LSTM" for node in nodes(proto) if "/rnn/0/R" in node.input)
