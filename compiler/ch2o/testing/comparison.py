"""Compares results: structure, shape, dtype and values."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ch2o import libraries
from ch2o.errors import Unsupported
from ch2o.framework import framework_of
from ch2o.pyvalue import PyValue

import numpy as np

DEFAULT_TOLERANCE = 1e-4
_MASK_MAGNITUDE = 1e6  # larger values, such as attention masks, do not widen the tolerance
_DEEPEST_FIELD = 4
_ROUNDING_STEPS = 8  # the least tolerance, in units of the dtype's precision


@dataclasses.dataclass(frozen=True)
class Comparison:
    """How one part of a result compares. `error` is the largest absolute difference."""

    where: str
    error: float | None = None
    problem: str | None = None


class Tolerance(NamedTuple):
    """Floats may differ by `relative` times their array's largest magnitude, plus `floor`."""

    relative: float = DEFAULT_TOLERANCE
    floor: float = 0.0

    def of(self, dtype: np.dtype) -> float:
        return max(self.relative, _ROUNDING_STEPS * float(np.finfo(dtype).eps))


class Fields(dict[str, PyValue]):
    """Those of a returned object that hold data. A graph may give others as well."""

    optional: frozenset[str] = frozenset()  # it may leave out those that hold no array


def is_array(value: PyValue) -> bool:
    """An ndarray, a NumPy scalar or a framework's tensor."""
    return isinstance(value, np.ndarray | np.generic) or framework_of(type(value)) is not None


def array_of(value: PyValue) -> np.ndarray | None:
    """The memory of an array, or of a tensor that NumPy can hold; None for anything else."""
    if framework := framework_of(type(value)):
        with contextlib.suppress(Unsupported):
            return framework.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None


def like(example: PyValue, contents: np.ndarray | list[PyValue]) -> PyValue:
    """An array, or some items, as the kind of value that `example` is."""
    if isinstance(contents, list):
        return example._make(contents) if hasattr(example, "_make") else type(example)(contents)
    if framework := framework_of(type(example)):
        return framework.from_array(contents)
    return contents[()] if isinstance(example, np.generic) else contents


def plain(value: PyValue, _enclosing: tuple[int, ...] = ()) -> PyValue:
    """A copy of a result in the runtime's terms: arrays for tensors, dicts for objects."""
    if isinstance(value, np.str_):
        return str(value)
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if is_array(value):
        array = array_of(value)
        return None if array is None else array.copy()
    if id(value) in _enclosing:
        return Fields()
    enclosing = (*_enclosing, id(value))
    if isinstance(value, Mapping):
        return {key: plain(item, enclosing) for key, item in value.items()}
    if isinstance(value, tuple | list | range | Iterator):
        items = [plain(item, enclosing) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    libraries.load()  # it may be the tensor of a framework that nothing has needed yet
    if is_array(value):
        return plain(value)
    held = {
        name: item
        for name, item in _fields(value).items()
        if _is_simple(item) or _leads_to_array(item, set(enclosing))
    }
    result = Fields({name: plain(item, enclosing) for name, item in held.items()})
    result.optional = frozenset(name for name, item in held.items() if not _has_array(item))
    return result


def _fields(value: PyValue) -> dict[str, PyValue]:
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return {name: getattr(value, name, None) for name in names}


def _is_simple(value: PyValue, depth: int = 0) -> bool:
    """Whether it is made of numbers, strings and None, in lists, tuples, dicts and dataclasses."""
    parts = _fields(value) if dataclasses.is_dataclass(type(value)) else value
    if isinstance(parts, list | tuple | dict) and depth < _DEEPEST_FIELD:
        items = parts.values() if isinstance(parts, dict) else parts
        return all(_is_simple(item, depth + 1) for item in items)
    return value is None or type(value) in (bool, int, float, str)


def _has_array(value: PyValue) -> bool:
    return any(map(_has_array, value)) if isinstance(value, list | tuple) else is_array(value)


def _leads_to_array(value: PyValue, seen: set[int]) -> bool:
    if is_array(value) or id(value) in seen or callable(value) or inspect.ismodule(value):
        return is_array(value)
    seen.add(id(value))
    held = value if isinstance(value, dict) else _fields(value)
    items = value if isinstance(value, list | tuple) else held.values()
    return any(_leads_to_array(item, seen) for item in items)


def flatten(value: PyValue, where: str = "result") -> Iterator[tuple[str, PyValue]]:
    """The leaves of a nested value, each with its path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flatten(item, f"{where}[{key!r}]")
    elif isinstance(value, list | tuple):
        for i, item in enumerate(value):
            yield from flatten(item, f"{where}[{i}]")
    else:
        yield where, value


def compare(
    want: PyValue,
    got: PyValue,
    tolerance: float = DEFAULT_TOLERANCE,
    floor: float = 0.0,
    where: str = "result",
) -> Iterator[Comparison]:
    """One comparison for each leaf of two `plain` results, or for a structure that differs.

    Floats may differ by `tolerance` times the array's largest magnitude, plus `floor`.
    """
    if isinstance(want, dict) and isinstance(got, dict):
        enough = isinstance(want, Fields) and want.keys() - want.optional <= got.keys()
        if enough or want.keys() == got.keys():
            for key in filter(got.__contains__, want):
                yield from compare(want[key], got[key], tolerance, floor, f"{where}[{key!r}]")
            return
    elif isinstance(want, list | tuple):
        if summary(want) == summary(got):
            for i, (wanted, given) in enumerate(zip(want, got)):
                yield from compare(wanted, given, tolerance, floor, f"{where}[{i}]")
            return
    elif is_numeric(want) and is_numeric(got):
        want, got = np.asarray(want), np.asarray(got)
        if (want.dtype, want.shape) == (got.dtype, got.shape):
            yield _compare_values(want, got, Tolerance(tolerance, floor), where)
            return
    elif summary(want) == summary(got):
        yield Comparison(where, 0.0)
        return
    yield Comparison(where, None, f"expected {summary(want)}, got {summary(got)}")


def problems(want: PyValue, got: PyValue, tolerance: float = DEFAULT_TOLERANCE) -> list[str]:
    """What differs between two results, in words."""
    return [f"{c.where}: {c.problem}" for c in compare(want, got, tolerance) if c.problem]


def is_numeric(value: PyValue) -> bool:
    return isinstance(value, np.ndarray | np.number | np.bool_ | bool | int | float)


def magnitude(array: np.ndarray) -> float:
    """The largest, leaving out masks, infinities and NaN."""
    sizes = np.abs(array.astype(np.float64))
    return float(np.max(sizes, initial=0, where=sizes < _MASK_MAGNITUDE))


def _compare_values(
    want: np.ndarray, got: np.ndarray, tolerance: Tolerance, where: str
) -> Comparison:
    if want.dtype.kind != "f":
        wrong = np.asarray(want != got)
        numbers = want.dtype.kind in "iub"
        distance = np.abs(want.astype(float) - got.astype(float)) if numbers else wrong
    else:
        relative = tolerance.of(want.dtype)
        wanted, given = want.astype(np.float64), got.astype(np.float64)
        absolute = relative * (magnitude(wanted) or 1.0) + tolerance.floor
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(given, wanted, relative, absolute, equal_nan=True)
            distance = np.abs(wanted - given)
    error = float(np.max(distance, initial=0, where=np.isfinite(distance)))
    if not wrong.any():
        return Comparison(where, error)
    first = tuple(map(int, np.unravel_index(np.argmax(wrong), want.shape)))
    return Comparison(
        where,
        error,
        f"{np.sum(wrong)} of {want.size} elements differ, by up to {error:.3g}; "
        f"at {list(first)} expected {want[first]!s}, got {got[first]!s}",
    )


def summary(value: PyValue) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"a {'list' if isinstance(value, list) else 'tuple'} of {len(value)}"
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)}"
    return repr(value)
