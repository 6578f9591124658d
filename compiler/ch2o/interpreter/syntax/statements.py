"""Blocks and statements.

`return`, `break` and `continue` set flags in the heap. Where such a flag is known only at run time,
the rest of the block runs under an `If` on it.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.interpreter.joins import loops
from ch2o.interpreter.joins.branching import fail_if
from ch2o.interpreter.objects import lazy_parameters
from ch2o.interpreter.objects.native_calls import run
from ch2o.interpreter.state.frames import LEAVING, RESULT, RETURNED, STOPPED, Frame, LoopScope
from ch2o.interpreter.state.signals import Raised
from ch2o.interpreter.state.values import UNKNOWN, UNSET, Flag, narrow
from ch2o.interpreter.syntax import assignment, definitions, expressions, match, try_with
from ch2o.tensor import Tensor

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_SHALLOW = 8  # nested graphs, beyond which chains of exits and of `elif` are laid out flat


def _nothing() -> None:
    pass


def flag(vm: Interpreter, owner: Any, key: Any) -> Flag:
    value = narrow(vm.heap.read(owner, key))
    return value if isinstance(value, bool | Tensor) else True


def run_block(vm: Interpreter, frame: Frame, body: list[Any]) -> None:
    _run(vm, frame, body, flat=False)


def _run(vm: Interpreter, frame: Frame, body: list[Any], flat: bool) -> list[Any]:
    """With `flat`, stop at the first exit that depends on the run, and give what is left."""
    while body and (leaving := flag(vm, frame, LEAVING)) is not True:
        if leaving is False:
            body = _run_first(vm, frame, body)
        elif flat:
            return body
        else:
            body = _run_unless(vm, frame, leaving, body)
    return []


def _run_unless(vm: Interpreter, frame: Frame, leaving: Flag, body: list[Any]) -> list[Any]:
    left: list[Any] = []

    def proceed() -> None:
        left[:] = _run(vm, frame, body, flat=len(current().scopes) > _SHALLOW)

    vm.at(frame, body[0])
    vm.branch(leaving, _nothing, proceed)
    return left


def _run_first(vm: Interpreter, frame: Frame, body: list[Any]) -> list[Any]:
    node, rest = body[0], body[1:]
    if isinstance(node, gast.If):
        return _if(vm, frame, node, rest)
    if runner := _RUNNERS.get(type(node)):
        runner(vm, frame, node)
    else:
        vm.at(frame, node)
        vm.refuse(Unsupported(f"`{type(node).__name__}` statements cannot be compiled"))
    return rest


def _if(vm: Interpreter, frame: Frame, node: Any, rest: list[Any]) -> list[Any]:
    uninitialised = vm.heap.uninitialised_reads
    test = expressions.condition(vm, frame, node.test)
    if not isinstance(test, Tensor):
        body = node.body if test else node.orelse
        if vm.heap.uninitialised_reads == uninitialised:
            return [*body, *rest]
        lazy_parameters.run_initialising(vm, lambda: run_block(vm, frame, body))
        return rest
    if len(current().scopes) > _SHALLOW:
        _run_ladder(vm, frame, node, test)
        return rest
    left = list(rest)

    def then() -> None:
        run_block(vm, frame, node.body)
        if flag(vm, frame, LEAVING) is True:
            left.clear()  # only the other side gets there, so one `If` does

    def otherwise() -> None:
        run_block(vm, frame, [*node.orelse, *(() if left else rest)])

    vm.at(frame, node.test)
    vm.branch(test, then, otherwise)
    return left


def _run_ladder(vm: Interpreter, frame: Frame, node: Any, test: Flag) -> None:
    taken = test
    while len(node.orelse) == 1 and isinstance(node.orelse[0], gast.If):
        vm.branch(test, functools.partial(run_block, vm, frame, node.body), _nothing)
        node = node.orelse[0]
        test = vm.branch(
            taken, bool, functools.partial(expressions.condition, vm, frame, node.test)
        )
        taken = loops.negate(loops.both(loops.negate(taken), loops.negate(test)))

    def otherwise() -> None:
        vm.branch(taken, _nothing, lambda: run_block(vm, frame, node.orelse))

    vm.at(frame, node.test)
    vm.branch(test, lambda: run_block(vm, frame, node.body), otherwise)


def _loop(vm: Interpreter, frame: Frame, node: Any) -> None:
    scope = vm.heap.born(LoopScope(node))
    frame.loops.append(scope)
    try:
        (_for if isinstance(node, gast.For) else _while)(vm, frame, scope)
    finally:
        frame.loops.pop()
    vm.heap.write(frame, LEAVING, flag(vm, frame, RETURNED))
    if node.orelse:
        vm.branch(flag(vm, scope, STOPPED), _nothing, lambda: run_block(vm, frame, node.orelse))


def _trip(vm: Interpreter, frame: Frame, scope: LoopScope, *item: Any) -> Flag:
    """Run a loop's body once, and tell whether that ended the loop."""
    for owner, key in ((frame, RETURNED), (frame, LEAVING), (scope, STOPPED)):
        vm.heap.write(owner, key, False)  # or this trip would not have started
    if item:
        assignment.assign(vm, frame, scope.node.target, *item)
    run_block(vm, frame, scope.node.body)
    vm.heap.write(frame, LEAVING, flag(vm, frame, RETURNED))
    return flag(vm, scope, STOPPED)


def _for(vm: Interpreter, frame: Frame, scope: LoopScope) -> None:
    iterable = expressions.evaluate(vm, frame, scope.node.iter)
    vm.at(frame, scope.node.iter)
    vm.for_each(iterable, functools.partial(_trip, vm, frame, scope))


def _while(vm: Interpreter, frame: Frame, scope: LoopScope) -> None:
    test = scope.node.test

    def ends() -> Flag:
        return loops.negate(expressions.condition(vm, frame, test))

    def trip(index: Any) -> Flag:
        return vm.branch(_trip(vm, frame, scope), lambda: True, ends)

    repetition = loops.Repetition(trip, enter=loops.negate(ends()))
    vm.at(frame, test)
    vm.attempt(lambda: loops.repeat(vm, repetition))
    if isinstance(test, gast.Constant) and test.value:
        vm.heap.write(scope, STOPPED, True)
        if not scope.breaks:
            vm.heap.write(frame, RETURNED, True)


def _return(vm: Interpreter, frame: Frame, node: Any) -> None:
    value = expressions.evaluate(vm, frame, node.value) if node.value else None
    if not frame.home.internal:
        vm.at(frame, node)
        vm.last_return = current().location
    vm.heap.write(frame, RESULT, value)
    for owner, key in ((frame, RETURNED), (frame, LEAVING), *((s, STOPPED) for s in frame.loops)):
        vm.heap.write(owner, key, True)


def _break(vm: Interpreter, frame: Frame, node: Any) -> None:
    vm.heap.write(frame, LEAVING, True)
    if isinstance(node, gast.Break):
        frame.loops[-1].breaks = True
        vm.heap.write(frame.loops[-1], STOPPED, True)


def _expression(vm: Interpreter, frame: Frame, node: Any) -> None:
    if isinstance(node.value, gast.Yield | gast.YieldFrom):
        expressions.run_yield(vm, frame, node.value)
    else:
        expressions.evaluate(vm, frame, node.value)


def _assign(vm: Interpreter, frame: Frame, node: Any) -> None:
    if isinstance(node, gast.AnnAssign) and isinstance(frame.node, gast.ClassDef):
        definitions.annotate(vm, frame, node)
    if node.value is not None:
        value = expressions.evaluate(vm, frame, node.value)
        for target in [node.target] if isinstance(node, gast.AnnAssign) else node.targets:
            assignment.assign(vm, frame, target, value)


def _delete(vm: Interpreter, frame: Frame, node: Any) -> None:
    for target in node.targets:
        assignment.assign(vm, frame, target, UNSET)


def _assert(vm: Interpreter, frame: Frame, node: Any) -> None:
    def fail() -> None:
        args = [expressions.evaluate(vm, frame, node.msg)] if node.msg else []
        vm.at(frame, node)
        _throw(vm, vm.call(AssertionError, args))

    test = expressions.condition(vm, frame, node.test)
    if test is not True:
        vm.at(frame, node)
        vm.attempt(lambda: vm.branch(test, _nothing, fail))


def _raise(vm: Interpreter, frame: Frame, node: Any) -> None:
    if node.exc is None and vm.handling:
        raise vm.handling[-1]
    error = expressions.evaluate(vm, frame, node.exc) if node.exc else RuntimeError
    vm.at(frame, node)
    vm.attempt(lambda: _throw(vm, vm.decide(error)))


def _throw(vm: Interpreter, error: Any) -> None:
    error = vm.call(error) if isinstance(error, type) else error
    if error is not UNKNOWN and not isinstance(error, BaseException):
        error = TypeError("exceptions must derive from BaseException")
    fail_if(True, Raised(Exception() if error is UNKNOWN else error, current().location, "model"))


def _import(vm: Interpreter, frame: Frame, node: Any) -> None:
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


def _pass(vm: Interpreter, frame: Frame, node: Any) -> None:
    pass


_RUNNERS: dict[type, Callable[[Interpreter, Frame, Any], None]] = {
    gast.AnnAssign: _assign,
    gast.Assert: _assert,
    gast.Assign: _assign,
    gast.AugAssign: lambda *context: assignment.update(*context),
    gast.Break: _break,
    gast.ClassDef: lambda *context: definitions.define_class(*context),
    gast.Continue: _break,
    gast.Delete: _delete,
    gast.Expr: _expression,
    gast.For: _loop,
    gast.FunctionDef: lambda *context: definitions.define_function(*context),
    gast.Global: _pass,
    gast.Import: _import,
    gast.ImportFrom: _import,
    gast.Match: lambda *context: match.run_match(*context),
    gast.Nonlocal: _pass,
    gast.Pass: _pass,
    gast.Raise: _raise,
    gast.Return: _return,
    gast.Try: lambda *context: try_with.run_try(*context),
    gast.While: _loop,
    gast.With: lambda *context: try_with.run_with(*context),
}
