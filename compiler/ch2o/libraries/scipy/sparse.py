"""The kernels that make a compressed sparse matrix dense, or multiply it by a dense one.

The classes compile from their source. Each kernel adds its result to the last argument.
"""

from __future__ import annotations

from ch2o.interpreter.registry import Memory, pure, replacement
from ch2o.libraries.numpy.rules import array_rule, available
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor

import numpy as np
from scipy._lib import _util
from scipy.sparse import _sparsetools, _sputils


@pure
def is_pure(function: object) -> bool:
    """They give a dtype, and keep it in a table of their own."""
    return function is _sputils.upcast or function is _sputils.upcast_char


@array_rule(*available("_prune_array", module=_util), memory=Memory.MAYBE_SHARED)
def prune(array: Tensor) -> Tensor:
    """It copies a view that is much smaller than its base, only to free that."""
    return array


def _entries(starts: PyValue, places: PyValue, values: PyValue) -> tuple[PyValue, PyValue, PyValue]:
    """The row, the column and the value of each, in a matrix that is stored by rows."""
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return rows, places[: len(rows)], values[: len(rows)]


@replacement(_sparsetools.csr_todense)
def to_dense(height: int, width: int, *arrays: PyValue) -> None:
    rows, columns, values = _entries(*arrays[:3])
    np.add.at(arrays[3], (rows, columns), values)


def _multiply(into: PyValue, taken: PyValue, values: PyValue, x: PyValue, out: PyValue) -> None:
    np.add.at(out, into, values[:, None] * x[taken])


@replacement(_sparsetools.csr_matvecs)
def rows_by_matrix(height: int, width: int, count: int, *arrays: PyValue) -> None:
    rows, columns, values = _entries(*arrays[:3])
    x, out = arrays[3].reshape(width, count), arrays[4].reshape(height, count)
    _multiply(rows, columns, values, x, out)


@replacement(_sparsetools.csc_matvecs)
def columns_by_matrix(height: int, width: int, count: int, *arrays: PyValue) -> None:
    columns, rows, values = _entries(*arrays[:3])
    x, out = arrays[3].reshape(width, count), arrays[4].reshape(height, count)
    _multiply(rows, columns, values, x, out)


@replacement(_sparsetools.csr_matvec)
def rows_by_vector(height: int, width: int, *arrays: PyValue) -> None:
    rows_by_matrix(height, width, 1, *arrays)


@replacement(_sparsetools.csc_matvec)
def columns_by_vector(height: int, width: int, *arrays: PyValue) -> None:
    columns_by_matrix(height, width, 1, *arrays)
