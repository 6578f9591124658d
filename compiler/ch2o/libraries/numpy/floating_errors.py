"""NumPy's handling of floating-point errors. A graph never warns of them."""

from __future__ import annotations

import contextlib
from typing import Any

from ch2o.errors import Unsupported
from ch2o.interpreter.registry import rule
from ch2o.interpreter.syntax.try_with import NativeContext

import numpy as np


def _expect_silence(**actions: Any) -> None:
    if not set(actions.values()) <= {None, "ignore", "warn", "print"}:
        raise Unsupported(
            "a graph cannot trap floating-point errors", "Test the result with `np.isfinite`."
        )


@rule(np.errstate)
def errstate(**actions: Any) -> NativeContext:
    _expect_silence(**actions)
    return NativeContext(contextlib.nullcontext)


@rule(np.seterr)
def seterr(all: Any = None, **actions: Any) -> Any:
    _expect_silence(all=all, **actions)
    return np.geterr()
