"""What is refused, what runs at compile time, and that the manual lists what is supported."""

import builtins

from ch2o.interpreter import registry
from ch2o.libraries import load

import chainer.functions as F
import numpy as np
import pytest

from numpy_rules.samples import real
from numpy_rules.table import CASES, MANUAL, manual_with_list
from support import assert_matches, op_types, refusal

load()
MODULES = {"": np, "linalg.": np.linalg, "fft.": np.fft, "random.": np.random}
MODULES["lib.stride_tricks."] = np.lib.stride_tricks


def trapping(x):
    with np.errstate(divide="raise"):
        return 1 / x


def writes_through_a_possible_copy(x):
    y = x.T + 1
    y.reshape(-1)[0] = 5
    return y


def writes_to_a_stretched_array(x):
    rows, _ = np.broadcast_arrays(x[0].copy(), x)
    rows[0] = 1
    return rows


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: np.linalg.eig(x), "eig"),
        (lambda x: x.astype(str), "data cannot be in a graph"),
        (lambda x: x.view("i4"), "cannot be viewed"),
        (lambda x: np.exp(F.relu(x)), "Pass its `.array`"),
        (lambda x: np.add(x, 1, where=x > 0), "not supported with these arguments"),
        (lambda x: x.ravel("K"), "order='K'"),
        (lambda x: np.sum(x, axis=x.argmax()), "must be known at compile time"),
        (trapping, "cannot trap"),
        (writes_through_a_possible_copy, "share"),
        (writes_to_a_stretched_array, "Change a copy"),
        (lambda x: np.broadcast_to(x, (2, 2, 2)).fill(0), "read-only"),
        (lambda x: x.diagonal().sort(), "read-only"),
    ],
)
def test_refusals(function, cause):
    assert cause in refusal(function, [real(2, 2)])


def test_functions_without_a_rule_run_on_constants():
    def projected(x):
        basis, _ = np.linalg.qr(np.vander(np.kaiser(3, 2.0) + np.arange(3)))
        return x @ (basis * np.finfo(x.dtype).tiny ** np.iinfo("u1").min).astype(
            np.dtype("f4").type
        )

    assert op_types(assert_matches(projected, (real(2, 3),), (real(4, 3),))) == {"MatMul": 1}


@pytest.mark.parametrize(
    "function",
    [
        np.load,
        np.save,
        np.seterr,
        np.empty,
        np.random.rand,
        np.ndarray.tofile,
        np.frompyfunc(id, 1, 1),
    ],
)
def test_effects_never_run_at_compile_time(function):
    assert not registry.is_pure(function)


def supported():
    """For each name that this NumPy has, whether it has a definition."""
    names = {
        prefix + name: registry.definition_of(value) is not None
        for prefix, module in MODULES.items()
        for name, value in vars(module).items()
        if not name.startswith("_") and callable(value) and value not in vars(builtins).values()
    }
    for prefix, owner in ((".", np.ndarray), ("ufunc.", np.ufunc)):
        members = (name for name in vars(owner) if not name.startswith("_"))
        names |= {prefix + name: (owner, name) in registry.MEMBERS for name in members}
    return names


def test_the_table_has_every_function_that_has_a_rule_and_no_other():
    names, listed = supported(), {name for name, _ in CASES}
    del names["random.seed"]  # its rule only refuses
    # Most of the fuzzer's arrays have no known layout, so test_memory.py has these.
    for (
        name
    ) in "geterr shares_memory may_share_memory .strides .flags .setflags .data .base".split():
        del names[name]
    assert [name for name in sorted(listed) if names.get(name) is False] == []
    spellings = {}
    for name in filter(names.get, names):
        prefix, _, last = name.rpartition(".")
        is_member = prefix == "ufunc" or name[0] == "."
        target = name if is_member else vars(MODULES[prefix and prefix + "."])[last]
        spellings.setdefault(target, set()).add(name)
    assert [sorted(group) for group in spellings.values() if not group & listed] == []


def test_the_manual_lists_the_table():
    assert MANUAL.read_text("utf-8") == manual_with_list(), "run tests/numpy_rules/table.py"
