"""PyTorch's dtypes, tensors and numbers, as a rule sees them."""

from __future__ import annotations

from typing import TypeAlias, TypeGuard

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, FLOAT64, INT64
from ch2o.interpreter.objects import native_calls
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, SCALAR, Int, Operand, Tensor, TensorList, ops, static
from ch2o.tensor.arrangement import at_least
from ch2o.tensor.assembly import python_ints
from ch2o.tensor.core import as_tensor

import numpy as np
import torch

Number: TypeAlias = Tensor | bool | int | float  # a Python number, static or not
Dims: TypeAlias = int | list[int] | None

_NAMES = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64
complex64 complex128""".split()
_TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _NAMES}
_TO_TORCH = {ours: theirs for theirs, ours in _TO_NUMPY.items()}
PYTHON_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}
CPU = torch.device("cpu")


def numpy_dtype(dtype: torch.dtype) -> np.dtype:
    if dtype in _TO_NUMPY:
        return _TO_NUMPY[dtype]
    if dtype.is_complex:
        way_out = "Convert it with `.cfloat()`."
    elif dtype.is_floating_point:
        way_out = "Convert the model with `model.float()`, and its inputs with `.float()`."
    else:
        way_out = "Quantised tensors are not supported: compile the float model."
    raise Unsupported(f"a tensor of {dtype} cannot be in a graph", way_out)


def torch_dtype(dtype: np.dtype) -> torch.dtype:
    found: torch.dtype = _TO_TORCH[dtype]
    return found


def default_float() -> np.dtype:
    return numpy_dtype(torch.get_default_dtype())


def is_tensor(value: object) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and issubclass(value.kind, torch.Tensor)


def is_number(value: object) -> bool:
    if isinstance(value, Tensor):
        return value.kind in (PYTHON, SCALAR)
    return isinstance(value, int | float | complex | np.bool_ | np.integer | np.floating)


def as_python(x: Tensor) -> Tensor:
    """With the dtype and the kind of the Python numbers that `item` and `tolist` give."""
    x = python_ints(x) if x.dtype.kind in "iu" else x
    if x.dtype.kind == "c":
        return ops.cast(x, np.complex128).of_kind(PYTHON)
    return ops.cast(x, {"b": BOOL, "f": FLOAT64}.get(x.dtype.kind, INT64)).of_kind(PYTHON)


def item(x: Tensor) -> Number:
    """The only element, as a plain number if it is known."""
    if any(isinstance(dim, int) and dim != 1 for dim in x.dims):
        raise RuntimeError(f"a tensor of {x.value.type} cannot be converted to a number")
    scalar = as_python(ops.reshape(x, []))
    return scalar if scalar.const is None else static(scalar)


def number_dtype(*numbers: Operand) -> np.dtype:
    """The dtype that PyTorch gives a tensor of Python numbers."""
    kinds = {as_tensor(each).dtype.kind for each in numbers}
    if "c" in kinds:
        return np.promote_types(default_float(), np.complex64)
    return default_float() if "f" in kinds or not kinds else BOOL if kinds == {"b"} else INT64


def cast(x: Tensor, dtype: np.dtype) -> Tensor:
    """PyTorch makes an unsigned byte of a float through a signed integer, so that -1.0 is 255."""
    return ops.cast(ops.cast(x, INT64) if x.dtype.kind == "f" and dtype.kind == "u" else x, dtype)


def filling(value: Operand, dtype: np.dtype) -> Tensor:
    """A number as an element. PyTorch rejects one that overflows the dtype."""
    x = as_tensor(value)
    expect_rank(x, 0)
    if x.dtype != dtype and dtype.kind not in "bc" and x.dtype.kind != "b":
        wide = ops.cast(x, FLOAT64)
        if dtype.kind == "f":
            size = abs(wide)
            fits = ~(size > float(np.finfo(dtype).max)) | (size == np.inf)
        else:  # an unsigned dtype also takes negative numbers, which wrap
            most = float(np.iinfo(dtype).max)
            fits = (wide <= most) & (wide >= -most - (dtype.kind == "i"))
        if dtype.itemsize < 4 or x.const is not None:
            error = RuntimeError(f"value cannot be converted to type {dtype} without overflow")
            x = ops.checked(x, fits, error)
    return cast(x, dtype)


def is_known(value: Operand, number: float) -> bool:
    """Whether a scalar is surely this number."""
    known = as_tensor(value).const
    return known is not None and not known.ndim and bool(known == number)


def sample(value: PyValue) -> PyValue:
    """A real object on which PyTorch picks the same dtypes, and raises the same type errors."""
    if is_tensor(value):
        return torch.ones([1] * value.ndim, dtype=torch_dtype(value.dtype), device=CPU)
    if isinstance(value, TensorList):
        return [sample(value.at(0))]
    if isinstance(value, Tensor):
        return static(value) if value.const is not None else np.ones((), value.dtype).item()
    if isinstance(value, list | tuple):
        return [sample(each) for each in value]
    return value


def promoted(*operands: Operand) -> list[Tensor]:
    """In one dtype. Tensors with axes outrank those without, which outrank Python numbers."""
    tensors = [as_tensor(each) for each in operands]
    if len({x.dtype for x in tensors}) == 1 and any(x.kind is not PYTHON for x in tensors):
        return tensors
    samples = [sample(x if x.kind is PYTHON else x.of_kind(torch.Tensor)) for x in tensors]
    samples.sort(key=lambda each: -each.ndim if isinstance(each, torch.Tensor) else 1)
    first = samples[0]
    for other in samples[1:]:
        dtype = native_calls.run(torch.result_type, first, other)
        first = first.to(dtype) if isinstance(first, torch.Tensor) else torch.ones((), dtype=dtype)
    return [ops.cast(x, numpy_dtype(first.dtype)) for x in tensors]


def expect(condition: Operand, message: str) -> None:
    """Fail as PyTorch does unless a bool scalar is true."""
    ops.require(condition, RuntimeError(message))


def expect_same_dtype(*tensors: Tensor | None) -> None:
    dtypes = list(dict.fromkeys(str(x.dtype) for x in tensors if x is not None))
    expect(len(dtypes) < 2, f"expected tensors of one dtype, but got {' and '.join(dtypes)}")


def expect_floats(*tensors: Tensor | None) -> None:
    expect_same_dtype(*tensors)
    floats = all(x is None or x.dtype.kind == "f" for x in tensors)
    expect(floats, "expected a floating point tensor")


def expect_rank(x: Tensor, *ranks: int) -> None:
    wanted = " or ".join(f"{rank}D" for rank in ranks)
    expect(x.ndim in ranks, f"expected a {wanted} tensor, but got {x.value.type}")


def expect_shape(x: Tensor, shape: tuple[Int, ...] | list[Int]) -> None:
    expect_rank(x, len(shape))
    for axis, size in enumerate(shape):
        if x.dims[axis] != ops.dim_of(size):
            expect(ops.length(x, axis) == size, f"a tensor has the wrong size at dimension {axis}")


def axis_of(x: Tensor, dim: int) -> int:
    """A tensor without axes takes 0 and -1, as if it had one."""
    return ops.normalize_axis(dim, max(x.ndim, 1))


def axes_of(x: Tensor, dim: Dims) -> list[int]:
    """The axes to reduce. Naming none names all."""
    if dim is None or dim == []:
        return list(range(x.ndim))
    return ops.normalize_axes(dim, max(x.ndim, 1))[: x.ndim]


def along(x: Tensor, dim: int) -> tuple[Tensor, int]:
    """The tensor with at least one axis, and the position of `dim` in it."""
    return at_least(x, 1), axis_of(x, dim)


def as_ranked(y: Tensor, x: Tensor) -> Tensor:
    """Undo `along`."""
    return y if x.ndim else ops.reshape(y, [])


def batched(x: Tensor, space: int) -> Tensor:
    """An image of [channel, *space] as a batch of one."""
    expect_rank(x, space + 1, space + 2)
    return ops.unsqueeze(x, range(space + 2 - x.ndim))


def as_batched(y: Tensor, x: Tensor) -> Tensor:
    """Undo `batched`."""
    return ops.squeeze(y, range(y.ndim - x.ndim))
