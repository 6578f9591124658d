"""The decorator for rules of functions that give Variables."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any

from ch2o.interpreter import registry
from ch2o.interpreter.registry import Function, Memory
from ch2o.tensor import Tensor, TensorList

import chainer


def as_variables(result: Any) -> Any:
    if isinstance(result, Tensor):
        return result.of_kind(chainer.Variable)
    if isinstance(result, TensorList):
        return dataclasses.replace(result, kind=chainer.Variable)
    if type(result) in (tuple, list):
        return type(result)(map(as_variables, result))
    return result


def rule(
    *targets: Hashable, memory: Memory | Callable[..., Memory] = Memory.FRESH
) -> Callable[[Function], Function]:
    """As `registry.rule`, with each tensor of the result made a Variable."""

    def define(function: Function) -> Function:
        @functools.wraps(function)
        def giving_variables(*args: Any, **keywords: Any) -> Any:
            return as_variables(function(*args, **keywords))

        registry.rule(*targets, memory=memory, ignores_kinds=True)(giving_variables)
        return function

    return define
