"""Compares results: structure, shape, dtype and values."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

DEFAULT_TOLERANCE = 1e-4
_MASK_MAGNITUDE = 1e6  # larger values, such as attention masks, do not widen the tolerance
_ROUNDING_STEPS = 8  # the least tolerance, in units of the dtype's precision


@dataclasses.dataclass(frozen=True)
class Comparison:
    """How one part of a result compares. `error` is the largest absolute difference."""

    where: str
    error: float | None = None
    problem: str | None = None


def is_array(value: Any) -> bool:
    """An ndarray, a NumPy scalar or a Variable."""
    chainer = sys.modules.get("chainer")
    return isinstance(value, (np.ndarray, np.generic, getattr(chainer, "Variable", ())))


def plain(value: Any) -> Any:
    """A copy of a result in the runtime's terms: arrays for Variables, dicts for objects."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if is_array(value):
        array = getattr(value, "array", value)
        return None if array is None else np.array(array)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, list | range | Iterator):
        return list(map(plain, value))
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    attributes = {name: getattr(value, name, None) for name in names}
    return _Attributes({name: plain(item) for name, item in attributes.items() if _has_array(item)})


class _Attributes(dict):
    """The arrays of a returned object. A graph may give its other attributes as well."""


def _has_array(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_array, value))
    return is_array(value)


def flatten(value: Any, where: str = "result") -> Iterator[tuple[str, Any]]:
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
    want: Any,
    got: Any,
    tolerance: float = DEFAULT_TOLERANCE,
    floor: float = 0.0,
    where: str = "result",
) -> Iterator[Comparison]:
    """One comparison for each leaf of two `plain` results, or for a structure that differs.

    Floats may differ by `tolerance` times the array's largest magnitude, plus `floor`.
    """
    if isinstance(want, dict) and isinstance(got, dict):
        if want.keys() == got.keys() or isinstance(want, _Attributes) and want.keys() < got.keys():
            for key in want:
                yield from compare(want[key], got[key], tolerance, floor, f"{where}[{key!r}]")
            return
    elif isinstance(want, list | tuple):
        if _summary(want) == _summary(got):
            for i, (wanted, given) in enumerate(zip(want, got)):
                yield from compare(wanted, given, tolerance, floor, f"{where}[{i}]")
            return
    elif is_numeric(want) and is_numeric(got):
        want, got = np.asarray(want), np.asarray(got)
        if (want.dtype, want.shape) == (got.dtype, got.shape):
            yield _compare_values(want, got, tolerance, floor, where)
            return
    elif _summary(want) == _summary(got):
        yield Comparison(where, 0.0)
        return
    yield Comparison(where, None, f"expected {_summary(want)}, got {_summary(got)}")


def problems(want: Any, got: Any, tolerance: float = DEFAULT_TOLERANCE) -> list[str]:
    """What differs between two results, in words."""
    return [f"{c.where}: {c.problem}" for c in compare(want, got, tolerance) if c.problem]


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.number | np.bool_ | bool | int | float)


def _compare_values(
    want: np.ndarray, got: np.ndarray, tolerance: float, floor: float, where: str
) -> Comparison:
    if want.dtype.kind != "f":
        wrong = np.asarray(want != got)
        numbers = want.dtype.kind in "iub"
        distance = np.abs(want.astype(float) - got.astype(float)) if numbers else wrong
    else:
        tolerance = max(tolerance, _ROUNDING_STEPS * float(np.finfo(want.dtype).eps))
        wanted, given = want.astype(np.float64), got.astype(np.float64)
        scale = float(np.abs(wanted[np.abs(wanted) < _MASK_MAGNITUDE]).max(initial=0)) or 1.0
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(given, wanted, tolerance, tolerance * scale + floor, equal_nan=True)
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


def _summary(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"a {'list' if isinstance(value, list) else 'tuple'} of {len(value)}"
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)}"
    return repr(value)
