"""NumPy's handling of floating-point errors. A graph never warns of them."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from ch2o.errors import Unsupported
from ch2o.interpreter.registry import rule
from ch2o.interpreter.syntax.try_with import NativeContext

import numpy as np


def _expect_silence(**actions: object) -> None:
    if not set(actions.values()) <= {None, "ignore", "warn", "print"}:
        raise Unsupported(
            "a graph cannot trap floating-point errors", "Test the result with `np.isfinite`."
        )


@rule(np.errstate)
def errstate(**actions: object) -> NativeContext:
    _expect_silence(**actions)
    return NativeContext(contextlib.nullcontext)


@rule(np.seterr)
def seterr(all: str | None = None, **actions: object) -> Mapping[str, object]:
    _expect_silence(all=all, **actions)
    return np.geterr()
