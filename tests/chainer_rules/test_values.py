"""Every row of the operator table against native Chainer."""

import contextlib
import copy
import inspect
import sys

import ch2o
import ch2o_runtime
from ch2o.testing.comparison import flatten, plain, problems
from ch2o.testing.native import Failed, Native

import chainer
import numpy as np
import onnx
import pytest

from chainer_rules import table

TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-9}
CASES = [
    pytest.param(row, dtype, id=f"{name}-{dtype}")
    for name, row in table.rows().items()
    for dtype in row.dtypes
]


@contextlib.contextmanager
def recording(entered):
    """Collect the code of each function that is entered, and the class of each `self`."""

    def note(frame, event, _):
        if event == "call":
            entered.update([frame.f_code, type(frame.f_locals.get("self"))])

    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(None)


def mark_of(name):
    target = table.target(name)
    if isinstance(target, type):
        return target
    return inspect.unwrap(getattr(target, "fget", target)).__code__


def layout(result):
    return [(where, np.shape(leaf), np.asarray(leaf).dtype) for where, leaf in flatten(result)]


@pytest.mark.parametrize(("row", "dtype"), CASES)
def test_matches_chainer(row, dtype):
    model, calls = row.model(dtype), row.calls(dtype)
    with chainer.using_config("dtype", np.dtype(dtype if dtype in table.FLOATS else "float32")):
        proto = ch2o.compile_model(model, copy.deepcopy(calls[0]), train=row.train)
        native, entered = Native(model, train=row.train), set()
        with recording(entered):
            wanted = native.run(calls) if row.stateful else [native.run([c])[0] for c in calls]
        raised = [native.run([inputs])[0] for inputs in row.failing(dtype)]
    assert not [name for name in row.covers if mark_of(name) not in entered], "never called"

    onnx.checker.check_model(proto, full_check=True)
    compiled = ch2o_runtime.load(proto, threads=1)
    assert row.pins or not compiled.signature["pins"]
    for i, (inputs, want) in enumerate(zip(calls, wanted)):
        assert not isinstance(want, Failed), f"call {i}: {want}"
        if not row.stateful:
            compiled.reset_states()
        got = plain(compiled(*inputs))
        if row.random:
            assert layout(got) == layout(want), f"call {i}"
        else:
            found = problems(want, got, max(row.tolerance, TOLERANCES.get(dtype, 1e-4)))
            assert not found, f"call {i}: " + "\n".join(found)
    for inputs, outcome in zip(row.failing(dtype), raised):
        assert isinstance(outcome, Failed)
        with pytest.raises(ch2o_runtime.Error):
            compiled(*inputs)
