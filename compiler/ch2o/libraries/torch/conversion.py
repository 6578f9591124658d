"""Between tensors of different dtypes, NumPy's arrays, and Python's numbers and lists."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable

from ch2o.errors import Unsupported
from ch2o.graph.ir import BOOL, FLOAT32, FLOAT64, INT64
from ch2o.interpreter import registry
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import Memory, attribute
from ch2o.interpreter.state.signals import holds
from ch2o.libraries.numpy.conversion import nested_lists
from ch2o.libraries.torch.attributes import Size
from ch2o.libraries.torch.binding import dtype_of, expect_cpu, number
from ch2o.libraries.torch.private import available
from ch2o.libraries.torch.rules import Itself, methods, operator, rule
from ch2o.libraries.torch.values import (
    Number,
    as_python,
    cast,
    default_float,
    filling,
    is_number,
    is_tensor,
    item,
    numpy_dtype,
    promoted,
    sample,
    torch_dtype,
)
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Tensor, TensorList, complexes, ops
from ch2o.tensor.assembly import alike, broadcast_exactly, leaves
from ch2o.tensor.core import as_tensor

import numpy as np
import torch

_ROW_MAJOR = torch.contiguous_format
_LEGACY_NAMES = {
    "Bool": torch.bool,
    "Byte": torch.uint8,
    "Char": torch.int8,
    "Short": torch.int16,
    "Int": torch.int32,
    "Long": torch.int64,
    "Half": torch.float16,
    "Float": torch.float32,
    "Double": torch.float64,
    "BFloat16": torch.bfloat16,
}


@dataclasses.dataclass(frozen=True)
class _Conversion:
    x: Tensor
    dtype: np.dtype
    copy: bool = False
    order: PyValue = None

    def memory(self) -> Memory:
        copies = self.copy or self.dtype != self.x.dtype
        if self.order in (None, torch.preserve_format):
            return Memory.FRESH if copies else Memory.VIEW
        if self.order is _ROW_MAJOR:
            return Memory.FRESH_CONTIGUOUS if copies else Memory.VIEW_IF_CONTIGUOUS
        return Memory.FRESH_ANY_LAYOUT if copies else Memory.MAYBE_SHARED_ANY_LAYOUT

    def result(self) -> Tensor | Itself:
        may_be_itself = self.memory() in (Memory.VIEW, Memory.VIEW_IF_CONTIGUOUS)
        return Itself(self.x) if may_be_itself else cast(self.x, self.dtype)


_Reader = Callable[..., _Conversion]


def _conversion(*targets: PyValue) -> Callable[[_Reader], _Reader]:
    """Define targets by a function that says which conversion a call asks for."""

    def define(read: _Reader) -> _Reader:
        rule(*targets, memory=lambda *args, **named: read(*args, **named).memory())(
            lambda *args, **named: read(*args, **named).result()
        )
        return read

    return define


@_conversion(*methods("to"))
def to(
    x: Tensor,
    *args: PyValue,
    device: PyValue = None,
    dtype: PyValue = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: PyValue = None,
) -> _Conversion:
    wanted = dtype_of(dtype) or x.dtype
    flags = [each for each in args if isinstance(each, bool)]
    for each in args[: len(args) - len(flags)]:
        if is_tensor(each):
            wanted = each.dtype
        elif isinstance(each, torch.dtype | type):
            wanted = dtype_of(each)
        else:
            expect_cpu(each)
    expect_cpu(device)
    return _Conversion(x, wanted, bool(copy) or any(flags[1:]), memory_format)


for _name, _dtype in _LEGACY_NAMES.items():
    _conversion(*methods(_name.lower()))(functools.partial(to, dtype=_dtype))
for _name in "cfloat", "cdouble":
    _conversion(*methods(_name))(functools.partial(to, dtype=getattr(torch, _name)))
_conversion(*methods("cpu"))(to)
_conversion(*methods("cuda"))(lambda x, *args, **keywords: to(x, "cuda"))
_conversion(*methods("type_as"))(lambda x, other: to(x, other))


@_conversion(*methods("contiguous"))
def contiguous(x: Tensor, *, memory_format: PyValue = _ROW_MAJOR) -> _Conversion:
    return _Conversion(x, x.dtype, False, memory_format)


@_conversion(*methods("clone"), torch.clone)
def clone(input: Tensor, *, memory_format: PyValue = None) -> _Conversion:
    return _Conversion(input, input.dtype, True, memory_format)


_conversion(*methods("__deepcopy__"))(lambda x, memo: clone(x))


def _legacy_dtype(spec: PyValue) -> PyValue:
    """A dtype for a class such as `torch.FloatTensor`, or for its name."""
    if isinstance(spec, torch.dtype):
        return spec
    names = {f"torch.{name}Tensor": dtype for name, dtype in _LEGACY_NAMES.items()}
    name = spec if isinstance(spec, str) else f"{spec.__module__}.{spec.__name__}"
    if name not in names:
        raise Unsupported(f"a tensor cannot be converted to {name}", "Use `.to(dtype)`.")
    return names[name]


def _type_memory(x: Tensor, dtype: PyValue = None, non_blocking: bool = False) -> Memory:
    return Memory.FRESH if dtype is None else to(x, _legacy_dtype(dtype)).memory()


@rule(*methods("type"), memory=_type_memory)
def legacy_type(x: Tensor, dtype: PyValue = None, non_blocking: bool = False) -> PyValue:
    return sample(x).type() if dtype is None else to(x, _legacy_dtype(dtype)).result()


@rule(
    *methods("detach", "__copy__"),
    torch.detach,
    attribute(torch.Tensor, "data"),
    memory=Memory.VIEW,
)
def detach(input: Tensor) -> Tensor:
    return input


def _part_memory(x: Tensor) -> Memory:
    return Memory.MAYBE_SHARED_ANY_LAYOUT if complexes.is_complex(x) else Memory.VIEW


@rule(attribute(torch.Tensor, "real"), memory=_part_memory)
@operator("real", memory=_part_memory)
def real(x: Tensor) -> Tensor | Itself:
    return complexes.real(x) if complexes.is_complex(x) else Itself(x)


@operator("conj", "conj_physical", memory=_part_memory)
def conjugate(x: Tensor) -> Tensor | Itself:
    return complexes.conjugate(x) if complexes.is_complex(x) else Itself(x)


@rule(*methods("detach_"), memory=Memory.VIEW)
@operator("positive", memory=Memory.VIEW)
@operator("resolve_conj", "resolve_neg", "to_dense", "dequantize", memory=Memory.VIEW)
def itself(x: Tensor) -> Itself:
    return Itself(x)


operator("alias_copy")(detach)


@rule(torch.autograd.Variable, memory=Memory.VIEW)
def variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    return data


@registry.replacement(type(torch.autograd.Variable).__instancecheck__)
def is_variable(cls: type, instance: PyValue) -> bool:
    return isinstance(instance, torch.Tensor)


@registry.replacement(type(torch.FloatTensor).__instancecheck__)
def is_of_legacy_type(cls: PyValue, instance: PyValue) -> bool:
    is_dense = not cls.is_cuda and not cls.is_sparse
    return isinstance(instance, torch.Tensor) and is_dense and instance.dtype == cls.dtype


@rule(torch.nn.Parameter, memory=Memory.VIEW)
def parameter(data: Tensor, requires_grad: bool = True) -> Itself:
    return Itself(data.of_kind(torch.nn.Parameter))


@registry.replacement(torch.nn.Buffer)
def buffer(data: PyValue = None, *, persistent: bool = True) -> PyValue:
    """The class makes no instances: it marks a tensor."""
    return torch.nn.Buffer.__new__(torch.nn.Buffer, data, persistent=persistent)


@rule(*methods("copy_"), memory=Memory.UPDATES_AND_RETURNS)
def copy_into(x: Tensor, other: Number, non_blocking: bool = False) -> Tensor:
    return broadcast_exactly(cast(as_tensor(other), x.dtype), x.shape)


# NumPy's arrays


@rule(torch.from_numpy, memory=Memory.VIEW)
def from_numpy(array: Tensor) -> Tensor:
    if not isinstance(array, Tensor) or array.kind is not np.ndarray:
        raise TypeError("expected np.ndarray")
    return array


@registry.rule(*methods("numpy"), memory=Memory.VIEW)
def to_numpy(x: Tensor, *, force: bool = False) -> Tensor:
    return x.of_kind(np.ndarray)


# Nested lists


def _is_array(data: PyValue) -> bool:
    return isinstance(data, Tensor) and not is_number(data)


def _samples(part: PyValue) -> list[PyValue]:
    if not isinstance(part, TensorList):
        return [part]
    if part.numbers is None:
        raise Unsupported("the types of this list's items depend on the run", "Pass `dtype=`.")
    samples = [as_tensor(np.zeros((), dtype)).of_kind(kind) for kind, dtype in part.numbers]
    return samples or [part.at(0)]


def _inferred_dtype(data: PyValue) -> np.dtype:
    """Python's floats count as the default dtype, and everything else as what it is."""
    dtypes = set()
    for each in (x for part in leaves(data) for x in _samples(part)):
        x = as_tensor(np.array(each) if isinstance(each, range) else each)
        dtypes.add(default_float() if x.kind is PYTHON and x.dtype == FLOAT64 else x.dtype)
    vectors = [as_tensor(np.zeros(1, dtype)) for dtype in dtypes]
    return promoted(*vectors)[0].dtype if vectors else default_float()


def _assembled(data: PyValue, dtype: np.dtype) -> Tensor:
    if not any(isinstance(each, Tensor | TensorList) for each in leaves(data)):
        return as_tensor(native_calls.run(torch.tensor, data, dtype=torch_dtype(dtype)).numpy())
    if isinstance(data, TensorList):
        if is_tensor(data.at(0)) and data.element.shape:
            data = data.map(lambda each: ops.reshape(each, []))
        return cast(data.stack() if data.element.shape else data.as_vector(), dtype)
    if isinstance(data, Tensor):
        return filling(data, dtype) if is_number(data) else cast(data, dtype)
    # Inside a list, a tensor is read as a number.
    items = [as_tensor(item(each)) if is_tensor(each) else each for each in data]
    return ops.stack(alike([_assembled(each, dtype) for each in items]), 0)


@rule(torch.tensor)
def tensor(
    data: PyValue,
    *,
    dtype: PyValue = None,
    device: PyValue = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    expect_cpu(device)
    if isinstance(data, TensorList) and (dtype is None or data.element.shape):
        wanted = dtype_of(dtype) or _inferred_dtype(data)
        error = ValueError("this list is empty, since the graph takes the dtype from its items")
        if (wanted != default_float() or data.element.shape) and not holds(data.length > 0, error):
            data = []
    return _assembled(data, dtype_of(dtype) or _inferred_dtype(data))


def _sharing(data: PyValue, dtype: PyValue = None, device: PyValue = None) -> Memory:
    shares = _is_array(data) and (dtype_of(dtype) or data.dtype) == data.dtype
    return Memory.VIEW if shares else Memory.FRESH


@rule(torch.as_tensor, memory=_sharing)
def as_torch_tensor(
    data: PyValue, dtype: PyValue = None, device: PyValue = None
) -> Tensor | Itself:
    if is_tensor(data):
        return to(data, dtype=dtype, device=device).result()
    return tensor(data, dtype=dtype, device=device)


@rule(*methods("new_tensor"))
def new_tensor(x: Tensor, data: PyValue, *, dtype: PyValue = None, **options: PyValue) -> Tensor:
    return tensor(data, dtype=dtype or sample(x).dtype, **options)


def _legacy_memory(*args: PyValue, device: PyValue = None) -> Memory:
    return Memory.MAYBE_SHARED if len(args) == 1 and _is_array(args[0]) else Memory.FRESH


def _legacy_tensor(dtype: PyValue, *args: PyValue, device: PyValue = None) -> Tensor:
    """`torch.FloatTensor` takes either data or sizes."""
    expect_cpu(device)
    if len(args) == 1 and not isinstance(args[0], Size) and not is_number(args[0]):
        if is_tensor(args[0]) and args[0].dtype != numpy_dtype(dtype):
            raise TypeError(f"expected a tensor of {dtype}")
        return tensor(args[0], dtype=dtype)
    return ops.full([number(each) for each in leaves(args or (0,))], 0, numpy_dtype(dtype))


for _name, _dtype in _LEGACY_NAMES.items():
    rule(*available(f"{_name}Tensor"), memory=_legacy_memory)(
        lambda *args, dtype=_dtype, **options: _legacy_tensor(dtype, *args, **options)
    )


@rule(torch.Tensor, memory=_legacy_memory)
def default_tensor(*args: PyValue, device: PyValue = None) -> Tensor:
    if len(args) == 1 and is_tensor(args[0]):
        return args[0]
    return _legacy_tensor(torch.get_default_dtype(), *args, device=device)


@rule(*methods("new"), memory=lambda x, *args, **options: _legacy_memory(*args))
def new(x: Tensor, *args: PyValue, device: PyValue = None) -> Tensor:
    return _legacy_tensor(sample(x).dtype, *args, device=device)


@registry.rule(*methods("tolist"))
def tolist(x: Tensor) -> PyValue:
    return nested_lists(x, item, as_python)


# Python's numbers

registry.rule(*methods("item"))(item)


@registry.rule(*methods("__bool__", "is_nonzero"), torch.is_nonzero)
def truth(x: Tensor) -> Number:
    return item(ops.cast(x, BOOL))


@registry.rule(*methods("__float__"))
def to_float(x: Tensor) -> Number:
    return item(ops.cast(x, FLOAT64))


@registry.rule(*methods("__int__"))
def to_int(x: Tensor) -> Number:
    if x.dtype.kind == "f":
        x = ops.cast(x, np.promote_types(x.dtype, FLOAT32))
        fits = ops.reduce("Min", abs(x) < math.ldexp(1, 62))
        x = ops.checked(x, fits, OverflowError("the number is not finite, or is beyond 64 bits"))
    return item(ops.cast(x, INT64))


@registry.rule(*methods("__index__"))
def to_index(x: Tensor) -> Number:
    if x.dtype.kind == "f":
        raise TypeError("only integer tensors of a single element can be converted to an index")
    return to_int(x)
