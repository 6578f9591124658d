"""Decorators for NumPy's rules. They differ in what a result without axes is."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ch2o.errors import Unsupported
from ch2o.interpreter import registry
from ch2o.interpreter.registry import Function, Member, Memory
from ch2o.tensor import SCALAR, Tensor

import numpy as np

MemoryOf = Memory | Callable[..., Memory]


def method(name: str) -> Member:
    return registry.member(np.ndarray, name)


def both(*names: str) -> list[Any]:
    """The functions and the array methods of these names, where they exist."""
    return [*available(*names), *(method(name) for name in names if name in vars(np.ndarray))]


def available(*names: str, module: Any = np) -> list[Any]:
    """The functions that this version of NumPy has."""
    return [vars(module)[name] for name in names if name in vars(module)]


def with_kinds(result: Any, without_axes: type = SCALAR) -> Any:
    if isinstance(result, Tensor):
        return result.of_kind(np.ndarray if result.ndim else without_axes)
    if type(result) in (tuple, list):
        return type(result)(with_kinds(item, without_axes) for item in result)
    return result


def _decorator(finish: Callable[[Any, Any], Any]) -> Callable[..., Callable[[Function], Function]]:
    def decorator(*targets: Any, memory: MemoryOf = Memory.FRESH) -> Callable[[Function], Function]:
        def define(function: Function) -> Function:
            for target in targets:
                registry.rule(target, memory=memory)(_adapted(function, target, finish))
            return function

        return define

    return decorator


def _adapted(function: Callable[..., Any], target: Any, finish: Callable[..., Any]) -> Any:
    name = target.name if isinstance(target, Member) else target.__name__

    @functools.wraps(function)
    def adapted(*args: Any, **kwargs: Any) -> Any:
        kwargs = {key: value for key, value in kwargs.items() if not _is_default(key, value)}
        try:
            _signature(function).bind(*args, **kwargs)
        except TypeError as error:  # NumPy may well accept them
            raise Unsupported(
                f"`{name}` is not supported with these arguments: {error}",
                "Leave the option out, or pass it by keyword if it is `out`.",
            ) from None
        return finish(function(*args, **kwargs), args[0] if args else None)

    return adapted


_signature = functools.cache(inspect.signature)


def _is_default(key: str, value: Any) -> bool:
    """Whether an option, as given, has no effect on any function's values."""
    return (
        (key in ("out", "like", "device") and value is None)
        or (key == "where" and value is True)
        or key == "subok"
    )


def _like_first(result: Any, first: Any) -> Any:
    is_scalar = isinstance(first, np.generic) or isinstance(first, Tensor) and first.kind is SCALAR
    return with_kinds(result, SCALAR if is_scalar else np.ndarray)


rule = _decorator(lambda result, first: with_kinds(result))  # a NumPy scalar
array_rule = _decorator(lambda result, first: with_kinds(result, np.ndarray))
preserving_rule = _decorator(_like_first)  # whichever the first argument is
plain_rule = _decorator(lambda result, first: result)  # what the rule says
