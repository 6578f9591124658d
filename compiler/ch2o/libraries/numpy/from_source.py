"""NumPy's functions whose own Python needs only what has a rule, and so is compiled as it is."""

from __future__ import annotations

import inspect

from ch2o.interpreter.registry import replacement
from ch2o.libraries.numpy.rules import available
from ch2o.pyvalue import PyValue

import numpy as np

_FUNCTIONS: list[PyValue] = [
    *available(*"isreal iscomplex isrealobj common_type unwrap".split()),
    *available(*"matmul outer trace matrix_norm".split(), module=np.linalg),
    np.ma.isMaskedArray,
    np.exceptions.AxisError.__init__,
]
for _function in _FUNCTIONS:
    replacement(_function)(inspect.unwrap(_function))
