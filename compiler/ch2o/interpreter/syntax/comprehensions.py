"""Comprehensions and generator expressions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ch2o.interpreter.joins.loops import as_flag
from ch2o.interpreter.objects import iteration
from ch2o.interpreter.state.frames import STOPPED, Frame
from ch2o.interpreter.state.values import (
    Flag,
)
from ch2o.interpreter.syntax import assignment, generators
from ch2o.interpreter.syntax.nodes import Block, condition, evaluate, handles
from ch2o.pyvalue import PyValue

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter


@handles(gast.ListComp, gast.SetComp, gast.DictComp, gast.GeneratorExp)
def _comprehension(vm: Interpreter, frame: Frame, node: gast.AST) -> PyValue:
    iterable = evaluate(vm, frame, node.generators[0].iter)
    vm.at(frame, node)
    if isinstance(node, gast.GeneratorExp):
        frame.capture()
        iterator = vm.attempt(lambda: iteration.iterator_of(vm, iterable))
        return iteration.generator(
            vm, iteration.Unstarted(node, _generate, _pause, (frame, node, iterator))
        )
    items: PyValue = vm.heap.new_dict() if isinstance(node, gast.DictComp) else vm.heap.new_list()

    def add(item: PyValue) -> bool:
        if isinstance(items, list):
            return iteration.append(vm, items, item)
        vm.at(frame, node.key)
        vm.special("__setitem__", items, *item)
        return False

    _generate(vm, add, frame, node, iterable)
    vm.at(frame, node)
    return vm.call(set, [items]) if isinstance(node, gast.SetComp) else items


def _open(vm: Interpreter, outer: PyValue, node: gast.AST) -> Frame:
    outer = vm.decide(outer)
    frame: Frame = vm.heap.born(
        Frame(node, outer.title, outer.home, outer, outer.caller, outer.link)
    )
    return frame


def _pause(
    vm: Interpreter, outer: PyValue, node: gast.GeneratorExp, first: PyValue
) -> iteration.Paused:
    def as_statements() -> Block:
        body = gast.Expr(gast.Yield(node.elt))
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = gast.If(test, [body], [])
            body = gast.For(clause.target, clause.iter, [body], [], None)
        body.iter = generators.name(generators.FIRST)
        return [generators.located(body, node)]

    frame = _open(vm, outer, node)
    vm.heap.put((id(frame), generators.FIRST), first)
    return generators.pause_at_start(vm, frame, as_statements)


def _generate(
    vm: Interpreter, on_yield: iteration.Consumer, outer: PyValue, node: gast.AST, first: PyValue
) -> None:
    frame = _open(vm, outer, node)

    def element() -> Flag:
        if isinstance(node, gast.DictComp):
            return on_yield((evaluate(vm, frame, node.key), evaluate(vm, frame, node.value)))
        return on_yield(evaluate(vm, frame, node.elt))

    def filtered(level: int, tests: list[gast.AST]) -> Flag:
        if tests:
            test = condition(vm, frame, tests[0])
            return as_flag(vm.branch(test, lambda: filtered(level, tests[1:]), lambda: False))
        if level + 1 == len(node.generators):
            return element()
        return clause(level + 1, evaluate(vm, frame, node.generators[level + 1].iter))

    def clause(level: int, iterable: PyValue) -> Flag:
        def trip(item: PyValue) -> Flag:
            vm.heap.write(frame, STOPPED, False)
            assignment.assign(vm, frame, node.generators[level].target, item)
            stop = filtered(level, node.generators[level].ifs)
            vm.heap.write(frame, STOPPED, stop)
            return stop

        vm.at(frame, node.generators[level].iter)
        vm.for_each(iterable, trip)
        return as_flag(vm.heap.read(frame, STOPPED))

    vm.frames.append(frame)
    try:
        clause(0, first)
    finally:
        vm.frames.pop()
