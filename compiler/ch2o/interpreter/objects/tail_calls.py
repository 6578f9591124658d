"""Recursion to a run-time depth, as a loop, where the call is the last thing that a function does.

    def gcd(a, b):
        if b == 0:
            return a
        return gcd(b, a % b)       gives a `Pending` call, which the loop makes on its next trip

Recursion is first unrolled, which keeps more static. If that meets a limit, evaluation restarts
with the functions that were open more than once marked as *looped*. Each trip has a frame of its
own, so closures see what they would in Python, and the functions may call one another.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ch2o.graph.builder import current
from ch2o.interpreter.joins import loops
from ch2o.interpreter.joins.branching import fail_if
from ch2o.interpreter.state.frames import RESULT, Frame, names_of
from ch2o.interpreter.state.heap import Key
from ch2o.interpreter.state.signals import Raised
from ch2o.interpreter.state.values import DEAD, UNKNOWN, Entries, Flag, Record, from_tensor
from ch2o.pyvalue import PyValue
from ch2o.tensor import Int

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_NEXT = Key("next call")
_IS_WANTED = Key("is wanted", True)  # no call so far has dropped the result of the next
_NONE = "None"  # what a function returns at its end; no variable has this name


@dataclasses.dataclass(frozen=True, eq=False)
class Pending(Record):
    python_type = object
    node: gast.AST  # it keeps the calls of different functions apart where paths meet
    function: PyValue
    arguments: Entries
    is_returned: bool = True  # otherwise the caller returns None after it


def defer(is_returned: bool, function: PyValue, /, *args: PyValue, **keywords: PyValue) -> PyValue:
    """A tail call. Its intrinsic gives a `Pending` instead, if the function is looped."""
    return function(*args, **keywords)


def follow(vm: Interpreter, first: Pending, run: Callable[[Pending], PyValue]) -> PyValue:
    """Make a call, and each that the last one leaves pending."""
    heap, state, location = vm.heap, vm.heap.born(object()), current().location
    heap.write(state, _NEXT, first)

    def take(outcome: PyValue) -> bool:
        if not isinstance(outcome := vm.decide(outcome), Pending):
            wanted = loops.as_flag(heap.read(state, _IS_WANTED))
            heap.write(state, RESULT, vm.branch(wanted, lambda: outcome, lambda: None))
            return True
        heap.write(state, _NEXT, dataclasses.replace(outcome, is_returned=True))
        vm.branch(outcome.is_returned, lambda: None, lambda: heap.write(state, _IS_WANTED, False))
        return False

    def trip(depth: Int) -> Flag:
        # After a trip, the last `return` is a better line to blame than the first call.
        where = location if heap.peek((id(state), _NEXT)) is first else vm.last_return
        error = Raised(RecursionError("maximum recursion depth exceeded"), where, "python")
        fail_if(from_tensor(depth >= vm.plan.recursion_limit), error)
        outcome = vm.attempt(lambda: run(vm.decide(heap.read(state, _NEXT))))
        return loops.as_flag(vm.attempt(functools.partial(take, outcome)))

    loops.repeat(vm, loops.Repetition(trip))
    result = heap.read(state, RESULT)
    return UNKNOWN if result is DEAD else result


def deferrable(vm: Interpreter, frame: Frame, call: gast.Call) -> bool | None:
    """For a call that can wait until its frame has returned, whether its result is returned."""
    if frame.node not in vm.plan.looped or not hasattr(frame.node, "args") or frame.names.yields:
        return None
    # A generator that the function has open would clean up before the call, and not after it.
    if vm.frames[-1] is not frame or vm.frames[0].suspended_at is not None:
        return None
    node, names = frame.node, names_of(frame.node)
    if isinstance(node, gast.Lambda):
        return True if call in _last_calls(node.body) else None
    return dict(_tail_calls(node.body, _NONE, names.own - names.captured)).get(call)


def _tail_calls(
    block: list[gast.AST], at_end: str | None, local: frozenset[str]
) -> Iterator[tuple[gast.Call, bool]]:
    """`at_end` is the name that is returned right after the block, if one is."""
    for node, then in zip(block, [*map(_returned_name, block[1:]), at_end]):
        match node:
            case gast.Return(value=value):
                yield from ((call, True) for call in _last_calls(value))
            case gast.Assign(targets=[gast.Name(id=name)]) if name == then and name in local:
                yield from ((call, True) for call in _last_calls(node.value))
            case gast.Expr(value=value) if then == _NONE:
                yield from ((call, False) for call in _last_calls(value))
            case gast.If() | gast.For() | gast.While():
                yield from _tail_calls(node.body, then if type(node) is gast.If else None, local)
                yield from _tail_calls(node.orelse, then, local)
            case gast.Match(cases=cases):
                for case in cases:
                    yield from _tail_calls(case.body, then, local)


def _returned_name(node: gast.AST) -> str | None:
    match node:
        case gast.Return(value=None | gast.Constant(value=None)):
            return _NONE
        case gast.Return(value=gast.Name(id=name)):
            return str(name)
    return None


def _last_calls(node: gast.AST | None) -> Iterator[gast.Call]:
    """The calls whose result would be the expression's, untouched."""
    match node:
        case gast.Call():
            yield node
        case gast.IfExp(body=body, orelse=otherwise):
            yield from (*_last_calls(body), *_last_calls(otherwise))
        case gast.BoolOp(values=[*_, last]):
            yield from _last_calls(last)
