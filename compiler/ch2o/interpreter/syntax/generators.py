"""`yield`, and the rewriting that lets a generator be stepped.

A generator that is pushed calls its consumer at each `yield`. One that is stepped must return there
instead, so each `yield` is given the code that is left to run after it:

    def scaled(xs):                  at the start:               after the `yield`:
        for x in xs:                     kept = iter(xs)             for _ in [once]:
            yield x * 2                  for x in kept:                  log(x)
            log(x)                           PAUSE(x * 2)            else:
        done()                               log(x)                      for x in kept: (as before)
                                         done()                      done()

A pause saves that code and the variables as one value. If the place where a generator stands is
known only at run time, its state is then a choice, and each option has variables of its own types.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

from ch2o.errors import Unsupported
from ch2o.graph.builder import current
from ch2o.interpreter.joins import loops
from ch2o.interpreter.objects import attributes, iteration, prelude
from ch2o.interpreter.objects.iteration import END, Generator, Paused, Stepwise
from ch2o.interpreter.registry import intrinsic
from ch2o.interpreter.state.frames import Frame, yields
from ch2o.interpreter.state.heap import Key
from ch2o.interpreter.state.values import Entries, Flag
from ch2o.interpreter.syntax.blocks import run_block
from ch2o.interpreter.syntax.nodes import Block, evaluate, handles
from ch2o.pyvalue import PyValue

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

FIRST = "$first"  # the name of a generator expression's outermost iterator
_CLOSING, _PAUSED = "$closing", "$paused"  # no variable of the model's has such a name
_OWNER = Key("generator")
_ITEM = Key("item", END)

Rest = Callable[[Block], Block]  # given what is left of a block, all that is left to run


@handles(gast.Yield, gast.YieldFrom)
def _value_of_yield(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    vm.at(frame, node)
    return vm.refuse(Unsupported("the value of a `yield` cannot be used", "Make it a statement."))


@handles(gast.Expr)
def _expression(vm: Interpreter, frame: Frame, node: gast.Expr) -> None:
    inner = node.value
    if not isinstance(inner, gast.Yield | gast.YieldFrom):
        evaluate(vm, frame, inner)
        return

    def push(item: PyValue) -> Flag:
        assert frame.on_yield is not None
        stop = frame.on_yield(item)
        if stop is not False:
            if frame.names.catches_exit:
                vm.at(frame, inner)
                vm.refuse(_catches_exit())
            _leave(vm, frame, loops.as_flag(stop))
        return stop

    value = evaluate(vm, frame, inner.value) if inner.value else None
    vm.at(frame, inner)
    if isinstance(inner, gast.Yield):
        push(value)
        return
    source = vm.attempt(lambda: iteration.iterator_of(vm, value))

    def pass_on(item: PyValue) -> Flag:
        if (stop := push(item)) is not False:
            vm.attempt(lambda: _lend(vm, source, loops.as_flag(stop)))
        return stop

    vm.for_each(source, pass_on)


@intrinsic(prelude.lend)
def _lend(vm: Interpreter, source: PyValue, lent: Flag) -> None:
    source = vm.decide(source)
    source = vm.decide(source.iterator) if isinstance(source, Stepwise) else source
    if isinstance(source, Generator):
        if vm.heap.read(source, "position") is not iteration.CLAIMED:  # or any use restarts
            vm.heap.write(source, "lent", lent)
    elif isinstance(attributes.class_member(vm, source, "close"), iteration.WRITTEN):
        raise Unsupported(
            "`yield from` may close this iterator, at a time that is not known",
            "Yield its items in a `for` loop.",
        )


def _leave(vm: Interpreter, frame: Frame, flag: Flag) -> None:
    for owner, key in frame.exit_flags():
        vm.heap.write(owner, key, flag)


def _catches_exit() -> Unsupported:
    return Unsupported(
        "this generator may be closed early, and would catch the GeneratorExit",
        "Clean up in `finally`, and catch only `Exception`.",
    )


@dataclasses.dataclass(eq=False)
class _Pause:
    """A `yield` of a stepped generator. To a walk of the tree it is a leaf."""

    original: gast.Yield
    rest: gast.Module | None = None  # None where it cannot be resumed


@handles(_Pause)
def _pause(vm: Interpreter, frame: Frame, pause: _Pause) -> None:
    node = pause.original
    heap, item = vm.heap, evaluate(vm, frame, node.value) if node.value else None
    if pause.rest is None:
        vm.at(frame, node)
        cause = "a generator that is advanced step by step cannot yield in `except` or `finally`"
        vm.refuse(Unsupported(cause, "Yield after the `try` statement."))
    else:
        assert frame.parent is not None
        state = Paused(_resume, pause.rest, frame.parent, _variables(vm, frame, frame.names.own))
        heap.write(heap.read(frame, _OWNER), "state", state)
    heap.write(frame, _ITEM, item)
    heap.write(frame, _PAUSED, True)
    _leave(vm, frame, True)


def _variables(vm: Interpreter, frame: Frame, names: frozenset[str]) -> Entries:
    keys = map(frame.mangle, sorted(names - {_CLOSING, _PAUSED}))
    return Entries((key, vm.heap.peek((id(frame), key))) for key in keys)


def pause_at_start(vm: Interpreter, frame: Frame, body: Callable[[], Block]) -> Paused:
    """The state of a generator whose frame holds its arguments."""
    node = frame.node
    if not hasattr(node, "ch2o_steps"):
        rewriter = _Rewriter()
        start = gast.Module(rewriter.block(body(), lambda left: left), [])
        rewriter.finish()
        node.ch2o_steps = start, frame.names.own - frame.names.captured | rewriter.names
    frame.outlives_return = True
    start, own = node.ch2o_steps
    return Paused(_resume, start, frame, _variables(vm, frame, own))


def _resume(vm: Interpreter, made: Generator, state: Paused, closing: bool) -> PyValue:
    heap, shared, caller = vm.heap, vm.decide(state.shared), current().location
    if closing and shared.names.catches_exit:
        raise _catches_exit()
    names = dataclasses.replace(shared.names, own=shared.node.ch2o_steps[1])
    frame = heap.born(Frame(shared.node, shared.title, shared.home, shared, caller, shared.link))
    frame.names = names
    hidden = {_OWNER: made, _CLOSING: closing, _PAUSED: False}
    for key, value in (*state.variables.items(), *hidden.items()):
        heap.put((id(frame), key), value)
    vm.frames.append(frame)
    try:
        run_block(vm, frame, state.rest.body)
        return heap.read(frame, _ITEM)
    finally:
        vm.frames.pop()
        current().location = caller
        for key in (*state.variables, _OWNER):  # so that only the state holds its iterators
            heap.put((id(frame), key), None)


@intrinsic(prelude.stepwise)
def _stepwise(vm: Interpreter, iterable: PyValue) -> Stepwise:
    iterator = iteration.iterator_of(vm, iterable)
    return iterator if isinstance(iterator, Stepwise) else Stepwise(iterator)


class _Rewriter:
    """Turns each `yield` into a pause. What is left after one is known once all is rewritten."""

    def __init__(self) -> None:
        self.names = {FIRST, _CLOSING, _PAUSED}
        self._pauses: list[tuple[_Pause, Rest | None]] = []

    def finish(self) -> None:
        for pause, rest in self._pauses:
            close = gast.If(name(_CLOSING), [gast.Return(None)], [])
            pause.rest = rest and gast.Module(
                [located(n, pause.original) for n in rest([close])], []
            )

    def block(self, body: Block, rest: Rest | None) -> Block:
        parts: list[Block] = []
        for position, node in enumerate(body):

            def after(left: Block, following: int = position + 1) -> Block:
                assert rest is not None
                return rest([*left, *(each for part in parts[following:] for each in part)])

            made = self._statement(node, rest and after) if yields([node]) else [node]
            parts.append([located(each, node) for each in made])
        return [each for part in parts for each in part]

    def _variable(self) -> str:
        self.names.add(new := f"${len(self.names)}")
        return new

    def _is_kept(self, loop: gast.For) -> bool:
        """Whether its iterator is in a variable of ours already, as that of `yield from` is."""
        return isinstance(loop.iter, gast.Name) and loop.iter.id in self.names - {FIRST}

    def _statement(self, node: gast.AST, rest: Rest | None) -> Block:
        def within(wrap: Callable[[Block], gast.AST]) -> Rest | None:
            return rest and (lambda left: rest([wrap(left)]))

        new, before = copy.copy(node), []
        match node:
            case gast.Expr(value=gast.Yield()):
                self._pauses.append((_Pause(node.value), rest))
                new = gast.Expr(self._pauses[-1][0])
            case gast.Expr(value=gast.YieldFrom(value=value)):
                item, source = name(self._variable()), name(self._variable())
                lend, take_back = (
                    _call(prelude.lend, source, gast.Constant(lent, None)) for lent in (True, False)
                )
                trip = [located(gast.Expr(x), node) for x in (lend, gast.Yield(item), take_back)]
                loop = self._statement(gast.For(item, source, trip, [], None), rest)
                return [_assign(source, _call(prelude.stepwise, value)), *loop]
            case gast.If():
                new.body, new.orelse = self.block(node.body, rest), self.block(node.orelse, rest)
            case gast.Match():
                new.cases = [
                    gast.match_case(case.pattern, case.guard, self.block(case.body, rest))
                    for case in node.cases
                ]
            case gast.For() | gast.While():
                if isinstance(node, gast.For) and yields(node.body) and not self._is_kept(node):
                    new.iter = name(self._variable())
                    before = [_assign(new.iter, _call(prelude.stepwise, node.iter))]
                # The rest of the trip is a loop of one trip, so that `break` and `continue` work.
                once = name(self._variable()), gast.Constant((None,), None)
                new.body = self.block(node.body, within(lambda b: gast.For(*once, b, [new], None)))
                new.orelse = self.block(node.orelse, rest)
            case gast.Try():
                last = self.block(node.finalbody, None)
                last = new.finalbody = [gast.If(name(_PAUSED), [], last)] if last else []
                new.body = self.block(
                    node.body, within(lambda b: gast.Try(b, new.handlers, new.orelse, last))
                )
                new.orelse = self.block(node.orelse, within(lambda b: gast.Try(b, [], [], last)))
                new.handlers = [
                    gast.ExceptHandler(each.type, each.name, self.block(each.body, None))
                    for each in node.handlers
                ]
            case gast.With(items=[first, *others]):
                manager, body = name(self._variable()), node.body
                entered = _call(prelude.enter, manager)
                before = [_assign(manager, first.context_expr)]
                before += [_assign(first.optional_vars or name(self._variable()), entered)]
                paused = gast.Lambda(gast.arguments([], [], None, [], [], None, []), name(_PAUSED))
                new.items = [gast.withitem(_call(prelude.Entered, manager, paused), None)]
                body = [located(gast.With(others, body, None), node)] if others else body
                new.body = self.block(body, within(lambda b: gast.With(new.items, b, None)))
        return [*before, new]


def name(text: str) -> gast.Name:
    return gast.Name(text, gast.Load(), None, None)


def _assign(target: gast.AST, value: gast.AST) -> gast.Assign:
    return gast.Assign([target], value, None)


def _call(function: Callable[..., object], *args: gast.AST) -> gast.Call:
    return gast.Call(gast.Constant(function, None), list(args), [])


def located(node: gast.AST, like: gast.AST) -> gast.AST:
    """Give the new parts of a tree the position of an old node."""
    for each in gast.walk(node):
        if getattr(each, "lineno", None) is None:
            for field in ("lineno", "col_offset", "end_lineno", "end_col_offset"):
                setattr(each, field, getattr(like, field))
    return node
