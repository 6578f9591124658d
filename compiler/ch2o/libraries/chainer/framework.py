"""Chainer, as the compiler and its tools see it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ch2o.framework import FRAMEWORKS
from ch2o.pyvalue import PyValue

import chainer
import numpy as np
from chainer.utils.type_check import InvalidType


class Chainer:
    package = "chainer"
    tensor_class: type = chainer.Variable

    def to_array(self, tensor: PyValue) -> np.ndarray | None:
        array: np.ndarray | None = tensor.array
        return array

    def from_array(self, array: np.ndarray) -> PyValue:
        return chainer.Variable(array)

    def is_parameter(self, tensor: PyValue) -> bool:
        return isinstance(tensor, chainer.Parameter)

    def named_parts(self, model: PyValue) -> Iterator[tuple[str, PyValue]]:
        if isinstance(model, chainer.Link):
            for path, link in model.namedlinks():
                yield path, link
                for name in sorted(link._persistent):
                    if isinstance(held := getattr(link, name), np.ndarray):
                        yield f"{path.rstrip('/')}/{name}", held
            yield from model.namedparams()

    def entry_point(self, model: PyValue, method: PyValue) -> PyValue | None:
        return getattr(model, "forward", None) if method is chainer.Link.__call__ else None

    @contextlib.contextmanager
    def mode(self, model: PyValue, train: bool, gradients: bool) -> Iterator[None]:
        with (
            chainer.using_config("train", train),
            chainer.using_config("enable_backprop", gradients),
            # `@static_graph` only caches a schedule.
            chainer.using_config("use_static_graph", False),
        ):
            yield

    def records_gradients(self) -> bool:
        return bool(chainer.config.enable_backprop)

    def is_type_check(self, error: BaseException) -> bool:
        return isinstance(error, InvalidType)


FRAMEWORKS.append(Chainer())
