"""Looks a run-time number up among many static ones, with one comparison of arrays."""

from __future__ import annotations

import math
from collections.abc import Collection

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, ops

import numpy as np

_FEW = 8  # items, for which a chain of comparisons keeps more proven
_EXACT = 2**53  # below this, float64 tells all integers apart


def _matches(items: Collection[PyValue], key: PyValue) -> Tensor | None:
    if len(items) <= _FEW or not isinstance(key, Tensor) or key.dtype.kind not in "biuf":
        return None
    if key.kind is not PYTHON and key.dtype.kind == "f":
        return None  # NumPy would compare in the key's own precision
    numbers = [math.nan if item is None or type(item) is str else item for item in items]
    if not all(type(each) in (bool, int, float) and not abs(each) >= _EXACT for each in numbers):
        return None
    return ops.cast(key, FLOAT64) == np.array(numbers, FLOAT64)


def contains(items: Collection[PyValue], key: PyValue) -> Tensor | None:
    """None if the items are few, or are not all plain and static."""
    found = _matches(items, key)
    return None if found is None else ops.reduce("Max", found).of_kind(PYTHON)


def position(items: Collection[PyValue], key: PyValue) -> Tensor | None:
    """That of the first item that equals the key. None as for `contains`."""
    found = _matches(items, key)
    return (
        None if found is None else ops.arg_extreme("Max", ops.cast(found, INT64), 0).of_kind(PYTHON)
    )
