"""Loops, exits, `assert`, `raise` and `import`."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING

from ch2o.graph.builder import current
from ch2o.interpreter.joins import loops
from ch2o.interpreter.joins.branching import fail_if
from ch2o.interpreter.objects.native_calls import run
from ch2o.interpreter.state.frames import (
    LEAVING,
    RESULT,
    RETURNED,
    STOPPED,
    Frame,
    LoopScope,
    temporaries,
)
from ch2o.interpreter.state.heap import Place
from ch2o.interpreter.state.signals import Raised
from ch2o.interpreter.state.values import UNKNOWN, Flag
from ch2o.interpreter.syntax import assignment
from ch2o.interpreter.syntax.blocks import flag, nothing, run_block
from ch2o.interpreter.syntax.nodes import condition, evaluate, handles
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@handles(gast.For, gast.While)
def _loop(vm: Interpreter, frame: Frame, node: gast.For | gast.While) -> None:
    scope = vm.heap.born(LoopScope(node))
    frame.loops.append(scope)
    try:
        (_for if isinstance(node, gast.For) else _while)(vm, frame, scope)
    finally:
        frame.loops.pop()
    vm.heap.write(frame, LEAVING, flag(vm, frame, RETURNED))
    if node.orelse:
        vm.branch(flag(vm, scope, STOPPED), nothing, lambda: run_block(vm, frame, node.orelse))


def _trip(vm: Interpreter, frame: Frame, scope: LoopScope, *item: PyValue) -> Flag:
    """Run a loop's body once, and tell whether that ended the loop."""
    for owner, key in ((frame, RETURNED), (frame, LEAVING), (scope, STOPPED)):
        vm.heap.write(owner, key, False)  # or this trip would not have started
    if item:
        assignment.assign(vm, frame, scope.node.target, *item)
    run_block(vm, frame, scope.node.body)
    vm.heap.write(frame, LEAVING, flag(vm, frame, RETURNED))
    return flag(vm, scope, STOPPED)


def _for(vm: Interpreter, frame: Frame, scope: LoopScope) -> None:
    iterable = evaluate(vm, frame, scope.node.iter)
    vm.at(frame, scope.node.iter)
    vm.for_each(iterable, functools.partial(_trip, vm, frame, scope))


def _while(vm: Interpreter, frame: Frame, scope: LoopScope) -> None:
    test = scope.node.test

    def ends() -> Flag:
        return loops.negate(condition(vm, frame, test))

    def trip(index: Int) -> Flag:
        return loops.as_flag(vm.branch(_trip(vm, frame, scope), lambda: True, ends))

    def dead() -> set[Place]:
        return {(id(frame), frame.mangle(name)) for name in temporaries(frame.node, scope.node)}

    repetition = loops.Repetition(trip, enter=loops.negate(ends()), peels=True, dead=dead)
    vm.at(frame, test)
    vm.attempt(lambda: loops.repeat(vm, repetition))
    if isinstance(test, gast.Constant) and test.value:
        vm.heap.write(scope, STOPPED, True)
        if not scope.breaks:
            vm.heap.write(frame, RETURNED, True)


@handles(gast.Return)
def _return(vm: Interpreter, frame: Frame, node: gast.Return) -> None:
    value = evaluate(vm, frame, node.value) if node.value else None
    if not frame.home.internal:
        vm.at(frame, node)
        vm.last_return = current().location
    vm.heap.write(frame, RESULT, value)
    for owner, key in frame.exit_flags():
        vm.heap.write(owner, key, True)


@handles(gast.Break, gast.Continue)
def _break(vm: Interpreter, frame: Frame, node: gast.Break | gast.Continue) -> None:
    vm.heap.write(frame, LEAVING, True)
    if isinstance(node, gast.Break):
        frame.loops[-1].breaks = True
        vm.heap.write(frame.loops[-1], STOPPED, True)


@handles(gast.Assert)
def _assert(vm: Interpreter, frame: Frame, node: gast.Assert) -> None:
    def fail() -> None:
        args = [evaluate(vm, frame, node.msg)] if node.msg else []
        vm.at(frame, node)
        _throw(vm, vm.call(AssertionError, args))

    test = condition(vm, frame, node.test)
    if test is not True:
        vm.at(frame, node)
        vm.attempt(lambda: vm.branch(test, nothing, fail))


@handles(gast.Raise)
def _raise(vm: Interpreter, frame: Frame, node: gast.Raise) -> None:
    if node.exc is None and vm.handling:
        raise vm.handling[-1]
    error = evaluate(vm, frame, node.exc) if node.exc else RuntimeError
    if node.cause:
        evaluate(vm, frame, node.cause)
    vm.at(frame, node)
    vm.attempt(lambda: _throw(vm, vm.decide(error)))


def _throw(vm: Interpreter, error: PyValue) -> None:
    error = vm.call(error) if isinstance(error, type) else error
    if error is not UNKNOWN and not isinstance(error, BaseException):
        error = TypeError("exceptions must derive from BaseException")
    fail_if(True, Raised(Exception() if error is UNKNOWN else error, current().location, "model"))


@handles(gast.Import, gast.ImportFrom)
def _import(vm: Interpreter, frame: Frame, node: gast.Import | gast.ImportFrom) -> None:
    vm.at(frame, node)
    for alias in node.names:
        if isinstance(node, gast.ImportFrom):
            module = run(
                __import__, node.module or "", frame.home.globals, None, [alias.name], node.level
            )
            if not hasattr(module, alias.name):
                vm.fail_if(True, ImportError(f"cannot import {alias.name!r} from {node.module!r}"))
            value = vm.get_attribute(module, alias.name)
        else:
            value = run(importlib.import_module if alias.asname else __import__, alias.name)
        vm.heap.write(*frame.resolve(alias.asname or alias.name.partition(".")[0]), value)


@handles(gast.Pass, gast.Global, gast.Nonlocal)
def _pass(vm: Interpreter, frame: Frame, node: gast.Pass | gast.Global | gast.Nonlocal) -> None:
    pass
