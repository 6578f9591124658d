"""Restores what Chainer and its model libraries need and today's NumPy and Python removed."""

from __future__ import annotations

import collections
import collections.abc
import sys
import types

import numpy as np
from numpy.typing import ArrayLike


def asscalar(a: np.ndarray) -> object:
    return a.item()


def in1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, invert: bool = False
) -> np.ndarray:
    return np.isin(np.ravel(ar1), ar2, assume_unique=assume_unique, invert=invert)


_NUMPY_NAMES: dict[str, object] = {
    "bool": bool,
    "complex": complex,
    "float": float,
    "int": int,
    "long": int,
    "object": object,
    "str": str,
    "float_": np.float64,
    "Inf": np.inf,
    "Infinity": np.inf,
    "infty": np.inf,
    "NINF": -np.inf,
    "PINF": np.inf,
    "NaN": np.nan,
    "alltrue": np.all,
    "asscalar": asscalar,
    "cumproduct": np.cumprod,
    "in1d": in1d,
    "product": np.prod,
    "round_": np.round,
    "row_stack": np.vstack,
    "sometrue": np.any,
    "sctypes": {
        "int": [np.int8, np.int16, np.int32, np.int64],
        "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
        "float": [np.float16, np.float32, np.float64, np.longdouble],
        "complex": [np.complex64, np.complex128, np.clongdouble],
        "others": [bool, object, bytes, str, np.void],
    },
}


class _ChainerIsMissing:
    """The last of the import system's finders, which is asked only when no other succeeds."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        # `importlib.util.find_spec` must go on giving None, so only an import gets the advice.
        if name == "chainer" and sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            advice = "No module named 'chainer'. Install it with `ch2o install-chainer`."
            raise ModuleNotFoundError(advice, name=name)


def prepare_for_chainer() -> None:
    """Add removed names, and change none that exists. Chainer itself is not imported."""
    for name, value in _NUMPY_NAMES.items():
        vars(np).setdefault(name, value)
    for name in collections.abc.__all__:
        if name in vars(collections.abc):
            vars(collections).setdefault(name, vars(collections.abc)[name])

    # This module only prints advice, and needs numpy.distutils and pkg_resources, both gone.
    advice = types.ModuleType("chainer._environment_check")
    vars(advice)["check"] = lambda: None
    sys.modules.setdefault(advice.__name__, advice)
    sys.meta_path.append(_ChainerIsMissing)
