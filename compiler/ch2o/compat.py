"""Restores what Chainer and its model libraries need and today's packages and Python removed."""

from __future__ import annotations

import ast
import collections
import collections.abc
import importlib.machinery
import sys
import types
from collections.abc import Sequence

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


class _CaffeMessages(importlib.machinery.SourceFileLoader):
    """Finds and loads Chainer's `caffe_pb2`, whose generated code protobuf 4 refuses to run.

    The file also holds its schema as one string, from which protobuf can make the same classes.
    """

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "chainer.links.caffe.protobuf3.caffe_pb2":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None and spec.origin is not None:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: types.ModuleType) -> None:
        pools = importlib.import_module("google.protobuf.descriptor_pool")
        builder = importlib.import_module("google.protobuf.internal.builder")
        lines = self.get_data(self.path).decode().splitlines()
        (line,) = (each for each in lines if each.lstrip().startswith("serialized_pb="))
        schema = ast.literal_eval(line.partition("=_b")[2]).encode("latin1")
        # A pool of its own, since Caffe itself registers the same names.
        vars(module)["DESCRIPTOR"] = file = pools.DescriptorPool().AddSerializedFile(schema)
        builder.BuildMessageAndEnumDescriptors(file, vars(module))
        builder.BuildTopDescriptorsAndMessages(file, module.__name__, vars(module))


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
    sys.meta_path.insert(0, _CaffeMessages)
