"""Finds the function that evaluates each kind of node, and evaluates conditions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ch2o.errors import Unsupported
from ch2o.interpreter.objects import operators
from ch2o.interpreter.state.frames import Frame
from ch2o.interpreter.state.values import (
    Flag,
)
from ch2o.pyvalue import PyValue

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

OPERATORS = {
    gast.Add: "add",
    gast.Sub: "sub",
    gast.Mult: "mul",
    gast.MatMult: "matmul",
    gast.Div: "truediv",
    gast.FloorDiv: "floordiv",
    gast.Mod: "mod",
    gast.Pow: "pow",
    gast.LShift: "lshift",
    gast.RShift: "rshift",
    gast.BitAnd: "and",
    gast.BitOr: "or",
    gast.BitXor: "xor",
    gast.Eq: "eq",
    gast.NotEq: "ne",
    gast.Lt: "lt",
    gast.LtE: "le",
    gast.Gt: "gt",
    gast.GtE: "ge",
}

Block = list[gast.AST]
Handler = Callable[["Interpreter", Frame, gast.AST], PyValue]
_Handler = TypeVar("_Handler", bound=Handler)
_HANDLERS: dict[type, Handler] = {}


def handles(*classes: type) -> Callable[[_Handler], _Handler]:
    """Register what evaluates some kinds of statement or expression."""

    def register(function: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(classes, function))
        return function

    return register


def evaluate(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    if handler := _HANDLERS.get(type(node)):
        return handler(vm, frame, node)
    vm.at(frame, node)
    kind = "statements" if isinstance(node, gast.stmt) else "expressions"
    return vm.refuse(Unsupported(f"`{type(node).__name__}` {kind} cannot be compiled"))


def condition(vm: Interpreter, frame: Frame, node: gast.AST) -> Flag:
    """An expression's truth, without ever merging operands of different types."""
    if isinstance(node, gast.BoolOp):
        stops = isinstance(node.op, gast.Or)
        flag = condition(vm, frame, node.values[0])
        for operand in node.values[1:]:
            sides = (lambda: stops), (lambda operand=operand: condition(vm, frame, operand))
            flag = vm.truth(vm.branch(flag, *(sides if stops else sides[::-1])))
        return flag
    if isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.Not):
        return operators.negation(vm, condition(vm, frame, node.operand))
    value = evaluate(vm, frame, node)
    if type(value) is bool:
        return value
    vm.at(frame, node)
    return vm.truth(value)
