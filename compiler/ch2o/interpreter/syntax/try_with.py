"""`try` and `with`. A graph cannot catch, so only what is raised at compile time is caught."""

from __future__ import annotations

import contextlib
import dataclasses
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ch2o import source
from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.graph.operators import possible_failures
from ch2o.interpreter.objects import attributes, iteration
from ch2o.interpreter.registry import intrinsic, member
from ch2o.interpreter.state.frames import FUNCTIONS, LEAVING, RETURNED, STOPPED, Frame, own_nodes
from ch2o.interpreter.state.signals import Raised
from ch2o.interpreter.state.values import UNKNOWN, UNSET, Closure
from ch2o.interpreter.syntax import assignment, expressions, statements

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_EXITS = (gast.Return, gast.Break, gast.Continue)


@dataclasses.dataclass(frozen=True, eq=False)
class NativeContext:
    """A context manager that is entered for real, because rules read what it sets."""

    make: Callable[[], contextlib.AbstractContextManager[Any]]


@intrinsic(member(NativeContext, "__enter__"))
def _enter_by_hand(vm: Interpreter, manager: NativeContext) -> None:
    raise Unsupported("this context manager is entered by hand", "Name it in a `with` statement.")


@contextlib.contextmanager
def _uncaught(vm: Interpreter, caught: Callable[[], tuple[type, ...]]) -> Iterator[None]:
    """Refuse code whose failure at run time Python would catch."""
    nodes = current().scope.graph.nodes
    start = len(nodes)
    try:
        yield
    finally:
        failures = list(possible_failures(nodes[start:]))
        classes = caught() if failures else ()
        for node, error in failures:
            if issubclass(error, classes):
                refusal = Unsupported(
                    f"this may raise {error.__name__} at run time, and that would be caught",
                    "A graph cannot catch a failure: test the condition with `if` instead.",
                    node.location,
                )
                vm.refuse(refusal)
                break


def _finally(vm: Interpreter, frame: Frame, action: Callable[[], Any]) -> Any:
    """Run a clean-up, whichever exits are pending."""
    places = [(frame, LEAVING), (frame, RETURNED), *((loop, STOPPED) for loop in frame.loops)]
    pending = [vm.heap.read(*place) for place in places]
    for place in places:
        vm.heap.write(*place, False)
    result = action()
    if statements.flag(vm, frame, LEAVING) is not False:
        vm.refuse(Unsupported("`return`, `break` or `continue` in `finally`", "Move it after."))
    for place, value in zip(places, pending):
        vm.heap.write(*place, value)
    return result


def run_try(vm: Interpreter, frame: Frame, node: Any) -> None:
    def finish() -> None:
        _finally(vm, frame, lambda: statements.run_block(vm, frame, node.finalbody))

    if not node.finalbody:
        return _run_handled(vm, frame, node)
    frame.outlives_return = True
    try:
        _run_handled(vm, frame, node)
    except Raised:
        finish()
        raise
    finish()


def _classes(vm: Interpreter, frame: Frame, handler: Any) -> tuple[type, ...]:
    given = expressions.evaluate(vm, frame, handler.type) if handler.type else BaseException
    return tuple(c for c in (given if isinstance(given, tuple) else [given]) if isinstance(c, type))


def _run_handled(vm: Interpreter, frame: Frame, node: Any) -> None:
    def swallowed() -> tuple[type, ...]:
        return tuple(c for h in node.handlers if not _reraises(h) for c in _classes(vm, frame, h))

    try:
        with _uncaught(vm, swallowed) if node.handlers else contextlib.nullcontext():
            statements.run_block(vm, frame, node.body)
    except Raised as raised:
        matching = (h for h in node.handlers if isinstance(raised.error, _classes(vm, frame, h)))
        if raised.bypasses or raised.source == "rule" or (handler := next(matching, None)) is None:
            raise
        _handle(vm, frame, handler, raised)
    else:
        statements.run_block(vm, frame, node.orelse)


def _reraises(handler: Any) -> bool:
    return isinstance(handler.body[-1], gast.Raise) and not _may_leave(handler.body)


def _may_leave(body: list[gast.AST], exits: tuple[type, ...] = _EXITS) -> bool:
    """Whether a statement jumps out of the body. A loop keeps its own `break` and `continue`."""
    return any(
        _may_leave(node.body, (gast.Return,)) or _may_leave(node.orelse, exits)
        if isinstance(node, gast.For | gast.While)
        else isinstance(node, exits) or _may_leave(list(gast.iter_child_nodes(node)), exits)
        for node in body
        if not isinstance(node, FUNCTIONS)
    )


def _handle(vm: Interpreter, frame: Frame, handler: Any, raised: Raised) -> None:
    if handler.name:
        assignment.assign(vm, frame, handler.name, raised.error)
    vm.handling.append(raised)
    try:
        statements.run_block(vm, frame, handler.body)
    finally:
        vm.handling.pop()
    if handler.name:
        vm.heap.write(*frame.resolve(handler.name.id), UNSET)


def run_with(vm: Interpreter, frame: Frame, node: Any, position: int = 0) -> None:
    if position == len(node.items):
        return statements.run_block(vm, frame, node.body)
    item = node.items[position]
    given = expressions.evaluate(vm, frame, item.context_expr)
    vm.at(frame, item.context_expr)

    def body(value: Any) -> bool:
        if item.optional_vars:
            assignment.assign(vm, frame, item.optional_vars, value)
        run_with(vm, frame, node, position + 1)
        vm.at(frame, item.context_expr)
        return False

    def enter() -> None:
        manager = vm.decide(given)
        if isinstance(manager, NativeContext):
            with manager.make():
                body(None)
        elif isinstance(manager, contextlib._GeneratorContextManager):
            made = vm.decide(vm.heap.read(manager, "gen"))
            if not isinstance(made, iteration.Generator):
                raise Unsupported("this context manager was made before the call", "Make it here.")
            iteration.run_generator(vm, made, body)
        else:
            _run_managed(vm, manager, body)

    if given is UNKNOWN:
        body(UNKNOWN)
    else:
        vm.attempt(enter)


def _run_managed(vm: Interpreter, manager: Any, body: Callable[[Any], Any]) -> None:
    value = vm.special("__enter__", manager)
    try:
        with _uncaught(vm, lambda: (BaseException,) if _may_swallow(vm, manager) else ()):
            body(value)
    except Raised as raised:
        error = raised.error
        swallows = vm.truth(vm.special("__exit__", manager, type(error), error, None))
        if swallows is not True or raised.bypasses or raised.source == "rule":
            raise
    else:
        vm.special("__exit__", manager, None, None, None)


def _may_swallow(vm: Interpreter, manager: Any) -> bool:
    method = attributes.class_member(vm, manager, "__exit__")
    if isinstance(method, types.FunctionType):
        tree = source.definition(method.__code__, method.__globals__)
    elif isinstance(method, Closure):
        tree = method.node
    else:
        return False
    results = [n.value for n in own_nodes(tree.body) if isinstance(n, gast.Return) and n.value]
    return any(not isinstance(result, gast.Constant) or result.value for result in results)
