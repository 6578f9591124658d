"""Loads a link's weights from a saved model, a trainer's snapshot or a training step's states.

Chainer's own loaders unpickle, broadcast a misshapen array, and need to be told the prefix.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable

from ch2o.archives import BadFile, check_names, find_prefix, open_archive, some
from ch2o.pyvalue import PyValue

import numpy as np

_STEP_COUNT = "optimizer.t"  # a state of every training step


def load_weights(link: PyValue, path: str, prefix: str | None = None) -> str:
    """Fill in every parameter and persistent value. Gives the prefix that they stood under."""
    wanted: dict[str, PyValue] = {}
    link.serialize(_Visitor(wanted.setdefault))
    if not wanted:
        raise BadFile(f"the model has no weights to load from {path}")
    with open_archive(path) as archive:
        if is_of_step := _STEP_COUNT in archive:
            archive = {name[1:]: read for name, read in archive.items() if name.startswith("/")}

        def fits(prefix: str) -> bool:
            return all(
                prefix + name in archive
                and (own is None or getattr(archive[prefix + name](), "shape", 0) == np.shape(own))
                for name, own in wanted.items()
                if prefix + name in archive or not is_of_step
            )

        if prefix is None:
            prefix = find_prefix(wanted, archive, "/", fits, path)
        prefix = f"{prefix.strip('/')}/".lstrip("/")
        missing = [name for name in wanted if prefix + name not in archive]
        if is_of_step and len(missing) < len(wanted):  # it holds only what a step changes
            if frozen := [name for name in missing if not np.isscalar(wanted[name])]:
                warnings.warn(
                    f"{path} lacks {some(frozen)}, which the step did not train: they stay as the "
                    "model was made",
                    stacklevel=2,
                )
            wanted, missing = {k: own for k, own in wanted.items() if k not in missing}, []
        check_names(missing, wanted, archive, prefix, path)
        stored = {
            name: _checked(archive[prefix + name](), own, f"{prefix}{name} in {path}")
            for name, own in wanted.items()
        }
    link.serialize(
        _Visitor(lambda name, own: _filled(own, stored[name]) if name in stored else own)
    )
    return prefix


class _Visitor:
    """Chainer's serializer protocol, as one function of each value and its full name."""

    def __init__(self, visit: Callable[[str, PyValue], PyValue], path: str = "") -> None:
        self._visit, self._path = visit, path

    def __getitem__(self, key: str) -> _Visitor:
        return _Visitor(self._visit, f"{self._path}{key.strip('/')}/")

    def __call__(self, key: str, value: PyValue) -> PyValue:
        return self._visit(self._path + key.lstrip("/"), value)


def _checked(stored: np.ndarray | None, current: PyValue, what: str) -> np.ndarray | None:
    if current is None:  # a lazy parameter or statistic, which takes any shape
        if stored is None:
            warnings.warn(f"{what} holds no array, and stays unset", stacklevel=2)
        return stored
    if stored is None:
        raise BadFile(f"{what} holds no array: it was saved uninitialised, or it is a pickle")
    own = np.asarray(current)
    if stored.shape != own.shape:
        raise BadFile(f"{what} has shape {stored.shape}, but the model needs {own.shape}")
    if not np.can_cast(stored.dtype, own.dtype, "same_kind"):
        raise BadFile(f"{what} has dtype {stored.dtype}, but the model needs {own.dtype}")
    return stored


def _filled(current: PyValue, stored: np.ndarray | None) -> PyValue:
    """What a link should hold in place of `current`. An array is filled in place."""
    if current is None or stored is None:
        return stored
    if not isinstance(current, np.ndarray):
        return type(current)(stored.tolist())
    current[...] = stored
    return current
