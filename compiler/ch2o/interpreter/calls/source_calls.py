"""Calls of functions that are compiled from their source."""

from __future__ import annotations

import contextlib
import sys
import types
from typing import TYPE_CHECKING

from ch2o import source
from ch2o.errors import Unsupported
from ch2o.framework import FRAMEWORKS
from ch2o.graph.builder import current
from ch2o.interpreter.joins.paths import RECURSION
from ch2o.interpreter.objects import attributes, dataclass_methods, dropping, iteration, tail_calls
from ch2o.interpreter.objects.keywords import as_contents, is_optional, or_default, settle
from ch2o.interpreter.registry import definition_of, intrinsic
from ch2o.interpreter.state.frames import RESULT, Frame, Home, names_of, parameters
from ch2o.interpreter.state.signals import Abandoned, LimitExceeded
from ch2o.interpreter.state.values import DEAD, UNKNOWN, UNSET, Bound, Choice, Closure, Entries
from ch2o.interpreter.syntax import generators
from ch2o.interpreter.syntax.blocks import run_block
from ch2o.pyvalue import PyValue

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

MOST_CALLS = 300  # deep
# Packages that users call but do not edit: errors point at their caller.
_LIBRARIES = {"ch2o", "numpy", "six", *sys.stdlib_module_names}


def call(
    vm: Interpreter, function: PyValue, args: list[PyValue], keywords: dict[str, PyValue]
) -> PyValue:
    if not isinstance(function, Closure) and (stand_in := dataclass_methods.stand_in(function)):
        settle(keywords)
        return stand_in(vm, function, args, keywords)
    node = _tree(function)
    arguments = _bind(vm, node, function, args, keywords)
    if names_of(node).yields:
        return iteration.generator(
            vm, iteration.Unstarted(node, _run, _pause, (function, arguments))
        )
    if node in vm.plan.looped:
        first = tail_calls.Pending(node, function, arguments)
        return tail_calls.follow(vm, first, lambda now: _run(vm, None, now.function, now.arguments))
    return _run(vm, None, function, arguments)


@intrinsic(tail_calls.defer)
def _defer(
    vm: Interpreter, is_returned: bool, called: PyValue, /, *args: PyValue, **keywords: PyValue
) -> PyValue:
    function, given = called, list(args)
    if isinstance(called, Bound):
        function, given = called.function, [called.instance, *args]
    elif not isinstance(called, Closure | types.FunctionType | type) and not _is_replaced(
        vm, called
    ):
        function, given = attributes.class_member(vm, called, "__call__"), [called, *args]
    if not _is_looped(vm, function):
        return vm.call(called, args, keywords)
    arguments = _bind(vm, node := _tree(function), function, given, keywords)
    return tail_calls.Pending(node, function, arguments, is_returned)


def _is_looped(vm: Interpreter, function: PyValue) -> bool:
    if not isinstance(function, Closure | types.FunctionType) or _is_replaced(vm, function):
        return False
    with contextlib.suppress(Unsupported):  # it has no source
        return _tree(function) in vm.plan.looped and not names_of(_tree(function)).yields
    return False


def _is_replaced(vm: Interpreter, function: PyValue) -> bool:
    """Whether a definition or an override would be called in place of its source."""
    overridden = (getattr(each, "__func__", each) for each in vm.overrides)
    return definition_of(function) is not None or any(each is function for each in overridden)


def _tree(function: Closure | types.FunctionType) -> gast.AST:
    if isinstance(function, Closure):
        return function.node
    return source.definition(function.__code__, function.__globals__)


def _title(function: Closure | types.FunctionType) -> str:
    if isinstance(function, Closure):
        return getattr(function.node, "name", "<lambda>")
    return function.__code__.co_qualname


def _home(function: types.FunctionType) -> Home:
    code = function.__code__
    package = (function.__globals__.get("__name__") or "").partition(".")[0]
    internal = package in _LIBRARIES or any(package == each.package for each in FRAMEWORKS)
    scopes = code.co_qualname.split(".")
    classes = [a for a, b in zip(scopes, scopes[1:]) if "<locals>" not in (a, b)]
    cells = dict(zip(code.co_freevars, function.__closure__ or ()))
    return Home(code.co_filename, function.__globals__, cells, internal, "".join(classes[-1:]))


def _open(vm: Interpreter, function: PyValue, arguments: Entries) -> Frame:
    """The frame of a call, with its arguments."""
    heap, caller, function = vm.heap, current().location, vm.decide(function)
    if len(vm.frames) >= MOST_CALLS:
        raise LimitExceeded(
            f"calls are nested more than {MOST_CALLS} deep",
            RECURSION,
        )
    if isinstance(function, Closure):
        node, parent = function.node, vm.decide(function.frame)
        home = parent.home
    else:
        node, parent = source.definition(function.__code__, function.__globals__), None
        home = _home(function)
    first = next(iter(arguments.values()), None)
    link = heap.names.get(id(first), caller.link if caller else "")
    if vm.refusals and sum(each.node is node and each.link == link for each in vm.frames) > 1:
        raise Abandoned  # what would end the recursion may be the value that was refused
    frame: Frame = heap.born(Frame(node, _title(function), home, parent, caller, link))
    for name, value in arguments.items():
        heap.put((id(frame), frame.mangle(name)), value)
    return frame


def _pause(vm: Interpreter, function: PyValue, arguments: Entries) -> iteration.Paused:
    frame = _open(vm, function, arguments)
    return generators.pause_at_start(vm, frame, lambda: _body(frame.node))


def _run(
    vm: Interpreter, on_yield: iteration.Consumer | None, function: PyValue, arguments: Entries
) -> PyValue:
    heap, caller, depth = vm.heap, current().location, len(vm.frames)
    heap.begin()
    try:
        frame = _open(vm, function, arguments)
        frame.on_yield = on_yield
        vm.frames.append(frame)
        run_block(vm, frame, _body(frame.node))
        dropping.close_locals(vm, frame)
        result = heap.read(frame, RESULT)
        if not frame.outlives_return:
            heap.discard(frame)
        return UNKNOWN if result is DEAD else result
    finally:
        heap.commit()
        del vm.frames[depth:]
        current().location = caller


def _body(node: gast.AST) -> list[gast.AST]:
    """The statements, with the `return` that Python adds."""
    if not hasattr(node, "ch2o_body"):
        is_lambda = isinstance(node, gast.Lambda)
        end = gast.Return(node.body if is_lambda else None)
        gast.copy_location(end, node if is_lambda else node.body[-1])
        node.ch2o_body = [end] if is_lambda else [*node.body, end]
    body: list[gast.AST] = node.ch2o_body
    return body


def _bind(
    vm: Interpreter,
    node: gast.AST,
    function: Closure | types.FunctionType,
    args: list[PyValue],
    keywords: dict[str, PyValue],
) -> Entries:
    if isinstance(function, Closure):
        defaults, by_name = function.defaults, function.keyword_defaults
    else:
        defaults = vm.heap.wrap(function.__defaults__ or ())
        by_name = Entries((k, vm.heap.wrap(v)) for k, v in (function.__kwdefaults__ or {}).items())
    spec, title = node.args, _title(function)
    positional = [each.id for each in (*spec.posonlyargs, *spec.args)]
    bound = dict(zip(positional, args))
    if spec.vararg:
        bound[spec.vararg.id] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        raise TypeError(f"{title}() takes {len(positional)} arguments but {len(args)} were given")
    nameable = {each.id for each in (*spec.args, *spec.kwonlyargs)}
    fallback = {**dict(zip(positional[::-1], defaults[::-1])), **by_name}

    def may_be_omitted(name: str) -> bool:
        if name not in nameable:
            return spec.kwarg is not None
        return name not in bound and name in fallback and not isinstance(fallback[name], Choice)

    if not all(may_be_omitted(name) for name, value in keywords.items() if is_optional(value)):
        settle(keywords)
    extra: dict[str, PyValue] = {}
    for name, value in keywords.items():
        if name in nameable and is_optional(value):
            value = or_default(value, fallback[name])
        if name in nameable and name in bound:
            raise TypeError(f"{title}() got multiple values for argument {name!r}")
        if name not in nameable and not spec.kwarg:
            raise TypeError(f"{title}() has no parameter {name!r}")
        (bound if name in nameable else extra)[name] = value
    if spec.kwarg:
        bound[spec.kwarg.id] = vm.heap.new(dict, as_contents(extra))
    arguments = Entries(
        (p.id, bound.get(p.id, fallback.get(p.id, UNSET))) for p in parameters(node)
    )
    if missing := [name for name, value in arguments.items() if value is UNSET]:
        raise TypeError(f"{title}() is missing the argument {missing[0]!r}")
    return arguments
