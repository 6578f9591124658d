"""Printing and checking a graph, and watching the passes."""

import logging

import ch2o
from ch2o.graph import passes
from ch2o.graph.builder import Builder
from ch2o.graph.checking import InvalidGraph, check_after
from ch2o.graph.control import Loop, branches
from ch2o.graph.ir import FLOAT32, INT64, Type, Value
from ch2o.graph.rewriting import remove_dead, rewrite, substitute
from ch2o.tensor import Tensor, control, ops

import numpy as np
import pytest


@pytest.fixture
def graph():
    """Being built, with one input."""
    builder = Builder()
    builder.graph.inputs.append(Value(Type(FLOAT32, (None, 3)), name="x"))
    with builder.activate():
        yield builder.graph


@pytest.fixture
def whole(graph):
    """It ends in a NonZero, a Neg, an If and a Loop."""
    x = Tensor(graph.inputs[0])
    large = x.shape[0] > 2
    found = -ops.nonzero(x)
    (y,) = control.cond(large, lambda: [x + 1], lambda: [-x])
    z, rows = control.loop(4, [y], lambda i, z: [z * 2, ops.take(z, i, 0)])
    graph.outputs = [found.value, z.value, rows.value]
    return graph


PRINTED = """\
graph(x: float32[x.0, 3]) {
  v0: int64[1] = Shape(x, start=0, end=1)
  v1: int64[] == x.0 = Squeeze(v0, int64([0]))
  v2: bool[] = Greater(v1, int64(2))
  v3: int64[2, v3.1] = NonZero(x)
  v4: int64[2, v3.1] = Neg(v3)
  v5: float32[x.0, 3] = If(v2)
    then_branch() {
      v6: float32[x.0, 3] = Add(x, float32(1.0))
      return v6
    }
    else_branch() {
      v7: float32[x.0, 3] = Neg(x)
      return v7
    }
  v8: float32[x.0, 3], v9: float32[4, 3] = Loop(int64(4), _, v5)
    body(v10: int64[], v11: bool[], v12: float32[x.0, 3]) {
      v13: float32[x.0, 3] = Mul(v12, float32(2.0))
      v14: float32[3] = Gather(v12, v10, axis=0)
      return v11, v13, v14
    }
  return v4, v8, v9
}"""


def test_a_graph_prints_with_named_sizes(whole):
    assert str(whole) == PRINTED


def add_to(values, of):
    values.append(Value(of))


BREAKS = {
    "is used where it is not defined": [
        lambda g: g.nodes.reverse(),
        lambda g: g.outputs.append(branches(g.nodes[-2])[0].outputs[0]),
        lambda g: add_to(g.outputs, Type(INT64, ())),
    ],
    "is defined twice": [lambda g: g.nodes.append(g.nodes[0])],
    "does not point to the node": [lambda g: add_to(g.nodes[0].outputs, Type(INT64, ()))],
    "named after a deleted value": [
        lambda g: setattr(g.outputs[0], "shape", Value(Type(INT64, (2, None))).shape)
    ],
    "has a branch with the wrong number": [lambda g: branches(g.nodes[-2])[0].outputs.clear()],
    "has a result of the types": [lambda g: setattr(g.nodes[-2].outputs[0], "dtype", INT64)],
    "has a body with the wrong number of inputs": [lambda g: g.nodes[-1].inputs.pop()],
    "has a body with the wrong number of results": [lambda g: g.nodes[-1].outputs.pop()],
    "has a variable of the types": [
        lambda g: setattr(Loop(g.nodes[-1]).carried[0].end, "shape", (5, 4))
    ],
    "has a scan of the types": [lambda g: setattr(g.outputs[2], "shape", (4,))],
}


@pytest.mark.parametrize("problem, damage", [(p, d) for p in BREAKS for d in BREAKS[p]])
def test_a_fault_names_the_pass_that_made_it(whole, problem, damage):
    check_after("building", whole)
    with pytest.raises(InvalidGraph, match=f"after damage: `.*` .*{problem}"):
        passes.run_passes(whole, passes.Pass("damage", damage))


def twice_found(graph):
    """Two sizes that only the run tells, and a value with the second one."""
    x = Tensor(graph.inputs[0])
    a, b = ops.nonzero(x).value, ops.nonzero(-x).value
    graph.outputs = [(-Tensor(b)).value]
    return a, b


def test_sizes_follow_a_substitution(graph):
    a, b = twice_found(graph)
    substitute(graph, {b: a})
    assert graph.outputs[0].shape == a.shape


def test_sizes_follow_a_rewrite(graph):
    a, b = twice_found(graph)
    rewrite(graph, lambda node: [a] if node is b.node else None)
    assert graph.outputs[0].shape == a.shape
    check_after("rewrite", graph)


def test_sizes_that_named_dead_values_stay_equal(graph):
    a, b = twice_found(graph)
    graph.outputs.append(abs(Tensor(graph.outputs[0])).value)
    graph.outputs[0].node.inputs = [a]
    remove_dead(graph)
    check_after("remove_dead", graph)
    assert b.node not in graph.nodes
    assert graph.outputs[0].shape == graph.outputs[1].shape != a.shape


def doubled(x):
    return x * 2


def test_the_log_has_the_graph_after_each_pass(caplog):
    with caplog.at_level(logging.DEBUG, "ch2o"):
        ch2o.compile_model(doubled, [np.ones(3)])
    shown = dict(m.split(":\n", 1) for m in caplog.messages if m.startswith("after "))
    assert {"after evaluate", "after prune", "after simplify", "after lighten"} <= shown.keys()
    assert "= Mul(x, float64(2.0))  # test_checking.py:" in shown["after simplify"]


def test_no_graph_is_printed_unless_it_is_logged(monkeypatch):
    monkeypatch.setattr("ch2o.graph.printing.format_graph", lambda graph: pytest.fail("printed"))
    assert ch2o.compile_model(doubled, [np.ones(3)]).graph.node
