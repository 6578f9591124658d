"""Run-time values and the primitives on them."""

from ch2o.tensor.aliases import ArrayLike, Axes, Axis, DType, Flag, Index, Int, Operand, Shape
from ch2o.tensor.core import PYTHON, SCALAR, Tensor
from ch2o.tensor.sequences import TensorList
from ch2o.tensor.static import NeedsStatic, static

__all__ = [
    "PYTHON",
    "SCALAR",
    "ArrayLike",
    "Axes",
    "Axis",
    "DType",
    "Flag",
    "Index",
    "Int",
    "NeedsStatic",
    "Operand",
    "Shape",
    "Tensor",
    "TensorList",
    "static",
]
