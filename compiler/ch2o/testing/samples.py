"""Short ways to write a test case's inputs and weights. They draw from NumPy's global generator."""

from __future__ import annotations

from typing import Any

import numpy as np


def floats(*shape: int) -> np.ndarray:
    """A float32 array from the standard normal distribution."""
    return np.asarray(np.random.standard_normal(shape), np.float32)


def ragged(width: int, *lengths: int) -> list[np.ndarray]:
    """A batch of sequences of the given lengths."""
    return [floats(length, width) for length in lengths]


def randomize(link: Any, scale: float = 0.5) -> Any:
    """Leave no bias, gain or running statistic at the neutral value that would hide a mistake."""
    for _, param in sorted(link.namedparams(include_uninit=False), key=lambda pair: pair[0]):
        param.array[...] = np.random.normal(0, scale, param.shape)
    for _, each in sorted(link.namedlinks(), key=lambda pair: pair[0]):
        if getattr(each, "avg_var", None) is not None:
            each.avg_mean[...] = np.random.normal(0, 1, each.avg_mean.shape)
            each.avg_var[...] = np.random.uniform(0.01, 0.5, each.avg_var.shape)
    return link
