"""Refusals, mistakes, failures at run time and the ways out."""

import functools
import inspect
import math
import random
import time
import zlib

import ch2o
import ch2o_runtime

import numpy as np
import pytest

from language.programs import calls_of, rows, vec
from support import assert_matches, op_types, refusal

REFUSED = []


def refused(*words):
    def collect(function):
        REFUSED.append(pytest.param(function, words, id=function.__name__))
        return function

    return collect


def marked_lines(function):
    lines, first = inspect.getsourcelines(function)
    return [first + i for i, line in enumerate(lines) if "# here" in line]


@refused("time.time", "zlib.crc32", "math.comb", "overrides")
def three_unsupported_calls(x, n):
    started = time.time()  # here
    if started > 0:
        x = x + zlib.crc32(b"text")  # here
    for _ in range(n):
        x = x * math.comb(n, 2)  # here
    return x


@refused("AttributeError", "shpae", "mistake")
def misspelt_attribute(x):
    if x.sum() > 0:
        return x.shpae  # here
    return x.shape


@refused("NameError", "undefined_name")
def misspelt_name(x):
    return undefined_name(x)  # here  # noqa: F821


@refused("broadcast", "mistake")
def shapes_do_not_fit(x):
    return np.ones(3) * x.sum() + np.ones(4)  # here


@refused("float32[?]", "tuple of 2")
def two_structures(x, flag):
    if flag:
        return x
    return x, x  # here


@refused("IndexError", "caught")
def catches_at_run_time(y, n):
    try:
        y[n]  # here
    except LookupError:
        return False
    return True


@refused("share memory")
def view_or_copy_by_its_strides(m):
    flipped = np.fliplr(m * 2)
    flipped.reshape(-1)[0] = 5
    return flipped + 1  # here


@refused("changes on every trip")
def rank_grows(x, n):
    for _ in range(n):
        x = x[None]  # here
    return x.sum()


@refused("contents of an array")
def axis_from_contents(m):
    return m.sum(axis=int(m[0, 0]) % 2)  # here


@refused("never ends")
def endless_loop(x):
    while True:  # here
        x = x + 1


@refused("never ends")
def endless_static_loop(x):
    i = 0
    while True:  # here
        i += 1


@refused("nested more than")
def endless_recursion(x):
    return -endless_recursion(x)  # here


@refused("RecursionError", "Python would raise it too")
def endless_tail_recursion(x):
    return endless_tail_recursion(x)  # here


@refused("nested more than", "loop")
def recursion_on_a_run_time_value(n):
    return 1 if n < 2 else recursion_on_a_run_time_value(n - 1) + 1  # here


@refused("yield")
def sends_to_an_endless_generator(x):
    def running_total():
        total = 0
        while True:
            total += yield total  # here

    totals = running_total()
    return x + next(totals) + next(totals)


@refused("keys at compile time")
def spreads_run_time_keys(x):
    return dict(**{int(v): 1 for v in x})  # here


@refused("numbers, strings, None and tuples")
def mixes_objects_with_run_time_keys(x):
    return len({Exception: 0} | {int(v): 1 for v in x})  # here


@functools.cache
def ramp(size):
    return np.arange(size)


@refused("cached")
def changes_a_cached_result(x):
    steps = ramp(len(x))
    steps += 1  # here
    return steps


@refused("seed")
def seeds_pythons_generator(x):
    random.seed(0)  # here
    return x * random.random()


@refused("cannot return")
def returns_a_function(x):
    return lambda: x  # here


@refused("file")
def writes_a_file(x):
    print(x, file=open)  # here


@pytest.mark.parametrize(("function", "words"), REFUSED)
def test_refusal_names_the_cause_and_the_line(function, words):
    text = refusal(function, calls_of(function)[0])
    for word in words:
        assert word in text
    for line in marked_lines(function):
        assert f"test_diagnostics.py:{line}: " in text
    assert "# here" in text and "^" in text


def test_an_empty_list_fails_the_run_where_its_odd_type_would_not_compile():
    def halvings(m, n):
        for _ in range(n):
            m = np.array([row / 2 if row.max() > 1 else m[0] for row in m])
        return m

    compiled = ch2o_runtime.load(assert_matches(halvings, [rows(3), 2], [rows(1), 4]))
    with pytest.raises(ch2o_runtime.Error, match="test_diagnostics.py:.*ValueError"):
        compiled(rows(0), 1)


def checksum(x):
    return zlib.crc32(x.tobytes())


def pipeline(x):
    return x + checksum(x)


def test_refusal_has_the_call_stack():
    line = pipeline.__code__.co_firstlineno + 1
    assert f"called from test_diagnostics.py:{line}, in pipeline" in refusal(pipeline, [vec(1)])


def test_override_replaces_a_function():
    proto = ch2o.compile_model(pipeline, [vec(1)], overrides={checksum: lambda x: len(x)})
    np.testing.assert_array_equal(ch2o_runtime.load(proto)(vec(1, 5)), vec(3, 7))


def test_override_may_call_the_original():
    overrides = {np.tanh: lambda x: np.tanh(x) * 2}
    proto = ch2o.compile_model(lambda x: np.tanh(x), [vec(1)], overrides=overrides)
    np.testing.assert_allclose(ch2o_runtime.load(proto)(vec(1, 5)), np.tanh(vec(1, 5)) * 2, 1e-6)


def shrink(x, width=0.5):
    return np.frombuffer(np.where(abs(x) > width, x, 0 * x).tobytes(), x.dtype).reshape(x.shape)


def test_rule_emits_onnx_nodes():
    @ch2o.onnx_rule(shrink)
    def shrink_rule(graph, x, width=0.5):
        return graph.node("Mul", [graph.node("Shrink", [x], lambd=width), 1])

    proto = assert_matches(lambda x: shrink(x, 2.0) + len(x), [vec(1, -3)], [vec(2.5, 0, 4)])
    assert op_types(proto)["Shrink"] == 1


def misuse(x):
    return x


def test_mistaken_rule_is_reported_at_the_call():
    ch2o.onnx_rule(misuse)(lambda graph, x: graph.node("NoSuchOperator", [x]))
    assert "NoSuchOperator" in refusal(lambda x: misuse(x), [vec(1)])


def fails_in_four_ways(x, n):
    assert n != 1, f"n is {n}: not allowed"
    if n == 2:
        raise KeyError("two")
    if n != 3:
        size = 6 // (n - 4)
    return x[n] * size


@pytest.mark.parametrize(
    ("n", "offset", "message"),
    [
        (1, 1, "AssertionError: n is ...: not allowed"),
        (2, 3, "KeyError: 'two'"),
        (3, 6, "UnboundLocalError"),
        (4, 5, "ZeroDivisionError"),
        (9, 6, "out of"),
    ],
)
def test_failure_at_run_time_names_the_line(n, offset, message):
    x = np.arange(6, dtype=np.float32)
    compiled = ch2o_runtime.load(ch2o.compile_model(fails_in_four_ways, [x, 0]))
    with pytest.raises(ch2o_runtime.Error) as caught:
        compiled(x, n)
    assert f"py:{fails_in_four_ways.__code__.co_firstlineno + offset}" in str(caught.value)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "function",
    [lambda n: n * n * n, lambda n: 2**n, lambda n: 1 << n, lambda n: max(n, 2**63 - 1) + 1],
)
def test_an_int_never_wraps_around(function):
    compiled = ch2o_runtime.load(ch2o.compile_model(function, [2]))
    with pytest.raises(ch2o_runtime.Error, match="64 bits"):
        compiled(2**30)
