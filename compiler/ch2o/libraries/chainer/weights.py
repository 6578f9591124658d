"""Loads a link's weights from a saved model or a trainer's snapshot.

Chainer's own loaders unpickle, broadcast a misshapen array, and need to be told the prefix.
"""

from __future__ import annotations

import collections
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from ch2o.archives import Archive, open_archive
from ch2o.cli.console import Failure

import numpy as np

_SHOWN_NAMES = 6


def load_weights(link: Any, path: str, prefix: str | None = None) -> str:
    """Fill in every parameter and persistent value. Gives the prefix that they stood under."""
    wanted: dict[str, Any] = {}
    link.serialize(_Visitor(wanted.setdefault))
    if not wanted:
        raise Failure(f"the model has no weights to load from {path}")
    with open_archive(path) as archive:
        if prefix is None:
            prefix = _find_prefix(wanted, archive, path)
        prefix = f"{prefix.strip('/')}/".lstrip("/")
        stored = {name.removeprefix(prefix) for name in archive if name.startswith(prefix)}
        if missing := wanted.keys() - stored:
            raise Failure(
                f"{path} lacks {_some(prefix + name for name in missing)}\n"
                f"  it has {_some({prefix + name for name in stored} or archive)}"
            )
        if unused := stored - wanted.keys():
            warnings.warn(f"the model has no place for {_some(unused)} in {path}", stacklevel=2)

        def fetch(name: str, current: Any) -> Any:
            return _fitted(archive[prefix + name](), current, f"{prefix}{name} in {path}")

        link.serialize(_Visitor(fetch))
    return prefix


class _Visitor:
    """Chainer's serializer protocol, as one function of each value and its full name."""

    def __init__(self, visit: Callable[[str, Any], Any], path: str = "") -> None:
        self._visit, self._path = visit, path

    def __getitem__(self, key: str) -> _Visitor:
        return _Visitor(self._visit, f"{self._path}{key.strip('/')}/")

    def __call__(self, key: str, value: Any) -> Any:
        return self._visit(self._path + key.lstrip("/"), value)


def _find_prefix(wanted: dict[str, Any], archive: Archive, path: str) -> str:
    """The one prefix under which the most names are found; shapes settle a tie."""
    found: collections.Counter[str] = collections.Counter()
    for name in archive:
        for start in [0, *(i + 1 for i, letter in enumerate(name) if letter == "/")]:
            found[name[:start]] += name[start:] in wanted
    most = max(found.values(), default=0)
    if not most:
        return ""
    best = sorted(prefix for prefix, number in found.items() if number == most)
    if len(best) == 1 or most < len(wanted):
        return best[0]
    fitting = [
        prefix
        for prefix in best
        if all(
            value is None or getattr(archive[prefix + name](), "shape", None) == np.shape(value)
            for name, value in wanted.items()
        )
    ]
    if len(fitting) > 1:
        choices = _some(prefix or "/" for prefix in fitting)
        raise Failure(f"{path} has this model's weights under {choices}: choose with --prefix")
    return (fitting or best)[0]


def _fitted(stored: np.ndarray | None, current: Any, what: str) -> Any:
    """What a link should hold in place of `current`. An array is filled in place."""
    if current is None:  # a lazy parameter or statistic, which takes any shape
        if stored is None:
            warnings.warn(f"{what} holds no array, and stays unset", stacklevel=2)
        return stored
    if stored is None:
        raise Failure(f"{what} holds no array: it was saved uninitialised, or it is a pickle")
    own = np.asarray(current)
    if stored.shape != own.shape:
        raise Failure(f"{what} has shape {stored.shape}, but the model needs {own.shape}")
    if not np.can_cast(stored.dtype, own.dtype, "same_kind"):
        raise Failure(f"{what} has dtype {stored.dtype}, but the model needs {own.dtype}")
    if not isinstance(current, np.ndarray):
        return type(current)(stored.tolist())
    current[...] = stored
    return current


def _some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = len(ordered) - _SHOWN_NAMES
    return ", ".join(ordered[:_SHOWN_NAMES]) + (f" and {more} more" if more > 0 else "")
