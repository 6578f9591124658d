"""The forms that onnxruntime runs faster give the same results, and fail on the same inputs."""

import numpy as np
import pytest

from support import assert_matches, floats, op_types


def places(*values):
    return np.array(values, np.int64)


LOOKUPS = [places(2, -3, 0), places(), places(3), places(-4)]
PAIRS = [(floats(m), floats(n)) for m, n in [(3, 3), (0, 0), (3, 1), (1, 3), (0, 1)]]
WEIGHTS = floats(3)
MASKS = [(floats(n) > 0,) for n in (9, 0, 1, 300)]
CASES = {
    "a vector of places": (lambda x, i: x[i], [(floats(3), i) for i in LOOKUPS], "Gather"),
    "a table of places": (lambda x, i: x[i], [(floats(3), i[:, None]) for i in LOOKUPS], "Gather"),
    "columns": (
        lambda x, i: x[:, i],
        [(floats(rows, 3), i) for rows in (2, 1, 0) for i in LOOKUPS],
        "Gather",
    ),
    "points": (
        lambda x, i, j: x[i, j],
        [(floats(3, n), i, j) for n in (4, 3, 0) for i in LOOKUPS for j in LOOKUPS],
        "GatherND",
    ),
    "a dot product": (lambda a, b: a @ b, PAIRS, "MatMul"),
    "dot products of rows": (
        lambda a, b: a[:, None] @ b[:, :, None],
        [(np.stack([a, -a]), np.stack([b] * n)) for n in (2, 1, 3) for a, b in PAIRS],
        "MatMul",
    ),
    "a transposed matrix": (
        lambda a, b: a.T @ b,
        [(np.stack([a, a * 2], 1), b) for a, b in PAIRS],
        "Transpose",
    ),
    "constant weights": (
        lambda image: image @ WEIGHTS,
        [(floats(*shape),) for shape in [(2, 5, 3), (0, 2, 3), (2, 0, 3), (3, 2, 2), (0, 2, 2)]],
        "MatMul",
    ),
    "true places": (lambda mask: np.nonzero(mask), MASKS, "NonZero"),
    "repeated elements": (lambda mask: mask.repeat(3), MASKS, "Expand"),
}


@pytest.mark.parametrize(("function", "calls", "slow"), CASES.values(), ids=CASES)
def test_the_slow_operator_is_replaced(function, calls, slow):
    tuned = assert_matches(function, *calls).graph.node
    assert not [n for n in tuned if n.op_type == slow and "Error" not in n.name]  # but for checks
    assert slow in op_types(assert_matches(function, *calls, target="portable"))


def test_a_count_is_exact_past_the_digits_of_float32():
    calls = [(np.full(n, -32767, "i2"),) for n in (3, 0, 10_001)]
    assert "CumSum" not in op_types(assert_matches(lambda x: x.sum(), *calls, tolerance=0))


def test_a_column_is_a_strided_slice_except_in_a_loop():
    def summed(x, i):
        for _ in range(i):
            i = i - int(x[..., i].sum() > 0)
        return i

    shapes = (2, 4, 3), (1, 1, 1), (0, 2, 3), (2, 2, 0)
    calls = [(floats(*shape), i) for shape in shapes for i in (2, 0, -1, -3, 3, -4)]
    assert "Slice" in op_types(assert_matches(lambda x, i: x[..., i], *calls, tolerance=0))
    assert "Slice" not in op_types(assert_matches(summed, *calls))
