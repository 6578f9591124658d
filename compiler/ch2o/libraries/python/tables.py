"""Looks a run-time key up among many static ones, with one comparison of arrays."""

from __future__ import annotations

import math
from collections.abc import Collection

from ch2o.graph.ir import FLOAT64, INT64
from ch2o.interpreter.state.values import Label, narrow
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, ops
from ch2o.tensor.core import as_tensor

import numpy as np

_FEW = 8  # items, for which a chain of comparisons keeps more proven
_EXACT = 2**53  # below this, float64 tells all integers apart


def matches(items: Collection[PyValue], key: PyValue) -> Tensor | None:
    """Which of them equal the key. None if they are few, or are not all plain and static."""
    return _matches(items, key) if len(items) > _FEW else None


def _matches(items: Collection[PyValue], key: PyValue) -> Tensor | None:
    if not all(item is None or type(item) in (bool, int, float, str, tuple) for item in items):
        return None
    if isinstance(key := narrow(key), tuple):
        fits = [type(item) is tuple and len(item) == len(key) for item in items]
        found = as_tensor(np.array(fits))
        for i, part in enumerate(key):
            column = [item[i] if fit else None for item, fit in zip(items, fits)]
            if (own := _matches(column, part)) is None:
                return None
            found &= own
        return found
    if isinstance(key, Label):
        positions = {text: i for i, text in enumerate(key.texts)}
        known = np.array([positions.get(item, -1) if type(item) is str else -1 for item in items])
        return key.index == known
    if key is None or type(key) in (bool, int, float, str):
        return as_tensor(np.array([type(item) is not tuple and item == key for item in items]))
    if not isinstance(key, Tensor) or key.dtype.kind not in "biuf":
        return None
    if key.kind is not PYTHON and key.dtype.kind == "f":
        return None  # NumPy would compare in the key's own precision
    numbers = [item if isinstance(item, int | float) else math.nan for item in items]
    if any(abs(each) >= _EXACT for each in numbers):
        return None
    return ops.cast(key, FLOAT64) == np.array(numbers, FLOAT64)


def contains(items: Collection[PyValue], key: PyValue) -> Tensor | None:
    """None as for `matches`."""
    found = matches(items, key) if isinstance(key, Tensor | Label) else None
    return None if found is None else ops.reduce("Max", found).of_kind(PYTHON)


def position(items: Collection[PyValue], key: PyValue) -> Tensor | None:
    """That of the first item that equals the key. None as for `matches`."""
    found = matches(items, key)
    return (
        None if found is None else ops.arg_extreme("Max", ops.cast(found, INT64), 0).of_kind(PYTHON)
    )
