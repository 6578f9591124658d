"""Helpers that the tests share."""

import collections
import copy

import ch2o
import ch2o_runtime
from ch2o.backend.saving import graphs
from ch2o.testing.comparison import plain, problems
from ch2o.testing.native import Failed, Native, call

import numpy as np
import onnx
import pytest

_generator = np.random.default_rng(0)


def reseed():
    """Run before each test, so that its numbers do not depend on the tests before it."""
    global _generator
    _generator = np.random.default_rng(0)
    np.random.seed(0)


def floats(*shape, dtype=np.float32):
    return np.asarray(_generator.standard_normal(shape), dtype)


def assert_matches(model, *calls, tolerance=1e-4, stateful=False, **compile_options):
    """Compile from the first call, and require Python's answer, or its failure, on every call.

    A call is a tuple or list by position, or a dict by name. Gives the ModelProto.
    """
    __tracebackhide__ = True
    proto = ch2o.compile_model(model, copy.deepcopy(calls[0]), **compile_options)
    onnx.checker.check_model(proto, full_check=True)
    assert {node.domain for node in nodes(proto)} <= {"", "ai.onnx"}
    compiled = ch2o_runtime.load(proto, threads=1)

    native = Native(model, train=compile_options.get("train", False))
    wanted = native.run(calls) if stateful else [native.run([inputs])[0] for inputs in calls]
    if isinstance(wanted[0], Failed):
        raise wanted[0].error
    for i, (inputs, want) in enumerate(zip(calls, wanted)):
        if not stateful:
            compiled.reset_states()
        try:
            got = plain(call(compiled, inputs))
        except ch2o_runtime.Error as error:
            assert isinstance(want, Failed), f"call {i} failed, but Python answers it: {error}"
            continue
        assert not isinstance(want, Failed), f"call {i} was answered, but Python raises {want}"
        found = problems(want, got, tolerance)
        assert not found, f"call {i}: " + "\n".join(found)
    return proto


def refusal(model, inputs, **compile_options):
    """The text of the CompileError that compiling must raise."""
    with pytest.raises(ch2o.CompileError) as caught:
        ch2o.compile_model(model, inputs, **compile_options)
    return str(caught.value)


def nodes(proto):
    """Every node, those of subgraphs included."""
    return [node for graph in graphs(proto.graph) for node in graph.node]


def op_types(proto):
    return collections.Counter(node.op_type for node in nodes(proto))
