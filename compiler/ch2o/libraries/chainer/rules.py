"""The decorators for rules of Chainer's functions."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable

from ch2o.graph.builder import current
from ch2o.graph.ir import Node
from ch2o.interpreter import registry
from ch2o.interpreter.registry import Function, Memory
from ch2o.libraries.chainer.history import Kept, keeping
from ch2o.libraries.chainer.inner_gradients import new_result
from ch2o.pyvalue import PyValue
from ch2o.tensor import Tensor, TensorList, ops

import chainer


def as_variable(x: Tensor) -> Tensor:
    return x.of_kind(chainer.Variable)


def is_variable(operand: object) -> bool:
    return isinstance(operand, Tensor) and issubclass(operand.kind, chainer.Variable)


def rule(
    *targets: Hashable,
    memory: Memory | Callable[..., Memory] = Memory.FRESH,
    keeps: Kept | None = None,
    indexes: bool = False,
    sets_kinds: bool = False,
) -> Callable[[Function], Function]:
    """As `registry.rule`, for a function that Chainer records for the backward pass.

    Args:
        keeps: Picks the operands that the backward pass reads, if it does not read them all.
        indexes: It keeps an index, in which a list may change later too.
        sets_kinds: The rule says which results are Variables. Otherwise they all are.
    """

    def define(function: Function) -> Function:
        @functools.wraps(function)
        def recorded(*args: object, **keywords: object) -> object:
            nodes = current().scope.graph.nodes
            start, result = len(nodes), function(*args, **keywords)
            if not sets_kinds:
                result = _each(result, _of_variables)
            if not current().differentiable:
                return result
            operands = [*args, *keywords.values()]
            return _each(result, lambda y: _with_history(y, operands, nodes[start:]))

        registry.rule(
            *targets, memory=memory, ignores_kinds=True, observer=keeping(keeps, indexes)
        )(recorded)
        return function

    return define


def _each(result: PyValue, change: Callable[[Tensor | TensorList], object]) -> object:
    if type(result) in (tuple, list):
        return type(result)(_each(item, change) for item in result)
    return change(result) if isinstance(result, Tensor | TensorList) else result


def _of_variables(y: Tensor | TensorList) -> Tensor | TensorList:
    return (
        as_variable(y) if isinstance(y, Tensor) else dataclasses.replace(y, kind=chainer.Variable)
    )


def _with_history(
    y: Tensor | TensorList, operands: list[object], made: list[Node]
) -> Tensor | TensorList:
    """A result whose nodes show what Chainer has recorded of it."""
    if not issubclass(y.kind, chainer.Variable) or any(y is x for x in operands):
        return y
    if isinstance(y, TensorList):
        if chainer.config.enable_backprop:
            return y
        return dataclasses.replace(y, value=ops.stop_gradient(Tensor(y.value)).value)
    if current().takes_gradients:
        y = new_result(y, operands)
        if y.value.made_by("Identity"):
            return y
    if y.const is not None or y.dtype.kind != "f" or y.value.node in made:
        return y
    # The rule found its result among older values, as `x[:]` does. It is a new Variable all the
    # same, and has used its operands, which `unchain` must be able to see.
    for x in operands:
        if isinstance(x, Tensor):
            ops.unary("Identity", x)
    return ops.unary("Identity", y).of_kind(y.kind)
