"""NumPy's handling of floating-point errors. A graph never warns of them."""

from __future__ import annotations

from typing import Any

from ch2o.errors import Unsupported
from ch2o.interpreter.registry import replacement, rule

import numpy as np


def _expect_silence(**actions: Any) -> None:
    if not set(actions.values()) <= {None, "ignore", "warn", "print"}:
        raise Unsupported(
            "a graph cannot trap floating-point errors", "Test the result with `np.isfinite`."
        )


rule(_expect_silence)(_expect_silence)


class _Unchanged:
    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: Any) -> None:
        return None


@replacement(np.errstate)
def errstate(**actions: Any) -> _Unchanged:
    _expect_silence(**actions)
    return _Unchanged()


@rule(np.seterr)
def seterr(all: Any = None, **actions: Any) -> Any:
    _expect_silence(all=all, **actions)
    return np.geterr()
