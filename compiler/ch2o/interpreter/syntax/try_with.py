"""`try` and `with`.

What is raised at compile time is caught as in Python. A graph cannot catch, so the nodes that a
block emits are searched for ways to fail, and the block is refused if Python would catch one:

    try:
        y = x[i]             may raise IndexError at run time
    except KeyError:         compiles, as it does not catch that
        ...
    except LookupError:      compiles if it ends in `raise`, as the run fails either way
        ...
"""

from __future__ import annotations

import contextlib
import dataclasses
import types
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from ch2o import source
from ch2o.errors import IntOverflow, ShapeMismatch, Unsupported
from ch2o.framework import Framework, framework_of
from ch2o.graph.builder import current
from ch2o.graph.ir import Node
from ch2o.graph.operators import possible_failures
from ch2o.interpreter.joins.branching import fail_if
from ch2o.interpreter.objects import attributes, iteration, operators
from ch2o.interpreter.registry import intrinsic, member
from ch2o.interpreter.state.frames import FUNCTIONS, LEAVING, RETURNED, STOPPED, Frame, own_nodes
from ch2o.interpreter.state.signals import Raised
from ch2o.interpreter.state.values import UNKNOWN, UNSET, Array, Closure, Defined, Text
from ch2o.interpreter.syntax import assignment
from ch2o.interpreter.syntax.blocks import flag, run_block
from ch2o.interpreter.syntax.nodes import Block, evaluate, handles
from ch2o.pyvalue import PyValue

import gast
import numpy as np

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_EXITS = (gast.Return, gast.Break, gast.Continue, gast.Yield, gast.YieldFrom)

Classes = tuple[type[BaseException], ...]


@dataclasses.dataclass(frozen=True, eq=False)
class NativeContext:
    """A context manager that is entered for real, because rules read what it sets."""

    make: Callable[[], contextlib.AbstractContextManager[object]]


class Unknowable:
    """A traceback, or the wording of an error: it can be passed on, but not looked into."""


@dataclasses.dataclass(frozen=True)
class _Catcher:
    """What becomes of the errors of some classes."""

    classes: Classes
    raises: Classes | None = None  # if it always raises again: what, apart from the same error


_SWALLOWS = _Catcher((BaseException,))
_MAY_REPLACE = _Catcher((BaseException,), raises=(BaseException,))


@intrinsic(member(NativeContext, "__enter__"))
def _enter_by_hand(vm: Interpreter, manager: NativeContext) -> None:
    raise Unsupported("this context manager is entered by hand", "Name it in a `with` statement.")


def catching(
    vm: Interpreter, classes: type[BaseException] | Classes
) -> contextlib.AbstractContextManager[None]:
    """Refuse a block that may fail at run time with an error of these classes."""
    catcher = _Catcher(classes if isinstance(classes, tuple) else (classes,))
    return _watched(vm, lambda: [catcher]) if classes else contextlib.nullcontext()


@contextlib.contextmanager
def _watched(vm: Interpreter, catchers: Callable[[], list[_Catcher]]) -> Iterator[None]:
    nodes, since = current().scope.graph.nodes, vm.heap.now
    start = len(nodes)
    try:
        yield
    except Raised:
        _follow_failures(vm, nodes[start:], since, catchers)
        raise
    _follow_failures(vm, nodes[start:], since, catchers)


def _follow_failures(
    vm: Interpreter, nodes: list[Node], since: int, get_catchers: Callable[[], list[_Catcher]]
) -> None:
    found = (pair for pair in possible_failures(nodes) if pair[1] is not IntOverflow)
    if (first := next(found, None)) is None or not (catchers := get_catchers()):
        return
    failures: list[tuple[Node, type[BaseException]]] = [first, *found]
    failures += [(node, error) for node, _ in failures for error in vm.raised_instead.get(node, ())]
    made = (owner for key, owner in vm.heap.owners.items() if vm.heap.age_of(key) >= since)
    kinds = {owner.tensor.kind for owner in made if isinstance(owner, Array)}
    frameworks = list(filter(None, map(framework_of, kinds)))
    for node, error in failures:
        for catcher in catchers:
            caught = [cls for cls in catcher.classes if _may_catch(cls, error, frameworks)]
            if caught and catcher.raises is None:
                known = error not in (BaseException, ShapeMismatch) and issubclass(error, caught[0])
                refusal = Unsupported(
                    f"this may raise {(error if known else caught[0]).__name__} at run time, "
                    "and that would be caught",
                    "A graph cannot catch a failure: test the condition with `if` instead.",
                    node.location,
                )
                vm.refuse(refusal)
                return
            if caught:
                vm.raised_instead.setdefault(node, set()).update(catcher.raises or ())
            if issubclass(error, catcher.classes):
                break


def _may_catch(
    cls: type[BaseException], error: type[BaseException], frameworks: Iterable[Framework]
) -> bool:
    """`error` is BaseException if it may be anything."""
    if error is BaseException or issubclass(error, cls):
        return True
    if error is ShapeMismatch and cls is np.linalg.LinAlgError:
        return True
    # Rules share their checks, but each framework has errors of its own for them.
    return error in (ShapeMismatch, ValueError, IndexError, ZeroDivisionError) and any(
        cls in (RuntimeError, AssertionError) or cls.__module__.partition(".")[0] == each.package
        for each in frameworks
    )


@contextlib.contextmanager
def _handling(vm: Interpreter, raised: Raised) -> Iterator[BaseException]:
    """Give the exception as the model sees it, and let a bare `raise` find it."""
    error = raised.caught_as
    if raised.source == "python" and vm.heap.age_of(id(error)) < 0:
        vm.heap.born(error)
        if raised.has_our_wording and error.args and not isinstance(error, KeyError):
            vm.heap.write(error, "args", (Text(str(error), str, (Unknowable(),)),))
    vm.handling.append(raised)
    try:
        yield error
    finally:
        vm.handling.pop()


def _finally(vm: Interpreter, frame: Frame, body: Block) -> None:
    """Run a clean-up, whichever exits are pending."""
    places = [(frame, LEAVING), (frame, RETURNED), *((loop, STOPPED) for loop in frame.loops)]
    pending = [vm.heap.read(*place) for place in places]
    for place in places:
        vm.heap.write(*place, False)
    run_block(vm, frame, body)
    if flag(vm, frame, LEAVING) is not False:
        vm.refuse(Unsupported("`return`, `break` or `continue` in `finally`", "Move it after."))
    for place, value in zip(places, pending):
        vm.heap.write(*place, value)


@handles(gast.Try)
def run_try(vm: Interpreter, frame: Frame, node: gast.Try) -> None:
    def catchers() -> list[_Catcher]:
        return [_SWALLOWS] if _may_leave(node.finalbody) else _if_it_raises(node.finalbody)

    if not node.finalbody:
        return _run_handled(vm, frame, node)
    frame.outlives_return = True
    try:
        with _watched(vm, catchers):
            _run_handled(vm, frame, node)
    except Raised as raised:
        with _handling(vm, raised):
            _finally(vm, frame, node.finalbody)
        raise
    _finally(vm, frame, node.finalbody)


def _if_it_raises(body: Block) -> list[_Catcher]:
    raises = any(isinstance(node, gast.Raise | gast.Assert) for node in own_nodes(body))
    return [_MAY_REPLACE] if raises else []


def _run_handled(vm: Interpreter, frame: Frame, node: gast.Try) -> None:
    try:
        with _watched(vm, lambda: [_catcher(vm, frame, handler) for handler in node.handlers]):
            run_block(vm, frame, node.body)
    except Raised as raised:
        error = raised.caught_as
        matching = (h for h in node.handlers if isinstance(error, _classes(vm, frame, h.type)))
        if raised.bypasses or (handler := next(matching, None)) is None:
            raise
        _handle(vm, frame, handler, raised)
    else:
        run_block(vm, frame, node.orelse)


def _classes(vm: Interpreter, frame: Frame, node: gast.AST | None) -> Classes:
    """What an `except` clause names."""
    given = evaluate(vm, frame, node) if node else BaseException
    classes = given if isinstance(given, tuple) else (given,)
    if all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes):
        return classes
    if not any(cls is UNKNOWN for cls in classes):
        vm.at(frame, node)
        vm.refuse(Unsupported("`except` must name exception classes that are known when compiling"))
    return ()


def _catcher(vm: Interpreter, frame: Frame, handler: gast.ExceptHandler) -> _Catcher:
    try:
        classes = _classes(vm, frame, handler.type)
    except Raised:  # Python looks the classes up only once something has failed
        return _MAY_REPLACE
    *before, last = handler.body
    if not _ends_in_raise(handler.body) or _may_leave(handler.body):
        return _Catcher(classes)
    if isinstance(last, gast.If):
        return _Catcher(classes, (BaseException,))
    if before or last.exc is None:
        return _Catcher(classes, (BaseException,) if before else ())
    made = last.exc.func if isinstance(last.exc, gast.Call) else last.exc
    named = frame.builtin(made.id, None) if isinstance(made, gast.Name) else None
    if isinstance(named, type) and vm.heap.read(*frame.resolve(made.id)) is UNSET:
        return _Catcher(classes, (named,))
    return _Catcher(classes, (BaseException,))


def _ends_in_raise(body: Block) -> bool:
    if body and isinstance(last := body[-1], gast.If):
        return _ends_in_raise(last.body) and _ends_in_raise(last.orelse)
    return bool(body) and isinstance(body[-1], gast.Raise)


def _may_leave(body: Block, exits: tuple[type, ...] = _EXITS) -> bool:
    """Whether the body may stop short of its end. A loop keeps its own `break` and `continue`."""
    return any(
        _may_leave(node.body, (gast.Return, gast.Yield, gast.YieldFrom))
        or _may_leave(node.orelse, exits)
        if isinstance(node, gast.For | gast.While)
        else isinstance(node, exits) or _may_leave(list(gast.iter_child_nodes(node)), exits)
        for node in body
        if not isinstance(node, FUNCTIONS)
    )


def _handle(vm: Interpreter, frame: Frame, handler: gast.ExceptHandler, raised: Raised) -> None:
    with _handling(vm, raised) as error:
        if handler.name:
            assignment.assign(vm, frame, handler.name, error)
        run_block(vm, frame, handler.body)
    if handler.name:
        vm.heap.write(*frame.resolve(handler.name.id), UNSET)


@handles(gast.With)
def run_with(vm: Interpreter, frame: Frame, node: gast.With, position: int = 0) -> None:
    if position == len(node.items):
        return run_block(vm, frame, node.body)
    item = node.items[position]
    given = evaluate(vm, frame, item.context_expr)
    vm.at(frame, item.context_expr)

    def body(value: PyValue) -> bool:
        if item.optional_vars:
            assignment.assign(vm, frame, item.optional_vars, value)
        run_with(vm, frame, node, position + 1)
        vm.at(frame, item.context_expr)
        return False

    def enter() -> None:
        manager = vm.decide(given)
        if isinstance(manager, NativeContext):
            _run_natively(vm, manager, body)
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


def _run_natively(
    vm: Interpreter, manager: NativeContext, body: Callable[[PyValue], object]
) -> None:
    outer = vm.contexts
    if manager.make is not contextlib.nullcontext:
        vm.contexts += (manager,)
    try:
        with manager.make():
            body(None)
    finally:
        vm.contexts = outer


def _run_managed(vm: Interpreter, manager: PyValue, body: Callable[[PyValue], object]) -> None:
    value = vm.special("__enter__", manager)
    try:
        with _watched(vm, lambda: _catchers_of(vm, manager)):
            body(value)
    except Raised as raised:
        with _handling(vm, raised) as error:
            swallows = vm.special("__exit__", manager, type(error), error, Unknowable())
        fail_if(bool(raised.bypasses) or operators.negation(vm, swallows), raised)
    else:
        vm.special("__exit__", manager, None, None, None)


def _catchers_of(vm: Interpreter, manager: PyValue) -> list[_Catcher]:
    if type(manager) is contextlib.suppress:
        classes = vm.heap.read(manager, "_exceptions")
        if all(isinstance(cls, type) for cls in classes):
            return [_Catcher(classes)]
    method = attributes.class_member(vm, manager, "__exit__")
    if isinstance(method, Defined):  # the libraries define none that swallows
        return []
    if isinstance(method, types.FunctionType):
        tree = source.definition(method.__code__, method.__globals__)
    else:
        tree = method.node if isinstance(method, Closure) else None
    if tree is None:
        return [_SWALLOWS]
    body = [gast.Return(tree.body)] if isinstance(tree, gast.Lambda) else tree.body
    results = [n.value for n in own_nodes(body) if isinstance(n, gast.Return) and n.value]
    if any(not isinstance(result, gast.Constant) or result.value for result in results):
        return [_SWALLOWS]
    return _if_it_raises(body)
