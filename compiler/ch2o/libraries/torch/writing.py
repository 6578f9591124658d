"""Writes that may change a tensor's shape: `out=`, and methods such as `unsqueeze_`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.interpreter.calls import dispatch
from ch2o.interpreter.objects import lists
from ch2o.interpreter.registry import definition_of, intrinsic
from ch2o.interpreter.state import views
from ch2o.interpreter.state.values import UNSET, Array, retuple
from ch2o.libraries.torch.rules import methods, stored_in
from ch2o.libraries.torch.values import expect_shape
from ch2o.pyvalue import PyValue
from ch2o.tensor import ops

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


def _store(vm: Interpreter, out: PyValue, result: PyValue) -> None:
    """PyTorch resizes an empty `out`. It has deprecated resizing others, so those runs fail."""
    out, result = vm.decide(out), vm.decide(result)
    if not isinstance(out, Array):
        raise Unsupported("`out` must hold tensors", "Assign the result instead.")
    old, new = vm.contents(out), vm.contents(result)
    if 0 in old.dims:
        stored = stored_in(ops.full_like(new, 0, old.dtype), new).of_kind(old.kind)
        views.rebind(vm.heap, out, vm.heap.born(Array(stored, result.dense)))
    else:
        expect_shape(old, new.shape)
        views.overwrite(vm.heap, out, stored_in(old, new))


def _call_with_out(
    vm: Interpreter, function: PyValue, args: list[PyValue], keywords: dict[str, PyValue]
) -> PyValue:
    if "out" not in keywords or definition_of(function) is None:
        return UNSET
    others = {key: value for key, value in keywords.items() if key != "out"}
    out = vm.decide(keywords["out"])
    if isinstance(out, Array) and not any(isinstance(vm.decide(each), Array) for each in args):
        if function.__name__ in _FACTORIES:
            others.setdefault("dtype", vm.get_attribute(out, "dtype"))
    result = vm.call(function, args, others)
    if out is None:
        return result
    if not isinstance(out, tuple | list):
        vm.attempt(lambda: _store(vm, out, result))
        return out
    targets = lists.static_items(vm, lists.run_of(vm, out))
    for target, each in zip(targets, vm.decide(result), strict=True):
        vm.attempt(functools.partial(_store, vm, target, each))
    return retuple(type(result), targets)


_FACTORIES = frozenset(
    "arange empty eye full linspace logspace ones rand randint randn randperm zeros".split()
)
dispatch.ADAPTERS["torch"] = _call_with_out


def _reshape_in_place(
    name: str, vm: Interpreter, x: PyValue, /, *args: PyValue, **keywords: PyValue
) -> PyValue:
    x = vm.decide(x)
    reshaped = vm.call(vm.get_attribute(x, name), args, keywords)
    vm.attempt(lambda: views.rebind(vm.heap, x, vm.decide(reshaped)))
    return x


for _name in "squeeze", "unsqueeze", "t", "transpose", "swapaxes", "swapdims":
    intrinsic(*methods(f"{_name}_"))(functools.partial(_reshape_in_place, _name))
