"""Blocks, and `if`.

`return`, `break` and `continue` set flags in the heap. Where such a flag is known only at run time,
the rest of the block runs under an `If` on it.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from ch2o.graph.builder import current
from ch2o.interpreter.joins import loops
from ch2o.interpreter.objects import lazy_parameters
from ch2o.interpreter.state.frames import LEAVING, Frame, LoopScope
from ch2o.interpreter.state.heap import Key
from ch2o.interpreter.state.values import Flag
from ch2o.interpreter.syntax.nodes import Block, condition, evaluate
from ch2o.tensor import Tensor

import gast

if TYPE_CHECKING:
    from ch2o.interpreter.machine import Interpreter

_SHALLOW = 8  # nested graphs, beyond which chains of exits and of `elif` are laid out flat


def nothing() -> None:
    pass


def flag(vm: Interpreter, owner: Frame | LoopScope, key: Key) -> Flag:
    return loops.as_flag(vm.heap.read(owner, key))


def run_block(vm: Interpreter, frame: Frame, body: Block) -> None:
    _run(vm, frame, body, flat=False)


def _run(vm: Interpreter, frame: Frame, body: Block, flat: bool) -> Block:
    """With `flat`, stop at the first exit that depends on the run, and give what is left."""
    while body and (leaving := flag(vm, frame, LEAVING)) is not True:
        if leaving is False:
            body = _run_first(vm, frame, body)
        elif flat:
            return body
        else:
            body = _run_unless(vm, frame, leaving, body)
    return []


def _run_unless(vm: Interpreter, frame: Frame, leaving: Flag, body: Block) -> Block:
    left: Block = []

    def proceed() -> None:
        left[:] = _run(vm, frame, body, flat=len(current().scopes) > _SHALLOW)

    vm.at(frame, body[0])
    vm.branch(leaving, nothing, proceed)
    return left


def _run_first(vm: Interpreter, frame: Frame, body: Block) -> Block:
    node, rest = body[0], body[1:]
    if isinstance(node, gast.If):
        return _if(vm, frame, node, rest)
    evaluate(vm, frame, node)
    return rest


def _if(vm: Interpreter, frame: Frame, node: gast.If, rest: Block) -> Block:
    uninitialised = vm.heap.uninitialised_reads
    test = condition(vm, frame, node.test)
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


def _run_ladder(vm: Interpreter, frame: Frame, node: gast.If, test: Flag) -> None:
    taken = test
    while len(node.orelse) == 1 and isinstance(node.orelse[0], gast.If):
        vm.branch(test, functools.partial(run_block, vm, frame, node.body), nothing)
        node = node.orelse[0]
        test = vm.branch(taken, bool, functools.partial(condition, vm, frame, node.test))
        taken = loops.negate(loops.both(loops.negate(taken), loops.negate(test)))

    def otherwise() -> None:
        vm.branch(taken, nothing, lambda: run_block(vm, frame, node.orelse))

    vm.at(frame, node.test)
    vm.branch(test, lambda: run_block(vm, frame, node.body), otherwise)
