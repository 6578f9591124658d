"""Short ways to write a test case's inputs and weights. They draw from NumPy's global generator."""

from __future__ import annotations

from ch2o import libraries
from ch2o.framework import named_parameters, named_parts
from ch2o.pyvalue import PyValue
from ch2o.testing.comparison import array_of

import numpy as np


def floats(*shape: int) -> np.ndarray:
    """A float32 array from the standard normal distribution."""
    return np.asarray(np.random.standard_normal(shape), np.float32)


def ragged(width: int, *lengths: int) -> list[np.ndarray]:
    """A batch of sequences of the given lengths."""
    return [floats(length, width) for length in lengths]


def randomize(model: PyValue, scale: float = 0.5) -> PyValue:
    """Leave no bias, gain or running statistic at the neutral value that would hide a mistake."""
    libraries.load()
    parameters = dict(named_parameters(model))
    # The parameters draw first, so that a statistic more or less leaves their values as they are.
    parts = sorted(named_parts(model), key=lambda pair: (pair[0] not in parameters, pair[0]))
    for path, part in parts:
        if (array := array_of(part)) is None or array.dtype.kind != "f":
            continue
        if path in parameters:
            array[...] = np.random.normal(0, scale, array.shape)
        elif path.endswith("_mean"):
            array[...] = np.random.normal(0, 1, array.shape)
        elif path.endswith("_var"):
            array[...] = np.random.uniform(0.01, 0.5, array.shape)
    return model
