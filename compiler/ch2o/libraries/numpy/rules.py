"""Decorators for NumPy's rules. They differ in what a result without axes is."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import TypeAlias, overload

from ch2o.errors import Unsupported
from ch2o.interpreter import registry
from ch2o.interpreter.registry import Function, Member, Memory
from ch2o.tensor import SCALAR, Tensor

import numpy as np

Target: TypeAlias = Callable[..., object] | Member


def method(name: str) -> Member:
    return registry.member(np.ndarray, name)


def both(*names: str) -> list[Target]:
    """The functions and the array methods of these names, where they exist."""
    return [*available(*names), *(method(name) for name in names if name in vars(np.ndarray))]


def available(*names: str, module: ModuleType = np) -> list[Target]:
    """The functions that this version of NumPy has."""
    return [vars(module)[name] for name in names if name in vars(module)]


@overload
def with_kinds(result: Tensor, without_axes: type = ...) -> Tensor: ...
@overload
def with_kinds(result: object, without_axes: type = ...) -> object: ...
def with_kinds(result: object, without_axes: type = SCALAR) -> object:
    if isinstance(result, Tensor):
        return result.of_kind(np.ndarray if result.ndim else without_axes)
    if type(result) is tuple or type(result) is list:
        return type(result)(with_kinds(item, without_axes) for item in result)
    return result


@dataclasses.dataclass(frozen=True)
class _Decorator:
    kind_for: Callable[[object], type | None]  # of a result without axes, given the first argument

    def __call__(
        self, *targets: Target, memory: Memory | Callable[..., Memory] = Memory.FRESH
    ) -> Callable[[Function], Function]:
        def define(function: Function) -> Function:
            for target in targets:
                registry.rule(target, memory=memory)(self._adapted(function, target))
            return function

        return define

    def _adapted(self, function: Callable[..., object], target: Target) -> Callable[..., object]:
        name = target.name if isinstance(target, Member) else target.__name__

        @functools.wraps(function)
        def adapted(*args: object, **kwargs: object) -> object:
            kwargs = {key: value for key, value in kwargs.items() if not _is_default(key, value)}
            try:
                _signature(function).bind(*args, **kwargs)
            except TypeError as error:  # NumPy may well accept them
                raise Unsupported(
                    f"`{name}` is not supported with these arguments: {error}",
                    "Leave the option out, or pass it by keyword if it is `out`.",
                ) from None
            result, kind = function(*args, **kwargs), self.kind_for(args[0] if args else None)
            return result if kind is None else with_kinds(result, kind)

        return adapted


_signature = functools.cache(inspect.signature)


def _is_default(key: str, value: object) -> bool:
    """Whether an option, as given, has no effect on any function's values."""
    return (
        (key in ("out", "like", "device") and value is None)
        or (key == "where" and value is True)
        or key == "subok"
    )


def _kind_of(first: object) -> type:
    is_scalar = isinstance(first, np.generic) or isinstance(first, Tensor) and first.kind is SCALAR
    return SCALAR if is_scalar else np.ndarray


rule = _Decorator(lambda first: SCALAR)  # a NumPy scalar
array_rule = _Decorator(lambda first: np.ndarray)
preserving_rule = _Decorator(_kind_of)  # whichever the first argument is
plain_rule = _Decorator(lambda first: None)  # what the rule says
