"""Decorators that define an operator in every spelling.

    @operator("tril")
    def tril(x: Tensor, diagonal: Int) -> Tensor: ...

defines `torch.tril`, `Tensor.tril`, `Tensor.tril_` and `torch.ops.aten.tril`. The parameters are
named as in the operator's schema: see `binding.py`. An operator on constants is run for real, and
so is one that has no rule, if all its arguments are known.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import re
import types
from collections.abc import Callable, Hashable, Iterator
from typing import TypeVar

from ch2o.errors import Unsupported
from ch2o.interpreter import registry
from ch2o.interpreter.objects import native_calls
from ch2o.interpreter.registry import Memory, member
from ch2o.interpreter.state.values import retuple
from ch2o.libraries.torch import private
from ch2o.libraries.torch.binding import Arguments, bind
from ch2o.libraries.torch.private import TENSOR_BASE, Overload
from ch2o.libraries.torch.values import is_number, is_tensor, numpy_dtype, sample, torch_dtype
from ch2o.process import quiet
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, TensorList, ops, static
from ch2o.tensor.assembly import broadcast_exactly, leaves
from ch2o.tensor.core import as_tensor

import numpy as np
import torch

Function = TypeVar("Function", bound=Callable[..., object])
MemoryOf = Memory | Callable[..., Memory]
_MOST_GROWTH = 4096  # elements; a larger result is cheaper to compute than to store
_ABOUT_LAYOUT = re.compile("sparse|strided|storage|nested|mkldnn")  # a constant has lost its own
_FRESH = (Memory.FRESH, Memory.FRESH_CONTIGUOUS, Memory.FRESH_ANY_LAYOUT)

RULES: dict[str, OperatorRule] = {}  # by the name of the operator


@dataclasses.dataclass(frozen=True)
class Itself:
    """A result that is the very tensor that was passed in, as that of `x.float()` may be."""

    tensor: Tensor


def as_torch(result: PyValue) -> PyValue:
    """Give each tensor of a rule's result the kind of a torch tensor."""
    if isinstance(result, Itself):
        return result.tensor
    if isinstance(result, Tensor):
        return result.of_kind(torch.Tensor)
    if isinstance(result, TensorList):
        return dataclasses.replace(result, kind=torch.Tensor, container=tuple)
    return tuple(map(as_torch, result)) if type(result) in (tuple, list) else result


def methods(*names: str) -> list[Hashable]:
    """Methods of tensors, both as members and as the objects that their class holds."""
    held = [getattr(torch.Tensor, name) for name in names if hasattr(torch.Tensor, name)]
    return [*(member(torch.Tensor, name) for name in names), *held]


def rule(*targets: Hashable, memory: MemoryOf = Memory.FRESH) -> Callable[[Function], Function]:
    """As `registry.rule`, for a function that gives tensors and has no schema."""

    def define(function: Function) -> Function:
        @functools.wraps(function)
        def giving_tensors(*args: PyValue, **keywords: PyValue) -> PyValue:
            return as_torch(function(*args, **keywords))

        registry.rule(*targets, memory=memory)(giving_tensors)
        return function

    return define


@dataclasses.dataclass(frozen=True)
class OperatorRule:
    name: str
    function: Callable[..., PyValue]
    memory: MemoryOf
    sampled: bool

    @functools.cached_property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    def memory_of(self, is_method: bool, /, *args: PyValue, **keywords: PyValue) -> Memory:
        keywords.pop("requires_grad", None)
        if keywords.get("memory_format") not in (None, torch.contiguous_format):
            if keywords["memory_format"] is not torch.preserve_format:
                return Memory.FRESH_ANY_LAYOUT
        if isinstance(self.memory, Memory):
            return self.memory
        return self.memory(**bind(self.name, args, keywords, is_method, self.parameters)[1])

    def __call__(self, is_method: bool, /, *args: PyValue, **keywords: PyValue) -> PyValue:
        keywords.pop("requires_grad", None)
        overload, bound = bind(self.name, args, keywords, is_method, self.parameters)
        real = _real_function(self.name, is_method)
        given = list(_tensors([args, list(keywords.values())]))
        if self.memory in _FRESH and overload.is_repeatable and "size" not in bound:
            if all(isinstance(x, Tensor) and x.const is not None for x in given):
                results = _run_on_constants(real, args, keywords)
                growth = sum(x.size for x in _tensors(results)) - sum(x.size for x in given)
                if growth <= _MOST_GROWTH:
                    return self._packed(results, overload)
        if not self.sampled:
            return self._packed(self.function(**bound), overload)
        named = {key: sample(value) for key, value in keywords.items()}
        with quiet():  # a warning would be about the samples
            samples = native_calls.run(real, *map(sample, args), **named)
        dtypes = [numpy_dtype(each.dtype) for each in leaves(samples)]
        if "result" in self.parameters:
            bound["result"] = dtypes[0]
        results = self.function(**bound)
        if isinstance(results, Tensor):
            return as_torch(ops.cast(results, dtypes[0]))
        return self._packed(list(map(ops.cast, results, dtypes)), overload)

    def _packed(self, results: PyValue, overload: Overload) -> PyValue:
        results = as_torch(results)
        if overload.has_named_results and hasattr(torch.return_types, self.name):
            return retuple(getattr(torch.return_types, self.name), results)
        return results

    def in_place(self, x: Tensor, /, *args: PyValue, **keywords: PyValue) -> Tensor:
        """The new contents of `x`."""
        return stored_in(x, self(self.name in vars(TENSOR_BASE), x, *args, **keywords))


def stored_in(x: Tensor, result: Tensor) -> Tensor:
    """A result that is written into `x`, whose dtype and shape stay as they are."""
    if not torch.can_cast(torch_dtype(result.dtype), torch_dtype(x.dtype)):
        raise RuntimeError(f"result type {result.dtype} can't be cast to the output type {x.dtype}")
    return ops.cast(broadcast_exactly(result, x.shape), x.dtype)


def _real_function(name: str, is_method: bool) -> PyValue:
    if is_method:
        return getattr(TENSOR_BASE, name)
    return [*private.functions_named(name), *private.available(_packet(name))][0]


def _packet(name: str) -> str:
    return f"ops.{name}" if "." in name else f"ops.aten.{name}"


def _tensors(nested: PyValue) -> Iterator[PyValue]:
    return (each for each in leaves(nested) if isinstance(each, Tensor | TensorList))


def _real(value: PyValue) -> PyValue:
    if is_tensor(value):
        known = static(value) if value.value.stored is None else value.value.stored
        return torch.from_numpy(np.array(known))
    if isinstance(value, list | tuple | TensorList):
        return [_real(each) for each in value]
    return static(value)


def _constants(result: PyValue) -> PyValue:
    if isinstance(result, torch.Tensor):
        numpy_dtype(result.dtype)
        return as_tensor(np.array(result.to_dense().numpy(force=True), order="C"))
    return [_constants(each) for each in result] if isinstance(result, list | tuple) else result


def _run_on_constants(real: PyValue, args: PyValue, keywords: Arguments) -> PyValue:
    named = {key: _real(value) for key, value in keywords.items()}
    return _constants(native_calls.run(real, *_real(args), **named))


def _spellings(name: str) -> Iterator[tuple[Hashable, bool]]:
    """Each way to call an operator, and whether it is a method."""
    yield from ((function, False) for function in private.functions_named(name))
    if isinstance(method := vars(TENSOR_BASE).get(name), types.MethodDescriptorType):
        yield from ((member(TENSOR_BASE, name), True), (method, True))


def targets(name: str) -> list[Hashable]:
    """Each way to call an operator."""
    return [*(target for target, _ in _spellings(name)), *private.available(_packet(name))]


def operator(
    *names: str, memory: MemoryOf = Memory.FRESH, sampled: bool = False
) -> Callable[[Function], Function]:
    """Define operators by a rule. `memory` may be a function of the rule's arguments.

    With `sampled`, the real operator is first run on tensors of one element. It raises PyTorch's
    own type errors, and gives the dtypes of the results, to which the rule's are cast. The rule
    gets the first of them if it has a parameter called `result`.
    """

    def define(function: Function) -> Function:
        for name in names:
            own = RULES[name] = OperatorRule(name, function, memory, sampled)
            packets = ((packet, False) for packet in private.available(_packet(name)))
            for target, is_method in (*_spellings(name), *packets):
                memory_of = functools.partial(own.memory_of, is_method)
                registry.rule(target, memory=memory_of)(functools.partial(own, is_method))
            if memory in _FRESH:
                for target, _ in _spellings(f"{name}_"):
                    registry.rule(target, memory=Memory.UPDATES_AND_RETURNS)(own.in_place)
        return function

    return define


sampled = functools.partial(operator, sampled=True)


def python_operator(symbol: str, name: str, reflected: bool = False) -> None:
    """Define a method such as `__add__`, and its form in place, by an operator's rule."""
    own = RULES[name]

    def unless_foreign(apply: Callable[[Tensor, PyValue], PyValue]) -> Callable[..., PyValue]:
        def method(x: Tensor, other: PyValue) -> PyValue:
            if not is_tensor(x):
                raise TypeError(f"`__{symbol}__` of a tensor is applied to something else")
            is_array = isinstance(other, Tensor)  # NumPy's are refused, with advice
            takes = is_tensor(other) or is_number(other) or is_array
            return apply(x, other) if takes else NotImplemented

        return method

    registry.rule(*methods(f"__{symbol}__"))(unless_foreign(functools.partial(own, False)))
    if reflected:
        registry.rule(*methods(f"__r{symbol}__"))(unless_foreign(lambda x, y: own(False, y, x)))
    if hasattr(torch.Tensor, f"__i{symbol}__"):
        registry.rule(*methods(f"__i{symbol}__"), memory=Memory.UPDATES_AND_RETURNS)(
            unless_foreign(own.in_place)
        )


def _without_rule(name: str, is_method: bool, /, *args: PyValue, **keywords: PyValue) -> PyValue:
    keywords.pop("requires_grad", None)
    overloads = private.overloads(name)
    given = [x for x in _tensors([args, list(keywords.values())]) if not is_number(x)]
    if any(each.is_repeatable and each.gives_tensors for each in overloads):
        if all(x.value.stored is not None for x in given):
            overload, _ = bind(name, args, keywords, is_method, None)
            if overload.is_repeatable and overload.gives_tensors and not _ABOUT_LAYOUT.search(name):
                results = _run_on_constants(_real_function(name, is_method), args, keywords)
                return OperatorRule(name, _constants, Memory.FRESH, False)._packed(
                    results, overload
                )
    way_out = "Rewrite it with supported operators, or swap it with `overrides`."
    if "sparse" in name or "quantize" in name:
        way_out = "Sparse and quantised tensors are not supported: use dense float tensors."
    raise Unsupported(f"`{'Tensor' if is_method else 'torch'}.{name}` has no rule", way_out)


for _name in {*private.function_names(), *vars(TENSOR_BASE)}:
    for _target, _is_method in () if _name.startswith("__") else _spellings(_name):
        registry.rule(_target, memory=Memory.MAYBE_SHARED_ANY_LAYOUT)(
            functools.partial(_without_rule, _name, _is_method)
        )
