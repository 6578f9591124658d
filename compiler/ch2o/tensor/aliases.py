"""Names for what a rule's arguments may be.

An argument that is known only at run time arrives as a `Tensor`, so each alias includes it. Where
the graph needs the value at compile time, `bool`, `operator.index` or `static` pins it.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, SupportsIndex, TypeAlias, Union

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    from ch2o.tensor.core import Tensor
    from ch2o.tensor.sequences import TensorList

Int: TypeAlias = Union[int, "Tensor"]  # a size, a count or a place
Flag: TypeAlias = Union[bool, "Tensor"]
Operand: TypeAlias = Union["Tensor", bool, int, float, np.generic, np.ndarray]
ArrayLike: TypeAlias = Union[Operand, "TensorList", Sequence["ArrayLike"]]  # for `np.asarray`
Shape: TypeAlias = Union[Int, Sequence[Int], "TensorList"]  # one integer, or several
Axis: TypeAlias = SupportsIndex
Axes: TypeAlias = Axis | Sequence[Axis] | None  # None is all of them
DType: TypeAlias = npt.DTypeLike
IndexPart: TypeAlias = ArrayLike | SupportsIndex | slice | EllipsisType | None
Index: TypeAlias = IndexPart | tuple[IndexPart, ...]  # what stands between square brackets
