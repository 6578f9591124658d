"""Run-time values and the primitives on them."""

from ch2o.tensor.core import PYTHON, SCALAR, Int, Operand, Tensor
from ch2o.tensor.sequences import TensorList
from ch2o.tensor.static import NeedsStatic, static

__all__ = ["PYTHON", "SCALAR", "Int", "NeedsStatic", "Operand", "Tensor", "TensorList", "static"]
