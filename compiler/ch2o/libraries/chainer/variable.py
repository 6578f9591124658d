"""Making Variables, and their attributes and methods."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import NoReturn

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.graph.ir import BOOL, FLOAT64
from ch2o.interpreter.registry import Member, Memory, attribute, member, rule
from ch2o.libraries.chainer.history import exposing
from ch2o.libraries.chainer.inner_gradients import TRAIN_INSTEAD, clear_gradient, new_leaf
from ch2o.tensor import PYTHON, Int, Tensor, ops
from ch2o.tensor.assembly import python_ints

import chainer
import numpy as np
from chainer import Parameter, Variable


def _attributes(*names: str) -> list[Member]:
    return [attribute(Variable, name) for name in names]


def _methods(*names: str) -> list[Member]:
    """Those of Parameter too, which overrides some."""
    return [member(owner, name) for owner in (Variable, Parameter) for name in names]


def _ndarray(data: object) -> Tensor:
    if data is None:
        raise Unsupported("a Variable without an array cannot be in a graph", "Use None itself.")
    given = data.python_type if isinstance(data, Tensor) else type(data)
    if given is not np.ndarray or not isinstance(data, Tensor):
        raise TypeError(f"a Variable is made from an ndarray, not from {given.__name__}")
    return data


def _expect_standard(layout: object) -> None:
    if layout is not None:
        raise Unsupported("a memory layout other than the standard one", "Use F.transpose.")


def expect_cpu(device: object) -> None:
    if chainer.get_device(device).xp is not np:
        raise Unsupported(
            f"a graph cannot move data to the device {device}",
            "Keep the model on the CPU: the runtime chooses where the graph runs.",
        )


@rule(Variable, memory=Memory.VIEW)
def variable(
    data: object = None,
    *,
    name: str | None = None,
    grad: Tensor | None = None,
    requires_grad: bool = True,
    layout: object = None,
) -> Tensor:
    held = _ndarray(data)
    _expect_standard(layout)
    if current().takes_gradients and grad is not None:
        raise Unsupported("a Variable that is made with a gradient", "Set its `grad` afterwards.")
    if current().takes_gradients and requires_grad:
        held = new_leaf(held)
    return (held if requires_grad else ops.stop_gradient(held)).of_kind(Variable)


@rule(chainer.as_variable, memory=Memory.VIEW)
def as_variable(obj: object) -> Tensor:
    if isinstance(obj, Tensor) and issubclass(obj.kind, Variable):
        return obj
    return variable(obj, requires_grad=not current().takes_gradients)


@rule(*_attributes("array", "data", "raw_array"), memory=Memory.VIEW, observer=exposing)
def array(self: Tensor) -> Tensor:
    return ops.stop_gradient(self).of_kind(np.ndarray)


@rule(*_methods("__copy__"), memory=Memory.VIEW)
def copy(self: Tensor) -> Tensor:
    return ops.stop_gradient(self)


@rule(*_attributes("shape"))
def shape(self: Tensor) -> tuple[Int, ...]:
    return self.shape


@rule(*_attributes("ndim"))
def ndim(self: Tensor) -> int:
    return self.ndim


@rule(*_attributes("size"))
def size(self: Tensor) -> Int:
    return self.size


@rule(*_attributes("dtype"), attribute(Parameter, "dtype"))
def dtype(self: Tensor) -> np.dtype:
    return self.dtype


@rule(*_attributes("xp"))
def xp(self: Tensor) -> types.ModuleType:
    return np


@rule(*_attributes("device"))
def device(self: Tensor) -> object:
    return chainer.backend.CpuDevice()


@rule(*_attributes("layout"))
def layout(self: Tensor) -> None:
    return None


@rule(*_methods("as_layout"), memory=Memory.VIEW)
def as_layout(self: Tensor, layout: object) -> Tensor:
    _expect_standard(layout)
    return self


@rule(attribute(Parameter, "is_initialized"))
def is_initialized(self: Tensor) -> bool:
    return True


@rule(*_methods("item"))
def item(self: Tensor) -> Tensor:
    only = ops.reshape(ops.stop_gradient(self), ())
    if self.dtype.kind in "iu":
        return python_ints(only).of_kind(PYTHON)
    return ops.cast(only, BOOL if self.dtype == BOOL else FLOAT64).of_kind(PYTHON)


@rule(*_methods("to_cpu", "from_chx", "retain_data"))
def bookkeeping(self: Tensor) -> None:
    """What these change cannot be read in a graph."""


rule(*_methods("cleargrad"))(clear_gradient)


@rule(*_methods("zerograd"))
def zerograd(self: Tensor) -> None:
    if current().takes_gradients and not issubclass(self.kind, Parameter):
        raise Unsupported("`zerograd` where the model takes gradients", "Use `cleargrad`.")


@rule(*_methods("to_device"))
def to_device(self: Tensor, device: object) -> None:
    expect_cpu(device)


@rule(*_methods("copydata"), memory=Memory.UPDATES)
def copydata(self: Tensor, var: Tensor) -> Tensor:
    if current().differentiable:
        raise Unsupported("`copydata` changes what the backward pass reads", "Rebind the name.")
    return ops.reshape(ops.broadcast_to(ops.cast(var, self.dtype), self.shape), self.shape)


def _refusal(name: str, way_out: str) -> Callable[..., NoReturn]:
    def refuse(self: Tensor, *args: object, **keywords: object) -> NoReturn:
        raise Unsupported(f"`Variable.{name}` has no counterpart in a graph", way_out)

    return refuse


_HISTORY = "Move this out of the compiled code: a graph holds only a Variable's array."
_DEVICES = "Keep the model on the CPU: the runtime chooses where the graph runs."

for _targets, _way_out in [
    (_attributes("grad_var") + _methods("addgrad", "update"), TRAIN_INSTEAD),
    (_attributes("name", "label", "requires_grad", "creator", "creator_node", "node"), _HISTORY),
    (_attributes("rank") + _methods("set_creator", "set_creator_node", "debug_print"), _HISTORY),
    (_methods("summary"), _HISTORY),
    (_attributes("chx_array") + _methods("to_gpu", "to_intel64", "to_chx"), _DEVICES),
]:
    for _target in _targets:
        rule(_target)(_refusal(_target.name, _way_out))


@rule(chainer.backward)
def differentiate(*args: object, **keywords: object) -> NoReturn:
    raise Unsupported("`chainer.backward` cannot be compiled", "Use `chainer.grad`.")
