"""The run-time value."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterator, Mapping, Sequence, Set, Sized

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.graph.ir import BOOL, COMPLEX128, FLOAT64, INT64, Type, Value
from ch2o.graph.sizes import Dim, Size
from ch2o.pyvalue import PyValue
from ch2o.tensor.aliases import DType, Index
from ch2o.tensor.aliases import Int as Int
from ch2o.tensor.aliases import Operand as Operand
from ch2o.tensor.overflow import PythonInt

import numpy as np

PYTHON: type = numbers.Number  # the kind of a Python bool, int or float
SCALAR: type = np.generic  # the kind of a NumPy scalar
PYTHON_TYPES: dict[np.dtype, type] = {BOOL: bool, INT64: int, FLOAT64: float, COMPLEX128: complex}


class Tensor:
    """An immutable graph value, and the kind of Python object that it stands for.

    The kind is PYTHON, SCALAR, `np.ndarray` or a framework's tensor class. The operators are for
    writing rules: they are those of `ops`, not the user's library's. Asking for `bool`, `int` or
    `len` of a tensor pins the inputs that it depends on.
    """

    __slots__ = ("kind", "value")
    __array_ufunc__ = None

    def __init__(self, value: Value, kind: type = np.ndarray) -> None:
        self.value, self.kind = value, kind

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    @property
    def ndim(self) -> int:
        return len(self.value.shape)

    @property
    def const(self) -> np.ndarray | None:
        return self.value.const

    @property
    def dims(self) -> tuple[Dim, ...]:
        """What is proven about the sizes. Reading it emits nothing."""
        return self.value.shape

    @property
    def shape(self) -> tuple[Int, ...]:
        """The sizes, to compute with: ints where they are known, otherwise scalar tensors."""
        return tuple(ops.length(self, axis) for axis in range(self.ndim))

    @property
    def size(self) -> Int:
        return math.prod(self.shape)

    @property
    def python_type(self) -> type:
        if self.kind is PYTHON:
            return PYTHON_TYPES[self.dtype]
        return self.dtype.type if self.kind is SCALAR else self.kind

    def of_kind(self, kind: type) -> Tensor:
        return Tensor(self.value, kind)

    def __repr__(self) -> str:
        return f"{self.python_type.__name__} {self.value.type}"

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        return bool(static(self))

    def __index__(self) -> int:
        return operator.index(static(self))

    def __float__(self) -> float:
        return float(static(self))

    def __len__(self) -> int:
        return operator.index(ops.length(self, 0))

    def __iter__(self) -> Iterator[Tensor]:
        return (ops.take(self, i, 0) for i in range(len(self)))

    def __getitem__(self, index: Index) -> Tensor:
        from ch2o.tensor.indexing import get_item

        return get_item(self, index)

    def __neg__(self) -> Tensor:
        return ops.negative(self)

    def __abs__(self) -> Tensor:
        return ops.unary("Abs", self)

    def __invert__(self) -> Tensor:
        return ops.invert(self)

    def __add__(self, other: Operand) -> Tensor:
        return ops.add(self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return ops.add(other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return ops.subtract(self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return ops.subtract(other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return ops.multiply(self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return ops.multiply(other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return ops.divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return ops.divide(other, self)

    def __floordiv__(self, other: Operand) -> Tensor:
        return ops.floor_divide(self, other)

    def __rfloordiv__(self, other: Operand) -> Tensor:
        return ops.floor_divide(other, self)

    def __mod__(self, other: Operand) -> Tensor:
        return ops.remainder(self, other)

    def __rmod__(self, other: Operand) -> Tensor:
        return ops.remainder(other, self)

    def __pow__(self, other: Operand) -> Tensor:
        return ops.power(self, other)

    def __rpow__(self, other: Operand) -> Tensor:
        return ops.power(other, self)

    def __matmul__(self, other: Tensor) -> Tensor:
        return ops.matmul(self, other)

    def __and__(self, other: Operand) -> Tensor:
        return ops.bitwise("And", self, other)

    def __or__(self, other: Operand) -> Tensor:
        return ops.bitwise("Or", self, other)

    def __xor__(self, other: Operand) -> Tensor:
        return ops.bitwise("Xor", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return ops.compare("Equal", self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return ~ops.compare("Equal", self, other)

    def __lt__(self, other: Operand) -> Tensor:
        return ops.compare("Less", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return ops.compare("LessOrEqual", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return ops.compare("Greater", self, other)

    def __ge__(self, other: Operand) -> Tensor:
        return ops.compare("GreaterOrEqual", self, other)


def as_tensor(operand: Operand, dtype: DType | None = None) -> Tensor:
    """Make a constant of a static operand, and cast to `dtype` if one is given."""
    if isinstance(operand, Tensor):
        return operand if dtype is None else ops.cast(operand, dtype)
    kind = np.ndarray if isinstance(operand, np.ndarray | list | tuple) else SCALAR
    array = np.asarray(operand)
    if array.dtype.kind not in "biufc" or array.dtype == np.clongdouble != COMPLEX128:
        what = "an int beyond 64 bits" if isinstance(operand, int) else f"{array.dtype} data"
        if not (isinstance(operand, int) and dtype is not None and np.dtype(dtype).kind in "fc"):
            raise Unsupported(f"{what} cannot be in a graph", "Use bools, integers or floats.")
    if dtype is not None:
        expect_no_loss(array.dtype, np.dtype(dtype))
        with np.errstate(all="ignore"):
            array = array.astype(dtype, copy=False)
    if is_weak(operand) and array.dtype in PYTHON_TYPES:
        kind = PYTHON
    return Tensor(current().constant(array), kind)


def expect_no_loss(source: np.dtype, target: np.dtype) -> None:
    """A rule that casts a complex number to a real one has not expected it."""
    if source.kind == "c" and target.kind not in "bc":
        raise Unsupported(
            f"this would drop the imaginary part of {source} data", "Take `.real` or `abs` first."
        )


def nodes(
    op: str, inputs: Sequence[Operand | Value | None], results: list[Type], **attributes: object
) -> list[Tensor]:
    """Emit an ONNX operator, in its opset 18 form, with several results."""
    values = [x if x is None or isinstance(x, Value) else as_tensor(x).value for x in inputs]
    return [Tensor(value) for value in current().emit(op, values, results, **attributes)]


def node(
    op: str, inputs: Sequence[Operand | Value | None], result: Type, **attributes: object
) -> Tensor:
    """Emit an ONNX operator. Its result is a Python scalar if all of its operands are."""
    (output,) = nodes(op, inputs, [result], **attributes)
    if not result.shape and result.dtype in PYTHON_TYPES and inputs and all(map(is_weak, inputs)):
        output.kind = PYTHON
    return output


def is_weak(operand: object) -> bool:
    """Whether it is a Python scalar, which adapts to the dtype of an array beside it."""
    if isinstance(operand, Tensor):
        return operand.kind is PYTHON
    return type(operand) in (bool, int, float, complex)


def is_sequence(value: object) -> bool:
    """Whether an argument has items: a list, a tuple, a range, or an array with an axis."""
    has_length = isinstance(value, Sized) and not isinstance(value, str | Set | Mapping)
    return has_length and getattr(value, "ndim", 1) > 0


def listed(value: PyValue) -> list[PyValue]:
    """The items of an argument that is one thing or several."""
    return list(value) if is_sequence(value) else [value]


def symbolic(operand: Int) -> Dim:
    """What an integer scalar is proven to equal."""
    if not isinstance(operand, Tensor):
        return int(operand)
    value = operand.value
    if operand.kind is PYTHON and value.const is None and value.symbolic is None:
        value.symbolic = Size.of(PythonInt(value, None, (-math.inf, math.inf)))
    return value.as_size()


from ch2o.tensor import ops  # noqa: E402 - the primitives and Tensor's operators need each other
from ch2o.tensor.static import static  # noqa: E402
