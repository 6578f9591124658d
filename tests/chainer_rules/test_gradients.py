"""The gradients of every row of the operator table against Chainer's backward pass."""

import zlib

import ch2o

import chainer
import numpy as np
import pytest

from chainer_rules import table
from gradient_support import assert_gradients_match

TOLERANCES = {"float16": 5e-2, "float32": 1e-3, "float64": 1e-5}
ROWS = {name: row for name, row in table.rows().items() if row.gradient}
FLOAT_ROWS = [
    (name, row, dtypes)
    for name, row in ROWS.items()
    if (dtypes := [dtype for dtype in row.dtypes if dtype in table.FLOATS])
]


def cases():
    """Each row in its first dtype. The derivatives ignore dtypes, so a sample covers the others."""
    for name, row, dtypes in FLOAT_ROWS:
        sampled = not row.link and zlib.crc32(name.encode()) % 8 == 0
        for dtype in dtypes if sampled else dtypes[:1]:
            yield pytest.param(row, dtype, id=f"{name}-{dtype}")


@pytest.mark.parametrize(("row", "dtype"), list(cases()))
def test_gradients_match_chainer(row, dtype):
    model, calls = row.model(dtype), row.calls(dtype)
    tolerance = max(row.tolerance, TOLERANCES[dtype])
    options = {"train": row.train, "tolerance": tolerance, "random": row.random}
    with chainer.using_config("dtype", np.dtype(dtype)):
        if row.gradient is True:
            assert_gradients_match(model, *calls, **options)
        else:
            with pytest.raises(ch2o.CompileError):
                assert_gradients_match(model, *calls, **options)
