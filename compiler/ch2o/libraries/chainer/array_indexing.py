"""Functions that pick or add elements by index or by mask."""

from __future__ import annotations

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, INT64, Value
from ch2o.interpreter.registry import Memory, member
from ch2o.libraries.chainer.arguments import (
    Sizes,
    expect_arrays,
    expect_integers,
    expect_one_shape,
    expect_rank,
    labels_for,
)
from ch2o.libraries.chainer.rules import rule
from ch2o.tensor import (
    PYTHON,
    Index,
    Int,
    Operand,
    Tensor,
    TensorList,
    arrangement,
    indexing,
    ops,
)
from ch2o.tensor.core import as_tensor

import chainer.functions as F
from chainer import Variable
from chainer.utils.type_check import InvalidType

# Operators for which NumPy gives a dense array in C order, from operands that are so.
_KEEP_LAYOUT = frozenset(
    "Abs Add Cast Div Exp Log Mul Neg Relu Reshape Sigmoid Sqrt Squeeze StopGradient Sub Tanh "
    "Unsqueeze".split()
)


def _as_index(slices: Index) -> Index:
    """Chainer reads a list as a tuple of indices, unless it holds only Python ints."""

    def is_int(item: object) -> bool:
        if isinstance(item, Tensor):
            return item.kind is PYTHON and item.dtype.kind != "f"
        return isinstance(item, int)

    if isinstance(slices, list) and not all(map(is_int, slices)):
        slices = tuple(slices)
    elif isinstance(slices, TensorList) and slices.container is list and slices.kind is not PYTHON:
        slices = tuple(slices)
    for part in slices if isinstance(slices, tuple) else [slices]:
        if isinstance(part, Tensor) and issubclass(part.kind, Variable):
            raise IndexError("a Variable cannot be an index: use its `array` attribute")
    return slices


def _item_memory(x: Tensor, slices: Index) -> Memory:
    return Memory.VIEW if indexing.is_basic(slices) else Memory.FRESH


@rule(F.get_item, member(Variable, "__getitem__"), memory=_item_memory, indexes=True)
def get_item(x: Tensor, slices: Index) -> Tensor:
    return indexing.get_item(x, _as_index(slices))


@rule(F.scatter_add, indexes=True)
def scatter_add(a: Tensor, slices: Index, b: Tensor) -> Tensor:
    expect_arrays(b)
    target = get_item(a, slices)
    expect_one_shape(target, b)
    fits = as_tensor(True)
    for size, given in zip(target.shape, b.shape):
        fits &= as_tensor(size) == given
    update = ops.checked(b, fits, ValueError("F.scatter_add does not broadcast its values"))
    return indexing.set_item(a, _as_index(slices), update, "add")


def pick(x: Tensor, t: Tensor) -> Tensor:
    """For each place of `t`, the element of `x` at the class that it names on axis 1."""
    return ops.squeeze(ops.gather_elements(x, ops.unsqueeze(t, 1), 1), 1)


@rule(F.select_item)
def select_item(x: Tensor, t: Tensor) -> Tensor:
    expect_rank(x, 2)
    return pick(x, labels_for(t, x))


@rule(F.permutate)
def permutate(x: Tensor, indices: Tensor, axis: int = 0, inv: bool = False) -> Tensor:
    expect_integers(indices)
    expect_rank(indices, 1)
    ops.normalize_axis(axis, x.ndim)
    if inv:
        places = ops.arange(0, ops.length(indices, 0))
        indices = ops.scatter_elements(places, indices, places, 0)
    return ops.take(x, indices, max(int(axis), 0))  # Chainer takes any negative axis for 0


@rule(F.where, keeps=lambda condition, x, y: [condition])
def where(condition: Operand, x: Tensor, y: Tensor) -> Tensor:
    expect_arrays(x, y)
    if (dtype := as_tensor(condition).dtype) != BOOL:
        raise InvalidType("a condition of bools", str(dtype))
    return ops.where(condition, x, y)


def _is_dense(value: Value) -> bool:
    """Whether NumPy would hold it in C order, with nothing else in its buffer."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        if (array := value.stored) is not None:
            if not array.flags.c_contiguous or getattr(array.base, "size", 0) > array.size:
                return False
        elif value.node is not None and value.node.op != "Gemm":
            if value.node.op not in _KEEP_LAYOUT:
                return False
            operands = value.node.inputs[: 1 if value.node.op == "Reshape" else None]
            pending.extend(each for each in operands if each.shape and each not in seen)
            seen.update(operands)
    return True


@rule(F.as_strided, memory=Memory.MAYBE_SHARED)
def as_strided(
    x: Tensor, shape: Sizes, strides: Sizes, storage_offset: Int | None = None
) -> Tensor:
    if not _is_dense(x.value):
        raise Unsupported(
            "F.as_strided reads memory, and this array may be a view or not in C order",
            "Apply it to an input or a parameter, or gather the elements by indexing.",
        )
    places = as_tensor(0 if storage_offset is None else storage_offset, INT64)
    for size, stride in zip(shape, strides, strict=True):
        places = ops.unsqueeze(places, -1) + ops.arange(0, size) * stride
    # A negative place is an error, not a count from the end.
    return ops.take(arrangement.flatten(x), ops.where(places < 0, x.size, places), 0)
