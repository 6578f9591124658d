"""What scikit-learn's predictors need besides their own source."""

from __future__ import annotations

import os

from ch2o.interpreter.registry import WAYS_OUT, pure
from ch2o.libraries import import_modules

import sklearn

WAYS_OUT[os.path.dirname(sklearn.__file__) + os.sep] = (
    "An estimator compiles only if it predicts by dense NumPy code, and gives numbers. Trees, "
    "SVMs and neighbours have a compiled core: convert those with skl2onnx."
)
import_modules(__name__)


@pure
def is_loss(function: object) -> bool:
    """Generalised linear models make their compiled loss to read their tags, and never call it."""
    return isinstance(function, type) and function.__module__ == "sklearn._loss._loss"
