"""What the compiler and its tools need to know about a deep-learning framework.

A framework is one folder in `libraries/`, named after its package. Its `framework.py` registers one
`Framework`, and its other modules register rules. The folder is loaded only once the user's code
has imported the package, so no framework is a dependency of ch2o.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from ch2o.pyvalue import PyValue

import numpy as np


class Framework(Protocol):
    package: str
    tensor_class: type

    def to_array(self, tensor: PyValue) -> np.ndarray | None:
        """The tensor's own memory, or None if it is a lazy parameter that has none yet."""

    def from_array(self, array: np.ndarray) -> PyValue:
        """A tensor with these contents."""

    def is_parameter(self, tensor: PyValue) -> bool:
        """Whether it is trained, and so is stored as it is rather than folded."""

    def named_parts(self, model: PyValue) -> Iterator[tuple[str, PyValue]]:
        """The layers, parameters and buffers of a model, by path; nothing for any other object."""

    def entry_point(self, model: PyValue, method: PyValue) -> PyValue | None:
        """The method that takes a model's arguments, if `method` only passes them on."""

    def mode(self, model: PyValue, train: bool, gradients: bool) -> AbstractContextManager[object]:
        """The context in which a model is compiled, and run natively."""

    def records_gradients(self) -> bool:
        """Whether results that are made now pass gradients on."""

    def is_type_check(self, error: BaseException) -> bool:
        """Whether an error comes from checks of arguments that a graph need not repeat."""


FRAMEWORKS: list[Framework] = []  # those that `libraries.load` has found in use


def framework_of(cls: type) -> Framework | None:
    """The framework of which `cls` is a tensor class."""
    for framework in FRAMEWORKS:
        if issubclass(cls, framework.tensor_class):
            return framework
    return None
