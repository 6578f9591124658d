"""Functions that iterate or call the user's code, as Python that is compiled in their place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from ch2o.interpreter.registry import attribute, replacement
from ch2o.pyvalue import PyValue

import numpy as np


def _on_elements(compare: PyValue) -> PyValue:
    return lambda self, other: compare(self.base.flatten(), other)


class _Flat:
    """An array's `flat`."""

    def __init__(self, base: PyValue) -> None:
        self.base = base

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[PyValue]:
        return (self.base.flatten()[i] for i in range(self.base.size))

    def __getitem__(self, index: PyValue) -> PyValue:
        return self.base.flatten()[index]

    def __setitem__(self, index: PyValue, values: PyValue) -> None:
        self.base.put(np.arange(self.base.size)[index], values)

    __eq__, __ne__ = _on_elements(np.equal), _on_elements(np.not_equal)
    __lt__, __le__ = _on_elements(np.less), _on_elements(np.less_equal)
    __gt__, __ge__ = _on_elements(np.greater), _on_elements(np.greater_equal)


@replacement(attribute(np.ndarray, "flat"))
def flat(self: PyValue) -> _Flat:
    return _Flat(self)


@replacement(np.ndindex)
def ndindex(*shape: PyValue) -> Iterator[tuple[int, ...]]:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return itertools.product(*[range(size) for size in np.broadcast_shapes(sizes)])


@replacement(np.ndenumerate)
def ndenumerate(arr: PyValue) -> Iterator[PyValue]:
    values = np.asarray(arr)
    return ((index, values[index]) for index in np.ndindex(values.shape))


@replacement(np.apply_along_axis)
def apply_along_axis(
    func1d: PyValue, axis: int, arr: PyValue, *args: PyValue, **kwargs: PyValue
) -> PyValue:
    moved = np.moveaxis(np.asarray(arr), axis, -1)
    rows = moved.reshape(math.prod(moved.shape[:-1]), moved.shape[-1])
    results = np.stack([np.asarray(func1d(row, *args, **kwargs)) for row in rows])
    results = results.reshape(moved.shape[:-1] + results.shape[1:])
    start, added = axis % moved.ndim, results.ndim - moved.ndim + 1
    return np.moveaxis(results, tuple(range(-added, 0)), tuple(range(start, start + added)))


@replacement(np.piecewise)
def piecewise(x: PyValue, condlist: PyValue, funclist: PyValue) -> PyValue:
    conditions = list(condlist)
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(conditions, axis=0))
    y = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        y[condition] = piece(x[condition]) if callable(piece) else piece
    return y


@replacement(np.fromfunction)
def fromfunction(
    function: PyValue, shape: PyValue, *, dtype: PyValue = float, **kwargs: PyValue
) -> PyValue:
    return function(*np.indices(shape, dtype), **kwargs)


@replacement(np.fromiter)
def fromiter(iter: PyValue, dtype: PyValue) -> PyValue:
    return np.array(list(iter), dtype)
