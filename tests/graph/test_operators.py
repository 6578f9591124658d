"""The table of operators, and what the builder and the passes make of it."""

from ch2o.errors import ShapeMismatch
from ch2o.graph import operators
from ch2o.graph.builder import Builder, current
from ch2o.graph.ir import FLOAT32, INT64, Type, Value
from ch2o.graph.passes import run_passes
from ch2o.optimize import PASSES
from ch2o.tensor import Tensor, TensorList, control, ops
from ch2o.tensor.core import as_tensor, node

import numpy as np
import onnx
import pytest


@pytest.fixture(autouse=True)
def builder():
    with Builder().activate() as active:
        yield active


def given(*shape, dtype=FLOAT32):
    current().graph.inputs.append(Value(Type(dtype, shape)))
    return Tensor(current().graph.inputs[-1])


def test_the_table_has_every_operator_on_tensors():
    schemas = onnx.defs.get_all_schemas_with_history()
    standard = {each.name for each in schemas if not each.domain and each.since_version <= 18}
    deprecated = {"Scatter", "Upsample"}
    others = {"Optional", "OptionalGetElement", "OptionalHasElement", "Scan", "SequenceMap"}
    on_text = {"StringNormalizer", "TfIdfVectorizer"}
    assert standard - operators.OPERATORS.keys() == deprecated | others | on_text
    assert operators.RANDOM == {s.name for s in schemas if "seed" in s.attributes} & standard


FAILURES = [
    (lambda x, k: x + x * 2, []),
    (lambda x, k: x + given(None, 3), [ShapeMismatch]),
    (lambda x, k: x @ given(3, 2), []),
    (lambda x, k: ops.transpose(x) @ x, []),
    (lambda x, k: ops.transpose(x) @ given(None, 2), [ShapeMismatch]),
    (lambda x, k: ops.concat([x, given(None, 3)], 0), []),
    (lambda x, k: ops.concat([x, given(None, 3)], 1), [ShapeMismatch]),
    (lambda x, k: ops.take(x, -3, 1), []),
    (lambda x, k: ops.take(x, 0, 0), [IndexError]),
    (lambda x, k: ops.take(x, k, 1), [IndexError]),
    (lambda x, k: ops.gather_nd(given(2, 3), as_tensor(np.array([1, -3]))), []),
    (lambda x, k: ops.gather_nd(given(2, 3), as_tensor(np.array([2, 0]))), [IndexError]),
    (lambda x, k: ops.slice_axis(x, 0, k, None, -1), []),
    (lambda x, k: ops.slice_axis(x, 0, None, None, k), [ValueError]),
    (lambda x, k: ops.full(x.shape, 0, FLOAT32), []),
    (lambda x, k: ops.full([k], 0, FLOAT32), [ShapeMismatch]),
    (lambda x, k: ops.reshape(x, [2, 3]), [ShapeMismatch]),
    (lambda x, k: ops.arg_extreme("Max", x, 1), []),
    (lambda x, k: ops.arg_extreme("Max", x, 0), [ShapeMismatch]),
    (lambda x, k: TensorList.unstack(x).concat(), [ShapeMismatch]),
    (lambda x, k: ops.checked(k, k > 0, KeyError()), [KeyError]),
    (lambda x, k: control.loop(k, [], lambda i: [ops.take(x, i, 0)]), [IndexError]),
]


@pytest.mark.parametrize("build, errors", FAILURES)
def test_how_an_operation_may_fail(builder, build, errors):
    build(given(None, 3), given(dtype=INT64))
    found = {error for _, error in operators.possible_failures(builder.graph.nodes)}
    assert found == set(errors)


def test_integer_division_is_never_speculated():
    k, x = given(dtype=INT64), given()
    assert operators.is_total((x / x).value.node)
    assert not operators.is_total(ops.remainder(7, k).value.node)


@pytest.mark.parametrize("op, copies", [("Tanh", 1), ("Bernoulli", 3), ("Unheard", 3)])
def test_only_a_known_pure_operator_is_shared_or_moved(builder, op, copies):
    x = given(3)

    def apply():
        return node(op, [x], x.value.type)

    (total,) = control.loop(given(dtype=INT64), [apply() - apply()], lambda i, t: [t + apply()])
    builder.graph.outputs = [total.value]
    run_passes(builder.graph, *PASSES)
    assert [each.op for each in builder.graph.walk()].count(op) == copies
    assert builder.graph.nodes[-1].contains(op) == (copies > 1)


def test_an_unknown_operator_may_fail_and_is_not_folded():
    result = node("Unheard", [np.float32(1)], Type(FLOAT32, ()))
    assert IndexError in operators.failures(result.value.node)


def test_folding_leaves_its_operands_alone():
    last = np.float32([0, 9])
    result = node("Max", [np.float32([1, 2]), np.float32([3, 0]), last], Type(FLOAT32, (2,)))
    assert result.const.tolist() == [3, 9] and last.tolist() == [0, 9]
