"""What can be asked of a tensor besides its elements, and `torch.Size`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import attributes, lists
from ch2o.interpreter.registry import attribute, intrinsic, member, replacement, rule
from ch2o.interpreter.state import views
from ch2o.interpreter.state.heap import Key
from ch2o.interpreter.state.values import Array, TupleStandIn, from_tensor
from ch2o.libraries.torch.binding import number
from ch2o.libraries.torch.private import TENSOR_BASE, functions_named
from ch2o.libraries.torch.rules import methods
from ch2o.libraries.torch.values import CPU, sample, torch_dtype
from ch2o.pyvalue import PyValue
from ch2o.tensor import PYTHON, Int, Tensor, ops

import torch

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_REQUIRES_GRAD = Key("whether a tensor requires gradients")


class Size(TupleStandIn):
    """A `torch.Size` holds only ints, so this holds the sizes that are known at run time."""

    python_type = torch.Size

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


_PROPERTIES: dict[str, Callable[[Tensor], object]] = {
    "shape": lambda x: Size(x.shape),
    "ndim": lambda x: x.ndim,
    "dtype": lambda x: torch_dtype(x.dtype),
    "device": lambda x: CPU,
    "layout": lambda x: torch.strided,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.size * x.dtype.itemsize,
    "is_cpu": lambda x: True,
    **dict.fromkeys(
        "is_cuda is_mps is_xpu is_xla is_meta is_mkldnn is_nested is_quantized is_sparse "
        "is_sparse_csr".split(),
        lambda x: False,
    ),
}
_METHODS: dict[str, Callable[[Tensor], object]] = {
    **dict.fromkeys(("dim", "ndimension"), _PROPERTIES["ndim"]),
    **dict.fromkeys(("numel", "nelement"), lambda x: x.size),
    **dict.fromkeys(("is_conj", "is_neg", "is_pinned"), lambda x: False),
    "element_size": _PROPERTIES["itemsize"],
    "is_complex": lambda x: x.dtype.kind == "c",
    "is_floating_point": lambda x: x.dtype.kind == "f",
    "is_signed": lambda x: x.dtype.kind in "if",
    "get_device": lambda x: -1,
}
for _name, _read in _PROPERTIES.items():
    rule(attribute(torch.Tensor, _name))(_read)
for _name, _read in _METHODS.items():
    rule(*methods(_name), *functions_named(_name))(_read)


@rule(*methods("size"))
def size(x: Tensor, dim: PyValue = None) -> Size | Int:
    return Size(x.shape) if dim is None else ops.length(x, number(dim))


@rule(*methods("__len__"))
def length(x: Tensor) -> Int:
    if not x.ndim:
        raise TypeError("len() of a 0-d tensor")
    return ops.length(x, 0)


@rule(torch.result_type)
def result_type(tensor1: PyValue, tensor2: PyValue) -> torch.dtype:
    return torch.result_type(sample(tensor1), sample(tensor2))


@intrinsic(*methods("is_contiguous"))
def is_contiguous(vm: Interpreter, x: PyValue, memory_format: PyValue = None) -> PyValue:
    array = vm.decide(x)
    if vm.decide(memory_format) in (None, torch.contiguous_format):
        if (flag := views.is_contiguous(vm.heap, array)) is not None:
            return from_tensor(flag.of_kind(PYTHON))
    raise Unsupported(
        "how this tensor lies in memory is not known", "Call `.contiguous()` without asking."
    )


@intrinsic(attribute(torch.Tensor, "requires_grad"))
def requires_grad(vm: Interpreter, x: PyValue) -> PyValue:
    """Under `no_grad`, only a leaf that asked for them does, and its views."""
    array = vm.decide(x)
    if not isinstance(array, Array):
        return bool(array.requires_grad)
    asked = vm.heap.read(array, _REQUIRES_GRAD)
    if asked is not None:
        return asked
    if array.origin is not None:
        return bool(array.origin.requires_grad)
    if vm.call(torch.is_grad_enabled) is not False:
        raise Unsupported(
            "whether this requires gradients is not tracked", "Leave gradients disabled."
        )
    parent = array.parent
    is_detached = parent is None or views.is_whole_of(array, parent)
    return not is_detached and requires_grad(vm, parent)


@intrinsic(*methods("requires_grad_"))
def ask_for_gradients(vm: Interpreter, x: PyValue, requires_grad: PyValue = True) -> PyValue:
    vm.heap.write(vm.decide(x), _REQUIRES_GRAD, requires_grad)
    return x


@intrinsic(member(TENSOR_BASE, "__setattr__"))
def assign(vm: Interpreter, x: PyValue, name: str, value: PyValue) -> None:
    if name == "requires_grad":
        ask_for_gradients(vm, x, value)
    elif name == "data":
        views.rebind(vm.heap, vm.decide(x), vm.decide(value))
    elif name != "grad" or value is not None:
        attributes.plain_assign(vm, vm.decide(x), name, value)


@intrinsic(torch.Size)
def new_size(vm: Interpreter, sizes: PyValue = ()) -> Size:
    items = lists.static_items(vm, vm.decide(vm.call(tuple, [sizes])))
    return Size(lists.as_index(vm, item) for item in items)


@intrinsic(member(torch.Size, "__getitem__"))
def size_item(vm: Interpreter, size: PyValue, index: PyValue) -> PyValue:
    size, index = vm.decide(size), vm.decide(index)
    found = vm.special("__getitem__", tuple(size), index)
    return vm.call(torch.Size, [found]) if isinstance(index, slice) else found


def _joined(first: PyValue, second: PyValue) -> PyValue:
    if not (isinstance(first, tuple) and isinstance(second, tuple)):
        return NotImplemented
    items = (*first, *second)
    return torch.Size(items) if all([hasattr(each, "__index__") for each in items]) else items


replacement(member(torch.Size, "__add__"))(_joined)


@replacement(member(torch.Size, "__radd__"))
def size_after(size: PyValue, other: PyValue) -> PyValue:
    return _joined(other, size)


@replacement(member(torch.Size, "__mul__"), member(torch.Size, "__rmul__"))
def size_times(size: PyValue, count: PyValue) -> PyValue:
    return torch.Size(tuple(size) * count)


@replacement(member(torch.Size, "numel"))
def size_product(size: PyValue) -> PyValue:
    return math.prod(size)
